/* Showing text that came from a user or a sandbox. */
#pragma once

#include "common/base/util.h"

/* Valid UTF-8 on one line: control characters, invisible formatting and stray bytes become \xNN. */
char *text_escape(const char *text);
/* Escaped, shortened if long, and in single quotes: for messages. */
char *text_quote(const char *text);
/* Words as a shell would need them, escaped. */
char *text_command(const char *const *words);
/* One word that a shell reads back as it is. It has quotes only if it needs them. */
char *text_shell_word(const char *word);
/* As in "1 file" and "2 files". */
char *text_count(guint64 count, const char *noun);
/* The candidate with the fewest edits to word, ignoring case; NULL if there are no candidates. */
const char *text_nearest(const char *word, const char *const *candidates);
/* A whole decimal number, with nothing around it, of at most max. */
bool text_to_number(const char *text, guint64 max, guint64 *number);
/* Letters, digits, '.', '_' and '-', starting with a letter or digit; at most NAME_LIMIT long. */
#define NAME_LIMIT 63
bool text_is_name(const char *text);
bool name_check(const char *what, const char *name, GError **error);
/* NAME=VALUE with a name that a program can look up. */
bool assignment_check(const char *assignment, GError **error);
/* Puts NAME=VALUE in a list of assignments, replacing an earlier one for that name. */
void assignments_set(GPtrArray *assignments, const char *assignment);
#define ASSIGNMENTS_LIMIT 1024
bool assignments_check(const char *const *assignments, GError **error);
/* Whether text_escape() leaves it as it is. */
bool char_is_shown(gunichar c);
