/* The daemon's model of a sandbox, and the set of all of them. */
#pragma once

#include "common/dict.h"
#include "common/fiber.h"
#include "common/rule.h"
#include "units/transient.h"

#define SANDBOXES_PER_USER 1024
#define ID_LENGTH 16

typedef enum {
    STATE_NEW, /* being created; no command has run in it yet */
    STATE_RUNNING,
    STATE_STOPPED,
    STATE_DAMAGED, /* its record can't be read; only a forced removal touches its files */
    STATE_REMOVED,
    STATES,
} State;

typedef struct Link Link;
typedef struct Network Network;

typedef struct {
    char *id;
    uid_t owner;
    char *name;
    char *folder;     /* below STATE_FOLDER */
    GVariant *record; /* docs/architecture.md lists its keys */
    State state;
    char *problem; /* why it is damaged */
    UnitNames units;
    FiberLock lock; /* held for the whole of each change of state */

    /* While it runs. */
    Link *init;
    Network *network;
    GHashTable *processes; /* by ID */
    guint64 last_process;
    gint64 last_audit;
} Sandbox;

/* Who is asking. */
typedef struct {
    uid_t uid;
    GVariant *groups; /* au; NULL to take them from the user database */
} Caller;

/* Joins the set, which holds a reference until the sandbox is removed. */
Sandbox *sandbox_new(uid_t owner, const char *id, const char *name, GVariant *record, State state);
Sandbox *sandbox_ref(Sandbox *sandbox);
void sandbox_unref(Sandbox *sandbox);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sandbox, sandbox_unref)

const char *state_name(State state);
/* The only way that a state changes. */
void sandbox_enter(Sandbox *sandbox, State state);
/* Sinks record. */
void sandbox_set_record(Sandbox *sandbox, GVariant *record);
const char *sandbox_workspace(const Sandbox *sandbox);
bool sandbox_is_ephemeral(const Sandbox *sandbox);
GVariant *sandbox_describe(const Sandbox *sandbox);
char *sandbox_bus_path(const Sandbox *sandbox);

bool id_is_valid(const char *id);
char *id_generate(void);

#define ANY_OWNER ((uid_t)-1)
/* References, sorted by name. */
GPtrArray *sandboxes_of(uid_t owner);
/* These return borrowed pointers, or NULL. */
Sandbox *sandboxes_get(const char *id);
Sandbox *sandboxes_find_name(uid_t owner, const char *name);
/* The sandbox of that workspace. NULL with no error if there is none. */
Sandbox *sandboxes_find_folder(uid_t owner, const char *folder, GError **error);
/* By name, or if that is empty, by the nearest workspace around directory. */
Sandbox *sandboxes_find(uid_t owner, const char *name, const char *directory, GError **error);
