/* The contents of a folder's checkpoints. Each checkpoint appends what is new to one pack file, because making a file
 * for each file would take longer than all the rest. Whatever is read is checked against its SHA-256. */
#pragma once

#include "common/base/util.h"

#define DIGEST_SIZE 32
#define PACK_HEADER "sandboxd pack 1\n"
#define PACK_SUFFIX ".pack"
/* Anything larger is streamed. */
#define CHUNK_SIZE ((size_t)1 << 20)

/* A stored format. */
typedef struct {
    guint8 digest[DIGEST_SIZE];
    guint64 size;
    guint64 offset;
    guint64 pack; /* 0 for contents that were only measured */
} Blob;

/* Sets the size and the digest, and no place. */
Blob blob_measure(const void *data, size_t size);
/* The same for the first size bytes of a file, or all of it if it is shorter. */
bool blob_measure_file(int file, guint64 size, Blob *blob);
bool blob_equal(const Blob *a, const Blob *b);
/* A set of blobs by their contents, which owns its members. */
GHashTable *blobs_new(void);
bool blobs_add(GHashTable *blobs, const Blob *blob);
char *blob_format(const Blob *blob);
bool blob_parse(const char *text, Blob *blob);

/* Threads may share it. Its functions set errno when they fail: EBADMSG for contents that are damaged. */
typedef struct Packs Packs;

/* What is added goes to the pack of that number. With scratch, that pack is only in memory. */
Packs *packs_new(int folder, guint64 number, bool scratch);
void packs_free(Packs *packs);
char *pack_name(guint64 number);

/* Stores data, which blob has measured, and gives blob its place. */
bool packs_add(Packs *packs, const void *data, Blob *blob);
/* Measures and stores the first size bytes of a file. */
bool packs_add_file(Packs *packs, int file, guint64 size, Blob *blob);
/* After this, what was added can be read. */
bool packs_flush(Packs *packs);
/* The bytes on disk of what was added. */
guint64 packs_added(const Packs *packs);

/* The contents, followed by a NUL. */
char *packs_read(Packs *packs, const Blob *blob);
/* Writes the contents to an empty file, or with -1, only checks them. */
bool packs_extract(Packs *packs, const Blob *blob, int file);
