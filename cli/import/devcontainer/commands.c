/* The commands that a devcontainer.json runs in a new container, as OnCreate= lines. */
#include "cli/import/devcontainer/devcontainer.h"

#include "common/base/text.h"

/* Scripts in which one command can follow another that failed. */
#define SEQUENCE "[;\\n]|(^|[\\s&|(])(\\.|source|eval)\\s"

/* A template trims its lines, and joins one that ends in a backslash to the next. */
static bool script_fits_line(const char *script) {
    return text_fits_line(script) && !g_regex_match_simple("^ *\xc2\xa0|(\xc2\xa0|\\\\) *\\z", script, G_REGEX_RAW, 0);
}

/* One visible line from which the sandbox's shell rebuilds the script. */
static char *script_encode(const char *script) {
    GString *line = g_string_new("eval \"$(printf %b '");
    for (const char *at = script; *at; at++) {
        if (*at == '\n' || *at == '\\')
            g_string_append(line, *at == '\n' ? "\\n" : "\\\\");
        else if (*at == '\'')
            g_string_append(line, "'\\''");
        else if (g_ascii_isprint(*at))
            g_string_append_c(line, *at);
        else
            g_string_append_printf(line, "\\0%03o", (unsigned char)*at);
    }
    return g_string_free(g_string_append(line, "')\""), false);
}

/* Lines run under `sh -e`, which the file's author didn't expect. An empty one would clear the list. */
static void script_add(Draft *draft, const char *script, bool sequence) {
    if (!script[strspn(script, " \t\n")])
        return;
    g_autofree char *line = script_fits_line(script) ? g_strstrip(g_strdup(script)) : script_encode(script);
    g_ptr_array_add(draft->lines, g_strconcat("OnCreate=", sequence ? "set +e; " : "", line, NULL));
}

/* A list is a program and its arguments, which no shell may interpret. */
static bool words_read(Container *container, const char *place, json_object *words, GError **error) {
    g_autoptr(GString) script = g_string_new(NULL);
    for (size_t i = 0; i < json_object_array_length(words); i++) {
        json_object *item = json_object_array_get_idx(words, i);
        if (!json_object_is_type(item, json_type_string))
            return error_set(error, ERROR_INVALID, "%s[%zu] must be text in quotes", place, i);
        g_autofree char *word = container_expand(container, place, json_object_get_string(item), USE_ARGUMENT);
        if (!word)
            return true;
        bool plain = *word && !word[strspn(word, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-+/.,:@")];
        g_autofree char *quoted = plain ? g_strdup(word) : g_shell_quote(word);
        g_string_append_printf(script, "%s%s", i > 0 ? " " : "", quoted);
    }
    script_add(container->draft, script->str, false);
    return true;
}

static bool command_read(Container *container, const char *place, json_object *value, GError **error) {
    if (json_object_is_type(value, json_type_array))
        return words_read(container, place, value, error);
    if (value && !json_object_is_type(value, json_type_string))
        return error_set(error, ERROR_INVALID, "%s must be a command in quotes, or a list of its words", place);
    g_autofree char *script =
        value ? container_expand(container, place, json_object_get_string(value), USE_SCRIPT) : NULL;
    if (script)
        script_add(container->draft, script, g_regex_match_simple(SEQUENCE, script, G_REGEX_RAW, 0));
    return true;
}

static bool stage_read(Container *container, const char *stage, json_object *value, GError **error) {
    if (!json_object_is_type(value, json_type_object))
        return command_read(container, stage, value, error);
    json_object_object_foreach(value, name, command) {
        g_autofree char *place = g_strdup_printf("%s.%.*s", stage, NAME_LIMIT, name);
        if (!command_read(container, place, command, error))
            return false;
    }
    if (json_object_object_length(value) > 1)
        draft_note(container->draft, NOTE_PLAIN, stage, "its commands run one after another, and not at the same time");
    return true;
}

bool container_read_commands(Container *container, json_object *root, GError **error) {
    unsigned before = container->draft->lines->len;
    for (const char *const *stage = STRV("onCreateCommand", "updateContentCommand", "postCreateCommand"); *stage;
         stage++)
        if (!stage_read(container, *stage, json_object_object_get(root, *stage), error))
            return false;
    if (container->draft->lines->len > before)
        draft_note(container->draft, NOTE_PLAIN, "OnCreate=",
                   "these commands can change the workspace, so read them; if they download anything, add rules such "
                   "as Allow=@apt @npm @pypi");
    return true;
}
