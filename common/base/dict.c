#include "common/base/dict.h"

#include "common/base/flat-dict.h"
#include "common/base/text.h"

GVariant *dict_entry_new(const char *key, GVariant *value) {
    return g_variant_new_dict_entry(g_variant_new_string(key), g_variant_new_variant(value));
}

GVariant *dict_from_entries(GPtrArray *entries) {
    return g_variant_new_array(G_VARIANT_TYPE("{sv}"), (GVariant *const *)entries->pdata, entries->len);
}

GVariant *dict_new(const char *key, ...) {
    g_autoptr(GPtrArray) entries = g_ptr_array_new();
    va_list args;
    va_start(args, key);
    for (; key; key = va_arg(args, const char *)) {
        GVariant *value = va_arg(args, GVariant *);
        if (value)
            g_ptr_array_add(entries, dict_entry_new(key, value));
    }
    va_end(args);
    return dict_from_entries(entries);
}

static bool entry_is(GVariant *entry, const char *key) {
    g_autoptr(GVariant) name = g_variant_get_child_value(entry, 0);
    return str_equal(g_variant_get_string(name, NULL), key);
}

/* Entries that stay are taken over whole, which is several times faster than a GVariantDict. */
GVariant *dict_with(GVariant *dict, const char *key, ...) {
    g_autoptr(GPtrArray) entries = dicts_unpack(dict);
    va_list args;
    va_start(args, key);
    for (; key; key = va_arg(args, const char *)) {
        GVariant *value = va_arg(args, GVariant *);
        int place = -1;
        for (int i = (int)entries->len; value && i-- > 0;)
            if (entry_is(entries->pdata[i], key))
                g_ptr_array_remove_index(entries, (unsigned)(place = i));
        if (value)
            g_ptr_array_insert(entries, place, g_variant_ref_sink(dict_entry_new(key, value)));
    }
    va_end(args);
    return dict_from_entries(entries);
}

GVariant *dict_without(GVariant *dict, const char *const *keys) {
    g_auto(GVariantDict) rest = G_VARIANT_DICT_INIT(dict);
    for (; *keys; keys++)
        g_variant_dict_remove(&rest, *keys);
    return g_variant_dict_end(&rest);
}

GVariant *value_text(const char *text) {
    return text ? g_variant_new_take_string(g_utf8_make_valid(text, -1)) : NULL;
}

GVariant *value_bytes(const char *bytes) {
    return bytes ? g_variant_new_bytestring(bytes) : NULL;
}

GVariant *value_take_bytes(char *bytes) {
    g_autofree char *taken = bytes;
    return value_bytes(taken);
}

GVariant *value_texts(const char *const *texts) {
    if (!texts)
        return NULL;
    GVariantBuilder builder;
    g_variant_builder_init(&builder, G_VARIANT_TYPE_STRING_ARRAY);
    for (; *texts; texts++)
        g_variant_builder_add_value(&builder, value_text(*texts));
    return g_variant_builder_end(&builder);
}

GVariant *value_bytes_list(const char *const *list) {
    return list ? g_variant_new_bytestring_array(list, -1) : NULL;
}

GVariant *dict_lookup(GVariant *dict, const char *key, const char *type) {
    if (!dict || !g_variant_is_of_type(dict, G_VARIANT_TYPE_VARDICT))
        return NULL;
    /* Once it is flat, its children point into its own bytes, and so do the strings that we hand out. */
    gssize place = flat_dict_find(dict, key);
    if (place < 0)
        return NULL;
    g_autoptr(GVariant) entry = g_variant_get_child_value(dict, (gsize)place);
    g_autoptr(GVariant) boxed = g_variant_get_child_value(entry, 1);
    g_autoptr(GVariant) value = g_variant_get_variant(boxed);
    return !type || str_equal(g_variant_get_type_string(value), type) ? g_steal_pointer(&value) : NULL;
}

bool dict_has(GVariant *dict, const char *key) {
    g_autoptr(GVariant) value = dict_lookup(dict, key, NULL);
    return value != NULL;
}

const char *dict_string(GVariant *dict, const char *key) {
    g_autoptr(GVariant) value = dict_lookup(dict, key, NULL);
    if (value && g_variant_is_of_type(value, G_VARIANT_TYPE_BYTESTRING))
        return g_variant_get_bytestring(value);
    if (value &&
        (g_variant_is_of_type(value, G_VARIANT_TYPE_STRING) || g_variant_is_of_type(value, G_VARIANT_TYPE_OBJECT_PATH)))
        return g_variant_get_string(value, NULL);
    return NULL;
}

guint64 dict_number(GVariant *dict, const char *key) {
    g_autoptr(GVariant) value = dict_lookup(dict, key, "t");
    return value ? g_variant_get_uint64(value) : 0;
}

bool dict_flag(GVariant *dict, const char *key) {
    g_autoptr(GVariant) value = dict_lookup(dict, key, "b");
    return value && g_variant_get_boolean(value);
}

