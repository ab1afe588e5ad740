/* SHA-256, for a large file's contents and for changes. It is apart from contents.h so that only the programs that
 * compare load libcrypto. */
#pragma once

#include "common/trees/contents.h"

/* A SHA-256 of the chunks that hold more than zeros, with their places, so a hole counts as the zeros that it stands
 * for and takes no time. Contents that cannot be read get a name that nothing else has. It lives as long as they do. */
const char *contents_digest(Contents *contents);

/* The plain SHA-256 of some bytes. */
typedef struct Digest Digest;
Digest *digest_new(void);
void digest_add(Digest *digest, const void *data, size_t size);
/* In hexadecimal. */
char *digest_finish(Digest *digest);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Digest, g_free)
