/* The keys of templates and of a project's file, as they add up. */
#pragma once

#include "common/base/ini.h"
#include "common/protocol/settings.h"
#include "helpers/planner/planner.h"

/* Those up to KEY_SSH_KEY are in the order of RULE_KINDS. */
typedef enum {
    KEY_ALLOW,
    KEY_DENY,
    KEY_HOST_PORT,
    KEY_PUBLISH,
    KEY_ASK,
    KEY_ALLOW_PUSH,
    KEY_SECRET,
    KEY_SSH_KEY,
    KEY_READ_ONLY,
    KEY_READ_WRITE,
    KEY_ENVIRONMENT,
    KEY_PASS,
    KEY_SEARCH_PATH,
    KEY_VOLUME,
    KEY_HIDE,
    KEY_CACHE,
    KEY_COPY,
    /* From here on, a line is one command for the shell. */
    KEY_SETUP,
    KEY_ON_CREATE,
    KEY_ON_START,
    KEY_SERVICE,
    LIST_KEYS
} ListKey;

typedef struct {
    Planner *planner;
    const char *folder;          /* of the project's file */
    const char *base;            /* where relative paths start; NULL where there are none */
    GPtrArray *lists[LIST_KEYS]; /* dictionaries: word, origin */
    GPtrArray *open;             /* files being read, outermost first */
    GPtrArray *loaded;           /* files read so far */
    char *description;
    char *home;
    char *image;
    Mode mode;
    Isolation isolation;
    char *isolation_origin;
    char *overruled;            /* the origin of a stronger one that a trusted project has replaced */
    char *containers_origin;    /* NULL without containers */
    guint64 settings[SETTINGS]; /* 0 where unset */
    GVariantDict *origins;
} Template;

Template template_new(Planner *planner);
void template_clear(Template *template);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Template, template_clear)

/* Reads a template that a user or a project named. */
bool template_choose(Template *template, const char *name, GError **error);
/* Replaces its mode, rules, ports and credentials with those of the named one. Its own restrictions stay. */
bool template_take_network(Template *template, const char *name, bool bare, GError **error);
/* The two halves of reading one file. The first refuses one that a sandbox can write to. */
GPtrArray *template_read(const Template *template, const char *path, GError **error);
bool template_apply(Template *template, const char *path, GPtrArray *entries, GError **error);
/* See defaults.c. With bare, only the restrictions apply. */
bool defaults_apply(Template *template, bool bare, GError **error);
GPtrArray *defaults_list_copies(Planner *planner, GError **error);
/* Whether the line has a place in a template, whatever its value. */
bool template_check(const IniEntry *entry, GError **error);
/* LIST_KEYS for any other key. */
ListKey template_list_key(const char *key);
/* Applies one line, other than Extends=. */
bool template_assign(Template *template, const IniEntry *entry, const char *path, GError **error);
void template_add_word(Template *template, ListKey key, const char *word, const char *origin);
/* A floating list. */
GVariant *template_words(const Template *template, ListKey key);

/* See isolation.c. */
bool template_assign_isolation(Template *template, const char *text, const char *origin, GError **error);
bool template_assign_containers(Template *template, const char *text, const char *origin, GError **error);
void template_raise_isolation(Template *template, Isolation isolation, const char *origin);
/* Sets the planner's isolation and containers, and refuses the options that don't go with them. */
bool template_settle_isolation(Template *template, GVariant *options, GError **error);
/* If the files ask for a stronger one than that: its "isolation", "origin" and "containers". Otherwise NULL. */
GVariant *template_describe_isolation(const Template *template);

/* Puts it all in the plan. */
void template_commit(Template *template);
