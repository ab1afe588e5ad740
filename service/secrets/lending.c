#include "service/secrets/lending.h"

#include "common/base/text.h"
#include "common/protocol/layout.h"
#include "common/rules/known-secrets.h"
#include "service/model/rules.h"
#include "service/model/store.h"
#include "service/model/workers.h"
#include "service/secrets/vault.h"

#define AGENTS_KEPT 4
#define AGENT_PATIENCE (10 * SECONDS)
#define PLACEHOLDER_LENGTH 48

static char *agent_of(GVariant *options) {
    g_auto(GStrv) env = dict_strings(options, "caller-env");
    const char *path = g_environ_getenv(env, "SSH_AUTH_SOCK");
    return path && *path == '/' && strlen(path) < PATH_MAX ? g_strdup(path) : NULL;
}

static bool keys_admit(const Request *request, GPtrArray *fingerprints, GError **error) {
    g_autofree char *agent = agent_of(request->options);
    if (!agent)
        return error_set(
            error, ERROR_NOT_FOUND,
            "--ssh-key needs your ssh agent, and SSH_AUTH_SOCK is not set: start one, and `ssh-add` the key");
    GVariant *details = dict_new("uid", value_number(request->caller->uid), "sockets", value_bytes_list(STRV(agent)),
                                 "fingerprints", value_texts(list_strv(fingerprints)), NULL);
    g_autoptr(GVariant) reply = workers_run(
        &(Job){.name = "ssh", .user = request->caller->uid, .request = details, .timeout = AGENT_PATIENCE}, error);
    g_auto(GStrv) missing = dict_strings(reply, "missing");
    if (!reply)
        return false;
    if (missing[0])
        return error_set(error, ERROR_NOT_FOUND, "your ssh agent has no key %s: `ssh-add -l` lists those that it has",
                         missing[0]);
    return true;
}

bool lending_admit(uid_t owner, const Request *request, GPtrArray *rules, GError **error) {
    g_autoptr(GPtrArray) fingerprints = list_new();
    for (unsigned i = 0; i < rules->len; i++) {
        const char *kind = dict_string(rules->pdata[i], "kind");
        const char *text = dict_string(rules->pdata[i], "rule");
        if (g_strv_contains(CREDENTIAL_KINDS, kind) && request->caller->uid != owner)
            return error_set(error, ERROR_DENIED, "only its owner can give a sandbox a secret or an ssh key");
        if (str_equal(kind, "secret") && !vault_check(owner, text, error))
            return false;
        if (str_equal(kind, "ssh-key"))
            list_add(fingerprints, text);
    }
    if (fingerprints->len == 0)
        return true;
    return keys_admit(request, fingerprints, error);
}

/* Each login may have an agent of its own, and the latest may be the first to end. */
void lending_adopt_agent(Sandbox *sandbox, const Caller *caller, GVariant *options) {
    g_autoptr(GPtrArray) keys = rules_of_kind(sandbox, "ssh-key");
    g_autofree char *agent = keys->len > 0 && caller->uid == sandbox->owner ? agent_of(options) : NULL;
    const char *const *earlier = list_strv(sandbox->record->ssh_agents);
    g_autoptr(GPtrArray) agents = list_new();
    if (!agent || str_equal(agent, earlier[0]))
        return;
    list_add(agents, agent);
    for (const char *const *path = earlier; *path && agents->len < AGENTS_KEPT; path++)
        list_add_unique(agents, *path);
    list_take(&sandbox->record->ssh_agents, g_steal_pointer(&agents));
    if (sandbox->state != STATE_NEW)
        store_save_soon(sandbox);
}

const char *lending_salt(const Sandbox *sandbox) {
    return sandbox->record->salt != NULL ? sandbox->record->salt : sandbox->id;
}

/* That of its value, or else that of the service which its name or its first variable stands for. */
static const KeyShape *shape_of(GVariant *entry) {
    const KeyShape *own = key_shape_find(dict_string(entry, "prefix"));
    const KnownSecret *copilot = known_secret_find("copilot");
    const KnownSecret *known = known_secret_find(dict_string(entry, "name"));
    g_auto(GStrv) variables = dict_strings(entry, "variables");
    /* Copilot refuses the classic shape, which a name such as github-copilot or a first, wrong value would give. */
    if (g_strv_contains((const char *const *)variables, copilot->variables[0]))
        return key_shape_find(copilot->prefix);
    if (own)
        return own;
    if (!known)
        known = known_secret_of_variable(variables[0]);
    return known ? key_shape_find(known->prefix) : NULL;
}

