/* Moves a removed sandbox to the trash. */
#pragma once

#include "service/storage/trash-store.h"

/* Moves the folder of a sandbox that is down to the trash, or if it isn't one to keep, to the deletion queue. */
bool trash_put_sandbox(Sandbox *sandbox, TrashKind kind, GError **error);
