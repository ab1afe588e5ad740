/* A cover is a mount that the guard wants inside the sandbox. It has no privilege to make one, so it asks the daemon.
 */
#pragma once

#include "common/base/dict.h"

#include <sys/types.h>

/* These numbers travel between programs of different releases: only append. */
typedef enum {
    COVER_WATCH,  /* no mount: the guard is told of each write through the one that is there */
    COVER_MIRROR, /* a FUSE file system that the guard serves */
    COVER_PIN,    /* the file itself, read-only, so that it can't be changed, renamed or deleted */
    COVER_BLANK,  /* an empty folder, or a file that can't be opened */
    COVER_NONE,   /* takes a cover away */
    COVER_COPY,   /* a read-only file that the guard fills */
} CoverKind;

/* inode is that of what must be at path. */
static inline void cover_add(GPtrArray *covers, CoverKind kind, const char *path, ino_t inode) {
    dicts_add(covers,
              dict_new("kind", value_number(kind), "path", value_bytes(path), "inode", value_number(inode), NULL));
}
