/* The list of a user's checkpoints of one folder. Their contents are in packs beside it, which only the programs of
 * helpers/checkpoints read. No start waits for the disk: a change goes to the file "recent" at once, and to "list" when
 * it and its packs have been synced. After a reboot, what only "recent" has is doubtful until it is verified. */
#pragma once

#include "common/base/dict.h"
#include "common/base/fiber.h"

#define CHECKPOINT_LIFETIME ((gint64)7 * 24 * 3600 * SECONDS)

typedef enum {
    REASON_START,
    REASON_RUN,
    REASON_AGENT,
    REASON_COMMAND,
    REASON_PERIODIC,
    REASON_BEFORE_UNDO,
    REASON_AFTER_UNDO,
    REASON_INTERRUPTED_UNDO, /* what an undo left half done */
    REASON_BEFORE_APPLY,
    REASONS,
} CheckpointReason;

extern const char *const REASON_NAMES[REASONS + 1];

typedef struct {
    guint64 id;
    gint64 time; /* wall clock */
    CheckpointReason reason;
    char *state;  /* names its contents to the helpers; checkpoints between which nothing changed share one */
    guint64 size; /* the bytes that it added */
    guint64 lost; /* how many of its files were gone or changed at the next one */
    char *sandbox_id;
    char *sandbox_name;
} Checkpoint;

/* One that has begun and not finished. */
typedef struct {
    guint64 from; /* 0 if there is none */
    guint64 to;
    GStrv paths;
} PendingUndo;

typedef struct {
    uid_t owner;
    char *folder; /* below STATE_FOLDER */
    char *workspace;
    GVariant *user;         /* whom the helpers last ran as */
    GVariant *project;      /* for project_new(), from the last sandbox */
    GPtrArray *checkpoints; /* oldest first */
    GPtrArray *uncovered;   /* dictionaries of path and reason, from the last scan */
    PendingUndo undo;
    guint64 next_id;
    guint64 next_pack;
    guint64 first_unsynced; /* of the packs */
    guint64 size;
    guint64 serial; /* of the last change */
    bool doubtful;
    bool has_garbage;

    /* Not stored. */
    FiberLock lock; /* held while a helper runs, or the list changes; taken after any sandbox's */
    FiberLock syncing;
    guint64 synced_serial;
    gint64 scanned_at; /* monotonic: when the last scan that succeeded began */
    bool settling;
    unsigned users;
} CheckpointStore;

void checkpoint_stores_load(void);
/* These give references. A store without checkpoints lasts only as long as those. */
CheckpointStore *checkpoint_store_find(uid_t owner, const char *workspace);
CheckpointStore *checkpoint_store_obtain(uid_t owner, const char *workspace);
/* With (uid_t)-1, everybody's. */
GPtrArray *checkpoint_stores_of(uid_t owner);
CheckpointStore *checkpoint_store_ref(CheckpointStore *store);
void checkpoint_store_unref(CheckpointStore *store);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CheckpointStore, checkpoint_store_unref)
guint64 checkpoint_stores_size(uid_t owner);

/* NULL if there is none. */
Checkpoint *checkpoint_find(const CheckpointStore *store, guint64 id);
Checkpoint *checkpoint_latest(const CheckpointStore *store);
/* Whether the user asked for the run that it begins. */
bool checkpoint_opens_run(const Checkpoint *checkpoint);
/* What a diff compares with: where the sandbox's last run began, or with NULL, anybody's. */
Checkpoint *checkpoint_baseline(const CheckpointStore *store, const char *sandbox_id);
/* Each once, oldest first, and the latest checkpoint's last. Floating. */
GVariant *checkpoint_states(const CheckpointStore *store);

/* The caller of the rest holds the lock. */
Checkpoint *checkpoint_add(CheckpointStore *store, CheckpointReason reason, const char *state);
void checkpoint_remove(CheckpointStore *store, unsigned index);
/* Makes the folder, so that the owner can write packs in it. */
bool checkpoint_store_prepare(CheckpointStore *store, GError **error);
/* Deletes what a helper that failed has written. */
void checkpoint_store_drop_draft(const CheckpointStore *store);
/* Enough to outlast the daemon. */
bool checkpoint_store_save(CheckpointStore *store, GError **error);
/* Puts what was saved on disk. This one needs no lock. */
bool checkpoint_store_sync(CheckpointStore *store, GError **error);
/* Deletes all of it. */
bool checkpoint_store_empty(CheckpointStore *store, GError **error);
