/* The files that an image comes in. All are opened ahead, so that the parsers need no way into the host's tree. */
#pragma once

#include "common/base/util.h"

typedef struct {
    int fd;
    guint64 size;
} Blob;

/* The name of a source's only blob, if the source is a file. */
#define SOURCE_WHOLE ""

/* Blobs by their paths within the source, which is a file or an image's folder. */
GHashTable *source_open(const char *path, GError **error);
/* Whether the folder has the index or manifest of an image. */
bool folder_is_image(const char *path);
/* All of a blob of JSON. */
GString *blob_read(const Blob *blob, const char *what, GError **error);
