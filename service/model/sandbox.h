/* The daemon's model of a sandbox, and the set of all of them. */
#pragma once

#include "common/base/budget.h"
#include "common/base/fiber.h"
#include "common/protocol/settings.h"
#include "common/rules/rule.h"
#include "service/model/record.h"
#include "units/transient.h"

#define SANDBOXES_PER_USER 1024
#define ID_LENGTH 16

typedef enum {
    STATE_NEW, /* being created; no command has run in it yet */
    STATE_RUNNING,
    STATE_PAUSED,
    STATE_STOPPED,
    STATE_SUSPENDED, /* stopped, with a virtual machine's memory on the disk */
    STATE_ARCHIVED,
    STATE_DAMAGED, /* its record can't be read; only a forced removal touches its files */
    STATE_REMOVED,
    STATES,
} State;

typedef struct Activation Activation;
typedef struct BackendState BackendState;
typedef struct Link Link;
typedef struct Network Network;
typedef struct Operation Operation;
typedef struct Summary Summary;
typedef struct Trail Trail;

typedef enum {
    TIMER_STOP,
    TIMER_ARCHIVE,
    TIMER_DELETE,
    TIMERS
} Timer;

/* What the monitor has seen. */
typedef struct {
    gint64 active_at;  /* wall clock */
    gint64 ran_at;     /* wall clock: its commands have used no CPU between then and the last sample */
    gint64 sampled_at; /* monotonic */
    guint64 cpu;
    guint64 traffic;
    guint64 disk;
    guint64 disk_tolerated; /* the excess after a pause for the limit, so that the owner can come in and tidy up */
    bool disk_stale;
    unsigned disk_misses; /* measurements in a row that did not finish */
    gint64 measure_after;
    unsigned generation; /* each start has a monitor of its own */
    unsigned visits;     /* clients that have come since init last had none */
    bool quiet;          /* nothing can change until somebody uses it */
    bool woken;
    FiberCond wake;
} Usage;

/* The daemon's hold on a sandbox's guard. */
typedef struct {
    Link *link;
    GVariant *user; /* whom it runs as; NULL until it has begun */
    FiberLock lock; /* held from a request for mounts until they are confirmed */
    bool covers_pending;
    gint64 rest_until;
    char *login_notice; /* about settings that are shown without their logins */
    bool login_told;
    guint64 copied_files; /* hard links that the owner has not been told of */
    guint64 copied_bytes;
    guint64 pinned_files;
} Guard;

/* How far the start of its services is. */
typedef struct {
    bool held;         /* it is being created, which comes first */
    bool has_volumes;  /* see volumes_take() */
    unsigned starting; /* fibers that commands wait for */
    FiberCond started;
    gint64 listen_by; /* monotonic: until then, a visitor waits for a port that nothing listens on */
    char *notice;     /* that the owner has yet to be told */
} Services;

typedef struct {
    char *id;
    uid_t owner;
    char *name;
    char *folder;           /* below STATE_FOLDER */
    const char *run_folder; /* below RUN_FOLDER, while it has units */
    Record *record;
    unsigned revision; /* how often the record has been saved or rolled back */
    State state;
    FiberCond entered; /* another state */
    bool is_standby;   /* it has been started ahead, and its owner has yet to claim it */
    char *problem;     /* why it is damaged */
    char *dropped;     /* what its removal took away, in words; NULL if that was nothing to tell of */
    UnitNames units;
    FiberLock lock;   /* held for the whole of each change of state */
    unsigned freezes; /* see service/backend/freeze.h */

    FiberLock saving;
    FiberLock timing;
    Operation *operation; /* the latest archive or restore */
    gint64 armed[TIMERS]; /* each timer's time: 0 for none, -1 if an earlier daemon may have left one */
    gint64 retry_at;      /* after a timer's action failed */
    bool sync_pending;
    bool check_pending;
    bool rearm_pending;
    bool save_pending;
    Usage usage;
    GTree *hosts;     /* NULL until it is needed */
    Summary *summary; /* likewise */
    Budget questions;
    Budget uses;
    Budget signatures;
    gint64 command_at;        /* monotonic: when the last command began; 0 if the next one needs a checkpoint first */
    gint64 checkpoint_at;     /* monotonic: when one was last tried */
    gint64 checkpoint_began;  /* monotonic; 0 unless somebody waits for one */
    char *checkpoint_problem; /* why the last one failed */
    char *copies_told;        /* what the owner last heard of the files that Copy= left out */
    Activation *activation;   /* NULL unless the daemon holds its published ports */

    /* While it runs. */
    BackendState *backend_state; /* NULL until it has run */
    Guard guard;
    Services services;
    Trail *trail; /* of its programs; it lasts a moment longer */
    Network *network;
    Network *prepared;     /* the same, until the start needs it */
    GHashTable *processes; /* by ID */
    guint64 last_process;
    gint64 linger_until; /* monotonic: the longest that a stop waits for what the last command left behind */
    char *misfit;        /* why its last start could not use its saved memory; NULL if that was not the trouble */
    char *resume_notice; /* that the owner has yet to be told */
    gint64 last_audit;
} Sandbox;

