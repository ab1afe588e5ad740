/* The isolation of a sandbox that exists. Only its owner's `set` changes it, while it is down, and never for a weaker
 * one. */
#pragma once

#include "service/model/request.h"

/* For the options "isolation" and "containers" of Set. Stops an idle sandbox if its plan changes. */
bool sandbox_isolate(Sandbox *sandbox, const Request *request, GPtrArray *notices, GError **error);
/* Whether the settled options of a start agree with what it has. */
bool isolation_agrees(const Sandbox *sandbox, GVariant *settled, GError **error);
/* What its owner should know at a start. */
void isolation_tell(const Sandbox *sandbox, GPtrArray *notices);
/* Whether it is a VM without KVM: as it was started, or if it is down, as it would be. */
bool sandbox_is_emulated(const Sandbox *sandbox);
