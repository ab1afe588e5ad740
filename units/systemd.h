/* Calls to systemd and other bus services, from a fiber. */
#pragma once

#include "common/protocol/busvalue.h"

bool systemd_init(sd_bus *bus, GError **error);

typedef enum {
    LANE_SYSTEMD,
    LANE_IDENTITY,
    LANE_POLKIT,
    LANE_PROMPT,
    LANES
} Lane;

typedef struct {
    const char *destination;
    const char *path;
    const char *interface;
    Lane lane;
} BusPeer;

/* Sinks arguments, a tuple or NULL, and returns the reply's tuple. remote, if given, receives the peer's error. */
GVariant *bus_call(const BusPeer *peer, const char *method, GVariant *arguments, sd_bus_error *remote, GError **error);

/* A unit's properties, a(sv), in the making. */
typedef GVariantBuilder Properties;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Properties, g_variant_builder_unref)
Properties *properties_new(const char *description);
/* The value is given as for g_variant_new(). */
void properties_add(Properties *properties, const char *name, const char *format, ...);
/* Adds each property of a string in GVariant's text format, such as "{'PrivateIPC': <true>}". */
void properties_add_fixed(Properties *properties, const char *text);

/* Each waits for the job's result. The second unit, if any, is defined with the first but not started. */
bool systemd_start(const char *unit, Properties *properties, const char *second, Properties *second_properties,
                   GError **error);
/* The same for one unit, with input as its stdin. */
bool systemd_start_with_input(const char *unit, Properties *properties, int input, GError **error);
/* Starts a unit that is defined already. */
bool systemd_activate(const char *unit, GError **error);
/* Succeeds for a unit that doesn't exist. */
bool systemd_stop(const char *unit, GError **error);
bool systemd_set(const char *unit, Properties *properties, GError **error);
/* The names of the loaded units that match. */
GPtrArray *systemd_list(const char *pattern);
void systemd_kill(const char *unit, int signal);
/* NULL on failure. */
GVariant *systemd_get(const char *unit, const char *interface, const char *property, GError **error);
