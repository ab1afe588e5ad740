#include "cli/agent/launch.h"

#include "cli/agent/access.h"
#include "cli/agent/copy.h"
#include "cli/agent/host.h"
#include "cli/agent/inside.h"
#include "cli/agent/program.h"
#include "cli/agent/settings.h"
#include "cli/create.h"
#include "cli/exec.h"
#include "cli/job.h"
#include "common/base/text.h"
#include "common/client/daemon.h"
#include "common/client/print.h"
#include "common/protocol/layout.h"

void launch_free(Launch *launch) {
    GPtrArray *lists[] = {launch->arguments.names, launch->untrusted, launch->inherited, launch->env, launch->argv,
                          launch->scripts};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        g_clear_pointer(&lists[i], g_ptr_array_unref);
    agent_clear(&launch->agent);
    g_clear_pointer(&launch->sandbox, g_variant_unref);
    g_string_free(launch->path, true);
    fds_clear(&launch->lease);
    g_free(launch);
}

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

bool launch_refresh(Launch *launch, GError **error) {
    GVariant *current = sandbox_call(launch->sandbox, "Describe", NULL, NULL, NULL, error);
    if (!current)
        return false;
    g_variant_unref(launch->sandbox);
    launch->sandbox = current;
    g_clear_pointer(&launch->inherited, g_ptr_array_unref);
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
static void variables_add(Launch *launch, AgentKey key) {
    for (const char *const *assignment = agent_words(&launch->agent, key); *assignment; assignment++) {
        g_autofree char *name = g_strndup(*assignment, strcspn(*assignment, "="));
        if (!g_environ_getenv((char **)list_strv(launch->inherited), name))
            assignments_set(launch->env, *assignment);
    }
}

static void launch_compose_environment(Launch *launch) {
    g_autofree char *secret = access_secret(&launch->agent, launch->sandbox);
    variables_add(launch, AGENT_ENVIRONMENT);
    if (launch->speaks_acp)
        variables_add(launch, AGENT_ACP_ENVIRONMENT);
    if (launch->speaks_acp && secret)
        variables_add(launch, AGENT_ACP_SECRET_ENVIRONMENT);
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
        g_autofree char *marked = g_strconcat(HELPER_MARK "set -e; ", *script, NULL);
        g_autoptr(GString) output = inside_run(launch->sandbox, STRV(HELPER_SHELL, marked), launch->env, NULL, &error);
        if (!output)
            print_message("a Prepare= command of %s failed %s", launch->agent.name, error->message);
    }
}

static void launch_compose(Launch *launch) {
    launch_compose_environment(launch);
    launch_compose_arguments(launch);
    launch_prepare(launch);
}

static void launch_compose_path(Launch *launch) {
    g_ptr_array_add(launch->env, g_strconcat("PATH=" DESKTOP_FOLDER ":", launch->path->str, NULL));
}

static bool launch_load(Launch *launch, const char *name, GError **error) {
    launch->untrusted = host_untrusted(&launch->arguments, error);
    if (!launch->untrusted)
        return false;
    if (!agent_load(&launch->agent, name, launch->untrusted, error))
        return false;
    return !launch->speaks_acp || agent_switch_to_acp(&launch->agent, error);
}

Launch *launch_new(const Arguments *arguments, bool speaks_acp, GError **error) {
    const char *name = arguments_name(arguments);
    if (!name) {
        g_autoptr(GPtrArray) names = agents_list();
        g_autofree char *known = g_strjoinv(", ", (char **)list_strv(names));
        error_format(error, ERROR_INVALID, "name an agent: one of %s", known);
        return NULL;
    }
    g_autoptr(Launch) launch = g_new(Launch, 1);
    *launch = (Launch){*arguments,         speaks_acp,           .env = list_new(), .path = g_string_new(NULL),
                       .argv = list_new(), .scripts = list_new()};
    launch->arguments.names = list_from(list_strv(arguments->names) + 1);
    return launch_load(launch, name, error) ? g_steal_pointer(&launch) : NULL;
}

bool launch_set_up(Launch *launch, GError **error) {
    bool signs_in = arguments_flag(&launch->arguments, OPTION_SIGN_IN);
    launch->sandbox = sandbox_obtain(&launch->agent, &launch->arguments, error);
    launch->is_new = dict_flag(launch->sandbox, "is-new");
    if (!launch->sandbox || !launch_find(launch, error))
        return false;
    if (!access_grant(&launch->agent, launch->sandbox, signs_in, error) || !launch_refresh(launch, error))
        return false;
    if (!signs_in)
        access_advise(&launch->agent, launch->inherited);
    launch_compose(launch);
    settings_bring(launch);
    home_furnish(launch);
    launch_compose_path(launch);
    return true;
}

/* Of the options, only those count that decide how the program runs. */
static GVariant *bare_options(const Arguments *arguments) {
    return dict_new("ephemeral", value_flag(true), "bare", value_flag(true), "no-workspace", value_flag(true),
                    "network", value_text("none"), "image", value_text(arguments_value(arguments, OPTION_IMAGE)),
                    "isolation", value_text(arguments_value(arguments, OPTION_ISOLATION)), "env",
                    env_collect(arguments), "caller-env", value_environment(), NULL);
}

bool launch_set_up_bare(Launch *launch, GError **error) {
    launch->sandbox = job_create(bare_options(&launch->arguments), &launch->lease, error);
    if (!launch->sandbox || !launch_find(launch, error) || !launch_refresh(launch, error))
        return false;
    launch_compose(launch);
    launch_compose_path(launch);
    return true;
}
