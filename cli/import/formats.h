/* The formats that `policy import` reads, each from a file of its own. */
#pragma once

#include "cli/import/json.h"

typedef struct {
    const char *name;
    const char *const *marks; /* keys at the top, any of which identifies it */
    bool (*read)(Draft *draft, json_object *root, GError **error);
} Format;

extern const Format claude_format;
extern const Format devcontainer_format;
extern const Format srt_format;

/* Claude Code's sandbox is built on sandbox-runtime, and has these keys too. */
extern const Field srt_fields[];
extern const Field srt_network_fields[];
extern const Field srt_filesystem_fields[];
