#include "cli/agent/access.h"

#include "cli/agent/inside.h"
#include "common/base/text.h"
#include "common/client/daemon.h"
#include "common/client/print.h"
#include "common/rules/known-secrets.h"
#include "common/rules/rule.h"

/* As in the store, "anthropic-work" counts as "anthropic". */
static const char *secret_among(const char *name, char **secrets) {
    for (; *secrets; secrets++)
        if (g_str_has_prefix(*secrets, name) && strchr("-", (*secrets)[strlen(name)]))
            return *secrets;
    return NULL;
}

char *access_secret(const Agent *agent, GVariant *sandbox) {
    g_auto(GStrv) lent = dict_strings(sandbox, "secrets");
    for (const char *const *name = agent_words(agent, AGENT_SECRET); *name; name++)
        if (secret_among(*name, lent))
            return g_strdup(secret_among(*name, lent));
    return NULL;
}

static bool rules_set(GVariant *sandbox, const char *option, const char *const *rules, GError **error) {
    g_autoptr(GVariant) reply = *rules ? sandbox_set(sandbox, dict_new(option, value_texts(rules), NULL), error) : NULL;
    return reply || !*rules;
}

static bool secrets_change(GVariant *sandbox, bool lend, GPtrArray *names, GError **error) {
    g_autofree char *shown = g_strjoinv(", ", (char **)list_strv(names));
    if (!rules_set(sandbox, lend ? "secret" : "revoke", list_strv(names), error))
        return false;
    if (names->len > 0)
        print_message(lend ? "lent '%s' your secret %s" : "'%s' no longer has your secret %s",
                      dict_string(sandbox, "name"), shown);
    return true;
}

static bool secrets_revoke(const Agent *agent, GVariant *sandbox, GError **error) {
    g_auto(GStrv) lent = dict_strings(sandbox, "secrets");
    g_autoptr(GPtrArray) names = list_new();
    for (char **secret = lent; *secret; secret++)
        for (const char *const *name = agent_words(agent, AGENT_SECRET); *name; name++)
            if (secret_among(*name, (char *[]){*secret, NULL}))
                list_add_unique(names, *secret);
    return secrets_change(sandbox, false, names, error);
}

/* The gateway would refuse a sign-in's token from then on, so a sandbox that has one is lent nothing. */
static bool secrets_lend(const Agent *agent, GVariant *sandbox, bool *keyed, GError **error) {
    g_autoptr(GVariant) list = manager_call("ListSecrets", NULL, NULL, NULL, error);
    g_autoptr(GPtrArray) stored = dicts_unpack(list);
    g_auto(GStrv) lent = dict_strings(sandbox, "secrets");
    g_autoptr(GPtrArray) names = list_new();
    const char *token = agent_word(agent, AGENT_SIGN_IN_FILE);
    for (unsigned i = 0; i < stored->len; i++) {
        const char *name = dict_string(stored->pdata[i], "name");
        if (list_has(agent->words[AGENT_SECRET], name) && !secret_among(name, lent))
            list_add(names, name);
    }
    if (names->len > 0 && token && inside_test(sandbox, "-s", token)) {
        print_message("%s has signed in inside, so it is not lent your secret %s; to use that, sign out there",
                      agent_title(agent), list_strv(names)[0]);
        return true;
    }
    *keyed = *keyed || names->len > 0;
    if (!list)
        return false;
    return secrets_change(sandbox, true, names, error);
}

static unsigned allowed_count(GVariant *sandbox) {
    g_autoptr(GVariant) now = sandbox_call(sandbox, "Describe", NULL, NULL, NULL, NULL);
    g_auto(GStrv) allowed = dict_strings(now, "allow");
    return g_strv_length(allowed);
}

/* A sandbox lists a registry by its hosts, so only their number shows whether that rule was new. */
static bool rule_add(GVariant *sandbox, const char *kind, const char *rule, GPtrArray *added, GError **error) {
    bool is_registry = rule[0] == '@';
    unsigned before = is_registry ? allowed_count(sandbox) : 0;
    if (!rules_set(sandbox, kind, STRV(rule), error))
        return false;
    if (!is_registry || allowed_count(sandbox) > before)
        list_add(added, rule);
    return true;
}

