/* A plan is everything that a sandbox gets: shares, rules, variables and generated files. It is worked out as the
 * user, from the user's own files, and then stored, so that every start builds the same sandbox. */
#pragma once

#include "common/dict.h"

typedef struct {
    GVariant *user;
    const char *home;
    char *workspace;
    GStrv caller_env;
    GPtrArray *untrusted; /* folders that one of the user's sandboxes can write to */

    GPtrArray *shares;      /* dictionaries: path, writable, optional */
    GPtrArray *allow;       /* rules, and @registries until they are expanded */
    GPtrArray *registries;  /* rules */
    GPtrArray *env;         /* NAME=VALUE */
    GPtrArray *search_path; /* folders */
    GPtrArray *hide;        /* paths */
    GPtrArray *files;       /* dictionaries: path, text */
    GPtrArray *seeds;       /* dictionaries: path, and text or link; for the private home */
    GPtrArray *volumes;     /* VOLUME:PATH:ro or :rw */
    GVariant *settings;     /* the template's timers and limits */
    GPtrArray *notices;     /* for the user */
} Plan;

typedef enum {
    SHARE_WRITABLE = 1,
    SHARE_OPTIONAL = 2, /* left out of a start at which it can't be opened */
} ShareFlags;

/* Adds a path without links. Does nothing for one that is shared already. */
void plan_share(Plan *plan, const char *path, ShareFlags flags);
/* Whether the sandbox sees that host path. */
bool plan_shows(const Plan *plan, const char *path);
void plan_add_file(Plan *plan, const char *path, const char *text);
void plan_notice(Plan *plan, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* The caller's variable; NULL if it is unset or empty. */
const char *plan_getenv(const Plan *plan, const char *name);
/* The caller's $variable/rest, or else ~/fallback/rest. */
char *plan_user_path(const Plan *plan, const char *variable, const char *fallback, const char *rest);

/* The real path; NULL if it doesn't exist, or if the way to it leads through a folder that a sandbox can write to.
 * Adds each link on the way to links, if given. */
char *plan_resolve(const Plan *plan, const char *path, GPtrArray *links);
/* The same for a path that the user named, which may pass through such a folder as long as it follows no link
 * there. Relative paths start at base. */
char *plan_resolve_chosen(const Plan *plan, const char *path, const char *base, GError **error);
/* The output of a program, run as the user in /. NULL if it fails. */
GString *plan_ask(const char *const *argv, const char *const *env);

/* The parts of a plan. */
bool template_apply(Plan *plan, const char *name, GError **error);
/* An aa{sv} of name, description, path, and error for a broken one. */
GVariant *templates_list(Plan *plan);
bool toolchain_add(Plan *plan, GError **error);
/* Checks a word such as "@pypi". */
bool registry_check(const char *word, GError **error);
void registry_add(Plan *plan, const char *word);
bool git_add(Plan *plan, GError **error);
