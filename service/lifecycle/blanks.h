/* The warm pool's part for virtual machines. A blank is a machine that was saved once its kernel had booted, before it
 * had mounted anything. Each recent user has one, from which their next machines of that size start. */
#pragma once

#include "service/backend/backend.h"

/* Its MEMORY_PARTS; NULL if the owner has none that suits. */
Wire *blank_find(uid_t owner, const BackendMachine *machine);
/* Saves a machine that has just been launched, if the policy has a pool. It waits. */
void blank_make(Sandbox *sandbox, const BackendMachine *machine);
/* With ANY_OWNER, everybody's. */
void blank_drop(uid_t owner);
