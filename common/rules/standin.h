/* The file that ties each allowed name to its stand-in address. The gateway appends, and the daemon reads.
 * It has a header, which names the range, and then one name in each slot; slot N stands for the range's Nth address. */
#pragma once

#include "common/rules/address.h"

#define STAND_IN_SLOT 256
#define STAND_IN_LIMIT 16384

/* Guards against request forgery refuse every range that is set aside for a special purpose, so this is an ordinary
 * one: a small part of a block that the US Department of Defense holds, and that is not known to serve the public. */
#define STAND_IN_DEFAULT_RANGE "29.181.64.0/18"

/* For the policy's StandInRange=. */
bool stand_in_range_parse(const char *text, Range *range, GError **error);

/* Readies the file for a sandbox that is about to start. Its names keep their slots in a new range. A table that is
 * damaged starts afresh, and so does one that is half full, unless it is in use by processes that were saved. */
bool stand_ins_prepare(int fd, const Range *range, bool in_use);
/* The range that the file was prepared for. False if it is damaged. */
bool stand_ins_range(int fd, Range *range);
/* Slots in use, the header included. */
unsigned stand_ins_count(int fd);
/* alias is the short form by which the name was looked up, or NULL. A name has one slot for each alias. */
char *stand_ins_read(int fd, unsigned slot, char **alias);
bool stand_ins_write(int fd, unsigned slot, const char *name, const char *alias);

Address stand_in_address(const Range *range, unsigned slot);
/* The name behind an address; NULL if it is no stand-in, or was never given out. */
char *stand_in_name(int fd, const Range *range, const Address *address, char **alias);
