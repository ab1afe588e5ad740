/* a{sv} dictionaries, the container for bus options, wire messages and stored files. */
#pragma once

#include "common/base/util.h"

/* Takes pairs of key and value, up to a NULL key. A NULL value leaves its key out. Returns a floating reference. */
GVariant *dict_new(const char *key, ...);
/* A copy of dict in which the given pairs are added or replaced. Floating as well. */
GVariant *dict_with(GVariant *dict, const char *key, ...) G_GNUC_NULL_TERMINATED;
/* A copy of dict without those keys, in no particular order. Floating as well. */
GVariant *dict_without(GVariant *dict, const char *const *keys);
GVariant *dict_entry_new(const char *key, GVariant *value);
GVariant *dict_from_entries(GPtrArray *entries);

/* Floating values; NULL for NULL. Text is made valid UTF-8, while bytes stay as they are. */
GVariant *value_text(const char *text);
GVariant *value_bytes(const char *bytes);
/* The same, and frees bytes. */
GVariant *value_take_bytes(char *bytes);
GVariant *value_texts(const char *const *texts);
GVariant *value_bytes_list(const char *const *list);
#define value_number(number) g_variant_new_uint64(number)
#define value_flag(flag) g_variant_new_boolean(flag)

/* A missing key, or one of another type, reads as NULL, 0, false or empty. */
/* A new reference, or NULL. A type of NULL admits any. */
GVariant *dict_lookup(GVariant *dict, const char *key, const char *type);
bool dict_has(GVariant *dict, const char *key);
/* Text or bytes. The result lives as long as dict. */
const char *dict_string(GVariant *dict, const char *key);
guint64 dict_number(GVariant *dict, const char *key);
bool dict_flag(GVariant *dict, const char *key);
/* A list of text or bytes; never NULL. */
GStrv dict_strings(GVariant *dict, const char *key);
/* A nested dictionary; never NULL. */
GVariant *dict_child(GVariant *dict, const char *key);
/* The dictionaries of an aa{sv} value; never NULL. */
GPtrArray *dict_children(GVariant *dict, const char *key);
GPtrArray *dicts_unpack(GVariant *array);
/* An empty list for dicts_add() and dicts_pack(). */
GPtrArray *dicts_new(void);
void dicts_add(GPtrArray *dicts, GVariant *dict);
GPtrArray *dicts_copy(GPtrArray *dicts);
GVariant *dicts_pack(GPtrArray *dicts);

typedef struct {
    const char *name;
    const char *type; /* one of b, t, s, ay, as, aay, h */
} DictKey;

/* Checks what a client sent against a list of keys that ends with a NULL name, and returns it in the listed types.
 * Unknown and repeated keys are errors. Text may stand for bytes, and any unsigned integer for t. */
GVariant *dict_check(GVariant *dict, const DictKey *keys, GError **error);
/* The same conversion for one value. Returns a full reference. */
GVariant *value_check(GVariant *value, const char *type, GError **error);
