#include "common/base/codec.h"

#define MEMBER(type, object, field) G_STRUCT_MEMBER(type, object, (field)->offset)

/* NOLINTBEGIN(misc-no-recursion): as deep as the schemas, none of which holds itself */

static const Schema *schema_of(const void *object) {
    return ((const Coded *)object)->schema;
}

static bool field_is_present(const void *object, const Field *field) {
    size_t index = (size_t)(field - schema_of(object)->fields);
    return ((const Coded *)object)->present[index / 8] & (1U << index % 8);
}

static void field_set_present(void *object, const Field *field, bool present) {
    size_t index = (size_t)(field - schema_of(object)->fields);
    guint8 *byte = &((Coded *)object)->present[index / 8];
    g_assert(index < FIELDS_LIMIT);
    *byte = (guint8)((*byte & ~(1U << index % 8)) | (unsigned)present << index % 8);
}

static const Field *field_find(const Schema *schema, const char *key) {
    for (const Field *field = schema->fields; field->key; field++)
        if (strcmp(field->key, key) == 0)
            return field;
    return NULL;
}

void value_set(GVariant **member, GVariant *value) {
    g_autoptr(GVariant) old = *member;
    *member = value ? g_variant_ref_sink(value) : NULL;
}

void list_take(GPtrArray **member, GPtrArray *list) {
    g_autoptr(GPtrArray) old = *member;
    *member = list;
}

static void struct_take(void **member, void *object) {
    if (*member)
        coded_unref(*member);
    *member = object;
}

void coded_set(void *member, const void *object) {
    struct_take(member, object ? coded_ref(object) : NULL);
}

static void field_init(void *object, const Field *field) {
    if (field->type == FIELD_TEXTS || field->type == FIELD_BYTES_LIST)
        MEMBER(GPtrArray *, object, field) = list_new();
    else if (field->type == FIELD_DICTS)
        MEMBER(GPtrArray *, object, field) = dicts_new();
    else if (field->type == FIELD_STRUCTS)
        MEMBER(GPtrArray *, object, field) = coded_list_new();
    else if (field->type == FIELD_STRUCT && field->required)
        MEMBER(void *, object, field) = coded_new(field->schema);
}

static void field_clear(void *object, const Field *field) {
    switch (field->type) {
    case FIELD_FLAG:
    case FIELD_NUMBER:
        break;
    case FIELD_TEXT:
    case FIELD_BYTES:
        string_set(&MEMBER(char *, object, field), NULL);
        break;
    case FIELD_VALUE:
    case FIELD_DICT:
        value_set(&MEMBER(GVariant *, object, field), NULL);
        break;
    case FIELD_STRUCT:
        struct_take(&MEMBER(void *, object, field), NULL);
        break;
    default:
        list_take(&MEMBER(GPtrArray *, object, field), NULL);
    }
}

static void field_assign(void *object, const void *source, const Field *field) {
    switch (field->type) {
    case FIELD_FLAG:
        MEMBER(bool, object, field) = MEMBER(bool, source, field);
        break;
    case FIELD_NUMBER:
        MEMBER(guint64, object, field) = MEMBER(guint64, source, field);
        break;
    case FIELD_TEXT:
    case FIELD_BYTES:
        /* A caller may be waiting with a pointer to text that doesn't change. */
        if (!str_equal(MEMBER(char *, object, field), MEMBER(char *, source, field)))
            string_set(&MEMBER(char *, object, field), MEMBER(char *, source, field));
        break;
    case FIELD_TEXTS:
    case FIELD_BYTES_LIST:
        list_take(&MEMBER(GPtrArray *, object, field), list_from(list_strv(MEMBER(GPtrArray *, source, field))));
        break;
    case FIELD_VALUE:
    case FIELD_DICT:
        value_set(&MEMBER(GVariant *, object, field), MEMBER(GVariant *, source, field));
        break;
    case FIELD_DICTS:
        list_take(&MEMBER(GPtrArray *, object, field), dicts_copy(MEMBER(GPtrArray *, source, field)));
        break;
    case FIELD_STRUCT:
        coded_set(&MEMBER(void *, object, field), MEMBER(void *, source, field));
        break;
    case FIELD_STRUCTS:
        list_take(&MEMBER(GPtrArray *, object, field), coded_list_copy(MEMBER(GPtrArray *, source, field)));
        break;
    }
    field_set_present(object, field, field_is_present(source, field));
}

static bool field_is_empty(const void *object, const Field *field) {
    switch (field->type) {
    case FIELD_FLAG:
        return !MEMBER(bool, object, field);
    case FIELD_NUMBER:
        return MEMBER(guint64, object, field) == 0;
    case FIELD_TEXTS:
    case FIELD_BYTES_LIST:
    case FIELD_DICTS:
    case FIELD_STRUCTS:
        return MEMBER(GPtrArray *, object, field)->len == 0;
    default:
        return MEMBER(void *, object, field) == NULL;
    }
}

