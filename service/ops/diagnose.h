/* Whether this machine has what sandboxes need. */
#pragma once

#include "common/base/dict.h"

void machine_diagnose(GPtrArray *findings);
