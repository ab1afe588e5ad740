#include "service/ops/secrets.h"

#include "common/base/text.h"
#include "common/rules/known-secrets.h"
#include "common/rules/web-rule.h"
#include "service/model/audit.h"
#include "service/model/rules.h"
#include "service/model/workers.h"
#include "service/net/network.h"
#include "service/ops/planner.h"
#include "service/secrets/lending.h"
#include "service/secrets/values.h"
#include "service/secrets/vault.h"

#define HOSTS_LIMIT 32
#define VARIABLES_LIMIT 8
#define SEAL_PATIENCE (30 * SECONDS)

static GPtrArray *borrowers_of(uid_t owner, const char *name) {
    GPtrArray *sandboxes = sandboxes_of(owner);
    for (unsigned i = sandboxes->len; i-- > 0;) {
        g_autoptr(GPtrArray) names = rules_of_kind(sandboxes->pdata[i], "secret");
        if (!list_has(names, name))
            g_ptr_array_remove_index(sandboxes, i);
    }
    return sandboxes;
}

static GVariant *secret_describe(uid_t owner, GVariant *entry) {
    g_autoptr(GPtrArray) sandboxes = borrowers_of(owner, dict_string(entry, "name"));
    g_autoptr(GPtrArray) names = list_new();
    g_auto(GStrv) hosts = dict_strings(entry, "hosts");
    g_autoptr(GPtrArray) variables = lending_variables(entry);
    for (unsigned i = 0; i < sandboxes->len; i++)
        list_add(names, ((Sandbox *)sandboxes->pdata[i])->name);
    return dict_new("name", value_text(dict_string(entry, "name")), "hosts", value_texts((const char *const *)hosts),
                    "env", value_texts(list_strv(variables)), "source",
                    value_text(dict_has(entry, "problem") ? "damaged" : dict_string(entry, "source")), "updated",
                    value_number(dict_number(entry, "revision") / SECONDS), "sandboxes", value_texts(list_strv(names)),
                    NULL);
}

GVariant *secrets_describe(uid_t owner) {
    g_autoptr(GPtrArray) entries = vault_list(owner);
    g_autoptr(GPtrArray) rows = dicts_new();
    for (unsigned i = 0; i < entries->len; i++)
        dicts_add(rows, secret_describe(owner, entries->pdata[i]));
    return dicts_pack(rows);
}

/* A start or a change that is under way may have seen the secret as it was, so this waits its turn. */
static bool borrowers_inform(uid_t owner, const char *name, GError **error) {
    g_autoptr(GPtrArray) sandboxes = borrowers_of(owner, name);
    bool informed = true;
    for (unsigned i = 0; i < sandboxes->len; i++) {
        Sandbox *sandbox = sandboxes->pdata[i];
        g_autoptr(FiberLock) held = sandbox->network && !sandbox_is_up(sandbox) ? fiber_lock(&sandbox->lock) : NULL;
        if (!network_sync(sandbox, informed ? error : NULL) && informed)
            informed = error_prefix(error, "the secret has changed, but restart the sandbox '%s': ", sandbox->name);
    }
    return informed;
}

/* The hosts that were given, or else those that it had, or else its service's. With them come a registry's addresses.
 */
static GVariant *places_choose(const char *name, const Request *request, GError **error) {
    GVariant *earlier = vault_get(request->caller->uid, name);
    const KnownSecret *known = known_secret_find(name);
    g_auto(GStrv) given = dict_strings(request->options, "hosts");
    if (given[0])
        return g_variant_ref_sink(dict_new("hosts", value_texts((const char *const *)given), NULL));
    if (dict_has(earlier, "hosts") && !dict_has(earlier, "registry") && !dict_has(earlier, "upload"))
        return g_variant_ref(earlier);
    if (!known || known->hosts)
        return g_variant_ref_sink(dict_new("hosts", value_texts(known ? known->hosts : NULL), NULL));
    g_autoptr(GVariant) env = g_variant_lookup_value(request->options, "caller-env", NULL);
    g_autoptr(GVariant) options =
        g_variant_ref_sink(dict_new("kind", value_text(known->name), "caller-env", env, NULL));
    return planner_ask("secret-registry", request->caller, options, false, error);
}

static GPtrArray *hosts_settle(GVariant *places, GError **error) {
    g_auto(GStrv) given = dict_strings(places, "hosts");
    g_autoptr(GPtrArray) hosts = list_new();
    for (char **text = given; *text && hosts->len <= HOSTS_LIMIT; text++) {
        Rule rule;
        if (!named_rule_parse(*text, &rule, error))
            return NULL;
        /* On port 80 too, where a request must not slip past unread. */
        rule.port = rule.port == 443 ? 0 : rule.port;
        g_autofree char *host = rule_format(&rule);
        list_add_unique(hosts, host);
    }
    if (hosts->len == 0)
        error_format(error, ERROR_INVALID,
                     "a secret needs the hosts that it may be sent to: add --host api.example.com");
    else if (hosts->len > HOSTS_LIMIT)
        error_format(error, ERROR_LIMIT, "a secret can have at most %d hosts", HOSTS_LIMIT);
    else
        return g_steal_pointer(&hosts);
    return NULL;
}

