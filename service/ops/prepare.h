/* What a new sandbox needs before its first start: a home from Home= and Setup=, and a frozen copy of its project. */
#pragma once

#include "service/model/request.h"

/* The caller holds the sandbox's lock and a LayerHold. Anything long is the sandbox's operation "prepare". */
bool sandbox_prepare(Sandbox *sandbox, const Caller *caller, GPtrArray *notices, GError **error);
/* Runs OnCreate= in a new sandbox, and removes that if one fails. The caller doesn't hold the lock. */
bool sandbox_run_first_commands(Sandbox *sandbox, const Caller *caller, GError **error);
