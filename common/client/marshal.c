#include "common/client/marshal.h"

#include "common/base/dict.h"

/* As in the specification. */
#define DEPTH_LIMIT 64

static size_t type_alignment(char type) {
    switch (type) {
    case 'y':
    case 'g':
    case 'v':
        return 1;
    case 'n':
    case 'q':
        return 2;
    case 'x':
    case 't':
    case 'd':
    case '(':
    case '{':
        return 8;
    default:
        return 4;
    }
}

void marshal_align(GByteArray *out, size_t alignment) {
    static const guint8 zeros[8];
    g_byte_array_append(out, zeros, (guint)(-(size_t)out->len & (alignment - 1)));
}

static void number_write(GByteArray *out, guint32 number) {
    g_byte_array_append(out, (const guint8 *)&number, sizeof number);
}

static void text_write(GByteArray *out, char type, const char *text) {
    guint32 length = (guint32)strlen(text);
    if (type == 'g')
        g_byte_array_append(out, &(guint8){(guint8)length}, 1);
    else
        number_write(out, length);
    g_byte_array_append(out, (const guint8 *)text, length + 1);
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the value */
static void children_write(GByteArray *out, GVariant *value) {
    for (size_t i = 0, count = g_variant_n_children(value); i < count; i++) {
        g_autoptr(GVariant) child = g_variant_get_child_value(value, i);
        if (g_variant_is_of_type(value, G_VARIANT_TYPE_VARIANT))
            text_write(out, 'g', g_variant_get_type_string(child));
        marshal_value(out, child);
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the value */
static void array_write(GByteArray *out, GVariant *value, char element) {
    guint place = out->len;
    number_write(out, 0);
    marshal_align(out, type_alignment(element));
    guint start = out->len;
    if (element == 'y')
        g_byte_array_append(out, g_variant_get_data(value), (guint)g_variant_get_size(value));
    else
        children_write(out, value);
    guint32 length = out->len - start;
    memcpy(out->data + place, &length, sizeof length);
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the value */
void marshal_value(GByteArray *out, GVariant *value) {
    const char *type = g_variant_get_type_string(value);
    marshal_align(out, type_alignment(type[0]));
    if (type[0] == 'a')
        array_write(out, value, type[1]);
    else if (g_variant_is_container(value))
        children_write(out, value);
    else if (type[0] == 's' || type[0] == 'o' || type[0] == 'g')
        text_write(out, type[0], g_variant_get_string(value, NULL));
    else if (type[0] == 'b')
        number_write(out, g_variant_get_boolean(value));
    else
        g_byte_array_append(out, g_variant_get_data(value), (guint)g_variant_get_size(value));
}

/* NULL if there are not that many. */
static const guint8 *bytes_read(Unmarshal *in, size_t alignment, size_t size) {
    size_t start = in->at + (-in->at & (alignment - 1));
    if (start > in->size || size > in->size - start)
        return NULL;
    in->at = start + size;
    return in->data + start;
}

static bool number_read(Unmarshal *in, size_t width, guint64 *number) {
    const guint8 *bytes = bytes_read(in, width, width);
    bool little = (G_BYTE_ORDER == G_LITTLE_ENDIAN) != in->swapped;
    *number = 0;
    for (size_t i = 0; bytes && i < width; i++)
        *number = *number << 8 | bytes[little ? width - 1 - i : i];
    return bytes != NULL;
}

static GVariant *fixed_read(Unmarshal *in, char type) {
    union {
        guint64 bits;
        double real;
    } number;
    if (!number_read(in, type_alignment(type), &number.bits))
        return NULL;
    switch (type) {
    case 'y':
        return g_variant_new_byte((guint8)number.bits);
    case 'b':
        return g_variant_new_boolean(number.bits != 0);
    case 'n':
        return g_variant_new_int16((gint16)number.bits);
    case 'q':
        return g_variant_new_uint16((guint16)number.bits);
    case 'i':
        return g_variant_new_int32((gint32)number.bits);
    case 'u':
        return g_variant_new_uint32((guint32)number.bits);
    case 'h':
        return g_variant_new_handle((gint32)(number.bits + in->first_handle));
    case 'x':
        return g_variant_new_int64((gint64)number.bits);
    case 't':
        return g_variant_new_uint64(number.bits);
    case 'd':
        return g_variant_new_double(number.real);
    default:
        return NULL;
    }
}

static const char *text_read(Unmarshal *in, char type) {
    guint64 length = 0;
    if (!number_read(in, type_alignment(type), &length) || length >= in->size)
        return NULL;
    const char *text = (const char *)bytes_read(in, 1, length + 1);
    return text && text[length] == '\0' && g_utf8_validate_len(text, length, NULL) ? text : NULL;
}

static GVariant *string_read(Unmarshal *in, char type) {
    const char *text = text_read(in, type);
    if (text && type == 'o')
        return g_variant_is_object_path(text) ? g_variant_new_object_path(text) : NULL;
    if (text && type == 'g')
        return g_variant_is_signature(text) ? g_variant_new_signature(text) : NULL;
    return text ? g_variant_new_string(text) : NULL;
}

static bool type_is_valid(const char *type) {
    return type && g_variant_is_signature(type) && g_variant_type_string_is_valid(type);
}

static GVariant *value_read(Unmarshal *in, const GVariantType *type, unsigned depth);

/* NOLINTNEXTLINE(misc-no-recursion): bounded by DEPTH_LIMIT */
static GVariant *array_read(Unmarshal *in, const GVariantType *element, unsigned depth) {
    char kind = *g_variant_type_peek_string(element);
    guint64 length = 0;
    if (!number_read(in, 4, &length) || !bytes_read(in, type_alignment(kind), 0) || length > in->size - in->at)
        return NULL;
    if (kind == 'y')
        return g_variant_new_fixed_array(element, bytes_read(in, 1, length), length, 1);
    g_autoptr(GPtrArray) items = dicts_new();
    size_t end = in->at + length;
    while (in->at < end) {
        size_t before = in->at;
        GVariant *item = value_read(in, element, depth);
        if (item)
            dicts_add(items, item);
        if (!item || in->at == before || in->at > end)
            return NULL;
    }
    return g_variant_new_array(element, (GVariant **)items->pdata, items->len);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by DEPTH_LIMIT */
static GVariant *members_read(Unmarshal *in, const GVariantType *type, unsigned depth) {
    g_autoptr(GPtrArray) members = dicts_new();
    if (!bytes_read(in, 8, 0))
        return NULL;
    for (const GVariantType *part = g_variant_type_first(type); part; part = g_variant_type_next(part)) {
        GVariant *member = value_read(in, part, depth);
        if (!member)
            return NULL;
        dicts_add(members, member);
    }
    GVariant **values = (GVariant **)members->pdata;
    return g_variant_type_is_tuple(type) ? g_variant_new_tuple(values, members->len)
                                         : g_variant_new_dict_entry(values[0], values[1]);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by DEPTH_LIMIT */
static GVariant *variant_read(Unmarshal *in, unsigned depth) {
    const char *type = text_read(in, 'g');
    GVariant *inner = type_is_valid(type) ? value_read(in, (const GVariantType *)type, depth) : NULL;
    return inner ? g_variant_new_variant(inner) : NULL;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by DEPTH_LIMIT */
static GVariant *value_read(Unmarshal *in, const GVariantType *type, unsigned depth) {
    char kind = *g_variant_type_peek_string(type);
    if (depth > DEPTH_LIMIT)
        return NULL;
    if (kind == 'a')
        return array_read(in, g_variant_type_element(type), depth + 1);
    if (kind == '(' || kind == '{')
        return members_read(in, type, depth + 1);
    if (kind == 'v')
        return variant_read(in, depth + 1);
    return kind == 's' || kind == 'o' || kind == 'g' ? string_read(in, kind) : fixed_read(in, kind);
}

GVariant *unmarshal_value(Unmarshal *in, const char *type) {
    GVariant *value = type_is_valid(type) ? value_read(in, (const GVariantType *)type, 0) : NULL;
    return value ? g_variant_ref_sink(value) : NULL;
}
