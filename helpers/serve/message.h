/* The JSON of requests and replies. */
#pragma once

#include "common/base/util.h"

#include <json.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_object, json_object_put)

/* Takes over pairs of key and value, up to a NULL key. A NULL value leaves its key out. */
json_object *object_new(const char *key, ...);
/* Made valid UTF-8; NULL for NULL. */
json_object *string_new(const char *text);
/* RFC 3339, from Unix seconds. */
json_object *time_new(gint64 seconds, unsigned nanoseconds);
/* It lives as long as value. */
const char *message_text(json_object *value);

/* One object, whose strings have no NUL. Nothing at all counts as an empty one. */
json_object *message_parse(const void *text, size_t size, GError **error);

typedef struct {
    const char *key;
    json_type type;
} Member;

/* Refuses a member of the wrong type, and one that isn't listed unless it is null or empty: an ignored option could be
 * an ignored restriction. The list ends with a NULL key. */
bool members_check(json_object *object, const Member *members, GError **error);
/* object may be NULL, or no object. A missing member, or one of another type, reads as NULL or the fallback. */
json_object *member_get(json_object *object, const char *key);
const char *member_text(json_object *object, const char *key);
gint64 member_number(json_object *object, const char *key, gint64 fallback);
bool member_flag(json_object *object, const char *key, bool fallback);
/* Adds an array's strings to a list. */
bool member_strings(json_object *object, const char *key, GPtrArray *list, GError **error);
/* Adds an object's strings to a list, as KEY=VALUE. */
bool member_assignments(json_object *object, const char *key, GPtrArray *list, GError **error);
