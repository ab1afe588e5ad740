/* Reads a blob once, decompresses it, and takes the digests of both forms from the very bytes that are unpacked. */
#pragma once

#include "helpers/images/source.h"

#include <archive.h>

typedef struct archive Archive;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Archive, archive_read_free)

typedef struct Stream Stream;
Stream *stream_new(const Blob *blob);
void stream_free(Stream *stream);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Stream, stream_free)

/* The blob as a tar. The stream must outlive it. */
Archive *stream_open_tar(Stream *stream, GError **error);
/* Explains a failure of that tar. Always false. */
bool stream_blame(Stream *stream, Archive *tar, GError **error);
/* Each reads what is left, and can be called once: this one first. */
char *stream_plain_digest(Stream *stream, GError **error);
char *stream_stored_digest(Stream *stream);
