/* A pax archive on a descriptor. Between the halves of a copy it is plain. In a file it is compressed and sealed:
 * libarchive 3.6 cannot turn on zstd's checksum, so a digest follows in a frame that other readers skip. */
#pragma once

#include "helpers/files/failure.h"

#include <archive.h>
#include <archive_entry.h>

#define CHUNK_SIZE ((size_t)128 << 10)

typedef struct archive_entry Entry;

typedef struct {
    struct archive *archive;
    int fd;            /* borrowed */
    GChecksum *digest; /* NULL for a plain stream */
    guint64 left;      /* what remains to be read before the seal */
    bool counts;       /* reading it counts as progress */
    bool abandoned;
    guint8 buffer[CHUNK_SIZE];
} Stream;

Stream *stream_new_writer(int fd, bool sealed, GError **error);
Stream *stream_new_reader(int fd, bool sealed, GError **error);
/* A writer that wasn't finished leaves a stream that readers refuse. */
void stream_free(Stream *stream);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Stream, stream_free)

bool stream_finish_writing(Stream *stream, GError **error);
bool stream_write_header(Stream *stream, Entry *entry, GError **error);
/* The entry belongs to the stream. It is NULL at the end, by when the seal has been checked. */
bool stream_next(Stream *stream, Entry **entry, GError **error);

typedef struct {
    const void *data; /* NULL at the entry's end */
    size_t size;
    la_int64_t offset; /* holes lie between blocks */
} Block;

bool stream_read_block(Stream *stream, Block *block, GError **error);
/* Sets the error from libarchive's, and returns false. */
bool stream_fail(Stream *stream, GError **error);

/* Without the slash that ends a folder's name. */
char *entry_path(Entry *entry);
/* NULL if it has none of that name. */
const void *entry_xattr(Entry *entry, const char *name, size_t *size);
/* The rest (trusted.*, security.*) would grant privilege. ACLs travel in the kernel's own form. */
bool xattr_is_kept(const char *name);
/* Set only for the daemon's archive of an upper layer, whose marks for deleted and renamed files must come back. */
extern bool keeps_overlay_marks;
/* A path that leads to exactly the inode that an O_PATH descriptor holds. */
char *fd_path(int fd);
