/* The verb agent. It makes only the calls that a user could make with start, set, mount and exec. */
#include "cli/agent/access.h"
#include "cli/agent/copy.h"
#include "cli/agent/host.h"
#include "cli/agent/inside.h"
#include "cli/agent/program.h"
#include "cli/agent/sign-in.h"
#include "cli/job.h"
#include "cli/verbs.h"
#include "cli/verbs/run.h"
#include "common/base/quantity.h"
#include "common/base/text.h"
#include "common/client/daemon.h"
#include "common/client/print.h"
#include "common/protocol/layout.h"

typedef struct {
    Arguments arguments; /* as start would have them; it borrows all but the names */
    Agent agent;
    GPtrArray *untrusted;
    GVariant *sandbox;
    GPtrArray *inherited; /* the sandbox's own variables */
    GPtrArray *env;       /* what we add to them */
    GString *path;
    GPtrArray *argv;
} Launch;

static void launch_clear(Launch *launch) {
    GPtrArray *lists[] = {launch->arguments.names, launch->untrusted, launch->inherited, launch->env, launch->argv};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        g_clear_pointer(&lists[i], g_ptr_array_unref);
    agent_clear(&launch->agent);
    g_clear_pointer(&launch->sandbox, g_variant_unref);
    g_string_free(launch->path, true);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Launch, launch_clear)

/* The one that Create will resume, if any. */
static GVariant *existing_find(const char *name, const char *workspace) {
    GVariant *options = dict_new("directory", value_bytes(workspace), NULL);
    g_autoptr(GVariant) found = manager_call("Find", value_text(name ? name : ""), options, NULL, NULL);
    bool meant = name || (str_equal(dict_string(found, "workspace"), workspace) && !dict_flag(found, "ephemeral"));
    return meant ? g_steal_pointer(&found) : NULL;
}

/* An agent that was mounted, and then uninstalled, keeps the sandbox from starting. */
static void gone_explain(GVariant *sandbox, GError *error) {
    g_auto(GStrv) paths = dict_strings(sandbox, "read-only");
    for (char **path = paths; *path; path++) {
        g_autofree char *shown = text_quote(*path);
        if (access(*path, F_OK) == 0 || !strstr(error->message, shown))
            continue;
        g_autofree char *words = text_command(STRV(dict_string(sandbox, "name"), *path));
        g_autofree char *cause = error->message;
        error->message = g_strdup_printf("%s; `sandboxctl unmount %s` goes without it", cause, words);
        return;
    }
}

static GVariant *sandbox_obtain(const Arguments *arguments, GError **error) {
    g_autofree char *workspace = host_workspace(arguments);
    g_autoptr(GVariant) existing = existing_find(arguments_name(arguments), workspace);
    g_autofree char *reason = NULL;
    bool picks = workspace && !existing && !arguments_flag(arguments, OPTION_TEMPLATE);
    g_autofree char *template = picks ? host_template(workspace, &reason) : NULL;
    if (!job_restore(existing, error))
        return NULL;
    g_autoptr(GVariant) given = g_variant_ref_sink(creation_options(arguments, false));
    GVariant *sandbox = sandbox_create(
        arguments, dict_with(given, "template", value_text(template), "reason", value_text("agent"), NULL), NULL,
        error);
    if (!sandbox)
        gone_explain(existing, *error);
    if (sandbox && template)
        print_message("the project has %s, so '%s' has the template %s; --template chooses another", reason,
                      dict_string(sandbox, "name"), template);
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

/* Before anything is lent, so that a missing agent changes nothing. */
static bool launch_find(Launch *launch, GError **error) {
    /* A new sandbox's template may have made more folders writable. */
    g_ptr_array_unref(launch->untrusted);
    launch->untrusted = host_untrusted(&launch->arguments, error);
    g_autoptr(GPtrArray) env = launch->untrusted ? inside_environment(launch->sandbox, error) : NULL;
    if (!env)
        return false;
    g_string_assign(launch->path, variable_get(env, "PATH") ? variable_get(env, "PATH") : DEFAULT_PATH);
    g_autofree char *program = program_provide(&launch->agent, launch->sandbox, launch->untrusted, launch->path, error);
    g_autoptr(GVariant) removed =
        !program && dict_flag(launch->sandbox, "is-new")
            ? sandbox_call(launch->sandbox, "Remove", NULL, dict_new("purge", value_flag(true), NULL), NULL, NULL)
            : NULL;
    if (program)
        list_add(launch->argv, program);
    return program != NULL;
}

static void words_add(GPtrArray *list, const char *const *words) {
    for (; words && *words; words++)
        list_add(list, *words);
}

/* The agent's variables give way to those of the template and of --env. */
static void launch_compose(Launch *launch) {
    const Agent *agent = &launch->agent;
    g_autofree char *secret = access_secret(agent, launch->sandbox);
    words_add(launch->argv, agent_words(agent, AGENT_ARGUMENTS));
    words_add(launch->argv, secret ? agent_words(agent, AGENT_SECRET_ARGUMENTS) : NULL);
    words_add(launch->argv, (const char *const *)launch->arguments.command);
    for (const char *const *assignment = agent_words(agent, AGENT_ENVIRONMENT); *assignment; assignment++) {
        g_autofree char *name = g_strndup(*assignment, strcspn(*assignment, "="));
        if (!g_environ_getenv((char **)list_strv(launch->inherited), name))
            assignments_set(launch->env, *assignment);
    }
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

static int launch_run(Launch *launch, GError **error) {
    bool attended = !arguments_flag(&launch->arguments, OPTION_BACKGROUND);
    g_autoptr(SignIn) sign_in =
        attended ? sign_in_start(&launch->agent, launch->sandbox, launch->untrusted, launch->env, launch->path, error)
                 : NULL;
    if (attended && !sign_in)
        return STATUS_FAILURE;
    g_ptr_array_add(launch->env, g_strconcat("PATH=", launch->path->str, NULL));
    launch->arguments.command = (char **)list_strv(launch->argv);
    return command_run(launch->sandbox, &launch->arguments, value_bytes_list(list_strv(launch->env)), QUANTITY_NONE,
                       error);
}

static bool name_is_given(const char *name, GError **error) {
    g_autoptr(GPtrArray) names = name ? list_new() : agents_list();
    g_autofree char *known = g_strjoinv(", ", (char **)list_strv(names));
    return name || error_set(error, ERROR_INVALID, "name an agent: one of %s", known);
}

int verb_agent(const Arguments *arguments, GError **error) {
    const char *name = arguments_name(arguments);
    bool signs_in = arguments_flag(arguments, OPTION_SIGN_IN);
    g_auto(Launch) launch = {*arguments, .env = list_new(), .path = g_string_new(NULL), .argv = list_new()};
    launch.arguments.names = list_new();
    words_add(launch.arguments.names, name ? list_strv(arguments->names) + 1 : NULL);
    if (!name_is_given(name, error) || !(launch.untrusted = host_untrusted(arguments, error)) ||
        !agent_load(&launch.agent, name, launch.untrusted, error) ||
        !(launch.sandbox = sandbox_obtain(&launch.arguments, error)) || !launch_find(&launch, error) ||
        !access_grant(&launch.agent, launch.sandbox, signs_in, error) || !launch_refresh(&launch, error))
        return STATUS_FAILURE;
    if (!signs_in)
        access_advise(&launch.agent, launch.inherited);
    home_furnish(&launch.agent, launch.sandbox, launch.untrusted);
    launch_compose(&launch);
    launch_prepare(&launch);
    return launch_run(&launch, error);
}
