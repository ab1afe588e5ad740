/* The services whose keys need no --host or --env, and what keys look like. */
#pragma once

#include "common/base/util.h"

typedef struct {
    const char *name;
    const char *const *hosts; /* NULL where the user's own tools name the registry */
    const char *const *variables;
    const char *prefix; /* of its usual keys; key_shape_find() knows it */
    /* If set, a request that may write waits for the owner, other than a POST to one of these paths. */
    const char *const *reading_posts;
    const char *guarded_host; /* without reading_posts: the one host at which a request that may write waits */
    const char *alias;        /* another name under which some programs look for the first variable */
} KnownSecret;

/* Many programs check how a key begins before they send it, so a placeholder has to begin alike. */
typedef struct {
    const char *prefix; /* it is public, and tells only the kind of key */
    unsigned length;
} KeyShape;

/* It ends with a NULL name. */
extern const KnownSecret known_secrets[];

/* For "github", and for a second account's "github-work". NULL for any other name. */
const KnownSecret *known_secret_find(const char *name);
const KnownSecret *known_secret_of_variable(const char *variable);
/* The first of its variables in which this process has a key, or NULL. */
const char *known_secret_variable_in_environment(const KnownSecret *known);
/* NULL if key is NULL, or begins in no known way. */
const KeyShape *key_shape_find(const char *key);

/* Whether it is named like a credential, but holds what the host hands out for use beside the key: Copilot's choice of
 * a model. */
bool known_companion_header(const char *host, const char *header);

/* The paths at which a model's API takes files, as patterns of a rule; NULL for any other host. */
const char *const *known_uploads(const char *host);
