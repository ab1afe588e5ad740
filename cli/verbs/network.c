/* The verbs for rules and ports: allow, deny, revoke, publish, unpublish, ports and net. */
#include "cli/job.h"
#include "cli/verbs/project.h"
#include "cli/verbs/verbs.h"
#include "common/base/quantity.h"
#include "common/base/text.h"
#include "common/client/daemon.h"
#include "common/client/print.h"

/* The words are [NAME] and then at least one more. A first word that could be either is a name if a sandbox has it. */
static GVariant *sandbox_before_words(const Arguments *arguments, const char *what, const char *const **words,
                                      GError **error) {
    const char *first = arguments_name(arguments);
    g_autoptr(GError) failure = NULL;
    *words = list_strv(arguments->names);
    g_autoptr(GVariant) named = first && text_is_name(first) ? sandbox_find(first, &failure) : NULL;
    bool is_word = first && (strpbrk(first, ".:@*") || g_ascii_isdigit(*first) || arguments->names->len == 1);
    if (!first || (named && arguments->names->len == 1)) {
        error_format(error, ERROR_INVALID, "give a sandbox's name and %s", what);
        return NULL;
    }
    *words += named != NULL;
    if (failure && !(is_word && error_is(failure, ERROR_NOT_FOUND)))
        g_propagate_error(error, g_steal_pointer(&failure));
    else if (!named)
        return sandbox_find(NULL, error);
    return g_steal_pointer(&named);
}

static int rules_change(const Arguments *arguments, const char *option, const char *key, GError **error) {
    const char *const *rules = NULL;
    const char *span = arguments_value(arguments, OPTION_FOR);
    bool save = arguments_flag(arguments, OPTION_SAVE);
    bool valid = !(span && save) || error_set(error, ERROR_INVALID, "--for and --save contradict each other");
    g_autoptr(GVariant) sandbox = valid ? sandbox_before_words(arguments, "a rule", &rules, error) : NULL;
    if (save && str_equal(dict_string(sandbox, "workspace-mode"), "none"))
        return error_set(error, ERROR_CONFLICT,
                         "--save needs a project, and '%s' was made with --no-workspace: leave --save out",
                         dict_string(sandbox, "name"));
    g_autoptr(GVariant) reply =
        sandbox ? sandbox_set(sandbox, dict_new(option, value_texts(rules), "for", value_text(span), NULL), error)
                : NULL;
    if (reply && save && !project_save(sandbox, key, rules, error))
        g_prefix_error(error, "the rule is in force, but not saved: ");
    return EXIT_SUCCESS;
}

int verb_allow(const Arguments *arguments, GError **error) {
    return rules_change(arguments, "allow", "Allow", error);
}

int verb_deny(const Arguments *arguments, GError **error) {
    return rules_change(arguments, "deny", "Deny", error);
}

int verb_revoke(const Arguments *arguments, GError **error) {
    return rules_change(arguments, "revoke", NULL, error);
}

int verb_unpublish(const Arguments *arguments, GError **error) {
    const char *const *ports = NULL;
    g_autoptr(GVariant) sandbox = sandbox_before_words(arguments, "a port", &ports, error);
    g_autoptr(GVariant) reply =
        sandbox ? sandbox_set(sandbox, dict_new("unpublish", value_texts(ports), NULL), error) : NULL;
    return EXIT_SUCCESS;
}

int verb_publish(const Arguments *arguments, GError **error) {
    const char *const *wanted = NULL;
    g_autoptr(GVariant) sandbox = sandbox_before_words(arguments, "a port", &wanted, error);
    /* Only a sandbox that is up holds its ports. */
    bool up = dict_number(sandbox, "leader") != 0;
    g_autoptr(GVariant) started =
        sandbox && !up && job_restore(sandbox, error) ? sandbox_call(sandbox, "Start", NULL, NULL, NULL, error) : NULL;
    g_autoptr(GVariant) reply =
        up || started ? sandbox_set(sandbox, dict_new("publish", value_texts(wanted), NULL), error) : NULL;
    g_autoptr(GPtrArray) ports = dict_children(reply, "ports");
    for (; reply && *wanted; wanted++) {
        const char *inside = strchr(*wanted, ':') ? strchr(*wanted, ':') + 1 : *wanted;
        for (unsigned i = 0; i < ports->len; i++)
            if (dict_number(ports->pdata[i], "port") == g_ascii_strtoull(inside, NULL, 10))
                printf("%u\n", (unsigned)dict_number(ports->pdata[i], "host-port"));
    }
    return EXIT_SUCCESS;
}

static GVariant *named_list(const Arguments *arguments, const char *method, GError **error) {
    g_autoptr(GVariant) sandbox = sandbox_find(arguments_name(arguments), error);
    return sandbox ? sandbox_call(sandbox, method, NULL, NULL, NULL, error) : NULL;
}

int verb_ports(const Arguments *arguments, GError **error) {
    g_autoptr(GVariant) list = named_list(arguments, "ListPorts", error);
    g_autoptr(GPtrArray) ports = dicts_unpack(list);
    bool json = arguments_flag(arguments, OPTION_JSON);
    print_list(list, json, STRV("port", "published", "host-port", "listening", "address", "program"));
    for (unsigned i = 0; !json && i < ports->len; i++)
        if (dict_has(ports->pdata[i], "problem"))
            print_message("%s", dict_string(ports->pdata[i], "problem"));
    return EXIT_SUCCESS;
}

int verb_net(const Arguments *arguments, GError **error) {
    g_autoptr(GVariant) list = named_list(arguments, "ListHosts", error);
    g_autoptr(GPtrArray) hosts = dicts_unpack(list);
    g_autoptr(GPtrArray) rows = dicts_new();
    for (unsigned i = 0; i < hosts->len; i++) {
        GVariant *host = hosts->pdata[i];
        dicts_add(rows, dict_with(host, "port", dict_number(host, "port") ? NULL : value_text("-"), "sent",
                                  g_variant_new_take_string(size_format(dict_number(host, "sent"))), "received",
                                  g_variant_new_take_string(size_format(dict_number(host, "received"))), NULL));
    }
    if (list && arguments_flag(arguments, OPTION_JSON))
        print_json(list);
    else if (list)
        print_table(rows, STRV("host", "port", "verdict", "count", "sent", "received", "reason"));
    return EXIT_SUCCESS;
}
