/* What the real project's git and the owner's --hide say of its paths. Git's files are read as plain data. */
#pragma once

#include "common/base/dict.h"

#include <sys/stat.h>

typedef struct Project Project;

/* about has "workspace", "patterns" to hide, the owner's "home", and the plan's "git". Call it as the owner. */
Project *project_new(GVariant *about);
void project_free(Project *project);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Project, project_free)

/* Whether a sorted list has the path, or one below it. */
bool names_reach(GPtrArray *names, const char *path);
/* Whether git tracks the file, or anything in the folder. */
bool project_tracks(Project *project, const char *path);
/* By the path, and for what may be a key, by the real file. The caller doesn't enter a folder that is hidden or
 * ignored. */
bool project_hides(Project *project, const char *path, bool folder);
/* For a file, also by the folders above it. */
bool project_hides_below(Project *project, const char *path);
/* Also for one that was hidden under another name. folder is its open parent. */
bool project_hides_file(Project *project, int folder, const char *path, const struct stat *st);
/* Whether the file is one of settings, which a sandbox gets without its logins. folder is its open parent. */
bool project_redacts(Project *project, int folder, const char *path);
/* The project's index, in which git is told to leave those settings alone: it must not commit them without their
 * logins. NULL if it tracks none. */
GString *project_index_for_copy(const Project *project, int file);
/* By the .gitignore files in the tree at top, and those of the real project that lie outside it. If the path is in a
 * nested work tree, only that one's count; otherwise nested is "". */
bool project_ignores(Project *project, int top, const char *nested, const char *path, bool folder);
