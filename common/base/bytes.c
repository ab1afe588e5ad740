#include "common/base/bytes.h"

bool bytes_take(Bytes *from, size_t size, Bytes *taken) {
    if (size > from->left)
        return false;
    *taken = (Bytes){from->at, size};
    from->at += size;
    from->left -= size;
    return true;
}

bool bytes_take_number(Bytes *from, size_t width, guint64 *number) {
    Bytes digits;
    if (!bytes_take(from, width, &digits))
        return false;
    *number = 0;
    for (size_t i = 0; i < width; i++)
        *number = *number << 8 | digits.at[i];
    return true;
}

bool bytes_take_sized(Bytes *from, size_t width, Bytes *taken) {
    guint64 size = 0;
    return bytes_take_number(from, width, &size) && bytes_take(from, size, taken);
}

void bytes_add_number(GByteArray *to, size_t width, guint64 number) {
    while (width-- > 0)
        g_byte_array_append(to, &(guint8){(guint8)(number >> 8 * width)}, 1);
}

void bytes_add_sized(GByteArray *to, size_t width, Bytes field) {
    bytes_add_number(to, width, field.left);
    g_byte_array_append(to, field.at, (guint)field.left);
}

char *sha256_base64(const void *data, size_t size) {
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    guint8 digest[32];
    gsize length = sizeof digest;
    g_checksum_update(checksum, data, (gssize)size);
    g_checksum_get_digest(checksum, digest, &length);
    return g_base64_encode(digest, length);
}

GVariant *value_blob(Bytes bytes) {
    return g_variant_new_fixed_array(G_VARIANT_TYPE_BYTE, bytes.at, bytes.left, 1);
}

Bytes dict_blob(GVariant *dict, const char *key) {
    g_autoptr(GVariant) value = dict ? g_variant_lookup_value(dict, key, G_VARIANT_TYPE_BYTESTRING) : NULL;
    Bytes bytes = {(const guint8 *)"", 0};
    if (value && g_variant_get_size(value) > 0)
        bytes = (Bytes){g_variant_get_data(value), g_variant_get_size(value)};
    return bytes;
}
