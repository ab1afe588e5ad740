/* The commands that a devcontainer.json runs in a new container and at each start, as OnCreate= and OnStart= lines. */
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

static void line_add(Draft *draft, const char *key, const char *prefix, const char *script) {
    g_autofree char *fitted = script_fits_line(script) ? g_strstrip(g_strdup(script)) : script_encode(script);
    GString *line = g_string_new(fitted);
    if (str_equal(key, "OnStart"))
        g_string_replace(line, "%", "%%", 0);
    g_string_prepend(g_string_prepend_c(g_string_prepend(line, prefix), '='), key);
    g_ptr_array_add(draft->lines, g_string_free(line, false));
}

static char *words_join(const char *const *words) {
    GString *script = g_string_new(NULL);
    for (; *words; words++) {
        bool plain = **words && !(*words)[strspn(*words, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-+/.,:@")];
        g_autofree char *quoted = plain ? g_strdup(*words) : g_shell_quote(*words);
        g_string_append_printf(script, "%s%s", script->len > 0 ? " " : "", quoted);
    }
    return g_string_free(script, false);
}

void container_add_command(Container *container, const char *key, const char *const *words) {
    g_autofree char *script = words_join(words);
    line_add(container->draft, key, "", script);
}

/* How the commands of one key run. */
typedef struct {
    const char *name;
    const char *key;
    bool in_background; /* files start their servers here, since an editor doesn't wait for it */
    bool as_root;
} Stage;

static const Stage stages[] = {
    {"entrypoint", "OnCreate", .as_root = true}, /* a feature's database is up before the commands that use it */
    {"onCreateCommand", "OnCreate"},
    {"updateContentCommand", "OnCreate"},
    {"postCreateCommand", "OnCreate"},
    {"entrypoint", "OnStart", .as_root = true},
    {"postStartCommand", "OnStart"},
    {"postAttachCommand", "OnStart", .in_background = true},
};

/* What goes before `sh -c` to run a script in the right place, as the right account. */
static const char *launcher_choose(const Container *container, const Stage *stage) {
    if (container->compose_files)
        return stage->as_root ? "DEVCONTAINER_USER=root devcontainer exec " : "devcontainer exec ";
    return stage->as_root || str_equal(container->user, "root") ? "sudo -E " : "";
}

/* Lines run under `sh -e`, which the file's author didn't expect. An empty one would clear the list. */
static void script_add(Container *container, const Stage *stage, const char *script, bool sequence) {
    if (!script[strspn(script, " \t\n")])
        return;
    g_string_append_printf(container->scripts, "%s\n", script);
    const char *launcher = launcher_choose(container, stage);
    bool moves = !container->compose_files && !str_equal(container->working_folder, container->draft->project);
    if (!*launcher && !moves && !stage->in_background) {
        line_add(container->draft, stage->key, sequence ? "set +e; " : "", script);
        return;
    }
    g_autofree char *move = moves ? words_join(STRV("cd", container->working_folder)) : NULL;
    g_autofree char *quoted = g_shell_quote(script);
    /* A container goes on after an entry point has failed. */
    const char *ending = stage->in_background ? " &" : stage->as_root ? " || true" : "";
    g_autofree char *whole =
        g_strconcat(moves ? move : "", moves ? "; " : "", launcher, "sh -c ", quoted, ending, NULL);
    line_add(container->draft, stage->key, "", whole);
}

/* A list is a program and its arguments, which no shell may interpret. */
static bool words_read(Container *container, const Stage *stage, const char *place, json_object *list, GError **error) {
    g_autoptr(GPtrArray) words = list_new();
    for (size_t i = 0; i < json_object_array_length(list); i++) {
        json_object *item = json_object_array_get_idx(list, i);
        if (!json_object_is_type(item, json_type_string))
            return error_set(error, ERROR_INVALID, "%s[%zu] must be text in quotes", place, i);
        char *word = container_expand(container, place, json_object_get_string(item), USE_ARGUMENT);
        if (!word)
            return true;
        g_ptr_array_add(words, word);
    }
    g_autofree char *script = words_join(list_strv(words));
    script_add(container, stage, script, false);
    return true;
}

static bool command_read(Container *container, const Stage *stage, const char *place, json_object *value,
                         GError **error) {
    if (json_object_is_type(value, json_type_array))
        return words_read(container, stage, place, value, error);
    if (value && !json_object_is_type(value, json_type_string))
        return error_set(error, ERROR_INVALID, "%s must be a command in quotes, or a list of its words", place);
    g_autofree char *script =
        value ? container_expand(container, place, json_object_get_string(value), USE_SCRIPT) : NULL;
    if (script)
        script_add(container, stage, script, g_regex_match_simple(SEQUENCE, script, G_REGEX_RAW, 0));
    return true;
}

static bool stage_read(Container *container, const Stage *stage, json_object *entry, GError **error) {
    g_autofree char *key = entry_place(container, entry, stage->name);
    json_object *value = json_object_object_get(entry, stage->name);
    if (!json_object_is_type(value, json_type_object))
        return command_read(container, stage, key, value, error);
    json_object_object_foreach(value, name, command) {
        g_autofree char *place = g_strdup_printf("%s.%.*s", key, NAME_LIMIT, name);
        if (!command_read(container, stage, place, command, error))
            return false;
    }
    if (json_object_object_length(value) > 1 && !stage->in_background)
        draft_note(container->draft, NOTE_PLAIN, key, "its commands run one after another, and not at the same time");
    return true;
}

/* Only a feature has an entry point, and that of a privileged one would wait for an engine that can't start. */
static bool entry_has_stage(Container *container, json_object *entry, const Stage *stage) {
    if (!stage->as_root || entry == container->root)
        return !stage->as_root;
    if (!json_object_get_boolean(json_object_object_get(entry, "privileged")))
        return true;
    g_autofree char *place = entry_place(container, entry, "privileged");
    if (str_equal(stage->key, "OnStart"))
        draft_note(container->draft, NOTE_OMITTED, place,
                   "its entry point doesn't run; for Docker, see --isolation vm --containers");
    return false;
}

bool container_read_commands(Container *container, GError **error) {
    for (const char *const *forward = list_strv(container->forwards); *forward; forward++)
        line_add(container->draft, "OnStart", "", *forward);
    container->first_command = container->draft->lines->len;
    for (const Stage *stage = stages; stage < stages + G_N_ELEMENTS(stages); stage++) {
        for (size_t i = 0; i < json_object_array_length(container->entries); i++) {
            json_object *entry = json_object_array_get_idx(container->entries, i);
            if (entry_has_stage(container, entry, stage) && !stage_read(container, stage, entry, error))
                return false;
        }
    }
    return true;
}
