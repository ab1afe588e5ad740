/* A plan says what a sandbox is given. Once a plan or a share is in a record, it never changes: a change is made to a
 * copy, which then takes its place. So a reference to one stays true while its holder waits. */
#pragma once

#include "common/base/codec.h"
#include "common/protocol/isolation.h"
#include "common/rules/verdict.h"

/* A user, as the user database had them when the plan was made. */
typedef struct {
    Coded coded;
    guint64 uid;
    guint64 gid;
    GVariant *groups; /* au */
    char *name;
    char *home;
    char *shell;
    guint64 block; /* with an image: the first of the host IDs that its root is stored with */
} Identity;
extern const Schema identity_schema;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Identity, coded_unref)

/* A file or folder of the host that the sandbox sees at the same path. */
typedef struct {
    Coded coded;
    char *path;
    bool writable;
    bool optional; /* it is left out if it is missing */
    char *origin;  /* who asked for it: one of ORIGIN_*, or a file and line */
    char *exposes; /* a home or a place of credentials that it would show */
    char *place;   /* where an image's sandbox has it, if the image has that path itself */
} Share;
extern const Schema share_schema;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Share, coded_unref)

/* All that a sandbox is given, worked out from its templates and options. */
typedef struct {
    Coded coded;
    GPtrArray *shares;   /* of Share */
    GPtrArray *volumes;  /* VOLUME:PATH[:ro] */
    GPtrArray *caches;   /* each has a "source" on the host and a "path" inside */
    GPtrArray *hide;     /* paths in shares that appear empty */
    GPtrArray *patterns; /* what is hidden in the workspace */
    GVariant *git;       /* where the repository is, and the owner's settings: see helpers/planner/git/git.c */
    bool no_workspace;   /* it has no project, and gets OWN_WORKSPACE and HOME_ALIAS */
    char *agents;        /* the folder of the owner's own agent files */

    char *network;    /* one of MODE_NAMES */
    GPtrArray *rules; /* see service/model/rules.h */
    GPtrArray *certificates;

    GPtrArray *env;
    GPtrArray *plain_env; /* the same without what the owner passed in */
    GPtrArray *files;     /* written into the root at each start */
    GPtrArray *seeds;     /* written into the private home */
    char *saved_home;
    GPtrArray *setup;
    GPtrArray *on_create;
    GPtrArray *on_start;
    GPtrArray *services; /* each has a "name", a "command" for the shell, and an "origin" */
    GPtrArray *copies;   /* paths in the owner's home, beside those that their defaults.conf has now */

    char *isolation; /* one of ISOLATION_NAMES; NULL for namespaces. It never changes while the sandbox runs. */
    bool containers;
    GPtrArray *devices;
    bool gpu;
    bool nested;
    bool allows_32_bit;
} Plan;
extern const Schema plan_schema;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Plan, coded_unref)

/* What init sets up at a start. */
#define FIXED_WHILE_RUNNING                                                                                            \
    STRV("shares", "volume", "hide", "files", "seeds", "patterns", "caches", "git", "containers", "device", "gpu",     \
         "nested", "allow-32-bit")

/* -1 if the plan has none of that name. */
int service_index(const Plan *plan, const char *name);
bool plan_check_services(const Plan *plan, GError **error);
/* -1 or NULL if the list has no share with that path. */
int share_index(GPtrArray *shares, const char *path);
const Share *share_find(GPtrArray *shares, const char *path);
Mode plan_mode(const Plan *plan);
/* Fails if its isolation has a name that this release doesn't know. */
bool plan_check_isolation(const Plan *plan, GError **error);
Isolation plan_isolation(const Plan *plan);
/* Whether its commands may make namespaces in the host's kernel. A guest's are its own affair. */
bool plan_nests_on_host(const Plan *plan);
/* Whether its files may be reached through another mount namespace, in which the screen's marks on mounts see nothing.
 */
bool plan_copies_mounts(const Plan *plan);
