/* What ReadLog gives: a JSON object on each line. The daemon has escaped all text in it. */
#pragma once

#include "common/base/dict.h"

#include <json.h>

typedef void EntryVisit(json_object *entry, void *data);

/* Sinks options. Without a name, it is the log of the current folder's sandbox. */
FILE *entries_open(const char *name, GVariant *options, GError **error);
/* The same, for each entry to the end. */
bool entries_read(const char *name, GVariant *options, EntryVisit *visit, void *data, GError **error);
/* Whether the journal has any entry of that name, which may be NULL. */
bool entries_exist(const char *name);

/* A missing key reads as NULL or 0. */
const char *entry_text(json_object *entry, const char *key);
guint64 entry_number(json_object *entry, const char *key);
/* In microseconds since 1970. */
gint64 entry_time(json_object *entry, const char *key);
bool entry_has(json_object *entry, const char *key);