/* One at a time, since the administrator may bar a host that the agent can do without. */
static bool rules_add(GVariant *sandbox, const char *kind, const char *const *rules, GPtrArray *added, GError **error) {
    g_auto(GStrv) allowed = dict_strings(sandbox, kind);
    for (; *rules; rules++) {
        g_autoptr(GError) failure = NULL;
        if (g_strv_contains((const char *const *)allowed, *rules) || list_has(added, *rules))
            continue;
        if (rule_add(sandbox, kind, *rules, added, &failure))
            continue;
        if (!error_is(failure, ERROR_DENIED))
            return error_move(error, &failure);
        print_message("%s", failure->message);
    }
    return true;
}

/* A token from a sign-in can't be told from a stranger's, whose account would get the file. */
static bool hosts_allow(GVariant *sandbox, const char *const *rules, GPtrArray *added, GError **error) {
    g_autoptr(GPtrArray) questions = list_new();
    g_autoptr(GPtrArray) asked = list_new();
    for (const char *const *rule = rules; *rule; rule++)
        for (const char *const *path = known_uploads(*rule); path && *path; path++)
            g_ptr_array_add(questions, g_strconcat("POST,PUT,PATCH ", *rule, *path, NULL));
    for (unsigned i = 0; i < questions->len; i++) {
        g_autofree char *text = questions->pdata[i];
        questions->pdata[i] = rule_settle("ask", text, NULL);
    }
    if (!rules_add(sandbox, "ask", list_strv(questions), asked, error))
        return false;
    return rules_add(sandbox, "allow", rules, added, error);
}

GPtrArray *access_registries(const Agent *agent) {
    GPtrArray *registries = list_new();
    for (const char *const *rule = agent_words(agent, AGENT_ALLOW); *rule; rule++)
        if (**rule == '@')
            list_add_unique(registries, *rule);
    return registries;
}

bool access_grant(const Agent *agent, GVariant *sandbox, bool sign_in, GError **error) {
    const char *name = dict_string(sandbox, "name");
    g_autofree char *had = access_secret(agent, sandbox);
    g_autoptr(GPtrArray) added = list_new();
    g_autoptr(GPtrArray) asked = list_new();
    bool keyed = had && !sign_in;
    bool ok = (sign_in ? secrets_revoke(agent, sandbox, error) : secrets_lend(agent, sandbox, &keyed, error)) &&
              rules_add(sandbox, "ask", agent_words(agent, AGENT_ASK), asked, error) &&
              hosts_allow(sandbox, agent_words(agent, AGENT_ALLOW), added, error) &&
              (keyed || hosts_allow(sandbox, agent_words(agent, AGENT_SIGN_IN_ALLOW), added, error));
    g_autofree char *hosts = g_strjoinv(", ", (char **)list_strv(added));
    if (added->len > 0)
        print_message("allowed '%s' to reach %s, for %s", name, hosts, agent_title(agent));
    if (ok && str_equal(dict_string(sandbox, "network"), "none"))
        print_message("'%s' has no network, so %s cannot reach its model: `sandboxctl set %s --network allowlist`",
                      name, agent_title(agent), name);
    return ok;
}

static char *store_command(const Agent *agent, const char *name, const char *variable) {
    g_autoptr(GPtrArray) words = list_new();
    for (const char *const *host = agent_words(agent, AGENT_SECRET_HOSTS); *host; host++) {
        list_add(words, "--host");
        list_add(words, *host);
    }
    if (agent_word(agent, AGENT_SECRET_VARIABLE)) {
        list_add(words, "--env");
        list_add(words, variable);
    }
    g_autofree char *options = text_command(list_strv(words));
    return g_strdup_printf("printenv %s | sandboxctl secret set %s%s%s", variable, name, *options ? " " : "", options);
}

void access_advise(const Agent *agent, GPtrArray *env) {
    for (const char *const *name = agent_words(agent, AGENT_SECRET); *name; name++) {
        const KnownSecret *known = known_secret_find(*name);
        const char *variable = agent_word(agent, AGENT_SECRET_VARIABLE);
        if (!variable && known)
            variable = known_secret_variable_in_environment(known);
        const char *key = variable ? getenv(variable) : NULL;
        if (!key || !*key || variable_get(env, variable))
            continue;
        g_autofree char *command = store_command(agent, *name, variable);
        print_message("$%s stays outside. To let %s use that key without reading it, run `%s`", variable,
                      agent_title(agent), command);
    }
}
