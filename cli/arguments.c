#include "cli/arguments.h"

#include "common/base/text.h"
#include "common/protocol/settings.h"

static const struct {
    const char *name;
    char letter;
    const char *value; /* NULL for a flag */
    bool repeats;
    const char *help;
} options[OPTIONS] = {
    [OPTION_TEMPLATE] = {"--template", 't', "T", false, "the template to start from (default: base)"},
    [OPTION_WORKSPACE] = {"--workspace", 'w', "DIR", false, "the project's folder (default: the current one)"},
    [OPTION_NO_WORKSPACE] = {"--no-workspace", 0, NULL, false, "share no project; /workspace is the sandbox's own"},
    [OPTION_LABEL] = {"--label", 0, "K=V", true, "tag it, for `list --label`"},
    [OPTION_WITH_LABEL] = {"--label", 0, "K[=V]", true, "only those with that label"},
    [OPTION_PORT] = {"--port", 0, "N", false, "the port on localhost (default: 4980; with --env, the last one used)"},
    [OPTION_PRINT_ENV] = {"--env", 0, NULL, false, "only print the E2B_* variables, as `export` lines"},
    [OPTION_ALLOW] = {"--allow", 0, "RULE", true,
                      "allow HOST[:PORT], *.HOST, an address, a range, or 'GET HOST/PATH/**'"},
    [OPTION_DENY] = {"--deny", 0, "RULE", true, "deny it, on every port unless one is given; deny beats allow"},
    [OPTION_NETWORK] = {"--network", 0, "MODE", false, "none, allowlist (the default), ask or open"},
    [OPTION_PUBLISH] = {"--publish", 'p', "[HOSTPORT:]PORT", true,
                        "serve a port of the sandbox on the host's localhost"},
    [OPTION_HOST_PORT] = {"--host-port", 0, "PORT", true, "make a port of the host's localhost appear inside"},
    [OPTION_ASK] = {"--ask", 0, "RULE", true, "hold requests such as 'POST HOST/**' for your approval"},
    [OPTION_ALLOW_PUSH] = {"--allow-push", 0, "REPO[:BRANCH]", true,
                           "allow git pushes to HOST/OWNER/REPO, or some of its branches"},
    [OPTION_SECRET] = {"--secret", 0, "SECRET", true, "let it use one of your secrets, which it can't read"},
    [OPTION_SSH_KEY] = {"--ssh-key", 0, "FINGERPRINT", true, "let it sign with that key of your ssh agent"},
    [OPTION_HOST] = {"--host", 0, "HOST[:PORT]", true, "a host that the secret may be sent to"},
    [OPTION_VARIABLE] = {"--env", 0, "VAR", true, "the variable that holds its placeholder inside"},
    [OPTION_COMMAND] = {"--command", 0, "CMD", false, "get the value from this shell command, whenever it is needed"},
    [OPTION_FOR] = {"--for", 0, "TIME", false, "withdraw the rule after 10m, 2h, ..."},
    [OPTION_SAVE] = {"--save", 0, NULL, false, "also write the rule to the project's .sandbox.conf"},
    [OPTION_ONCE] = {"--once", 0, NULL, false, "only the connections that wait now"},
    [OPTION_ALWAYS] = {"--always", 0, NULL, false, "for as long as the sandbox exists"},
    [OPTION_SINCE] = {"--since", 0, "WHEN", false, "from 10min ago, today, 2026-01-31 14:00, ..."},
    [OPTION_EVENT] = {"--event", 0, "EVENT", true, "only this event, such as exec"},
    [OPTION_DENIED] = {"--denied", 0, NULL, false, "only denied connections and refused requests"},
    [OPTION_TREE] = {"--tree", 0, NULL, false, "the programs that ran, under those that started them"},
    [OPTION_ALL_PROGRAMS] = {"--all", 'a', NULL, false, "with --tree, long lines, repeats and sandboxd's own commands"},
    [OPTION_ALL] = {"--all", 'a', NULL, false, "every user's; for administrators"},
    [OPTION_YES] = {"--yes", 'y', NULL, false, "don't ask for confirmation"},
    [OPTION_REVOKE] = {"--revoke", 0, NULL, false, "stop trusting it"},
    [OPTION_READ_ONLY] = {"--read-only", 0, "PATH", true, "also share a file or folder, read-only"},
    [OPTION_READ_WRITE] = {"--read-write", 0, "PATH", true, "also share a file or folder, writable"},
    [OPTION_UNSAFE_PATHS] = {"--allow-unsafe-paths", 0, NULL, false,
                             "permit sharing a home, ~/.ssh and the like, /run or /tmp"},
    [OPTION_ENV] = {"--env", 'e', "K[=V]", true, "set a variable inside; K alone passes yours"},
    [OPTION_VOLUME] = {"--volume", 0, "V:PATH[:ro]", true, "put one of your volumes at PATH"},
    [OPTION_REVIEW] = {"--review", 0, NULL, false, "work on a copy; the project changes only through `apply`"},
    [OPTION_READ_ONLY_WORKSPACE] = {"--read-only-workspace", 0, NULL, false, "share the project read-only"},
    [OPTION_HIDE] = {"--hide", 0, "PATTERN", true, "keep matching files of the project outside, as .gitignore matches"},
    [OPTION_IMAGE] = {"--image", 0, "IMAGE", false, "give it a root of its own, with sudo, from one of your images"},
    [OPTION_ROOT] = {"--root", 0, NULL, false, "run as root, in a VM, under gVisor or with an image"},
    [OPTION_ISOLATION] = {"--isolation", 0, "KIND", false,
                          "namespaces (the default), or gvisor or vm for a kernel of its own"},
    [OPTION_CONTAINERS] = {"--containers", 0, NULL, false, "give it a Docker engine of its own; needs --isolation vm"},
    [OPTION_NESTED] = {"--nested", 0, NULL, false, "permit user namespaces, for bubblewrap or Chromium; weakening"},
    [OPTION_DEVICE] = {"--device", 0, "PATH", true, "pass a device that you can open; weakening"},
    [OPTION_GPU] = {"--gpu", 0, NULL, false, "pass the GPUs that you can open; weakening"},
    [OPTION_32_BIT] = {"--allow-32-bit", 0, NULL, false, "let 32-bit programs run; weakening"},
    [OPTION_STAT] = {"--stat", 0, NULL, false, "list the files instead of printing a patch"},
    [OPTION_DRY_RUN] = {"--dry-run", 'n', NULL, false, "only say what would happen"},
    [OPTION_INCLUDE_RISKY] = {"--include-risky", 0, NULL, false, "also the files that the host runs or trusts"},
    [OPTION_HASH] = {"--hash", 0, "HASH", false, "only if the diff is still the one with that hash"},
    [OPTION_UNDO] = {"--undo", 0, NULL, false, "take back an apply that was interrupted"},
    [OPTION_COMMITS] = {"--commits", 0, NULL, false, "bring only the commits, and fast-forward your branch"},
    [OPTION_DELETE] = {"--delete", 0, "LABEL", false, "delete that snapshot"},
    [OPTION_NO_CHECKPOINTS] = {"--no-checkpoints", 0, NULL, false, "keep no copies of the project for `undo`"},
    [OPTION_TO] = {"--to", 0, "ID", false, "go back to that checkpoint (default: the last that differs)"},
    [OPTION_SINCE_CHECKPOINT] = {"--since", 0, "ID", false, "compare with that checkpoint (default: the last start's)"},
    [OPTION_DELETE_CHECKPOINT] = {"--delete", 0, "ID", false, "delete that checkpoint, or with 'all', every one"},
    [OPTION_WITH_MEMORY] = {"--memory", 0, NULL, false, "keep a VM's running processes too"},
    [OPTION_COLD] = {"--cold", 0, NULL, false, "leave out the snapshot's memory, and boot from its files"},
    [OPTION_COUNT] = {"--count", 0, "N", false, "make that many, named NEW-1, NEW-2, ..."},
    [OPTION_HTML] = {"--html", 0, "FILE", false, "write one self-contained page; - is stdout"},
    [OPTION_AUTO_STOP] = {"--auto-stop", 0, "TIME", false, "stop after this long idle (default: 1h)"},
    [OPTION_AUTO_ARCHIVE] = {"--auto-archive", 0, "TIME", false, "archive this long after the stop (default: 7d)"},
    [OPTION_AUTO_DELETE] = {"--auto-delete", 0, "TIME", false, "delete this long after the stop (default: never)"},
    [OPTION_MAX_LIFETIME] = {"--max-lifetime", 0, "TIME", false, "stop this long after each start, even if busy"},
    [OPTION_MEMORY] = {"--memory", 0, "SIZE", false,
                       "the most memory (default: half of the machine's; in a VM, up to 8G)"},
    [OPTION_CPUS] = {"--cpus", 0, "N", false, "the most CPUs' worth of time"},
    [OPTION_TASKS] = {"--tasks", 0, "N", false, "the most processes and threads (default: 8192)"},
    [OPTION_DISK] = {"--disk", 0, "SIZE", false, "pause when it stores more than this for itself"},
    [OPTION_MOUNT_READ_ONLY] = {"--read-only", 0, NULL, false, "share it read-only"},
    [OPTION_CLIPBOARD] = {"--clipboard", 0, NULL, false,
                          "let it set your clipboard through the terminal; never read it"},
    [OPTION_SIGNAL] = {"--signal", 's', "S", false, "the signal's name or number (default: TERM)"},
    [OPTION_BACKGROUND] = {"--detach", 'd', NULL, false, "run in the background, and print the command's ID"},
    [OPTION_CWD] = {"--cwd", 0, "DIR", false, "the folder to run in"},
    [OPTION_TIMEOUT] = {"--timeout", 0, "TIME", false, "end the command after 30s, 5min, ... with status 124"},
    [OPTION_DETACH] = {"--detach", 'd', NULL, false, "print the name instead of opening a shell"},
    [OPTION_FORCE] = {"--force", 'f', NULL, false, "also if something runs in it, or it has unapplied changes"},
    [OPTION_PURGE] = {"--purge", 0, NULL, false, "delete for good, without the trash"},
    [OPTION_FOLLOW] = {"--follow", 'f', NULL, false, "keep printing as more comes"},
    [OPTION_SIGN_IN] = {"--sign-in", 0, NULL, false, "use the agent's own sign-in instead of your stored secret"},
    [OPTION_UNSET] = {"--unset", 0, "OPTION", true,
                      "take back nested, gpu, allow-32-bit, env=K, label=K, device=PATH or volume=V"},
    [OPTION_DEVCONTAINER] = {"--devcontainer", 0, "[FILE]", false, "as the project's devcontainer.json describes it"},
    [OPTION_FILE] = {"--file", 'f', "FILE", false, "the Dockerfile (default: the one in DIR)"},
    [OPTION_BUILD_ARG] = {"--build-arg", 0, "K[=V]", true, "a value for one of its ARGs; K alone passes yours"},
    [OPTION_TARGET] = {"--target", 0, "STAGE", false, "the stage to build (default: the last)"},
    [OPTION_NO_CACHE] = {"--no-cache", 0, NULL, false, "run every step again"},
    [OPTION_JSON] = {"--json", 0, NULL, false, "print JSON"},
    [OPTION_HELP] = {"--help", 'h', NULL, false, "show this text"},
};

