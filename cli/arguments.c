#include "cli/arguments.h"

#include "common/text.h"

static const struct {
    const char *name;
    char letter;
    const char *value; /* NULL for a flag */
    bool repeats;
    const char *help;
} options[OPTIONS] = {
    [OPTION_TEMPLATE] = {"--template", 't', "T", false, "the template to start from (default: base)"},
    [OPTION_WORKSPACE] = {"--workspace", 'w', "DIR", false, "the project's folder (default: the current one)"},
    [OPTION_ALLOW] = {"--allow", 0, "RULE", true, "allow HOST, *.HOST, an address or a range, with an optional :PORT"},
    [OPTION_READ_ONLY] = {"--read-only", 0, "PATH", true, "also share a file or folder, read-only"},
    [OPTION_READ_WRITE] = {"--read-write", 0, "PATH", true, "also share a file or folder, writable"},
    [OPTION_UNSAFE_PATHS] = {"--allow-unsafe-paths", 0, NULL, false, "permit sharing a whole home, /, /run or /tmp"},
    [OPTION_ENV] = {"--env", 'e', "K[=V]", true, "set a variable inside; K alone passes yours"},
    [OPTION_CWD] = {"--cwd", 0, "DIR", false, "the folder to run in"},
    [OPTION_TIMEOUT] = {"--timeout", 0, "TIME", false, "end the command after 30s, 5min, ... with status 124"},
    [OPTION_DETACH] = {"--detach", 'd', NULL, false, "print the name instead of opening a shell"},
    [OPTION_FORCE] = {"--force", 'f', NULL, false, "also if something still runs in it"},
    [OPTION_FOLLOW] = {"--follow", 'f', NULL, false, "keep printing new entries"},
    [OPTION_JSON] = {"--json", 0, NULL, false, "print JSON"},
    [OPTION_HELP] = {"--help", 'h', NULL, false, "show this text"},
};

static bool verb_takes(const Verb *verb, int option) {
    return ((verb->options | WITH(HELP)) >> option) & 1;
}

void options_print(const Verb *verb) {
    for (int i = 0; i < OPTIONS; i++) {
        g_autofree char *usage = g_strjoin(" ", options[i].name, options[i].value, NULL);
        if (verb_takes(verb, i))
            printf("  %c%c%c %-22s %s\n", options[i].letter ? '-' : ' ', options[i].letter ? options[i].letter : ' ',
                   options[i].letter ? ',' : ' ', usage, options[i].help);
    }
}

/* Options are spelled out in full: an abbreviation would change its meaning when a new option arrives. */
static int option_find(const Verb *verb, const char *name, GError **error) {
    g_autoptr(GPtrArray) known = list_new();
    for (int i = 0; i < OPTIONS; i++) {
        if (!verb_takes(verb, i))
            continue;
        if (str_equal(name, options[i].name) || (name[1] && name[1] == options[i].letter && !name[2]))
            return i;
        list_add(known, options[i].name);
    }
    g_autofree char *shown = text_quote(name);
    error_format(error, ERROR_INVALID, "%s has no option %s; the nearest is %s%s", verb->name, shown,
                 text_nearest(name, list_strv(known)), verb->has_command ? ", and a command goes after --" : "");
    return -1;
}

static bool option_parse(Arguments *arguments, const Verb *verb, char ***words, GError **error) {
    const char *equals = strchr(**words, '=');
    g_autofree char *name = g_strndup(**words, strcspn(**words, "="));
    int option = option_find(verb, name, error);
    if (option < 0)
        return false;
    const char *value = equals ? equals + 1 : options[option].value ? *++*words : "";
    if (!value || (options[option].value && !equals && str_equal(value, "--")))
        return error_set(error, ERROR_INVALID, "%s needs a value: %s %s", name, name, options[option].value);
    if (equals && !options[option].value)
        return error_set(error, ERROR_INVALID, "%s takes no value", name);
    if (options[option].value && !options[option].repeats && arguments->values[option]->len > 0)
        return error_set(error, ERROR_INVALID, "%s is given twice", name);
    list_add(arguments->values[option], value);
    return true;
}

bool arguments_parse(Arguments *arguments, const Verb *verb, char **words, GError **error) {
    *arguments = (Arguments){.names = list_new()};
    for (int i = 0; i < OPTIONS; i++)
        arguments->values[i] = list_new();
    for (bool plain = false; *words && !arguments->command; words++) {
        if (!plain && str_equal(*words, "--")) {
            plain = true;
            arguments->command = verb->has_command ? words + 1 : NULL;
        } else if (plain || **words != '-') {
            list_add(arguments->names, *words);
        } else if (!option_parse(arguments, verb, &words, error)) {
            return false;
        }
    }
    if (arguments_flag(arguments, OPTION_HELP))
        return true;
    if (verb->has_command && (!arguments->command || !arguments->command[0]))
        return error_set(error, ERROR_INVALID, "put the command after --, as in `sandboxctl %s -- make test`",
                         verb->name);
    if (arguments->names->len > verb->max_names)
        return error_set(error, ERROR_INVALID, "too many arguments; the usage is `sandboxctl %s %s`", verb->name,
                         verb->synopsis);
    /* An unset variable in a script must not come to mean this folder's sandbox. */
    return !list_has(arguments->names, "") || error_set(error, ERROR_INVALID, "a sandbox's name cannot be empty");
}

void arguments_clear(Arguments *arguments) {
    g_ptr_array_unref(arguments->names);
    for (int i = 0; i < OPTIONS; i++)
        g_ptr_array_unref(arguments->values[i]);
}

bool arguments_flag(const Arguments *arguments, Option option) {
    return arguments->values[option]->len > 0;
}

const char *const *arguments_values(const Arguments *arguments, Option option) {
    return arguments_flag(arguments, option) ? list_strv(arguments->values[option]) : NULL;
}

const char *arguments_value(const Arguments *arguments, Option option) {
    return list_strv(arguments->values[option])[0];
}

const char *arguments_name(const Arguments *arguments) {
    return list_strv(arguments->names)[0];
}
