/* What a sandbox's verifications say of its diff. hash is the present diff's, or NULL if that isn't known. */
#pragma once

#include "common/base/dict.h"

/* The same verifications, each with "diff", "passed" and "superseded". */
GPtrArray *verifications_mark(GPtrArray *kept, const char *hash);
/* "never", "passed", "failed", "earlier" or "unknown", for runs so marked. A command that passes never makes up for
 * another that failed. */
const char *verifications_judge(GPtrArray *runs, const char *hash);
