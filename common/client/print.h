/* Output. Text that came from a sandbox or a file name is escaped, so it can't drive the terminal. */
#pragma once

#include "common/base/dict.h"

/* One line on stderr. */
void print_message(const char *format, ...) G_GNUC_PRINTF(1, 2);
/* Keys get '_' for '-'. Bytes that aren't UTF-8 become U+FFFD, and "never" or "unlimited" null. */
void print_json(GVariant *value);
/* The same as an object of json-c. */
struct json_object *json_from(GVariant *value);
/* The same on one line, for a stream. */
void print_json_line(GVariant *value);
/* A column for each key, under its name in capitals. */
void print_table(GPtrArray *dicts, const char *const *keys);
/* A value as one line of text; a list is joined with commas. */
char *value_show(GVariant *dict, const char *key);
/* Unix seconds in local time. */
char *time_show(guint64 seconds);
/* An aa{sv} as JSON or as a table; nothing for NULL. */
void print_list(GVariant *list, bool json, const char *const *keys);
/* A reply's "notices", and its "ports", on stderr. */
void print_notices(GVariant *reply);
void print_published(GVariant *reply);
/* The "risky" files of a stop. */
void print_risky(GVariant *reply);
/* Asks on stderr, and reads a line of stdin. Only y or yes agrees. */
bool person_agrees(const char *question);
