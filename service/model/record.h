/* A record is all that is stored of a sandbox beside its files. The record itself changes in place. Its plan, trees and
 * snapshots don't: a changed copy takes their place. */
#pragma once

#include "service/model/plan.h"

/* A part of a sandbox that lies on layers: its "home", an image's "root", a reviewed workspace ("work"), or that
 * workspace's repository if it is elsewhere ("git"). A home that has no tree is a plain folder. */
typedef struct {
    Coded coded;
    char *name;
    char *path;
    GPtrArray *layers;
    char *upper; /* the folder with its own changes */

    /* A reviewed one is compared with its base: see service/storage/base.h. */
    GPtrArray *base;
    bool advanced;        /* the base's last layer has what was applied and synced */
    GPtrArray *histories; /* see helpers/trees/git/base.h */
    gint64 copied_at;
    GPtrArray *earlier_base; /* the base before the last apply */
    GVariant *earlier;       /* the rest of that state, and when it held */
} Tree;
extern const Schema tree_schema;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Tree, coded_unref)

/* A saved virtual machine. It fits only the trees of the same instant. */
typedef struct {
    Coded coded;
    char *layer;
    guint64 bytes;       /* that the layer takes on the disk */
    guint64 vm_memory;   /* what it was started with */
    GPtrArray *commands; /* those that run in it, as Process's about */
    guint64 last_process;
    guint64 tasks;
    gint64 ran;       /* microseconds for which its processes have run, which count towards --max-lifetime */
    bool forked;      /* other sandboxes may go on from it too */
    bool dispensable; /* nobody asked for it, and nothing runs in it, so a boot will do as well */
} Memory;
extern const Schema memory_schema;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Memory, coded_unref)

/* A sandbox's trees at one moment. */
typedef struct {
    Coded coded;
    char *label;
    guint64 created;  /* Unix seconds */
    GPtrArray *trees; /* of Tree */
    Memory *memory;   /* NULL for files alone */
    bool direct;      /* the workspace was shared directly, so the copy of it in trees is only for forks */
    bool superseded;  /* it is the state before a restore that wasn't the last */
} Snapshot;
extern const Schema snapshot_schema;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Snapshot, coded_unref)

/* Times are microseconds on the wall clock, and 0 for none. */
typedef struct {
    Coded coded;
    char *name;
    char *workspace;   /* OWN_WORKSPACE if the plan has no_workspace: that is then no path of the host */
    GPtrArray *labels; /* see service/model/labels.h */
    char *template;
    guint64 created; /* Unix seconds */
    char *parent;    /* the sandbox that it was made from */
    bool unnamed;    /* it was made without a name, and is its folder's own sandbox */
    bool aside;      /* it never counts as its folder's sandbox */
    bool ephemeral;  /* it is a throwaway */
    bool reviewed;
    bool no_checkpoints;
    bool unprepared;    /* its OnCreate= commands have not all succeeded */
    GVariant *verifies; /* for a verifier: the "id" and "hash" of what it verifies, and what it "lacks" */

    /* What it is given. */
    Identity *user;
    Plan *plan;
    Plan *pending;        /* has what FIXED_WHILE_RUNNING will be after this run; NULL if that stays as it is */
    GVariant *options;    /* those that it was made with */
    GVariant *settings;   /* its timers and limits, by SETTING_NAMES */
    GVariant *origins;    /* who chose each of those */
    GVariant *project;    /* the state of .sandbox.conf that the plan follows */
    GPtrArray *approved;  /* the weakenings that an administrator has agreed to */
    GPtrArray *withdrawn; /* "KIND TEXT" for each rule or share that the owner has taken away */
    GPtrArray *was_writable;
    GVariant *proxy;
    char *salt; /* of its secrets' placeholders; NULL for its ID */
    GPtrArray *ssh_agents;

    /* Its files. */
    GPtrArray *trees;     /* of Tree */
    GPtrArray *snapshots; /* of Snapshot, oldest first */
    GVariant *captures;   /* the layer that each tree was last captured in */
    GPtrArray *seed;      /* the layers that its home began with */
    GVariant *image;      /* see service/ops/image-roots.h */
    GPtrArray *hidden;
    GPtrArray *applying; /* during an apply: the base that it leads to */
    GPtrArray *commits;  /* marks of git work that doesn't count as unapplied */
    bool kept;           /* unapplied work has kept its delete timer from deleting it */
    GPtrArray *verifications;

    /* See service/lifecycle/risky.h. */
    GPtrArray *risky; /* the risky files at the start */
    GVariant *risky_history;
    GPtrArray *risky_changed;
    GPtrArray *risky_named; /* the changes that a command's end has named */
    bool risky_told;
    bool risky_open; /* the last run has yet to be looked over */

    /* Its last run. */
    gint64 started_at;
    gint64 stopped_at;
    bool emulated;        /* it was a VM without KVM */
    guint64 vm_memory;    /* what a VM was started with */
    char *save_obstacle;  /* why a VM's memory can't be saved; empty if it can */
    Memory *memory;       /* while it is suspended, and otherwise NULL. No guest may run until that is on the disk. */
    char *paused;         /* why; empty or NULL if it isn't */
    GVariant *own_mounts; /* at: the mounts in which mount points may be made */
    guint64 workspace_mount;
    GPtrArray *device_numbers;
    GPtrArray *ports;
    guint64 last_process;
    bool on_start_due;        /* its OnStart= commands have yet to begin */
    guint64 on_start_process; /* the command that runs them */
    GPtrArray *finished;      /* see service/model/history.h */

    /* As of the last save. The sandbox has the present figures. */
    GPtrArray *hosts;
    gint64 active_at;
    gint64 sampled_at; /* monotonic */
    guint64 cpu;
    guint64 disk;
    guint64 traffic;
} Record;
extern const Schema record_schema;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Record, coded_unref)

/* The host's folder that it works on; NULL if there is none. */
const char *record_project(const Record *record);
/* Takes plan. */
void record_take_plan(Record *record, Plan *plan);
/* A copy of the plan, as the next start will have it. */
Plan *record_next_plan(const Record *record);
/* Makes that the plan, unless saved processes will go on with the present one. It must not be running. */
void record_apply_pending(Record *record);
/* Whether the owner has taken away that rule of a kind, that "share" or that "service". */
bool record_has_withdrawn(const Record *record, const char *kind, const char *text);
/* NULL if it has none of that name. */
const Tree *record_tree(const Record *record, const char *name);
/* Takes tree, which replaces the one of its name. */
void record_take_tree(Record *record, Tree *tree);
void record_remove_tree(Record *record, const char *name);
/* Whether it is a copy of the user's project, and not the sandbox's own home or root. */
bool tree_holds_project(const Tree *tree);
bool trees_hold_project(GPtrArray *trees);
/* Whether such a copy takes the place of this path of the host. */
bool trees_cover(GPtrArray *trees, const char *path);
