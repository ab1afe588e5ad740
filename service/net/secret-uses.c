#include "service/net/secret-uses.h"

#include "common/base/bytes.h"
#include "common/base/text.h"
#include "service/model/audit.h"
#include "service/model/rules.h"
#include "service/model/workers.h"
#include "service/net/egress.h"
#include "service/net/origin.h"
#include "service/secrets/values.h"
#include "service/secrets/vault.h"

/* Above the gateway's own limit, which makes requests wait. */
#define USES_BURST 10000
#define USES_PER_SECOND 400
#define SIGNATURES_BURST 200
#define SIGNATURES_PER_SECOND 20
#define AGENT_PATIENCE (120 * SECONDS)
#define SIGNED_DATA_MAGIC "SSHSIG"

static bool secret_is_lent(const Sandbox *sandbox, const char *name, GError **error) {
    g_autoptr(GPtrArray) names = rules_of_kind(sandbox, "secret");
    if (!name || !list_has(names, name) || !vault_check(sandbox->owner, name, NULL))
        return error_set(error, ERROR_DENIED, "the sandbox has no such secret");
    return true;
}

static void failure_audit(Sandbox *sandbox, const char *action, const GError *error) {
    if (budget_take(&sandbox->uses, USES_BURST, USES_PER_SECOND))
        audit(sandbox, EVENT_FAILED, dict_new("action", value_text(action), "reason", value_text(error->message), NULL),
              "%s", error->message);
}

GVariant *use_lend_secret(Sandbox *sandbox, GVariant *request, Fds *fds, GError **error) {
    const char *name = dict_string(request, "name");
    gint64 expires = 0;
    if (!secret_is_lent(sandbox, name, error))
        return NULL;
    /* A new value may have new hosts, which this gateway has yet to learn. */
    if (dict_number(request, "revision") != dict_number(vault_get(sandbox->owner, name), "revision")) {
        error_format(error, ERROR_BUSY, "the secret has just changed");
        return NULL;
    }
    auto_fd int value =
        value_open(sandbox->owner, vault_get(sandbox->owner, name), dict_flag(request, "doubted"), &expires, error);
    if (value < 0)
        failure_audit(sandbox, "secret", *error);
    return value >= 0 && secret_is_lent(sandbox, name, error)
               ? dict_new("value", fds_give(fds, &value), "expires", value_number((guint64)expires), NULL)
               : NULL;
}

static void signature_audit(Sandbox *sandbox, const char *fingerprint, Bytes data) {
    bool login =
        data.left < strlen(SIGNED_DATA_MAGIC) || memcmp(data.at, SIGNED_DATA_MAGIC, strlen(SIGNED_DATA_MAGIC)) != 0;
    audit(sandbox, EVENT_SIGN,
          dict_new("fingerprint", value_text(fingerprint), "purpose", value_text(login ? "login" : "data"), NULL),
          "signed %s with the ssh key %s", login ? "a login" : "data, such as a commit,", fingerprint);
}

GVariant *use_ask_agent(Sandbox *sandbox, GVariant *request, GError **error) {
    while (!budget_take(&sandbox->signatures, SIGNATURES_BURST, SIGNATURES_PER_SECOND))
        fiber_sleep(SECONDS / SIGNATURES_PER_SECOND);
    g_autoptr(GPtrArray) keys = rules_of_kind(sandbox, "ssh-key");
    GVariant *sockets = value_bytes_list(list_strv(sandbox->record->ssh_agents));
    GVariant *details = dict_new("uid", value_number(sandbox->owner), "sockets", sockets, "fingerprints",
                                 value_texts(list_strv(keys)), "sign", request, NULL);
    g_autoptr(GVariant) reply = workers_run(
        &(Job){.name = "ssh", .user = sandbox->owner, .request = details, .timeout = AGENT_PATIENCE}, error);
    g_autoptr(GPtrArray) still = rules_of_kind(sandbox, "ssh-key");
    const char *signer = dict_string(reply, "fingerprint");
    if (signer && !list_has(still, signer))
        error_format(error, ERROR_DENIED, "the key %s was revoked", signer);
    if (*error) {
        failure_audit(sandbox, "sign", *error);
        return NULL;
    }
    if (signer)
        signature_audit(sandbox, signer, dict_blob(request, "data"));
    return dict_with(reply, NULL, NULL);
}

bool use_record(Sandbox *sandbox, GVariant *report) {
    const char *name = dict_string(report, "secret");
    const char *method = dict_string(report, "method");
    const char *target = dict_string(report, "path");
    g_autofree char *host = egress_host_check(dict_string(report, "host"));
    if (!name || !text_is_name(name) || !host || !method || !target ||
        !budget_take(&sandbox->uses, USES_BURST, USES_PER_SECOND))
        return false;
    g_autofree char *path = g_strndup(target, strcspn(target, "?"));
    guint16 port = (guint16)dict_number(report, "port");
    guint16 status = (guint16)dict_number(report, "status");
    g_autofree char *place = rule_suggest(host, port);
    g_autofree char *result = status ? g_strdup_printf("%u", status) : g_strdup("no response");
    g_auto(Origin) origin = origin_find(sandbox, report);
    g_autofree char *program = origin_name(&origin);
    GVariant *fields =
        dict_new("secret", value_text(name), "host", value_text(host), "port", value_number(port), "method",
                 value_text(method), "path", value_text(path), "status", value_number(status), NULL);
    audit(sandbox, EVENT_USE, origin_add_fields(&origin, fields), "%s%sused the secret %s for %s %s%s: %s",
          program ? program : "", program ? " " : "", name, method, place, path, result);
    return true;
}
