/* One line of `sandboxctl doctor`, whether the daemon or the client found it. */
#pragma once

#include "common/dict.h"

/* advice is shown only if the check failed. */
static inline void finding_add(GPtrArray *findings, const char *name, bool ok, const char *detail, const char *advice) {
    dicts_add(findings, dict_new("name", value_text(name), "status", value_text(ok ? "ok" : "failed"), "detail",
                                 value_text(detail), "advice", value_text(ok ? NULL : advice), NULL));
}
