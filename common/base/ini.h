/* Files in the syntax of systemd's unit files, as any editor saves them. */
#pragma once

#include "common/base/util.h"

#define INI_LIMIT ((size_t)256 * 1024)

typedef struct {
    unsigned line;
    char *section; /* NULL before the first */
    char *key;     /* NULL for the section's own line */
    char *value;
} IniEntry;

/* A file's lines in UTF-8, whatever its byte order mark and line ends. ERROR_NOT_FOUND if there is no such file. */
GStrv ini_read_lines(const char *path, GError **error);
/* An array of IniEntry. Errors start with the file and line. */
GPtrArray *ini_read(const char *path, GError **error);
/* The same in steps, for a file whose bytes matter too. The path is only for messages. */
GString *ini_read_bytes(const char *path, GError **error);
GStrv ini_split_lines(const GString *raw, const char *path, GError **error);
GPtrArray *ini_parse(GStrv lines, const char *path, GError **error);
/* "PATH:LINE" */
char *ini_origin(const char *path, const IniEntry *entry);
/* Splits a value into words, with quotes and backslashes as in a unit file. A word that starts with '#' ends it. */
GPtrArray *ini_words(const char *value, GError **error);
/* The words joined again: a single value, without its quotes and comment. */
char *ini_text(const char *value, GError **error);
/* Puts "PATH:LINE: " before an error. Always returns false. */
bool ini_blame(GError **error, const char *path, unsigned line);
