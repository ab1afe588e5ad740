/* `sandboxctl verify`: runs a command on a sandbox's diff alone. */
#include "cli/exec.h"
#include "cli/verbs/verbs.h"
#include "common/base/text.h"
#include "common/client/daemon.h"
#include "common/client/print.h"

#define NAMED_LIMIT 10

/* What the sandbox had and the command didn't, given its own variables. NULL for nothing. */
static GVariant *lacks_find(GVariant *verifier, GVariant *env) {
    g_autoptr(GVariant) lacks = dict_child(verifier, "lacks");
    g_auto(GStrv) names = dict_strings(lacks, "variables");
    g_auto(GStrv) given = g_variant_dup_bytestring_array(env, NULL);
    g_autoptr(GPtrArray) missing = list_new();
    for (char **name = names; *name; name++)
        if (!g_environ_getenv(given, *name))
            list_add(missing, *name);
    if (missing->len == 0 && dict_number(lacks, "ignored") == 0)
        return NULL;
    return g_variant_ref_sink(dict_with(lacks, "variables", value_bytes_list(list_strv(missing)), NULL));
}

static char *names_show(GVariant *lacked, const char *key) {
    g_auto(GStrv) names = dict_strings(lacked, key);
    GString *text = g_string_new(NULL);
    for (unsigned i = 0; names[i] && i <= NAMED_LIMIT; i++)
        g_string_append_printf(text, "%s%s", i > 0 ? ", " : "", i < NAMED_LIMIT ? names[i] : "and more");
    return g_string_free(text, false);
}

static void lacks_tell(GVariant *lacked) {
    g_autofree char *paths = names_show(lacked, "ignored-paths");
    g_autofree char *variables = names_show(lacked, "variables");
    if (*paths)
        print_message(
            "it ran without the ignored files that the sandbox made or changed: %s; have the command make them", paths);
    if (*variables)
        print_message("it ran without the variables that the sandbox was given: %s; --env passes one", variables);
}

/* With --json, stdout is for the result alone. */
int verb_verify(const Arguments *arguments, GError **error) {
    g_auto(Fds) lease = {0};
    guint64 timeout = 0;
    bool json = arguments_flag(arguments, OPTION_JSON);
    g_autoptr(GVariant) sandbox =
        timeout_parse(arguments, &timeout, error) ? sandbox_find(arguments_name(arguments), error) : NULL;
    g_autoptr(GVariant) verifier = sandbox ? sandbox_call(sandbox, "Verify", NULL, NULL, &lease, error) : NULL;
    auto_fd int out = json ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3) : -1;
    if (!verifier || (json && dup2(STDERR_FILENO, STDOUT_FILENO) < 0))
        return STATUS_FAILURE;
    GVariant *env = env_collect(arguments);
    g_autoptr(GVariant) lacked = lacks_find(verifier, env);
    int status = command_run(verifier, arguments, dict_new("env", env, NULL), timeout, error);
    g_autoptr(GVariant) ended = sandbox_call(verifier, "Stop", NULL, NULL, NULL, NULL);
    g_autofree char *command = text_command((const char *const *)arguments->command);
    g_autoptr(GVariant) result = g_variant_ref_sink(
        dict_new("sandbox", value_text(dict_string(sandbox, "name")), "hash", value_text(dict_string(verifier, "hash")),
                 "command", value_text(command), "exit-status", value_number((guint64)status), "passed",
                 value_flag(status == 0), "lacked", lacked, NULL));
    if (!*error && json && dup2(out, STDOUT_FILENO) >= 0)
        print_json(result);
    else if (!*error)
        print_message("%s with status %d, on the diff %.12s", status == 0 ? "passed" : "failed", status,
                      dict_string(verifier, "hash"));
    if (!*error && status != 0 && lacked)
        lacks_tell(lacked);
    return status;
}
