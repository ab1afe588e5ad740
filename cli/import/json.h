/* Reads a JSON file as people save it, and walks its objects by tables. */
#pragma once

#include "cli/import/draft.h"

#include <json.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_object, json_object_put)

/* The file's one object. Errors name the file, and the line and column. */
json_object *document_read(const char *path, GError **error);
/* The same for text, which it changes. Errors begin with the line. */
json_object *document_parse(char *text, GError **error);

/* place says where the value is, for messages. */
typedef bool Reader(Draft *draft, const char *place, json_object *value, GError **error);

/* A key that is left out for a reason, has a reader, or else is a list of wishes. A table ends with a NULL key. */
typedef struct {
    const char *key;
    const char *reason;
    Reader *read;
    WishKind wish;
} Field;

/* Takes each key of an object by the first of the tables that has it, and notes those that none has. */
bool fields_read(Draft *draft, const char *place, json_object *object, const Field *const *tables, GError **error);
#define TABLES(...) ((const Field *const[]){__VA_ARGS__, NULL})
/* Calls read for each item of a list. null is an empty list. */
bool items_read(Draft *draft, const char *place, json_object *list, Reader *read, GError **error);
/* NULL with an error if it is no string. */
const char *string_read(const char *place, json_object *value, GError **error);
