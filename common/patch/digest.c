/* These functions need no provider to be loaded. GLib's SHA-256 takes several times as long. */
#define OPENSSL_API_COMPAT 10101

#include "common/patch/digest.h"

#include <openssl/sha.h>

struct Digest {
    SHA256_CTX hash;
};

Digest *digest_new(void) {
    Digest *digest = g_new(Digest, 1);
    SHA256_Init(&digest->hash);
    return digest;
}

void digest_add(Digest *digest, const void *data, size_t size) {
    SHA256_Update(&digest->hash, data, size);
}

char *digest_finish(Digest *digest) {
    guint8 bytes[SHA256_DIGEST_LENGTH];
    GString *text = g_string_new(NULL);
    SHA256_Final(bytes, &digest->hash);
    for (size_t i = 0; i < sizeof bytes; i++)
        g_string_append_printf(text, "%02x", bytes[i]);
    return g_string_free(text, false);
}

static void number_add(SHA256_CTX *hash, off_t number) {
    guint64 stored = GUINT64_TO_LE((guint64)number);
    SHA256_Update(hash, &stored, sizeof stored);
}

static char *digest_compute(const Contents *contents) {
    static const char zeros[CONTENTS_CHUNK];
    static char chunk[CONTENTS_CHUNK];
    guint8 digest[SHA256_DIGEST_LENGTH];
    SHA256_CTX hash;
    SHA256_Init(&hash);
    number_add(&hash, contents->size);
    for (off_t at = 0; (at = contents_skip_holes(contents, at)) < contents->size; at += CONTENTS_CHUNK) {
        size_t size = (size_t)MIN(contents->size - at, CONTENTS_CHUNK);
        if (!contents_read(contents, at, chunk, size))
            return NULL;
        if (memcmp(chunk, zeros, size) == 0)
            continue;
        number_add(&hash, at);
        SHA256_Update(&hash, chunk, size);
    }
    SHA256_Final(digest, &hash);
    return contents_are_current(contents) ? g_base64_encode(digest, sizeof digest) : NULL;
}

const char *contents_digest(Contents *contents) {
    if (!contents->digest)
        contents->digest = digest_compute(contents);
    if (!contents->digest)
        contents->digest = g_uuid_string_random();
    return contents->digest;
}