GStrv dict_strings(GVariant *dict, const char *key) {
    g_autoptr(GVariant) value = dict_lookup(dict, key, NULL);
    if (value && g_variant_is_of_type(value, G_VARIANT_TYPE_BYTESTRING_ARRAY))
        return g_variant_dup_bytestring_array(value, NULL);
    if (value && g_variant_is_of_type(value, G_VARIANT_TYPE_STRING_ARRAY))
        return g_variant_dup_strv(value, NULL);
    return g_new0(char *, 1);
}

GVariant *dict_child(GVariant *dict, const char *key) {
    GVariant *child = dict_lookup(dict, key, "a{sv}");
    return child ? child : g_variant_ref_sink(dict_new(NULL));
}

GPtrArray *dicts_new(void) {
    return g_ptr_array_new_with_free_func((GDestroyNotify)g_variant_unref);
}

void dicts_add(GPtrArray *dicts, GVariant *dict) {
    g_ptr_array_add(dicts, g_variant_ref_sink(dict));
}

GPtrArray *dicts_copy(GPtrArray *dicts) {
    GPtrArray *copy = dicts_new();
    for (unsigned i = 0; i < dicts->len; i++)
        dicts_add(copy, dicts->pdata[i]);
    return copy;
}

GPtrArray *dicts_unpack(GVariant *array) {
    GPtrArray *dicts = dicts_new();
    for (size_t i = 0; array && i < g_variant_n_children(array); i++)
        g_ptr_array_add(dicts, g_variant_get_child_value(array, i));
    return dicts;
}

GPtrArray *dict_children(GVariant *dict, const char *key) {
    g_autoptr(GVariant) array = dict_lookup(dict, key, "aa{sv}");
    return dicts_unpack(array);
}

GVariant *dicts_pack(GPtrArray *dicts) {
    return g_variant_new_array(G_VARIANT_TYPE_VARDICT, (GVariant *const *)dicts->pdata, dicts->len);
}

/* A client may end bytes with one NUL, as GLib does, or with none. */
static GVariant *bytes_check(GVariant *value, GError **error) {
    gsize size = 0;
    const char *data = g_variant_get_fixed_array(value, &size, 1);
    if (size > 0 && data[size - 1] == '\0')
        size--;
    if (size > 0 && memchr(data, '\0', size)) {
        error_format(error, ERROR_INVALID, "it has a NUL byte inside");
        return NULL;
    }
    g_autofree char *bytes = g_strndup(size > 0 ? data : "", size);
    return g_variant_ref_sink(value_bytes(bytes));
}

/* NOLINTNEXTLINE(misc-no-recursion): one level, from a list to its items */
GVariant *value_check(GVariant *value, const char *type, GError **error) {
    const char *given = g_variant_get_type_string(value);
    if (str_equal(type, "ay") && str_equal(given, "ay"))
        return bytes_check(value, error);
    if (str_equal(type, "ay") && str_equal(given, "s"))
        return g_variant_ref_sink(value_bytes(g_variant_get_string(value, NULL)));
    if (str_equal(type, "aay") && (str_equal(given, "aay") || str_equal(given, "as"))) {
        g_autoptr(GPtrArray) items = dicts_unpack(value);
        for (unsigned i = 0; i < items->len; i++) {
            GVariant *bytes = value_check(items->pdata[i], "ay", error);
            if (!bytes)
                return NULL;
            g_variant_unref(items->pdata[i]);
            items->pdata[i] = bytes;
        }
        return g_variant_ref_sink(
            g_variant_new_array(G_VARIANT_TYPE_BYTESTRING, (GVariant *const *)items->pdata, items->len));
    }
    if (str_equal(type, "t") && str_equal(given, "u"))
        return g_variant_ref_sink(value_number(g_variant_get_uint32(value)));
    if (str_equal(type, "t") && str_equal(given, "q"))
        return g_variant_ref_sink(value_number(g_variant_get_uint16(value)));
    if (str_equal(type, given))
        return g_variant_ref(value);
    error_format(error, ERROR_INVALID, "its type must be %s, not %s", type, given);
    return NULL;
}

GVariant *dict_check(GVariant *dict, const DictKey *keys, GError **error) {
    g_auto(GVariantDict) checked = G_VARIANT_DICT_INIT(NULL);
    for (size_t i = 0; i < g_variant_n_children(dict); i++) {
        g_autofree char *name = NULL;
        g_autoptr(GVariant) value = NULL;
        g_variant_get_child(dict, i, "{sv}", &name, &value);
        const DictKey *key = keys;
        while (key->name && !str_equal(key->name, name))
            key++;
        if (!key->name || g_variant_dict_contains(&checked, name)) {
            g_autofree char *shown = text_quote(name);
            error_format(error, ERROR_INVALID, "%s option %s", key->name ? "repeated" : "unknown", shown);
            return NULL;
        }
        g_autoptr(GVariant) converted = value_check(value, key->type, error);
        if (!converted) {
            g_prefix_error(error, "option '%s': ", name);
            return NULL;
        }
        g_variant_dict_insert_value(&checked, name, converted);
    }
    return g_variant_ref_sink(g_variant_dict_end(&checked));
}