static GStrv variables_choose(const char *name, const Request *request, GError **error) {
    GVariant *earlier = vault_get(request->caller->uid, name);
    const KnownSecret *known = known_secret_find(name);
    g_auto(GStrv) variables = dict_strings(request->options, "env");
    g_autofree char *upper = g_strdelimit(g_ascii_strup(name, -1), ".-", '_');
    if (!variables[0]) {
        g_strfreev(variables);
        variables = dict_has(earlier, "variables") ? dict_strings(earlier, "variables")
                                                   : g_strdupv((char **)(known ? known->variables : STRV(upper)));
    }
    for (char **variable = variables; *variable; variable++) {
        /* It isn't quoted: VAR=VALUE is an easy mistake. */
        if (variable - variables >= VARIABLES_LIMIT || !**variable || g_ascii_isdigit(**variable) ||
            strlen(*variable) > 128 || (*variable)[strspn(*variable, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_")] ||
            g_strv_contains(STRV("PATH", "HOME", "SHELL", "USER"), *variable)) {
            error_format(error, ERROR_INVALID,
                         "--env takes the name of a variable for the secret alone, such as API_KEY, up to %d times; "
                         "the value comes on stdin",
                         VARIABLES_LIMIT);
            return NULL;
        }
    }
    return g_steal_pointer(&variables);
}

static GVariant *entry_build(const char *name, const Request *request, GError **error) {
    uid_t owner = request->caller->uid;
    const char *command = dict_string(request->options, "command");
    g_autoptr(GVariant) places = places_choose(name, request, error);
    g_autoptr(GPtrArray) hosts = places ? hosts_settle(places, error) : NULL;
    g_auto(GStrv) variables = hosts ? variables_choose(name, request, error) : NULL;
    if (!variables)
        return NULL;
    if ((command && *command) == dict_has(request->options, "value")) {
        error_format(error, ERROR_INVALID, "a secret has either a value or a command");
        return NULL;
    }
    g_autoptr(GVariant) value = g_variant_lookup_value(request->options, "value", NULL);
    g_autoptr(GVariant) env = g_variant_lookup_value(request->options, "caller-env", NULL);
    bool runs = command && *command;
    GVariant *details = dict_new("uid", value_number(owner), "name", value_text(name), "value", value, "command",
                                 value_bytes(runs ? command : NULL), "caller-env", runs ? env : NULL, NULL);
    g_autoptr(GVariant) reply =
        workers_run(&(Job){.name = "secret-seal", .user = owner, .request = details, .timeout = SEAL_PATIENCE}, error);
    if (!reply)
        return NULL;
    return g_variant_ref_sink(dict_new(
        "name", value_text(name), "hosts", value_texts(list_strv(hosts)), "variables",
        value_texts((const char *const *)variables), "source", value_text(runs ? "command" : "stored"), "revision",
        value_number((guint64)g_get_real_time()), "registry", value_text(dict_string(places, "registry")), "upload",
        value_text(dict_string(places, "upload")), "sealed", value_text(dict_string(reply, "sealed")), "prefix",
        value_text(dict_string(reply, "prefix")), NULL));
}

/* A command that fails must not replace a secret that works. Returns the entry with the prefix of what it printed. */
static GVariant *command_try(uid_t owner, GVariant *entry, GError **error) {
    gint64 expires = 0;
    auto_fd int tried = value_open(owner, entry, false, &expires, error);
    if (tried < 0)
        return NULL;
    return g_variant_ref_sink(dict_with(entry, "prefix", value_text(value_prefix(owner, entry)), NULL));
}

/* Programs and files in sandboxes hold the placeholder, so a new value must not change its shape. */
static GVariant *prefix_keep(uid_t owner, GVariant *entry) {
    const char *name = dict_string(entry, "name");
    g_autoptr(GPtrArray) borrowers = borrowers_of(owner, name);
    if (borrowers->len == 0 || !vault_check(owner, name, NULL))
        return g_variant_ref(entry);
    const char *earlier = dict_string(vault_get(owner, name), "prefix");
    return g_variant_ref_sink(dict_with(entry, "prefix", value_text(earlier ? earlier : ""), NULL));
}

static void secret_audit(uid_t owner, const char *name, const char *hosts) {
    audit_user(owner, EVENT_SECRET,
               dict_new("secret", value_text(name), "host", value_text(hosts), "action",
                        value_text(hosts ? "set" : "remove"), NULL),
               "%s the secret %s%s%s", hosts ? "set" : "removed", name, hosts ? " for " : "", hosts ? hosts : "");
}

GVariant *secret_set(const char *name, const Request *request, GError **error) {
    uid_t owner = request->caller->uid;
    g_autofree char *valid = rule_settle("secret", name, NULL);
    if (!valid)
        error_format(error, ERROR_INVALID,
                     "a secret's name has up to %d letters, digits, '.', '_' and '-'; the value comes on stdin",
                     NAME_LIMIT);
    g_autoptr(GVariant) built =
        valid && request_authorize(request, ACTION_CREATE, error) ? entry_build(name, request, error) : NULL;
    if (!built)
        return NULL;
    bool runs = str_equal(dict_string(built, "source"), "command");
    g_autoptr(GVariant) tried = runs ? command_try(owner, built, error) : g_variant_ref(built);
    if (!tried)
        return NULL;
    g_autoptr(GVariant) entry = prefix_keep(owner, tried);
    if (!vault_put(owner, entry, error))
        return NULL;
    g_auto(GStrv) hosts = dict_strings(entry, "hosts");
    g_autofree char *joined = g_strjoinv(" ", hosts);
    secret_audit(owner, name, joined);
    return borrowers_inform(owner, name, error) ? secret_describe(owner, entry) : NULL;
}

bool secret_remove(uid_t owner, const char *name, GError **error) {
    if (!vault_remove(owner, name, error))
        return false;
    secret_audit(owner, name, NULL);
    return borrowers_inform(owner, name, error);
}
