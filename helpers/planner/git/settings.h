/* The user's system and global git settings, with their includes and without their credentials. */
#pragma once

#include "helpers/planner/git/treatments.h"
#include "helpers/planner/planner.h"

typedef struct {
    char *key;   /* as git lists it: SECTION.NAME or SECTION.SUBSECTION.NAME */
    char *value; /* NULL for a key alone, which means true, and for one that is withheld */
    Treatment treatment;
    bool withheld;       /* it holds a credential */
    GPtrArray *included; /* for a conditional include: the file's settings. The value is then the condition. */
} GitSetting;

typedef struct {
    GPtrArray *list; /* of GitSetting, in git's order */
    char *hash;      /* changes with the settings and the files that they name */
    bool incomplete; /* a file was left out, since a sandbox can write to it or git rejects it */
} GitSettings;

bool git_settings_read(Planner *planner, GitSettings *settings, GError **error);
void git_settings_clear(GitSettings *settings);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(GitSettings, git_settings_clear)

/* A path of a setting, with ~ expanded. */
char *git_path_expand(const Planner *planner, const char *value);
/* The text of a file that a setting names; NULL if there is none, or if it isn't the user's word. */
GString *git_file_read(const Planner *planner, const char *path);
/* value may be NULL, as in a GitSetting. */
bool git_value_is_true(const char *value);
bool git_value_is_boolean(const char *value);
/* Appends one setting in the syntax of git's files. */
void git_setting_write(GString *text, const char *key, const char *value);
/* The system's and the user's own, whether or not they exist, without those that they include. */
GPtrArray *git_settings_files(const Planner *planner);
