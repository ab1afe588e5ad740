/* Tells the guest which parts of its tree are mounts of their own. The rest lies under its private overlay. Workers add
 * and remove mounts without init, so it follows the mount table. */
#pragma once

#include "common/guest/channel.h"
#include "common/protocol/vm.h"

/* For each share that the tree is built with. path is as the guest has it. */
void shares_add(const char *path, VmShareKind kind);
/* Call it once the tree is complete. Any mount that comes later is a share. */
bool shares_begin(GError **error);
/* Has the next shares_announce() send the list, even if the table is as it was. */
void shares_forget_announced(void);
/* Sends the list if it may have changed. */
void shares_announce(Channel *channel);
void shares_prepare(void);
void shares_dispatch(Channel *channel);
