/* A saved virtual machine: the files that its parts write, and later go on from. They travel as memory files from the
 * sandbox to a worker, which copies them into a layer. They come back as read-only descriptors. */
#pragma once

#include "common/base/dict.h"

/* Its RAM, which is sparse; QEMU's state of the devices; the launcher's notes; and init's record of the commands. The
 * last two are dictionaries in GVariant's binary form. */
#define MEMORY_PARTS STRV("ram", "devices", "machine", "session")

/* A saved guest has the agent of the release that saved it. So this covers the channel's messages and QEMU's devices,
 * as well as the files. */
#define MEMORY_VERSION 1

/* The terms on which a machine that had booted goes on are a dictionary:
 *   shared  the folders that others write to as well
 *   forked  whether other sandboxes go on from the same memory
 *   exact   whether it must have the processors that a boot would give it */

/* A memory file with the dictionary, which is sunk. -1 with errno on failure. */
int memory_part_write(GVariant *dict);
/* NULL on failure. */
GVariant *memory_part_read(int fd, GError **error);
/* Copies a whole file, with its holes, to an empty one. Sets errno on failure: EFBIG past room bytes of data. */
bool memory_part_copy(int from, int to, guint64 room);
/* Moves the parts that a message has to fds. Returns a floating dictionary of their handles. */
GVariant *memory_parts_pass(Fds *from, GVariant *handles, Fds *fds);
