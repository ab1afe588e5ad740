#include "cli/agent/agent.h"

#include "cli/agent/launch.h"
#include "cli/agent/recap.h"
#include "cli/agent/sign-in.h"
#include "cli/exec.h"
#include "common/base/quantity.h"
#include "common/client/print.h"
#include "common/protocol/layout.h"

/* The size of a terminal that nobody has attached to yet. */
#define DETACHED_ROWS 40
#define DETACHED_COLUMNS 120

/* Without a prompt, it needs a terminal to wait on. A word that is no option's value is taken for a prompt. */
static bool launch_has_prompt(const Launch *launch) {
    const char *const *batch = agent_words(&launch->agent, AGENT_BATCH_FLAGS);
    bool may_be_value = false;
    for (char **word = launch->arguments.command; word && *word; word++) {
        g_autofree char *name = g_strndup(*word, strcspn(*word, "="));
        if (!*batch || g_strv_contains(batch, name) || (**word != '-' && (!may_be_value || strchr(*word, ' '))))
            return true;
        may_be_value = **word == '-' && !strchr(*word, '=');
    }
    return false;
}

/* Floating options of Exec. */
static GVariant *launch_options(const Launch *launch) {
    const char *paste = agent_word(&launch->agent, AGENT_PASTE);
    g_autoptr(GVariant) options = g_variant_ref_sink(dict_new("env", value_bytes_list(list_strv(launch->env)), "paste",
                                                              value_text(paste ? paste : PASTE_KINDS[0]), NULL));
    if (!arguments_flag(&launch->arguments, OPTION_BACKGROUND) || launch_has_prompt(launch))
        return dict_with(options, NULL, NULL);
    print_message("%s waits for you: `sandboxctl attach %s`", agent_title(&launch->agent),
                  dict_string(launch->sandbox, "name"));
    return dict_with(options, "terminal", value_texts(STRV("stdin", "stdout", "stderr")), "rows",
                     value_number(DETACHED_ROWS), "columns", value_number(DETACHED_COLUMNS), NULL);
}

static int launch_run(Launch *launch, guint64 *process, GError **error) {
    bool attended = !arguments_flag(&launch->arguments, OPTION_BACKGROUND);
    g_autoptr(SignIn) sign_in =
        attended ? sign_in_start(&launch->agent, launch->sandbox, launch->untrusted, launch->env, error) : NULL;
    if (attended && !sign_in)
        return STATUS_FAILURE;
    GVariant *options = launch_options(launch);
    launch->arguments.command = (char **)list_strv(launch->argv);
    return command_run_noting(launch->sandbox, &launch->arguments, options, QUANTITY_NONE, process, error);
}

int verb_agent(const Arguments *arguments, GError **error) {
    g_autoptr(Launch) launch = launch_new(arguments, false, error);
    if (!launch || !launch_set_up(launch, error))
        return STATUS_FAILURE;
    guint64 process = 0;
    if (arguments_flag(arguments, OPTION_BACKGROUND))
        return launch_run(launch, &process, error);
    g_auto(Recap) recap = {0};
    recap_begin(&recap, launch->sandbox, launch->is_new);
    int status = launch_run(launch, &process, error);
    if (!*error)
        recap_print(&recap, process, status);
    return status;
}
