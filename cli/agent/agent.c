#include "cli/agent/agent.h"

#include "cli/agent/access.h"
#include "cli/agent/copy.h"
#include "cli/agent/host.h"
#include "cli/agent/inside.h"
#include "cli/agent/program.h"
#include "cli/agent/settings.h"
#include "cli/agent/sign-in.h"
#include "cli/create.h"
#include "cli/exec.h"
#include "cli/job.h"
#include "common/base/quantity.h"
#include "common/base/text.h"
#include "common/client/daemon.h"
#include "common/client/print.h"
#include "common/protocol/layout.h"

/* The size of a terminal that nobody has attached to yet. */
#define DETACHED_ROWS 40
#define DETACHED_COLUMNS 120

static void launch_clear(Launch *launch) {
    GPtrArray *lists[] = {launch->arguments.names, launch->untrusted, launch->inherited, launch->env, launch->argv,
                          launch->scripts};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        g_clear_pointer(&lists[i], g_ptr_array_unref);
    agent_clear(&launch->agent);
    g_clear_pointer(&launch->sandbox, g_variant_unref);
    g_string_free(launch->path, true);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Launch, launch_clear)

/* A shared path that is gone keeps the sandbox from starting. So does a missing workspace, but that error has advice of
 * its own. */
static void missing_share_explain(GVariant *sandbox, GError **error) {
    if (!error_is(*error, ERROR_NOT_FOUND) || workspace_is_missing(sandbox))
        return;
    g_auto(GStrv) paths = dict_strings(sandbox, "read-only");
    g_autoptr(GString) commands = g_string_new(NULL);
    for (char **path = paths; *path; path++) {
        if (access(*path, F_OK) == 0)
            continue;
        g_autofree char *words = text_command(STRV(dict_string(sandbox, "name"), *path));
        g_string_append_printf(commands, "%s`sandboxctl unmount %s`", commands->len > 0 ? " and " : "", words);
    }
    if (commands->len == 0)
        return;
    g_autoptr(GError) cause = g_steal_pointer(error);
    error_format(error, ERROR_NOT_FOUND, "%s; to go without what is missing, run %s", cause->message, commands->str);
}

static void words_add(GPtrArray *list, const char *const *words) {
    for (; words && *words; words++)
        list_add(list, *words);
}

/* Only a rule that a sandbox is created with points the tools inside at the user's own registry. */
static GVariant *options_build(const Arguments *arguments, GPtrArray *registries) {
    g_autoptr(GVariant) given = g_variant_ref_sink(creation_options(arguments, false));
    g_auto(GStrv) allowed = dict_strings(given, "allow");
    g_autoptr(GPtrArray) rules = list_from(list_strv(registries));
    words_add(rules, (const char *const *)allowed);
    return g_variant_ref_sink(dict_with(given, "allow", rules->len > 0 ? value_texts(list_strv(rules)) : NULL, NULL));
}

static GVariant *sandbox_obtain(const Agent *agent, const Arguments *arguments, GError **error) {
    g_autofree char *workspace = host_workspace(arguments);
    g_autoptr(GVariant) existing = host_find_resumed(arguments_name(arguments), workspace);
    g_autofree char *reason = NULL;
    g_autofree char *template = host_template_for_new(arguments, workspace, existing, &reason);
    if (!job_restore(existing, error))
        return NULL;
    g_autoptr(GPtrArray) registries = existing ? list_new() : access_registries(agent);
    g_autoptr(GVariant) given = options_build(arguments, registries);
    GVariant *sandbox = sandbox_create(
        arguments, dict_with(given, "template", value_text(template), "reason", value_text("agent"), NULL), NULL,
        error);
    if (!sandbox) {
        missing_share_explain(existing, error);
        return NULL;
    }
    host_template_tell(sandbox, template, reason);
    for (const char *const *registry = list_strv(registries); *registry; registry++)
        print_message("allowed '%s' to download from %s, for %s", dict_string(sandbox, "name"), *registry,
                      agent_title(agent));
    return sandbox;
}

/* Brings our description of the sandbox, and of its variables, up to date. */
static bool launch_refresh(Launch *launch, GError **error) {
    GVariant *current = sandbox_call(launch->sandbox, "Describe", NULL, NULL, NULL, error);
    if (!current)
        return false;
    g_variant_unref(launch->sandbox);
    launch->sandbox = current;
    return (launch->inherited = inside_environment(current, error)) != NULL;
}

static void sandbox_purge(GVariant *sandbox) {
    GVariant *reply = sandbox_call(sandbox, "Remove", NULL, dict_new("purge", value_flag(true), NULL), NULL, NULL);
    g_clear_pointer(&reply, g_variant_unref);
}

/* Before anything is lent, so that a missing agent changes nothing. */
static bool launch_find(Launch *launch, GError **error) {
    /* A new sandbox's template may have made more folders writable. */
    g_ptr_array_unref(launch->untrusted);
    launch->untrusted = host_untrusted(&launch->arguments, error);
    g_autoptr(GPtrArray) env = launch->untrusted ? inside_environment(launch->sandbox, error) : NULL;
    if (!env)
        return false;
    g_string_assign(launch->path, variable_get(env, "PATH") ? variable_get(env, "PATH") : DEFAULT_PATH);
    if (program_provide(launch, error))
        return true;
    if (dict_flag(launch->sandbox, "is-new"))
        sandbox_purge(launch->sandbox);
    return false;
}

