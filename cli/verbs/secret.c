/* sandboxctl secret: set, list, rm and import. */
#include "cli/verbs/verbs.h"
#include "common/client/daemon.h"
#include "common/client/print.h"
#include "common/rules/known-secrets.h"

#include <signal.h>
#include <sys/prctl.h>
#include <termios.h>

/* Above the daemon's limit, so that it is the one to explain. */
#define INPUT_LIMIT 16384

static struct termios terminal;

static void terminal_restore(int signal_number) {
    tcsetattr(STDIN_FILENO, TCSAFLUSH, &terminal);
    if (signal_number)
        (void)raise(signal_number);
}

static GString *value_prompt(const char *name) {
    struct termios quiet = terminal;
    g_autofree char *line = NULL;
    quiet.c_lflag = (quiet.c_lflag & ~(tcflag_t)ECHO) | ECHONL;
    for (const int *number = (int[]){SIGINT, SIGTERM, SIGQUIT, SIGHUP, 0}; *number; number++)
        sigaction(*number, &(struct sigaction){.sa_handler = terminal_restore, .sa_flags = (int)SA_RESETHAND}, NULL);
    tcsetattr(STDIN_FILENO, TCSAFLUSH, &quiet);
    (void)fprintf(stderr, "Value of %s (not shown): ", name);
    ssize_t size = getline(&line, &(size_t){0}, stdin);
    terminal_restore(0);
    return g_string_new_len(line, MAX(size, 0));
}

/* value is NULL for a command. */
static bool secret_store(const char *name, const Arguments *arguments, const GString *value, GError **error) {
    GVariant *bytes = value ? g_variant_new_fixed_array(G_VARIANT_TYPE_BYTE, value->str, value->len + 1, 1) : NULL;
    const KnownSecret *known = known_secret_find(name);
    GVariant *options = dict_new("hosts", value_texts(arguments_values(arguments, OPTION_HOST)), "env",
                                 value_texts(arguments_values(arguments, OPTION_VARIABLE)), "value", bytes, "command",
                                 value_bytes(arguments_value(arguments, OPTION_COMMAND)), "caller-env",
                                 !value || (known && !known->hosts) ? value_environment() : NULL, NULL);
    g_autoptr(GVariant) secret = manager_call("SetSecret", value_text(name), options, NULL, error);
    if (!secret)
        return false;
    g_autofree char *hosts = value_show(secret, "hosts");
    g_autofree char *variables = value_show(secret, "env");
    if (arguments_flag(arguments, OPTION_JSON))
        print_json(secret);
    else
        print_message("stored '%s' for %s; with --secret %s, a sandbox has its placeholder in %s", name, hosts, name,
                      variables);
    return true;
}

static bool secret_set(const char *name, const Arguments *arguments, GError **error) {
    if (arguments_flag(arguments, OPTION_COMMAND))
        return secret_store(name, arguments, NULL, error);
    g_autoptr(GString) value =
        tcgetattr(STDIN_FILENO, &terminal) == 0 ? value_prompt(name) : fd_read_all(STDIN_FILENO, INPUT_LIMIT);
    if (!value)
        return errno == EFBIG ? error_set(error, ERROR_LIMIT, "the value is longer than 8192 bytes")
                              : error_errno(error, "cannot read the value from stdin");
    return secret_store(name, arguments, value, error);
}

static bool secret_is_stored(GPtrArray *stored, const char *name) {
    for (unsigned i = 0; i < stored->len; i++)
        if (str_equal(dict_string(stored->pdata[i], "name"), name))
            return true;
    return false;
}

static bool secrets_import(const Arguments *arguments, GError **error) {
    g_autoptr(GVariant) list = manager_call("ListSecrets", NULL, NULL, NULL, error);
    g_autoptr(GPtrArray) stored = dicts_unpack(list);
    g_autoptr(GPtrArray) sought = list_new();
    unsigned offered = 0;
    for (const KnownSecret *known = known_secrets; list && known->name; known++) {
        const char *variable = known_secret_variable_in_environment(known);
        list_add(sought, known->variables[0]);
        if (!variable)
            continue;
        g_autofree char *question =
            g_strdup_printf(secret_is_stored(stored, known->name) ? "Store $%s in place of the secret '%s'?"
                                                                  : "Store $%s as the secret '%s'?",
                            variable, known->name);
        g_autoptr(GString) value = g_string_new(getenv(variable));
        offered++;
        if ((arguments_flag(arguments, OPTION_YES) || person_agrees(question)) &&
            !secret_store(known->name, arguments, value, error))
            return error_prefix(error, "$%s: ", variable);
    }
    g_autofree char *names = g_strjoinv(", ", (char **)list_strv(sought));
    if (list && offered == 0)
        print_message("nothing to import: none of %s is set", names);
    return list != NULL;
}

int verb_secret(const Arguments *arguments, GError **error) {
    const char *const *words = list_strv(arguments->names);
    unsigned count = arguments->names->len;
    bool sets = str_equal(words[0], "set");
    bool plain = !arguments_flag(arguments, OPTION_HOST) && !arguments_flag(arguments, OPTION_VARIABLE) &&
                 !arguments_flag(arguments, OPTION_COMMAND);
    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
    if (sets && count == 2) {
        secret_set(words[1], arguments, error);
    } else if (sets && count > 2) {
        error_format(error, ERROR_INVALID,
                     "the value comes on stdin or by prompt, never as an argument, which other users can read");
    } else if (plain && str_equal(words[0], "import") && count == 1) {
        secrets_import(arguments, error);
    } else if (plain && str_equal(words[0], "list") && count == 1) {
        g_autoptr(GVariant) list = manager_call("ListSecrets", NULL, NULL, NULL, error);
        print_list(list, arguments_flag(arguments, OPTION_JSON), STRV("name", "hosts", "env", "source", "sandboxes"));
    } else if (plain && str_equal(words[0], "rm") && count >= 2) {
        for (unsigned i = 1; !*error && i < count; i++) {
            g_autoptr(GVariant) reply = manager_call("RemoveSecret", value_text(words[i]), NULL, NULL, error);
        }
    } else {
        error_format(error, ERROR_INVALID,
                     "the usage is `sandboxctl secret set SECRET [--host HOST]... [--env VAR] [--command CMD]`, "
                     "`secret list`, `secret rm SECRET...` or `secret import`");
    }
    return EXIT_SUCCESS;
}