/* Who is asking. */
typedef struct {
    uid_t uid;
    GVariant *groups; /* au; NULL to take them from the user database */
} Caller;

/* One that nobody can find yet, with an empty record. */
Sandbox *sandbox_blank(uid_t owner, const char *id);
/* Takes record, in place of a blank sandbox's. */
void sandbox_take_record(Sandbox *sandbox, Record *record);
/* Joins the set, which holds a reference until the sandbox is removed. */
void sandbox_join(Sandbox *sandbox, State state);
/* All three at once. */
Sandbox *sandbox_new(uid_t owner, const char *id, Record *record, State state);
Sandbox *sandbox_ref(Sandbox *sandbox);
void sandbox_unref(Sandbox *sandbox);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sandbox, sandbox_unref)

const char *state_name(State state);
bool state_can_become(State state, State next);
/* The only way that a state changes. */
void sandbox_enter(Sandbox *sandbox, State state);
/* Enters the state of one that has no runtime: stopped or suspended, as its record says. */
void sandbox_enter_rest(Sandbox *sandbox);
/* Waits until it is no longer up. */
void sandbox_await_down(Sandbox *sandbox);
/* Puts back a copy of its record, after a change that failed. */
void sandbox_roll_back(Sandbox *sandbox, const Record *before);
/* Running or paused. */
bool sandbox_is_up(const Sandbox *sandbox);
/* Stopped or suspended. */
bool sandbox_is_at_rest(const Sandbox *sandbox);
/* Whether its next start goes on from saved memory. It may be archived as well. */
bool sandbox_is_suspended(const Sandbox *sandbox);
/* Fails for one that is damaged or has been removed. */
bool sandbox_check_usable(const Sandbox *sandbox, GError **error);
/* The chosen value, or else the default. */
guint64 sandbox_own_setting(const Sandbox *sandbox, Setting setting);
/* If a template or a project's file has asked for a stronger one than it has: that "isolation", its "origin", and
 * whether they ask for "containers". Otherwise NULL. */
GVariant *sandbox_unmet_isolation(const Sandbox *sandbox);
/* Where its commands start. It is a folder of the host only if the sandbox has a project. */
const char *sandbox_workspace(const Sandbox *sandbox);
/* That folder of the host; NULL if it was made with --no-workspace, or is damaged. */
const char *sandbox_project(const Sandbox *sandbox);
/* Whether it has a project, and works on that and not on a copy. */
bool sandbox_shares_project(const Sandbox *sandbox);
/* Fails if it was made with --no-workspace. */
bool sandbox_check_project(const Sandbox *sandbox, GError **error);
/* For showing: relative, if it lies in the workspace. It borrows from path. */
const char *path_from_workspace(const Sandbox *sandbox, const char *path);
/* The path of the owner's home. */
const char *sandbox_home(const Sandbox *sandbox);
bool sandbox_is_ephemeral(const Sandbox *sandbox);
/* "direct", "review", "read-only" or "none". */
const char *sandbox_workspace_mode(const Sandbox *sandbox);
/* Whether it may outlive a power cut: a throwaway doesn't, unless it may come to hold unapplied changes. */
bool sandbox_is_durable(const Sandbox *sandbox);
char *sandbox_bus_path(const Sandbox *sandbox);

bool id_is_valid(const char *id);
char *id_generate(void);
char *throwaway_name(const char *id);

#define ANY_OWNER ((uid_t)-1)
/* A new daemon counts each sandbox whose state it has yet to find out. */
void sandboxes_count_unknown(int change);
/* Waits until there is none, or the deadline. */
void sandboxes_await_known(gint64 deadline);
/* The same, but one stuck sandbox doesn't hold up everybody: its own lock protects it meanwhile. */
void sandboxes_await_reconciled(void);
/* References, sorted by name. */
GPtrArray *sandboxes_of(uid_t owner);
/* These return borrowed pointers, or NULL. */
Sandbox *sandboxes_get(const char *id);
Sandbox *sandboxes_find_name(uid_t owner, const char *name);
/* The sandbox of that workspace. NULL with no error if there is none. */
Sandbox *sandboxes_find_folder(uid_t owner, const char *folder, GError **error);
/* By name, or if that is empty, by the nearest workspace around directory. */
Sandbox *sandboxes_find(uid_t owner, const char *name, const char *directory, GError **error);
bool sandbox_is_reviewed(const Sandbox *sandbox);
bool apply_is_interrupted(const Sandbox *sandbox);
