/* A dev container's features: folders with an install.sh, from the project or from an OCI registry. */
#pragma once

#include "cli/import/devcontainer/devcontainer.h"

/* A request there tells nobody whom the file's author chose. */
#define PUBLIC_REGISTRY "ghcr.io"

typedef struct {
    char *id;   /* a reference, or a folder that starts with a dot */
    char *name; /* without the version */
    json_object *options;
    bool is_local;
    char *source;          /* the folder, or a tar; NULL until it is fetched */
    json_object *metadata; /* its devcontainer-feature.json */
    GString *scripts;      /* the text of its shell scripts */
} Feature;

/* The features that the file names. */
GPtrArray *features_list(const Container *container, GError **error);
/* Fetches them, and adds those that they depend on. It leaves out those whose registry is not among the given. */
bool features_fetch(const Container *container, GPtrArray *features, GPtrArray *registries, GError **error);
/* The registries of those that are left. */
GPtrArray *features_list_registries(GPtrArray *features);
/* What Feature.name is for that ID. */
char *feature_name(const char *id);
/* Sorts fetched features into the order of their installation. */
bool features_order(const Container *container, GPtrArray *features, GError **error);