bool verb_takes(const Verb *verb, int option) {
    for (const Option *taken = verb->options; taken && *taken != OPTION_HELP; taken++)
        if ((int)*taken == option)
            return true;
    return option == OPTION_HELP;
}

void options_print(const Verb *verb) {
    for (int i = 0; i < OPTIONS; i++) {
        g_autofree char *usage = g_strjoin(" ", options[i].name, options[i].value, NULL);
        if (verb_takes(verb, i))
            printf("  %c%c%c %-26s %s\n", options[i].letter ? '-' : ' ', options[i].letter ? options[i].letter : ' ',
                   options[i].letter ? ',' : ' ', usage, options[i].help);
    }
}

const char *option_name(Option option) {
    return options[option].name;
}

const char *option_value(Option option) {
    return options[option].value;
}

/* Options are spelled out in full: an abbreviation would change its meaning when a new option arrives. */
int option_lookup(const Verb *verb, const char *name) {
    for (int i = 0; name[0] == '-' && i < OPTIONS; i++)
        if (verb_takes(verb, i) &&
            (str_equal(name, options[i].name) || (name[1] && name[1] == options[i].letter && !name[2])))
            return i;
    return -1;
}

static int option_find(const Verb *verb, const char *name, GError **error) {
    if (option_lookup(verb, name) >= 0)
        return option_lookup(verb, name);
    g_autoptr(GPtrArray) known = list_new();
    for (int i = 0; i < OPTIONS; i++)
        if (verb_takes(verb, i))
            list_add(known, options[i].name);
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
    /* Its value may be left out, and a sandbox's name may follow instead. */
    bool is_bare = option == OPTION_DEVCONTAINER &&
                   (!(*words)[1] || !(strchr((*words)[1], '/') || g_str_has_suffix((*words)[1], ".json")) ||
                    (*words)[1][0] == '-');
    const char *value = equals ? equals + 1 : options[option].value && !is_bare ? *++*words : "";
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
        } else if (plain || **words != '-' || str_equal(*words, "-")) {
            list_add(arguments->names, *words);
        } else if (!option_parse(arguments, verb, &words, error)) {
            return false;
        }
    }
    if (arguments_flag(arguments, OPTION_HELP))
        return true;
    if (verb->has_command && !strstr(verb->synopsis, "[-- ") && (!arguments->command || !arguments->command[0]))
        return error_set(error, ERROR_INVALID, "put the command after --, as in `sandboxctl %s -- make test`",
                         verb->name);
    if (arguments->names->len > verb->max_names)
        return error_set(error, ERROR_INVALID, "too many arguments; the usage is `sandboxctl %s %s`", verb->name,
                         verb->synopsis);
    /* An unset variable in a script must not come to mean this folder's sandbox. */
    if (list_has(arguments->names, ""))
        return error_set(error, ERROR_INVALID, "an argument cannot be empty");
    return true;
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

