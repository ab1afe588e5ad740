/* What `set` does to a plan, and to the options from which a plan is worked out afresh. None of this waits. */
#pragma once

#include "service/model/plan.h"

/* changes has Set's options, with the paths of devices and volumes as the planner spells them. */
bool plan_edit(Plan *plan, GVariant *changes, GError **error);
/* Floating. */
GVariant *options_edit(GVariant *options, GVariant *changes);
