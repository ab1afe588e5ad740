/* One look over a directly shared workspace, as its owner, for the state of its risky files. */
#pragma once

#include "common/base/dict.h"

#include <sys/types.h>

/* A larger file's state comes from its inode and time. */
#define SURVEY_HASHED_LIMIT ((size_t)1 << 20)

/* about is as for project_new(). Gives "risky", each with "path", "reason" and a "state" that changes when the file
 * does, and "history", as refs_describe() does. Hidden folders are skipped. store is the sandbox's private store, or
 * -1.
 */
GVariant *survey_run(GVariant *about, int store, GError **error);
/* Whether a survey gives that state for a file or link with these contents. Permissions that depend on a
 * usual umask don't count. A mode of 0 stands for no file, and a state of NULL for none that is risky. */
bool survey_state_matches(const char *state, const char *path, mode_t mode, const char *data, size_t size);
