/* The parts of the planner that make git work inside. Git itself only ever reads the user's own settings here: a
 * repository may have been written by a sandbox, so its files are read as plain data, and never get a path shared
 * unless the other side points back. */
#pragma once

#include "helpers/planner/git/settings.h"

/* The git folder of the workspace's own work tree; NULL without a repository. */
char *repository_own_folder(const Planner *planner);
/* The repository's own settings, each a key, a newline and a value. Includes are not followed. */
GPtrArray *repository_settings(const Planner *planner);
/* Tells the user what else the repository names that isn't there inside. */
void repository_check_needs(Planner *planner);

/* Whether an include's condition holds for the workspace now. */
bool condition_holds(const Planner *planner, const char *condition);
/* The same for git inside; NULL if it can't hold for any repository there. */
char *condition_for_inside(const Planner *planner, const char *condition);
/* The setting of that key that counts in the workspace now; NULL if there is none. */
const GitSetting *setting_in_force(const Planner *planner, GPtrArray *settings, const char *key);

/* Adds the files that give git inside the user's settings, and shares the folders that they name. */
void settings_carry(Planner *planner, GPtrArray *settings);
/* Adds the file of settings that sign. Returns the fingerprint of the key that they need, "" for any, or NULL
 * if none will do. */
char *signing_carry(Planner *planner, GPtrArray *settings);
