/* Whole trees to and from streams. */
#pragma once

#include "helpers/files/walk.h"

/* Writes what the walk finds, and finishes the stream. */
bool tree_pack(Walk *walk, Stream *stream, GError **error);
/* Checks that the stream holds what the walk finds, no more and no less. */
bool tree_verify(Walk *walk, Stream *stream, GError **error);

typedef struct {
    int parent;           /* the folder to write in */
    const char *name;     /* what the top-level entry is called there; "." for that folder itself */
    const char *expected; /* what it must be called in the stream */
    bool folder_only;
    bool exact; /* also owners, set-id bits and extended attributes: only for archives of our own */
} Destination;

/* Writes nothing but the destination's name and what lies below it, whatever the stream says. */
bool tree_unpack(Stream *stream, const Destination *destination, GError **error);

/* Packs path, and unpacks it as name in folder. */
bool tree_copy(const char *path, const char *folder, const char *name, GError **error);
