#include "helpers/gateway/inspect/head.h"

/* As HTTP/2 counts, so that many empty fields also reach the limit. */
#define FIELD_OVERHEAD 32

static void field_clear(Field *field) {
    g_free(field->name);
    g_free(field->value);
}

void head_clear(Head *head) {
    for (unsigned i = 0; i < head->count; i++)
        field_clear(&head->fields[i]);
    g_free(head->fields);
    *head = (Head){0};
}

bool head_add(Head *head, const char *name, size_t name_size, const char *value, size_t value_size) {
    head->fields = g_renew(Field, head->fields, head->count + 1);
    head->fields[head->count++] = (Field){g_strndup(name, name_size), g_strndup(value, value_size)};
    head->size += name_size + value_size + FIELD_OVERHEAD;
    return head->size <= HEAD_LIMIT;
}

void head_set(Head *head, const char *name, const char *value) {
    unsigned kept = 0;
    for (unsigned i = 0; i < head->count; i++) {
        if (field_is(&head->fields[i], name))
            field_clear(&head->fields[i]);
        else
            head->fields[kept++] = head->fields[i];
    }
    head->count = kept;
    if (value)
        head_add(head, name, strlen(name), value, strlen(value));
}

const char *head_get(const Head *head, const char *name) {
    for (unsigned i = 0; i < head->count; i++)
        if (field_is(&head->fields[i], name))
            return head->fields[i].value;
    return NULL;
}

unsigned head_count(const Head *head, const char *name) {
    unsigned count = 0;
    for (unsigned i = 0; i < head->count; i++)
        count += field_is(&head->fields[i], name);
    return count;
}

unsigned head_status(const Head *head) {
    const char *status = head_get(head, ":status");
    return status ? (unsigned)g_ascii_strtoull(status, NULL, 10) : 0;
}

bool field_is(const Field *field, const char *name) {
    return value_is(field->name, name);
}

bool value_is(const char *value, const char *word) {
    return value && g_ascii_strcasecmp(value, word) == 0;
}

bool query_has(const char *target, const char *const *names) {
    const char *query = strchr(target, '?');
    g_auto(GStrv) pairs = g_strsplit_set(query ? query + 1 : "", "&;", -1);
    for (char **pair = pairs; *pair; pair++) {
        g_autofree char *plain = g_uri_unescape_segment(*pair, *pair + strcspn(*pair, "="), NULL);
        g_autofree char *name = g_ascii_strdown(plain ? plain + (*plain == '$') : "", -1);
        if (g_strv_contains(names, name))
            return true;
    }
    return false;
}
