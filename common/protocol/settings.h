/* A sandbox's timers and limits: the options of `set`, which are also bus options and template keys. */
#pragma once

#include "common/base/dict.h"
#include "common/base/quantity.h"
#include "common/protocol/isolation.h"

typedef enum {
    SETTING_AUTO_STOP,
    SETTING_AUTO_ARCHIVE,
    SETTING_AUTO_DELETE,
    SETTING_MAX_LIFETIME,
    SETTING_MEMORY,
    SETTING_CPUS,
    SETTING_TASKS,
    SETTING_DISK,
    SETTINGS,
} Setting;

#define SETTING_NAMES                                                                                                  \
    STRV("auto-stop", "auto-archive", "auto-delete", "max-lifetime", "memory", "cpus", "tasks", "disk")
#define SETTING_KEYS                                                                                                   \
    {"auto-stop", "s"}, {"auto-archive", "s"}, {"auto-delete", "s"}, {"max-lifetime", "s"}, {"memory", "s"},           \
        {"cpus", "s"}, {"tasks", "s"}, {                                                                               \
        "disk", "s"                                                                                                    \
    }

/* As a template or the policy spells them. */
#define SETTING_FILE_KEYS                                                                                              \
    "AutoStop", "AutoArchive", "AutoDelete", "MaxLifetime", "MemoryMax", "CPUQuota", "TasksMax", "DiskMax"
/* SETTINGS if it is none of those. A limit may also go by its option's name. */
Setting setting_for_key(const char *key);
guint64 setting_default(Setting setting);
/* A VM gets less memory, since even what it leaves unused costs page tables. */
guint64 setting_default_in(Setting setting, Isolation isolation);

/* To microseconds, bytes, percent of one CPU or a count; QUANTITY_NONE for no limit. */
bool setting_parse(Setting setting, const char *text, guint64 *value, GError **error);
char *setting_format(Setting setting, guint64 value);
/* The numbers in base, which may be NULL, with each setting that options gives as text. */
GVariant *settings_parse(GVariant *base, GVariant *options, GError **error);

typedef struct {
    char name[64];
    char path[4096];
    bool read_only;
    bool keeps_owners; /* an image's accounts can have files there */
} VolumeUse;

/* VOLUME:PATH[:ro|:owners]. PATH may start with ~ if a home is given. */
bool volume_use_parse(const char *text, const char *home, VolumeUse *use, GError **error);
char *volume_use_format(const VolumeUse *use);
