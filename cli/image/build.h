/* Builds a Dockerfile with buildah, in a throwaway sandbox, and stores the result. */
#pragma once

#include "cli/image/builder.h"

typedef struct Recipe {
    char *name;
    char *context;    /* a real path */
    char *workspace;  /* what the sandbox sees: the context, or a folder around it */
    char *dockerfile; /* its text, as UTF-8 */
    char *ignored;    /* the text of .dockerignore */
    char *target;     /* may be NULL */
    GPtrArray *build_args;
    GVariant *rules; /* options of Create, such as "allow" */
    bool no_cache;
    /* If set, it builds a further image on the one with that ID, and returns the new ID. */
    char *(*extend)(const Builder *builder, const char *id, void *data, GError **error);
    void *data;
} Recipe;

/* Fills in the folders and texts. Without a path, it reads the context's Containerfile or Dockerfile. */
bool recipe_read(Recipe *recipe, const char *context, const char *path, GError **error);
void recipe_clear(Recipe *recipe);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Recipe, recipe_clear)

/* Returns the stored image's description. */
GVariant *image_build(const Recipe *recipe, GError **error);
