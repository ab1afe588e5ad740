/* A plan is everything that a sandbox gets: shares, rules, variables and generated files. It is worked out as the
 * user, from the user's own files, and then stored, so that every start builds the same sandbox. A Planner holds the
 * plan while it is being worked out, along with what is known about the user. */
#pragma once

#include "common/protocol/isolation.h"
#include "common/rules/verdict.h"
#include "common/system/dispatch.h"
#include "common/system/homes.h"

typedef struct {
    GVariant *user;
    const char *home;
    char *workspace;
    bool no_workspace;          /* then workspace is OWN_WORKSPACE, and what the host has there doesn't count */
    const char *sandbox;        /* the name of the one whose workspace it is, if it exists already */
    const char *moved_from;     /* where that one's workspace was, if it is following a move */
    const char *kept_isolation; /* that one's, which a new plan doesn't change */
    char *top;                  /* of the work tree that the workspace lies in; NULL if there is none */
    char *repository;           /* that work tree's objects and references; NULL also if they can't be believed */
    GPtrArray *top_patterns;    /* to hide, from the top */
    GStrv caller_env;
    GPtrArray *untrusted;   /* folders that one of the user's sandboxes can write to */
    GVariant *policy;       /* the administrator's "never-share", "templates" and "minimum-isolation" */
    int once_writable;      /* the memory of common/system/writable.h */
    int trusted_projects;   /* the folder with the project files that the user has trusted */
    const char *origin;     /* of what is being added */
    const char *alias;      /* the @registry that is being expanded */
    const char *base_path;  /* of the registry that is being allowed */
    const char *token_path; /* likewise */
    GVariant *known;        /* what git said of the last plan's files, by their hashes */
    GVariant *learned;      /* the same for this one */
    bool pip_has_certificates;
    bool has_address_token; /* in a registry's address, which its tool writes to its cache */
    char *maven_repository; /* where the user's settings move it; NULL if they don't */

    GPtrArray *shares; /* dictionaries: path, writable, optional, origin */
    GPtrArray *rules;  /* dictionaries: kind, rule, origin, and for a registry's, alias and registry */
    Mode mode;
    Isolation isolation;
    bool containers;
    GVariant *origins; /* of the mode and the settings */
    GVariant *project; /* what became of the project's file */
    char *template;
    char *saved_home;
    char *image_name;        /* as the template or the options give it */
    GVariant *image;         /* what the daemon knows of it; NULL for the host's root */
    GVariant *git;           /* where the repository's parts are, and what came of the user's settings */
    GPtrArray *patterns;     /* to hide in the workspace */
    GPtrArray *caches;       /* paths inside */
    GPtrArray *passed;       /* those of env that are the caller's own */
    GPtrArray *setup;        /* shell commands */
    GPtrArray *on_create;    /* the same */
    GPtrArray *on_start;     /* the same */
    GPtrArray *services;     /* dictionaries: name, command, origin */
    GPtrArray *copies;       /* paths in the home */
    GPtrArray *env;          /* NAME=VALUE */
    GPtrArray *search_path;  /* folders */
    GPtrArray *hide;         /* paths */
    GPtrArray *files;        /* dictionaries: path, text */
    GPtrArray *seeds;        /* dictionaries: path, and text or link; for the private home */
    GPtrArray *volumes;      /* VOLUME:PATH:ro or :rw */
    GVariant *settings;      /* the template's timers and limits */
    GPtrArray *certificates; /* the user's own files of trusted authorities */
    GPtrArray *notices;      /* for the user */
} Planner;

typedef enum {
    SHARE_WRITABLE = 1,
    SHARE_OPTIONAL = 2, /* left out of a start at which it can't be opened */
} ShareFlags;

void planner_init(Planner *planner, JobContext *job);
void planner_clear(Planner *planner);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Planner, planner_clear)
/* Notes a folder that a sandbox can write to, unless it holds the whole home: such a sandbox has been trusted with the
 * user's tools and settings already. */
