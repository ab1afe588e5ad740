/* Adds to the patterns that a sandbox hides. They go where `start --hide` puts its own, after those of the template and
 * the project's file, so they can do no more than it can. The administrator's policy is no part of that list. */
#pragma once

#include "service/model/request.h"

/* The request's only option is "hide". An idle sandbox is stopped, since its guard reads the patterns at a start. */
bool sandbox_hide(Sandbox *sandbox, const Request *request, GPtrArray *notices, GError **error);
