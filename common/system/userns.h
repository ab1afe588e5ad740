/* The user namespaces of sandboxes with an image. Each user has a block of unused host IDs. Inside, an ID below the
 * block's size is that place in the block, except that the owner's own user and group stay what they are. */
#pragma once

#include "common/base/dict.h"

#define BLOCK_SIZE_IDS 65536U
/* Above what shadow, systemd and SSSD hand out by default, and below what some programs read as negative. */
#define BLOCKS_START 0x77390000U
#define BLOCKS_END 0x7ffe0000U

/* user has "uid", "gid" and "block", the block's first ID. Each returns a descriptor of a new namespace, or -1. The
 * caller must have one thread, and the capabilities to map those IDs. */
int userns_for_image(GVariant *user, GError **error);
/* A child of that one, for a caller that is in it, with the same IDs. */
int userns_for_root(GVariant *user, GError **error);
/* For an ID-mapped mount on which no file can come to belong to an ID of any block. */
int userns_without_blocks(GError **error);
/* An ID map in which every user is itself, and no group that is in use is anything. -1 on failure. */
int userns_without_groups(void);

/* Writes the maps of a process that has just made a namespace. Sets errno on failure. */
bool userns_map(pid_t pid, const char *users, const char *groups);
/* Moves the caller into a new one with these maps, and with every capability there. */
bool userns_enter(const char *users, const char *groups, GError **error);
