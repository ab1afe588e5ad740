/* Takes a guest's word for its programs. */
#pragma once

#include "service/model/sandbox.h"

/* report is init's message: see common/protocol/programs.h. It doesn't wait. */
void guest_programs_take(Sandbox *sandbox, GVariant *report);
