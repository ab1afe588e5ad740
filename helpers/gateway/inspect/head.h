/* The head of an HTTP message, or its trailers, whichever version carried it. */
#pragma once

#include "common/base/util.h"

#define HEAD_LIMIT ((size_t)64 * 1024)

typedef struct {
    char *name;
    char *value;
} Field;

/* It starts out zeroed. What HTTP/1.1 has in its first line is in the fields :method, :path, :status and :phrase. */
typedef struct {
    Field *fields;
    unsigned count;
    size_t size;
} Head;

void head_clear(Head *head);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Head, head_clear)
/* False past HEAD_LIMIT. */
bool head_add(Head *head, const char *name, size_t name_size, const char *value, size_t value_size);
/* Replaces every field of that name; with NULL, by none. */
void head_set(Head *head, const char *name, const char *value);
/* The first value; NULL if there is none. */
const char *head_get(const Head *head, const char *name);
unsigned head_count(const Head *head, const char *name);
unsigned head_status(const Head *head);
bool field_is(const Field *field, const char *name);
/* Whether a value is that word, in any letter case. */
bool value_is(const char *value, const char *word);
/* Whether a request's target has one of these parameters, which are in lower case. */
bool query_has(const char *target, const char *const *names);
