/* The file that ties each allowed name to its stand-in address. The gateway appends, and the daemon reads.
 * It has a header and then one name in each slot; slot N stands for the range's Nth address. */
#pragma once

#include "common/rules/address.h"

#define STAND_IN_SLOT 256
#define STAND_IN_LIMIT 16384

/* Opens the file for a sandbox that is about to start. A table that is damaged or half full starts afresh,
 * which is safe only now, when no process remembers an address. */
bool stand_ins_prepare(const char *path, GError **error);
/* Slots in use, the header included. */
unsigned stand_ins_count(int fd);
char *stand_ins_read(int fd, unsigned slot);
bool stand_ins_write(int fd, unsigned slot, const char *name);

Address stand_in_address(const Range *range, unsigned slot);
/* The name behind an address; NULL if it is no stand-in, or was never given out. */
char *stand_in_name(int fd, const Range *range, const Address *address);
