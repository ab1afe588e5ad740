/* Whether this machine has what sandboxes need. */
#pragma once

#include "common/dict.h"

void machine_diagnose(GPtrArray *findings);
