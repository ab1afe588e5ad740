/* A git config file as plain data, read as git reads it, and changed without touching the rest of its text. */
#pragma once

#include "common/base/util.h"

#define CONFIG_LIMIT ((size_t)4 << 20)
/* Each change of a key parses the file again. */
#define CONFIG_CHANGES_LIMIT 2048

typedef struct {
    char *key;   /* section[.subsection].name, with the section and the name in lower case */
    char *value; /* NULL for a name alone, which means true */
    size_t start;
    size_t end;
    size_t header_start; /* of its section's header */
    size_t header_end;
} ConfigEntry;

/* The ConfigEntry items; NULL if git would refuse the text. */
GPtrArray *config_parse(const GString *text);
/* The value that counts for a key; NULL if there is none. */
const char *config_get(GPtrArray *entries, const char *key);
/* Each key once, in the order of the file. */
GPtrArray *config_keys(GPtrArray *entries);
/* A key's values. A name alone is given as "true". */
GPtrArray *config_values(GPtrArray *entries, const char *key);
/* Adds an entry to the end of a text that holds only such entries. */
void config_append(GString *text, const ConfigEntry *entry);
/* Gives key exactly these values. False if the text or the key is malformed. */
bool config_set(GString *text, const char *key, const char *const *values);
