/* The names in a raw layer. This needs root.
 *
 * Reading every folder of a large layer is slow, so its listing is kept in a file. A folder's names and its overlay
 * marks cannot change without its change time, so the next listing reads only the folders whose time differs.
 *
 * The file begins with the line "sandboxd listing 1". Each folder follows, before those in it: a FolderHead in the
 * machine's byte order, and then its names. A file that doesn't fit this is passed over. */
#pragma once

#include "common/base/util.h"

enum {
    MARK_OPAQUE = 1 << 0, /* it hides the lower layers' folder, or could not be read */
    MARK_MOVED = 1 << 1,  /* a lower layer's folder has been renamed to here */
};

typedef struct {
    guint64 inode;
    guint64 changed; /* see change_time_trusted() */
    guint32 marks;
    guint32 folders; /* directly in it */
    guint32 files;   /* all else that is directly in it */
    guint32 size;    /* of its names */
} FolderHead;

typedef struct Listed {
    FolderHead head;
    const char *name;
    const char *names;      /* each ends in a NUL: the folders' in order, and then the files' */
    char *own_names;        /* the same, unless they lie in the stored listing */
    struct Listed *folders; /* as many as the head says */
    guint64 files_below;    /* at any depth */
    bool may_hold_git;      /* it has a folder ".git" at some depth, or a moved one, whose names are elsewhere */
} Listed;

typedef struct {
    Listed top;
    GMappedFile *stored;
} Listing;

/* stored is the path of the file to use and to renew. A frozen layer never changes. Unless within is -1, a large folder
 * that this other tree lacks may be listed as empty. */
Listing *listing_read(int layer, const char *stored, bool frozen, int within);
void listing_free(Listing *listing);