/* It owes nothing to the secret part of the value, so it outlasts a new one, and is no use anywhere else. */
static char *placeholder_of(const Sandbox *sandbox, GVariant *entry) {
    const KeyShape *shape = shape_of(entry);
    const char *salt = lending_salt(sandbox);
    g_autofree char *digits = g_compute_hmac_for_string(G_CHECKSUM_SHA512, (const guchar *)salt, strlen(salt),
                                                        dict_string(entry, "name"), -1);
    g_autofree char *whole = g_strconcat(shape ? shape->prefix : "", "sandboxd", digits, digits, NULL);
    return g_strndup(whole, shape ? shape->length : PLACEHOLDER_LENGTH);
}

void lending_add_rules(const Sandbox *sandbox, GVariant *rule, GPtrArray *rules) {
    GVariant *entry = vault_get(sandbox->owner, dict_string(rule, "rule"));
    g_auto(GStrv) hosts = dict_strings(entry, "hosts");
    g_autofree char *placeholder = hosts[0] ? placeholder_of(sandbox, entry) : NULL;
    for (char **host = hosts; *host; host++)
        dicts_add(rules, dict_with(rule, "kind", value_text("secret-host"), "rule", value_text(*host), "secret",
                                   value_text(dict_string(entry, "name")), "placeholder", value_text(placeholder),
                                   "revision", value_number(dict_number(entry, "revision")), "registry",
                                   value_flag(dict_has(entry, "registry") || dict_has(entry, "upload")), NULL));
}

static GPtrArray *entries_lent(const Sandbox *sandbox) {
    g_autoptr(GPtrArray) names = rules_of_kind(sandbox, "secret");
    GPtrArray *entries = dicts_new();
    for (const char *const *name = list_strv(names); *name; name++)
        if (vault_check(sandbox->owner, *name, NULL))
            dicts_add(entries, vault_get(sandbox->owner, *name));
    return entries;
}

static bool entry_is(GVariant *entry, const char *service) {
    const KnownSecret *known = known_secret_find(dict_string(entry, "name"));
    return str_equal(known ? known->name : NULL, service);
}

static void variable_set(GPtrArray *env, const char *name, const char *value) {
    g_autofree char *assignment = value ? g_strconcat(name, "=", value, NULL) : NULL;
    if (assignment)
        assignments_set(env, assignment);
}

static const char *alias_of(GVariant *entry) {
    const KnownSecret *known = known_secret_find(dict_string(entry, "name"));
    g_auto(GStrv) variables = dict_strings(entry, "variables");
    return known && g_strv_contains((const char *const *)variables, known->variables[0]) ? known->alias : NULL;
}

GPtrArray *lending_variables(GVariant *entry) {
    g_auto(GStrv) stored = dict_strings(entry, "variables");
    GPtrArray *variables = list_from((const char *const *)stored);
    if (alias_of(entry))
        list_add_unique(variables, alias_of(entry));
    return variables;
}

static void aliases_set(const Sandbox *sandbox, GPtrArray *entries, GPtrArray *env) {
    for (unsigned i = 0; i < entries->len; i++) {
        const char *alias = alias_of(entries->pdata[i]);
        g_autofree char *placeholder = alias ? placeholder_of(sandbox, entries->pdata[i]) : NULL;
        variable_set(env, alias, placeholder);
    }
}

