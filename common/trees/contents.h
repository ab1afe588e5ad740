/* The contents of a large file, which stay on disk: a range of an open file. They are read piece by piece, never
 * mapped, and holes are passed over. Whatever reads them fails with errno, which is ESTALE if the file has been written
 * to since it was opened. */
#pragma once

#include "common/base/util.h"

#include <sys/stat.h>

#define CONTENTS_CHUNK 65536

typedef struct {
    int file;
    off_t start;
    off_t size;
    struct stat opened;
    char *digest;  /* see digest.h */
    GBytes *whole; /* see node_data() */
} Contents;

/* Takes the descriptor over. opened is the file's status. */
Contents *contents_new(int file, const struct stat *opened, off_t start, off_t size);
Contents *contents_ref(Contents *contents);
void contents_unref(Contents *contents);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Contents, contents_unref)

bool contents_read(const Contents *contents, off_t at, void *buffer, size_t size);
/* The start of the first chunk from at on that may hold more than zeros, or else the size. at is a chunk's start. */
off_t contents_skip_holes(const Contents *contents, off_t at);
/* Whether the file is as it was opened. It has to be asked after holes were passed over. */
bool contents_are_current(const Contents *contents);
/* False also if either cannot be read. */
bool contents_equal(const Contents *a, const Contents *b);
/* Adds them to a file that ends at or before at, with their holes, and by reflink where that is possible. */
bool contents_copy(const Contents *contents, int file, off_t at);
