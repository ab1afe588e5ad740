/* Which files the host later runs or trusts. Each function gives the reason, or NULL. */
#pragma once

#include "common/base/dict.h"

/* Any change to a larger file counts, if its contents matter. */
#define RISK_CONTENTS_LIMIT ((size_t)4 << 20)

/* Reads data/risky-files, the agents' files, and what the settings of the host's repository name. about is as for
 * project_new(). Call it as the owner, before the others. */
bool risks_load(GVariant *about, GError **error);
/* The same for a repository at that path in the workspace. */
void risks_add_nested(const char *path);
/* By the path itself, or with parents, also by any folder above it. */
const char *risk_of_path(const char *path, bool parents);
/* For a file or a link at a path where a folder would be harmless. */
const char *risk_of_leaf(const char *path);
const char *risk_of_link(const char *path, const char *target);
/* The part of a file that makes it risky by its contents, to be compared; NULL if it has none. */
char *risk_in_contents(const char *path, const char *data, size_t size, const char **reason);
/* Whether risk_in_contents() cares for a file of that name. */
bool risk_needs_contents(const char *path);
/* Whether one of its parts is .git. */
bool path_is_gits(const char *path);
/* The folders in .git that hold only git's data. */
#define GIT_DATA_FOLDERS STRV("objects", "refs", "logs", "lfs", "rr-cache")