void planner_distrust(Planner *planner, const char *folder);
/* Finds the real workspace from the options "workspace", "no-workspace" and "directory". */
bool planner_set_workspace(Planner *planner, GVariant *options, GError **error);
/* rule is settled. */
void planner_add_rule(Planner *planner, const char *kind, const char *rule);
/* A rule of NULL stands for any of that kind. */
bool planner_has_rule(const Planner *planner, const char *kind, const char *rule);
/* Adds a path without links. Does nothing for one that is shared already. */
void planner_share(Planner *planner, const char *path, ShareFlags flags);
/* Whether the sandbox sees that host path. */
bool planner_shows(const Planner *planner, const char *path);
/* The same, but not through /usr, /opt or another share that the screen guards. */
bool planner_shows_by_choice(const Planner *planner, const char *path);
void planner_add_file(Planner *planner, const char *path, const char *text);
/* Gives the private home a file of settings, unless it has one. That is a link to a generated file, so that a home
 * which is saved or cached keeps no old contents. */
void planner_add_home_file(Planner *planner, const char *path, const char *text);
void planner_notice(Planner *planner, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* The caller's variable; NULL if it is unset or empty. */
const char *planner_getenv(const Planner *planner, const char *name);
/* The caller's $variable/rest, or else ~/fallback/rest. */
char *planner_user_path(const Planner *planner, const char *variable, const char *fallback, const char *rest);
/* The workspace's parent, and so on up to the root. */
GPtrArray *planner_folders_above(const Planner *planner);
/* Adds the paths below folder that match a shell pattern. */
void paths_glob(GPtrArray *paths, const char *folder, const char *pattern);

/* The real path; NULL if it doesn't exist, or if the way to it leads through a folder that a sandbox can write to.
 * Adds each link on the way to links, if given. */
char *planner_resolve(const Planner *planner, const char *path, GPtrArray *links);
/* The same for a file that chooses hosts or folders, which must also lie where no sandbox could ever write. */
char *planner_resolve_settings(Planner *planner, const char *path);
/* Another user's link or script must not choose what is shared of the home. */
bool planner_may_follow(const Planner *planner, const char *pointer, const char *target);
/* The same for a path that the user named, which may pass through such a folder as long as it follows no link
 * there. Relative paths start at base. */
char *planner_resolve_chosen(const Planner *planner, const char *path, const char *base, GError **error);

/* As `ssh-add -l` shows it. */
char *ssh_fingerprint(const guint8 *key, size_t size);

/* The parts of a plan. */
/* Sets top and repository, which the project's files and git need. */
void git_locate(Planner *planner);
/* The user's defaults, the template that the options name, if any, then the project's file, and then the restrictions
 * in its top's. */
bool templates_apply(Planner *planner, GVariant *options, GError **error);
bool defaults_exist(const Planner *planner);
void shell_add(Planner *planner);
/* Only sets planner->project. */
void project_examine(Planner *planner);
/* An aa{sv} of name, description, path, and error for a broken one. */
GVariant *templates_list(Planner *planner);
bool toolchain_add(Planner *planner, const Homes *homes, GError **error);
/* word is one of REGISTRY_NAMES. */
void registry_add(Planner *planner, const char *word);
/* In place of the toolchain and the host's /etc: the image's variables, and what its tools need to be told. */
void image_add(Planner *planner);
bool git_add_repository(Planner *planner, GError **error);
/* After the other shares, since it looks for programs among them. */
bool git_add_settings(Planner *planner, GError **error);
/* What the plan's "settings-hash" would be; NULL if some of the settings can't be read. */
char *git_hash_settings(Planner *planner);
/* Dictionaries of source and path. After the shares and the registries. */
GPtrArray *caches_find(Planner *planner, const Homes *homes);
/* Points tools that bring their own list of certificate authorities at the host's. */
void certificates_add(Planner *planner);

/* For a finished plan: the "digest" that stamp.c describes, and whether a share is on a "removable" mount, which is any
 * but that of / or /home. mounts is the mount table. */
GVariant *plan_stamp(const Planner *planner, GVariant *plan, GPtrArray *mounts, const Homes *homes);