/* NULL for a member of NULL. The caller sinks or references it. */
static GVariant *field_encode(const void *object, const Field *field) {
    switch (field->type) {
    case FIELD_FLAG:
        return value_flag(MEMBER(bool, object, field));
    case FIELD_NUMBER:
        return value_number(MEMBER(guint64, object, field));
    case FIELD_TEXT:
        return value_text(MEMBER(char *, object, field));
    case FIELD_BYTES:
        return value_bytes(MEMBER(char *, object, field));
    case FIELD_TEXTS:
        return value_texts(list_strv(MEMBER(GPtrArray *, object, field)));
    case FIELD_BYTES_LIST:
        return value_bytes_list(list_strv(MEMBER(GPtrArray *, object, field)));
    case FIELD_DICTS:
        return dicts_pack(MEMBER(GPtrArray *, object, field));
    case FIELD_STRUCT:
        return field_is_empty(object, field) ? NULL : coded_encode(MEMBER(void *, object, field));
    case FIELD_STRUCTS:
        return coded_list_encode(MEMBER(GPtrArray *, object, field));
    default:
        return MEMBER(GVariant *, object, field);
    }
}

static const char *field_signature(const Field *field) {
    static const char *const signatures[] = {
        [FIELD_FLAG] = "b",       [FIELD_NUMBER] = "t",       [FIELD_TEXT] = "s",        [FIELD_BYTES] = "ay",
        [FIELD_TEXTS] = "as",     [FIELD_BYTES_LIST] = "aay", [FIELD_VALUE] = "*",       [FIELD_DICT] = "a{sv}",
        [FIELD_DICTS] = "aa{sv}", [FIELD_STRUCT] = "a{sv}",   [FIELD_STRUCTS] = "aa{sv}"};
    return signatures[field->type];
}

static bool structs_decode(GPtrArray *list, const Schema *schema, GVariant *array, GError **error) {
    g_autoptr(GPtrArray) dicts = dicts_unpack(array);
    for (unsigned i = 0; i < dicts->len; i++) {
        void *item = coded_decode(schema, dicts->pdata[i], error);
        if (!item)
            return false;
        g_ptr_array_add(list, item);
    }
    return true;
}

static bool field_decode(void *object, const Field *field, GVariant *value, GError **error) {
    if (!g_variant_is_of_type(value, G_VARIANT_TYPE(field_signature(field))))
        return error_set(error, ERROR_FAILED, "its type is %s, not %s", g_variant_get_type_string(value),
                         field_signature(field));
    g_autofree const char **items = NULL;
    switch (field->type) {
    case FIELD_FLAG:
        MEMBER(bool, object, field) = g_variant_get_boolean(value);
        return true;
    case FIELD_NUMBER:
        MEMBER(guint64, object, field) = g_variant_get_uint64(value);
        return true;
    case FIELD_TEXT:
        string_set(&MEMBER(char *, object, field), g_variant_get_string(value, NULL));
        return true;
    case FIELD_BYTES:
        string_set(&MEMBER(char *, object, field), g_variant_get_bytestring(value));
        return true;
    case FIELD_TEXTS:
    case FIELD_BYTES_LIST:
        items =
            field->type == FIELD_TEXTS ? g_variant_get_strv(value, NULL) : g_variant_get_bytestring_array(value, NULL);
        list_take(&MEMBER(GPtrArray *, object, field), list_from(items));
        return true;
    case FIELD_DICTS:
        list_take(&MEMBER(GPtrArray *, object, field), dicts_unpack(value));
        return true;
    case FIELD_STRUCT:
        struct_take(&MEMBER(void *, object, field), coded_decode(field->schema, value, error));
        return MEMBER(void *, object, field) != NULL;
    case FIELD_STRUCTS:
        return structs_decode(MEMBER(GPtrArray *, object, field), field->schema, value, error);
    default:
        value_set(&MEMBER(GVariant *, object, field), value);
        return true;
    }
}

static void *object_allocate(const Schema *schema) {
    Coded *object = g_rc_box_alloc0(schema->size);
    object->schema = schema;
    return object;
}

void *coded_new(const Schema *schema) {
    void *object = object_allocate(schema);
    for (const Field *field = schema->fields; field->key; field++)
        field_init(object, field);
    return object;
}

