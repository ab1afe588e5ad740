#include "cli/import/draft.h"

#include "common/base/ini.h"
#include "common/base/text.h"
#include "common/client/print.h"
#include "common/rules/rule.h"

#define WISHES_LIMIT RULES_LIMIT

static void wish_free(void *data) {
    Wish *wish = data;
    g_free(wish->place);
    g_free(wish->text);
    g_free(wish->base);
    g_free(wish);
}

Draft draft_new(const char *path) {
    Draft draft = {.path = path, .project = g_get_current_dir(), .lines = list_new(), .notes = list_new()};
    for (WishKind kind = 0; kind < WISH_KINDS; kind++)
        draft.wishes[kind] = g_ptr_array_new_with_free_func(wish_free);
    return draft;
}

void draft_clear(Draft *draft) {
    for (WishKind kind = 0; kind < WISH_KINDS; kind++)
        g_ptr_array_unref(draft->wishes[kind]);
    g_ptr_array_unref(draft->lines);
    g_ptr_array_unref(draft->notes);
    g_free(draft->project);
    g_free(draft->base);
}

bool draft_wish(Draft *draft, WishKind kind, const char *place, const char *text, GError **error) {
    if (!*text)
        return error_set(error, ERROR_INVALID, "%s is empty: remove it", place);
    if (draft->wishes[kind]->len >= WISHES_LIMIT)
        return error_set(error, ERROR_LIMIT, "%s: a list can have %d entries; shorten it", place, WISHES_LIMIT);
    Wish wish = {g_strdup(place), g_strdup(text), g_strdup(draft->base)};
    g_ptr_array_add(draft->wishes[kind], g_memdup2(&wish, sizeof wish));
    return true;
}

void draft_set_specified(Draft *draft, const char *key, const char *word) {
    bool plain = !word[strspn(word, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-+/.,:@~*[]=")];
    g_autoptr(GString) line = g_string_new(key);
    g_string_append(line, plain ? "=" : "=\"");
    for (; *word; word++)
        g_string_append_printf(line, "%s%c", strchr("\\\"", *word) ? "\\" : "", *word);
    g_string_append(line, plain ? "" : "\"");
    list_add_unique(draft->lines, line->str);
}

void draft_set(Draft *draft, const char *key, const char *word) {
    g_autoptr(GString) literal = g_string_new(word);
    g_string_replace(literal, "%", "%%", 0);
    draft_set_specified(draft, key, literal->str);
}

void draft_note(Draft *draft, const char *kind, const char *place, const char *format, ...) {
    va_list args;
    va_start(args, format);
    g_autofree char *reason = g_strdup_vprintf(format, args);
    va_end(args);
    g_autofree char *note = g_strdup_printf("%s: %s: %s", kind, place, reason);
    g_ptr_array_add(draft->notes, text_escape(note));
}

GString *draft_format(const Draft *draft, const char *source, GError **error) {
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_append_printf(text, "[Sandbox]\nDescription=Imported from %s\nExtends=base\n", source);
    for (const char *const *line = list_strv(draft->lines); *line; line++)
        g_string_append_printf(text, "%s\n", *line);
    g_string_append(text, "\n# Tools' settings in the workspace are writable unless ReadOnlyPaths= names them.\n");
    for (const char *const *note = list_strv(draft->notes); *note; note++)
        g_string_append_printf(text, "# %s\n", *note);
    if (text->len <= INI_LIMIT && draft->lines->len <= RULES_LIMIT)
        return g_steal_pointer(&text);
    error_format(error, ERROR_LIMIT,
                 "the template would have more than %d lines of settings, or %zu KiB: import fewer settings",
                 RULES_LIMIT, INI_LIMIT / 1024);
    return NULL;
}

bool draft_print(const Draft *draft, const char *source, GError **error) {
    g_autoptr(GString) text = draft_format(draft, source, error);
    if (!text)
        return false;
    for (const char *const *note = list_strv(draft->notes); *note; note++)
        print_message("%s", *note);
    if (fputs(text->str, stdout) < 0)
        return error_errno(error, "cannot write the output");
    return true;
}
