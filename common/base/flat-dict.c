/* An entry is its key, padding, the value, a NUL, the value's type, and the offset of the key's end. A dictionary is
 * its entries, each aligned, and then the offset of each one's end. Offsets are little-endian, and as wide as the size
 * of their container needs. */
#include "common/base/flat-dict.h"

#define ALIGNMENT 8

static size_t size_align(size_t size) {
    return (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

/* For a container of that size, offsets included. */
static size_t offset_width(size_t size) {
    return size <= G_MAXUINT8 ? 1 : size <= G_MAXUINT16 ? 2 : size <= G_MAXUINT32 ? 4 : 8;
}

static void offsets_append(GString *bytes, size_t start, const size_t *offsets, size_t count) {
    size_t width = 1;
    while (offset_width(bytes->len - start + count * width) > width)
        width *= 2;
    for (size_t i = 0; i < count; i++)
        for (size_t byte = 0; byte < width; byte++)
            g_string_append_c(bytes, (char)((guint64)offsets[i] >> (8 * byte)));
}

static void entry_append(GString *bytes, const char *key, GVariant *value) {
    const char *type = g_variant_get_type_string(value);
    size_t before = bytes->len;
    size_t start = size_align(before);
    size_t key_size = strlen(key) + 1;
    size_t value_at = start + size_align(key_size);
    size_t type_at = value_at + g_variant_get_size(value) + 1;
    g_string_set_size(bytes, type_at + strlen(type));
    memset(bytes->str + before, 0, type_at - before);
    memcpy(bytes->str + start, key, key_size);
    g_variant_store(value, bytes->str + value_at);
    memcpy(bytes->str + type_at, type, strlen(type) + 1);
    offsets_append(bytes, start, &key_size, 1);
}

GVariant *flat_dict_new(const char *key, ...) {
    GString *bytes = g_string_new(NULL);
    g_autoptr(GArray) ends = g_array_new(false, false, sizeof(size_t));
    bool normal = true;
    va_list args;
    va_start(args, key);
    for (; key; key = va_arg(args, const char *)) {
        GVariant *given = va_arg(args, GVariant *);
        if (!given)
            continue;
        g_autoptr(GVariant) value = g_variant_ref_sink(given);
        normal = normal && g_variant_is_normal_form(value);
        entry_append(bytes, key, value);
        g_array_append_val(ends, bytes->len);
    }
    va_end(args);
    offsets_append(bytes, 0, (const size_t *)ends->data, ends->len);
    g_autoptr(GBytes) whole = g_string_free_to_bytes(bytes);
    return g_variant_new_from_bytes(G_VARIANT_TYPE_VARDICT, whole, normal);
}

static size_t offset_read(const guint8 *at, size_t width) {
    guint64 offset = 0;
    while (width-- > 0)
        offset = offset << 8 | at[width];
    return (size_t)offset;
}

gssize flat_dict_find(GVariant *dict, const char *key) {
    const guint8 *data = g_variant_get_data(dict);
    size_t size = data ? g_variant_get_size(dict) : 0;
    size_t width = offset_width(size);
    size_t key_size = strlen(key) + 1;
    size_t table = size > 0 ? offset_read(data + size - width, width) : 0;
    if (table > size || (size - table) % width != 0)
        return -1;
    for (size_t i = 0, start = 0; i < (size - table) / width; i++) {
        size_t end = offset_read(data + table + i * width, width);
        if (start > end || end > table)
            return -1;
        if (key_size <= end - start && memcmp(data + start, key, key_size) == 0)
            return (gssize)i;
        start = size_align(end);
    }
    return -1;
}
