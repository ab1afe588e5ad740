/* The names, digests and limits of images, which the daemon, its unpacker and sandboxctl agree on. */
#pragma once

#include "common/base/util.h"

#define IMAGE_NAME_LIMIT 255
#define IMAGE_SIZE_LIMIT ((guint64)32 << 30)
#define IMAGE_FILES_LIMIT 1000000
#define IMAGE_LAYERS_LIMIT 128
#define IMAGE_JSON_LIMIT ((size_t)4 << 20)
#define IMAGE_ENV_LIMIT ((size_t)32 << 10)
#define IMAGE_APT_LIMIT 64
/* For the label devcontainer.metadata. */
#define IMAGE_LABEL_LIMIT ((size_t)64 << 10)
/* The manifest's, and those of the indexes above it. */
#define IMAGE_DIGESTS_LIMIT 8

#define DIGEST_PREFIX "sha256:"

/* sha256: and 64 digits in lower case. text may be NULL. */
bool text_is_digest(const char *text);
char *digest_of(const GString *bytes);
bool image_name_check(const char *name, GError **error);
/* The digest within NAME@sha256:... or sha256:...; NULL for any other name. */
const char *image_name_digest(const char *name);
/* HOST or HOST:PORT as an allow rule. NULL for an address, a wildcard and all else that an image may not ask for. */
char *image_rule_settle(const char *text);
