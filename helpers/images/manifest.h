/* Finds this machine's image among a source's blobs: in an OCI layout, skopeo's dir: or `docker save`. */
#pragma once

#include "helpers/images/source.h"

typedef struct {
    const Blob *blob;
    char *stored_digest; /* NULL in the old form of `docker save`, which has none */
    char *plain_digest;
} Layer;

/* All but the layers' contents has been verified. */
typedef struct {
    GPtrArray *digests; /* the image's own, then those of the indexes that lead to it */
    GPtrArray *layers;  /* the lowest first */
    GPtrArray *env;
    /* Each may be NULL. */
    char *user;
    char *workdir;
    char *devcontainer; /* the label devcontainer.metadata */
} Manifest;

Manifest *manifest_new(void);
void manifest_free(Manifest *manifest);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Manifest, manifest_free)
/* name chooses among several tagged images. */
bool manifest_read(Manifest *manifest, GHashTable *blobs, const char *name, GError **error);
