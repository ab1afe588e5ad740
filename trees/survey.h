/* One look over a directly shared workspace, as its owner: what to hide, and the state of its risky files. */
#pragma once

#include "common/dict.h"

/* about is as for project_new(). Gives "hidden", absolute paths, and "risky", each with "path", "reason" and a "state"
 * that changes when the file does. */
GVariant *survey_run(GVariant *about, GError **error);
