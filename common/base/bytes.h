/* Reading and writing binary messages whose numbers are big-endian. */
#pragma once

#include "common/base/util.h"

typedef struct {
    const guint8 *at;
    size_t left;
} Bytes;

bool bytes_take(Bytes *from, size_t size, Bytes *taken);
bool bytes_take_number(Bytes *from, size_t width, guint64 *number);
/* Takes a field that starts with its length, which is width bytes wide. */
bool bytes_take_sized(Bytes *from, size_t width, Bytes *taken);
void bytes_add_number(GByteArray *to, size_t width, guint64 number);
void bytes_add_sized(GByteArray *to, size_t width, Bytes field);

/* Their SHA-256 in Base64, with padding. */
char *sha256_base64(const void *data, size_t size);

/* To and from an ay that may hold any byte. The value is floating; the bytes live as long as dict. */
GVariant *value_blob(Bytes bytes);
Bytes dict_blob(GVariant *dict, const char *key);