bool arguments_name_and(const Arguments *arguments, const char *what, const char **name, const char **last,
                        GError **error) {
    GPtrArray *words = arguments->names;
    if (words->len == 0)
        return error_set(error, ERROR_INVALID, "give a sandbox's name and %s", what);
    *name = words->len > 1 ? words->pdata[0] : NULL;
    *last = words->pdata[words->len - 1];
    return true;
}

GVariant *arguments_add_settings(const Arguments *arguments, GVariant *others) {
    g_autoptr(GVariant) base = g_variant_ref_sink(others);
    GVariantDict all;
    g_variant_dict_init(&all, base);
    for (unsigned setting = 0; setting < SETTINGS; setting++) {
        const char *text = arguments_value(arguments, OPTION_AUTO_STOP + setting);
        if (text)
            g_variant_dict_insert_value(&all, SETTING_NAMES[setting], value_text(text));
    }
    if (arguments_flag(arguments, OPTION_ISOLATION))
        g_variant_dict_insert_value(&all, "isolation", value_text(arguments_value(arguments, OPTION_ISOLATION)));
    if (arguments_flag(arguments, OPTION_CONTAINERS))
        g_variant_dict_insert_value(&all, "containers", value_flag(true));
    for (Option option = OPTION_ALLOW; option <= OPTION_HOST_PORT; option++)
        if (arguments_flag(arguments, option))
            g_variant_dict_insert_value(&all, options[option].name + strlen("--"),
                                        options[option].repeats ? value_texts(arguments_values(arguments, option))
                                                                : value_text(arguments_value(arguments, option)));
    return g_variant_dict_end(&all);
}
