/* What outlasts the daemon: a folder for each sandbox, with its record and its private home. These wait, in a fiber. */
#pragma once

#include "service/sandbox.h"

bool store_init(GError **error);
/* Adds every stored sandbox to the set, as stopped, new or damaged. */
void store_load(void);
bool store_create(Sandbox *sandbox, GError **error);
bool store_save(Sandbox *sandbox, GError **error);
/* One rename makes the sandbox gone, so a crash never leaves half of one. */
bool store_discard(Sandbox *sandbox, GError **error);
/* Deletes what was discarded: one sandbox's folder, or with NULL, all. */
void store_empty_trash(const char *id);
