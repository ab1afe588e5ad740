/* Keeps a running sandbox's commands from writing while a job reads or changes its files. */
#pragma once

#include "service/model/sandbox.h"

/* It lasts for as long as it is held. These nest. The caller holds the sandbox's lock. */
typedef Sandbox Freeze;
Freeze *freeze_begin(Sandbox *sandbox, GError **error);
void freeze_end(Freeze *sandbox);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Freeze, freeze_end)