void lending_add_variables(const Sandbox *sandbox, GPtrArray *env) {
    g_autoptr(GPtrArray) entries = entries_lent(sandbox);
    g_autoptr(GPtrArray) keys = rules_of_kind(sandbox, "ssh-key");
    /* First, so that a secret which has such a variable as its own keeps it. */
    aliases_set(sandbox, entries, env);
    for (unsigned i = 0; i < entries->len; i++) {
        GVariant *entry = entries->pdata[i];
        g_autofree char *placeholder = placeholder_of(sandbox, entry);
        g_auto(GStrv) variables = dict_strings(entry, "variables");
        for (char **name = variables; *name; name++)
            variable_set(env, *name, placeholder);
        variable_set(env, "NPM_CONFIG_GLOBALCONFIG", entry_is(entry, "npm") ? LIVE_INSIDE "/npmrc" : NULL);
        variable_set(env, "PNPM_CONFIG_NPMRC_AUTH_FILE", entry_is(entry, "npm") ? LIVE_INSIDE "/npmrc" : NULL);
        variable_set(env, "NETRC", entry_is(entry, "pypi") ? LIVE_INSIDE "/netrc" : NULL);
        variable_set(env, "TWINE_USERNAME", entry_is(entry, "pypi") ? "__token__" : NULL);
        variable_set(env, "TWINE_REPOSITORY_URL", dict_string(entry, "upload"));
        variable_set(env, "UV_PUBLISH_URL", dict_string(entry, "upload"));
    }
    variable_set(env, "SSH_AUTH_SOCK", keys->len > 0 ? LIVE_INSIDE "/ssh-agent" : NULL);
}

static GString *npmrc_begin(const Sandbox *sandbox) {
    GPtrArray *files = sandbox->record->plan->files;
    for (unsigned i = 0; i < files->len; i++)
        if (str_equal(dict_string(files->pdata[i], "path"), "/etc/npmrc"))
            return g_string_new(dict_string(files->pdata[i], "text"));
    return g_string_new(NULL);
}

/* The owner's own settings that work only with a key. */
static void key_settings_include(const Sandbox *sandbox, GPtrArray *keys, GString *text) {

    const char *signer = dict_string(sandbox->record->plan->git, "signer");
    if (keys->len == 0)
        return;
    g_string_append(text, "[include]\n\tpath = " GIT_WITH_KEY_CONFIG "\n");
    if (signer && (!*signer || list_has(keys, signer)))
        g_string_append(text, "[include]\n\tpath = " GIT_SIGNING_CONFIG "\n");
}

GVariant *lending_settings(const Sandbox *sandbox) {
    g_autoptr(GPtrArray) entries = entries_lent(sandbox);
    g_autoptr(GPtrArray) keys = rules_of_kind(sandbox, "ssh-key");
    g_autoptr(GString) git = g_string_new(
        keys->len > 0
            ? "[gpg]\n\tformat = ssh\n[gpg \"ssh\"]\n\tdefaultKeyCommand = \"sh -c 'ssh-add -L | sed s/^/key::/'\"\n"
            : "");
    g_autoptr(GString) npm = npmrc_begin(sandbox);
    g_autoptr(GString) netrc = g_string_new(NULL);
    key_settings_include(sandbox, keys, git);
    for (unsigned i = 0; i < entries->len; i++) {
        GVariant *entry = entries->pdata[i];
        g_autofree char *placeholder = placeholder_of(sandbox, entry);
        g_auto(GStrv) hosts = dict_strings(entry, "hosts");
        if (entry_is(entry, "npm") && dict_has(entry, "registry"))
            g_string_append_printf(npm, "registry=%s\n", dict_string(entry, "registry"));
        for (char **host = hosts; *host; host++) {
            if (entry_is(entry, "npm"))
                g_string_append_printf(npm, "//%s/:_authToken=%s\n", *host, placeholder);
            else if (entry_is(entry, "pypi"))
                g_string_append_printf(netrc, "machine %.*s login __token__ password %s\n", (int)strcspn(*host, ":"),
                                       *host, placeholder);
            else if ((entry_is(entry, "github") || entry_is(entry, NULL)) && !g_str_has_suffix(*host, "*"))
                g_string_append_printf(
                    git,
                    "[credential \"https://%s\"]\n\thelper =\n\thelper = \"!f() { echo username=x-access-token; "
                    "echo password=%s; }; f\"\n",
                    *host, placeholder);
        }
    }
    return g_variant_ref_sink(dict_new("gitconfig", value_bytes(git->str), "npmrc", value_bytes(npm->str), "netrc",
                                       value_bytes(netrc->str), NULL));
}
