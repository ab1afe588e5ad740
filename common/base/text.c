#include "common/base/text.h"

#define QUOTE_LIMIT 300
#define HEX_DIGITS "0123456789abcdef"

bool char_is_shown(gunichar c) {
    GUnicodeType type = g_unichar_type(c);
    return type != G_UNICODE_CONTROL && type != G_UNICODE_FORMAT && type != G_UNICODE_LINE_SEPARATOR &&
           type != G_UNICODE_PARAGRAPH_SEPARATOR && type != G_UNICODE_UNASSIGNED;
}

char *text_escape(const char *text) {
    GString *shown = g_string_new(NULL);
    while (text && *text) {
        gunichar c = g_utf8_get_char_validated(text, -1);
        if (g_ascii_isprint(*text)) {
            g_string_append_c(shown, *text++);
        } else if (g_unichar_validate(c) && char_is_shown(c)) {
            g_string_append_unichar(shown, c);
            text = g_utf8_next_char(text);
        } else {
            /* Not by printf(), which would let a sandbox keep the daemon busy. */
            unsigned char byte = (unsigned char)*text++;
            const char escape[] = {'\\', 'x', HEX_DIGITS[byte >> 4], HEX_DIGITS[byte & 0xf], '\0'};
            g_string_append(shown, escape);
        }
    }
    return g_string_free(shown, false);
}

char *text_quote(const char *text) {
    g_autofree char *start = g_strndup(text, QUOTE_LIMIT);
    g_autofree char *shown = text_escape(start);
    return g_strdup_printf("'%s%s'", shown, str_equal(start, text) ? "" : "...");
}

char *text_command(const char *const *words) {
    g_autoptr(GString) line = g_string_new(NULL);
    for (const char *const *word = words; *word; word++) {
        bool plain = **word && (*word)[strspn(*word, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-+=/.,:@%")] == '\0';
        g_autofree char *quoted = plain ? g_strdup(*word) : g_shell_quote(*word);
        g_string_append_printf(line, "%s%s", word == words ? "" : " ", quoted);
    }
    return text_escape(line->str);
}

static size_t edit_distance(const char *a, const char *b) {
    size_t width = strlen(b);
    g_autofree size_t *row = g_new0(size_t, width + 1);
    for (size_t j = 0; j <= width; j++)
        row[j] = j;
    for (size_t i = 0; a[i] && i < QUOTE_LIMIT; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= width; j++) {
            size_t replace = diagonal + (g_ascii_tolower(a[i]) != g_ascii_tolower(b[j - 1]));
            diagonal = row[j];
            row[j] = MIN(replace, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[width];
}

const char *text_nearest(const char *word, const char *const *candidates) {
    const char *nearest = NULL;
    size_t fewest = SIZE_MAX;
    for (; *candidates; candidates++) {
        size_t edits = edit_distance(word, *candidates);
        if (edits < fewest) {
            fewest = edits;
            nearest = *candidates;
        }
    }
    return nearest;
}

bool text_to_number(const char *text, guint64 max, guint64 *number) {
    return text && g_ascii_string_to_unsigned(text, 10, 0, max, number, NULL);
}

bool text_is_name(const char *text) {
    size_t length = strspn(text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-");
    return g_ascii_isalnum(text[0]) && text[length] == '\0' && length <= NAME_LIMIT;
}

bool name_check(const char *what, const char *name, GError **error) {
    if (text_is_name(name))
        return true;
    g_autofree char *shown = text_quote(name);
    return error_set(error, ERROR_INVALID,
                     "%s is not a valid %s name: use up to %d letters, digits, '.', '_' and '-', "
                     "starting with a letter or digit",
                     shown, what, NAME_LIMIT);
}

bool assignment_check(const char *assignment, GError **error) {
    size_t length = strspn(assignment, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_.-");
    if (length > 0 && assignment[length] == '=')
        return true;
    /* The value may be a secret, and errors reach the journal. */
    g_autofree char *name = g_strndup(assignment, strcspn(assignment, "="));
    g_autofree char *shown = text_quote(name);
    return error_set(error, ERROR_INVALID,
                     "%s does not set a variable: write NAME=VALUE, with letters, digits and '_' "
                     "in the name",
                     shown);
}

void assignments_set(GPtrArray *assignments, const char *assignment) {
    size_t length = strcspn(assignment, "=") + 1;
    for (unsigned i = 0; i < assignments->len; i++) {
        if (strncmp(assignments->pdata[i], assignment, length) == 0) {
            g_ptr_array_remove_index(assignments, i);
            break;
        }
    }
    list_add(assignments, assignment);
}

bool assignments_check(const char *const *assignments, GError **error) {
    if (g_strv_length((char **)assignments) > ASSIGNMENTS_LIMIT)
        return error_set(error, ERROR_LIMIT, "at most %d variables can be set", ASSIGNMENTS_LIMIT);
    for (; *assignments; assignments++)
        if (!assignment_check(*assignments, error))
            return false;
    return true;
}

char *text_shell_word(const char *word) {
    bool plain = *word && !word[strspn(word, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-+/.,:@")];
    return plain ? g_strdup(word) : g_shell_quote(word);
}

char *text_count(guint64 count, const char *noun) {
    return g_strdup_printf("%" G_GUINT64_FORMAT " %s%s", count, noun, count == 1 ? "" : "s");
}
