/* sandboxctl policy: show, check, suggest and import. */
#include "cli/verbs/import.h"
#include "cli/verbs/verbs.h"
#include "common/client/daemon.h"
#include "common/client/print.h"
#include "common/rules/web-rule.h"

/* Outside any sandbox's folder, the administrator's rules are all that there is to show. */
static int policy_show(const char *name, bool json, GError **error) {
    g_autoptr(GError) failure = NULL;
    g_autoptr(GVariant) sandbox = sandbox_find(name, &failure);
    if (failure && (name || !error_is(failure, ERROR_NOT_FOUND)))
        return error_move(error, &failure);
    g_autoptr(GVariant) list = sandbox ? sandbox_call(sandbox, "ListPolicy", NULL, NULL, NULL, error)
                                       : manager_call("ListPolicy", NULL, NULL, NULL, error);
    print_list(list, json, STRV("kind", "value", "origin", "note"));
    return EXIT_SUCCESS;
}

static void verdict_print(GVariant *verdict) {
    g_autofree char *place = value_show(verdict, dict_has(verdict, "path") ? "path" : "host");
    g_autofree char *target =
        dict_has(verdict, "path") ? g_strdup(place) : host_with_port(place, (guint16)dict_number(verdict, "port"));
    g_autofree char *why = value_show(verdict, "explanation");
    printf("%s %s: %s\n",
           dict_flag(verdict, "allowed")                       ? "allowed"
           : str_equal(dict_string(verdict, "verdict"), "ask") ? "would ask for"
                                                               : "denied",
           target, why);
    for (const char *const *key = STRV("access", "address", "rule", "origin", "needs"); *key; key++) {
        g_autofree char *value = value_show(verdict, *key);
        if (*value)
            printf("%9s: %s\n", *key, value);
    }
}

static int policy_check(const char *name, const char *target, bool json, GError **error) {
    g_autoptr(GVariant) sandbox = sandbox_find(name, error);
    /* A relative path needs no ./ if it has a slash, or exists and is no host with a port. */
    Rule rule;
    bool relative = !strchr("/.~", *target) && !strstr(target, "://") &&
                    !(web_rule_is_meant(target) && access(target, F_OK) < 0) &&
                    (rule_parse(target, &rule, NULL) ? rule.kind == RULE_HOST && !rule.port && access(target, F_OK) == 0
                                                     : strchr(target, '/') || access(target, F_OK) == 0);
    g_autofree char *spelled = g_strconcat(relative ? "./" : "", target, NULL);
    g_autoptr(GVariant) verdict = sandbox ? sandbox_call(sandbox, "CheckPolicy", value_bytes(spelled),
                                                         dict_new("directory", value_directory(), NULL), NULL, error)
                                          : NULL;
    if (verdict)
        (json ? print_json : verdict_print)(verdict);
    return dict_flag(verdict, "allowed") ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int policy_suggest(const char *name, bool json, GError **error) {
    g_autoptr(GVariant) sandbox = sandbox_find(name, error);
    g_autoptr(GVariant) list = sandbox ? sandbox_call(sandbox, "SuggestPolicy", NULL, NULL, NULL, error) : NULL;
    g_autoptr(GPtrArray) rules = dicts_unpack(list);
    const char *state = NULL;
    if (list && json)
        print_json(list);
    else if (list)
        printf("[Sandbox]\nDescription=What the sandbox %s needed\nExtends=%s\n", dict_string(sandbox, "name"),
               dict_string(sandbox, "template"));
    for (unsigned i = 0; !json && i < rules->len; i++) {
        GVariant *rule = rules->pdata[i];
        g_autofree char *text = value_show(rule, "rule");
        if (!str_equal(state, dict_string(rule, "state")))
            puts(str_equal(dict_string(rule, "state"), "used") ? "# Used"
                                                               : "# Tried and blocked: keep only what you recognise");
        state = dict_string(rule, "state");
        g_autofree char *line = rule_as_line(dict_string(rule, "kind"), text);
        puts(line ? line : "");
    }
    return EXIT_SUCCESS;
}

int verb_policy(const Arguments *arguments, GError **error) {
    const char *const *words = list_strv(arguments->names);
    unsigned count = arguments->names->len;
    bool json = arguments_flag(arguments, OPTION_JSON);
    if (str_equal(words[0], "show") && count <= 2)
        return policy_show(words[1], json, error);
    if (str_equal(words[0], "check") && count >= 2)
        return policy_check(count == 3 ? words[1] : NULL, words[count - 1], json, error);
    if (str_equal(words[0], "suggest") && count <= 2)
        return policy_suggest(words[1], json, error);
    if (str_equal(words[0], "import") && count == 2 && !json)
        return import_print(words[1], error) ? EXIT_SUCCESS : STATUS_FAILURE;
    error_format(error, ERROR_INVALID,
                 "the usage is `sandboxctl policy show [NAME]`, `policy check [NAME] HOST:PORT|PATH`, `policy suggest "
                 "[NAME]` or `policy import FILE`");
    return STATUS_FAILURE;
}