static bool entry_decode(Coded *object, GVariant *entry, GError **error) {
    g_autoptr(GVariant) name = g_variant_get_child_value(entry, 0);
    g_autoptr(GVariant) boxed = g_variant_get_child_value(entry, 1);
    g_autoptr(GVariant) value = g_variant_get_variant(boxed);
    const Field *field = field_find(object->schema, g_variant_get_string(name, NULL));
    if (!field) {
        if (!object->unknown)
            object->unknown = dicts_new();
        dicts_add(object->unknown, entry);
        return true;
    }
    if (field_is_present(object, field))
        return error_set(error, ERROR_FAILED, "'%s' is repeated", field->key);
    field_set_present(object, field, true);
    if (!field_decode(object, field, value, error))
        return error_prefix(error, "'%s': ", field->key);
    return true;
}

static bool object_decode(Coded *object, GVariant *dict, GError **error) {
    g_autoptr(GPtrArray) entries = dicts_unpack(dict);
    for (unsigned i = 0; i < entries->len; i++)
        if (!entry_decode(object, entries->pdata[i], error))
            return false;
    for (const Field *field = object->schema->fields; field->key; field++)
        if (field->required && !field_is_present(object, field))
            return error_set(error, ERROR_FAILED, "'%s' is missing", field->key);
    return true;
}

void *coded_decode(const Schema *schema, GVariant *dict, GError **error) {
    void *object = coded_new(schema);
    if (object_decode(object, dict, error))
        return object;
    coded_unref(object);
    return NULL;
}

GVariant *coded_encode(const void *object) {
    const Coded *coded = object;
    g_autoptr(GPtrArray) entries = g_ptr_array_new();
    for (const Field *field = coded->schema->fields; field->key; field++) {
        if (field_is_empty(object, field) && !field->required && !field_is_present(object, field))
            continue;
        GVariant *value = field_encode(object, field);
        if (value)
            g_ptr_array_add(entries, dict_entry_new(field->key, value));
    }
    if (coded->unknown)
        g_ptr_array_extend(entries, coded->unknown, NULL, NULL);
    return dict_from_entries(entries);
}

void coded_assign(void *object, const void *source, const char *const *keys) {
    for (const Field *field = schema_of(object)->fields; field->key; field++)
        if (!keys || g_strv_contains(keys, field->key))
            field_assign(object, source, field);
    for (; keys && *keys; keys++)
        g_assert(field_find(schema_of(object), *keys));
}

void *coded_copy(const void *object) {
    const Coded *source = object;
    Coded *copy = object_allocate(source->schema);
    coded_assign(copy, source, NULL);
    copy->unknown = source->unknown ? g_ptr_array_ref(source->unknown) : NULL;
    return copy;
}

static bool structs_equal(GPtrArray *a, GPtrArray *b) {
    if (a->len != b->len)
        return false;
    for (unsigned i = 0; i < a->len; i++)
        if (!coded_equal(a->pdata[i], b->pdata[i], NULL))
            return false;
    return true;
}

static bool field_equal(const void *a, const void *b, const Field *field) {
    if (field->type == FIELD_STRUCTS)
        return structs_equal(MEMBER(GPtrArray *, a, field), MEMBER(GPtrArray *, b, field));
    if (field_is_empty(a, field) || field_is_empty(b, field))
        return field_is_empty(a, field) && field_is_empty(b, field);
    if (field->type == FIELD_STRUCT)
        return coded_equal(MEMBER(void *, a, field), MEMBER(void *, b, field), NULL);
    g_autoptr(GVariant) one = g_variant_ref_sink(field_encode(a, field));
    g_autoptr(GVariant) other = g_variant_ref_sink(field_encode(b, field));
    return g_variant_equal(one, other);
}

bool coded_equal(const void *a, const void *b, const char *const *keys) {
    for (const Field *field = schema_of(a)->fields; a != b && field->key; field++)
        if ((!keys || g_strv_contains(keys, field->key)) && !field_equal(a, b, field))
            return false;
    return true;
}

void *coded_ref(const void *object) {
    return g_rc_box_acquire((void *)object);
}

static void object_clear(void *object) {
    Coded *coded = object;
    for (const Field *field = coded->schema->fields; field->key; field++)
        field_clear(object, field);
    g_clear_pointer(&coded->unknown, g_ptr_array_unref);
}

void coded_unref(void *object) {
    g_rc_box_release_full(object, object_clear);
}

GPtrArray *coded_list_new(void) {
    return g_ptr_array_new_with_free_func(coded_unref);
}

GPtrArray *coded_list_copy(GPtrArray *list) {
    GPtrArray *copy = coded_list_new();
    for (unsigned i = 0; i < list->len; i++)
        g_ptr_array_add(copy, coded_ref(list->pdata[i]));
    return copy;
}

GVariant *coded_list_encode(GPtrArray *list) {
    g_autoptr(GPtrArray) dicts = dicts_new();
    for (unsigned i = 0; i < list->len; i++)
        dicts_add(dicts, coded_encode(list->pdata[i]));
    return dicts_pack(dicts);
}

/* NOLINTEND(misc-no-recursion) */
