/* The services whose keys need no --host or --env. */
#pragma once

#include "common/base/util.h"

typedef struct {
    const char *name;
    const char *const *hosts; /* NULL where the user's own tools name the registry */
    const char *const *variables;
    const char *prefix; /* with length, the shape of its keys */
    unsigned length;
    /* If set, a request that may write waits for the owner, other than a POST to one of these paths. */
    const char *const *reading_posts;
} KnownSecret;

/* It ends with a NULL name. */
extern const KnownSecret known_secrets[];

/* For "github", and for a second account's "github-work". NULL for any other name. */
const KnownSecret *known_secret_find(const char *name);

/* The paths at which a model's API takes files, as patterns of a rule; NULL for any other host. */
const char *const *known_uploads(const char *host);
