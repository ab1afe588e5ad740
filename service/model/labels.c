#include "service/model/labels.h"

#include "common/base/text.h"

#define LABELS_LIMIT 128
#define KEY_LIMIT 256
#define VALUE_LIMIT 4096

static size_t key_length(const char *label) {
    return strcspn(label, "=");
}

static bool label_has_key(const char *label, const char *key) {
    size_t length = key_length(label);
    return strncmp(label, key, length) == 0 && key[length] == '\0';
}

static bool label_check(const char *label, GError **error) {
    size_t length = key_length(label);
    if (length == 0 || label[length] != '=')
        return error_set(error, ERROR_INVALID, "a label needs a key and a value: write KEY=VALUE");
    if (length > KEY_LIMIT || strlen(label + length + 1) > VALUE_LIMIT)
        return error_set(error, ERROR_LIMIT, "a label's key can have at most %d bytes, and its value %d", KEY_LIMIT,
                         VALUE_LIMIT);
    return true;
}

static bool count_check(unsigned count, GError **error) {
    if (count > LABELS_LIMIT)
        return error_set(error, ERROR_LIMIT, "a sandbox can have at most %d labels: give fewer", LABELS_LIMIT);
    return true;
}

GPtrArray *labels_edit(GPtrArray *present, const char *const *removed, const char *const *added, GError **error) {
    g_autoptr(GPtrArray) labels = list_from(list_strv(present));
    if (!count_check(g_strv_length((char **)added), error))
        return NULL;
    for (; removed && *removed; removed++)
        for (unsigned i = labels->len; i-- > 0;)
            if (label_has_key(labels->pdata[i], *removed))
                g_ptr_array_remove_index(labels, i);
    for (; *added; added++) {
        if (!label_check(*added, error))
            return NULL;
        assignments_set(labels, *added);
    }
    if (!count_check(labels->len, error))
        return NULL;
    list_sort(labels);
    return g_steal_pointer(&labels);
}

bool labels_check_filters(const char *const *filters, GError **error) {
    if (!count_check(g_strv_length((char **)filters), error))
        return false;
    for (; *filters; filters++)
        if (key_length(*filters) == 0)
            return error_set(error, ERROR_INVALID, "a label needs a key: write KEY or KEY=VALUE");
    return true;
}

bool labels_match(GPtrArray *labels, const char *const *filters) {
    for (; *filters; filters++) {
        bool found = false;
        for (const char *const *label = list_strv(labels); !found && *label; label++)
            found = str_equal(*label, *filters) || label_has_key(*label, *filters);
        if (!found)
            return false;
    }
    return true;
}

GVariant *labels_describe(GPtrArray *labels) {
    g_autoptr(GPtrArray) entries = g_ptr_array_new();
    for (const char *const *label = list_strv(labels); *label; label++) {
        g_autofree char *key = g_strndup(*label, key_length(*label));
        const char *rest = *label + strlen(key);
        g_ptr_array_add(entries, dict_entry_new(key, value_text(rest + (*rest == '='))));
    }
    return dict_from_entries(entries);
}