/* The agent's variables give way to those of the template and of --env. */
static void launch_compose_environment(Launch *launch) {
    for (const char *const *assignment = agent_words(&launch->agent, AGENT_ENVIRONMENT); *assignment; assignment++) {
        g_autofree char *name = g_strndup(*assignment, strcspn(*assignment, "="));
        if (!g_environ_getenv((char **)list_strv(launch->inherited), name))
            assignments_set(launch->env, *assignment);
    }
}

/* Those that the installed version's --help names. */
static GPtrArray *optional_flags_find(const Launch *launch) {
    const char *const *flags = agent_words(&launch->agent, AGENT_OPTIONAL_FLAGS);
    GPtrArray *found = list_new();
    if (!*flags)
        return found;
    g_autoptr(GPtrArray) env = list_from(list_strv(launch->env));
    g_ptr_array_add(env, g_strconcat("PATH=", launch->path->str, NULL));
    g_autoptr(GPtrArray) argv = list_from(list_strv(launch->argv));
    list_add(argv, "--help");
    g_autoptr(GString) help = inside_run(launch->sandbox, list_strv(argv), env, NULL, NULL);
    g_auto(GStrv) words = g_strsplit_set(help ? help->str : "", " \t\r\n,=[]", -1);
    for (; *flags; flags++)
        if (g_strv_contains((const char *const *)words, *flags))
            list_add(found, *flags);
    return found;
}

static void launch_compose_arguments(Launch *launch) {
    const Agent *agent = &launch->agent;
    g_autofree char *secret = access_secret(agent, launch->sandbox);
    g_autoptr(GPtrArray) optional = optional_flags_find(launch);
    words_add(launch->argv, agent_words(agent, AGENT_ARGUMENTS));
    words_add(launch->argv, list_strv(optional));
    words_add(launch->argv, secret ? agent_words(agent, AGENT_SECRET_ARGUMENTS) : NULL);
    words_add(launch->argv, (const char *const *)launch->arguments.command);
}

/* They only spare the user some questions, so the agent starts without them too. */
static void launch_prepare(const Launch *launch) {
    for (const char *const *script = agent_words(&launch->agent, AGENT_PREPARE); *script; script++) {
        g_autoptr(GError) error = NULL;
        g_autoptr(GString) output =
            inside_run(launch->sandbox, STRV("/bin/sh", "-ec", *script), launch->env, NULL, &error);
        if (!output)
            print_message("a Prepare= command of %s failed %s", launch->agent.name, error->message);
    }
}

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

static int launch_run(Launch *launch, GError **error) {
    bool attended = !arguments_flag(&launch->arguments, OPTION_BACKGROUND);
    g_autoptr(SignIn) sign_in =
        attended ? sign_in_start(&launch->agent, launch->sandbox, launch->untrusted, launch->env, error) : NULL;
    if (attended && !sign_in)
        return STATUS_FAILURE;
    g_ptr_array_add(launch->env, g_strconcat("PATH=" DESKTOP_FOLDER ":", launch->path->str, NULL));
    GVariant *options = launch_options(launch);
    launch->arguments.command = (char **)list_strv(launch->argv);
    return command_run(launch->sandbox, &launch->arguments, options, QUANTITY_NONE, error);
}

/* Loads the agent, and leaves a running sandbox that has its program and can reach its hosts. */
static bool launch_set_up(Launch *launch, const char *name, GError **error) {
    const Arguments *arguments = &launch->arguments;
    launch->untrusted = host_untrusted(arguments, error);
    if (!launch->untrusted)
        return false;
    if (!agent_load(&launch->agent, name, launch->untrusted, error))
        return false;
    launch->sandbox = sandbox_obtain(&launch->agent, arguments, error);
    if (!launch->sandbox)
        return false;
    if (!launch_find(launch, error))
        return false;
    if (!access_grant(&launch->agent, launch->sandbox, arguments_flag(arguments, OPTION_SIGN_IN), error))
        return false;
    return launch_refresh(launch, error);
}

int verb_agent(const Arguments *arguments, GError **error) {
    const char *name = arguments_name(arguments);
    if (!name) {
        g_autoptr(GPtrArray) names = agents_list();
        g_autofree char *known = g_strjoinv(", ", (char **)list_strv(names));
        error_format(error, ERROR_INVALID, "name an agent: one of %s", known);
        return STATUS_FAILURE;
    }
    g_auto(Launch) launch = {*arguments, .env = list_new(), .path = g_string_new(NULL), .argv = list_new(),
                             .scripts = list_new()};
    launch.arguments.names = list_new();
    words_add(launch.arguments.names, list_strv(arguments->names) + 1);
    if (!launch_set_up(&launch, name, error))
        return STATUS_FAILURE;
    if (!arguments_flag(arguments, OPTION_SIGN_IN))
        access_advise(&launch.agent, launch.inherited);
    launch_compose_environment(&launch);
    launch_compose_arguments(&launch);
    launch_prepare(&launch);
    settings_bring(&launch);
    home_furnish(&launch);
    return launch_run(&launch, error);
}
