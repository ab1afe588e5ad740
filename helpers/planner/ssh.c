/* Asks the user's own ssh agent, as the user, and only ever about the keys that a sandbox was given. */
#include "common/base/bytes.h"
#include "common/protocol/ssh-agent.h"
#include "common/rules/rule.h"
#include "common/system/user-program.h"
#include "helpers/planner/jobs.h"
#include "helpers/planner/planner.h"

#include <sys/un.h>

#define HOSTS_LIMIT 32
#define SSH_PORT 22

static int agent_connect(const char *path) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    auto_fd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool fits = g_strlcpy(address.sun_path, path, sizeof address.sun_path) < sizeof address.sun_path;
    struct ucred peer;
    /* Once a login has ended, anybody can take its path in /tmp. */
    bool own = fits && connect(fd, (struct sockaddr *)&address, sizeof address) == 0 &&
               getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
               (peer.uid == getuid() || peer.uid == 0);
    return own ? fd_steal(&fd) : -1;
}

/* What follows the reply's type, if it is the expected one. */
static GByteArray *agent_call(int agent, const GByteArray *request, guint8 expected) {
    g_autoptr(GByteArray) message = g_byte_array_new();
    guint32 size = 0;
    bytes_add_sized(message, 4, (Bytes){request->data, request->len});
    if (!fd_write_all(agent, message->data, message->len) ||
        recv(agent, &size, sizeof size, MSG_WAITALL) != sizeof size || (size = GUINT32_FROM_BE(size)) == 0 ||
        size > SSH_AGENT_LIMIT)
        return NULL;
    g_byte_array_set_size(message, size);
    if (recv(agent, message->data, size, MSG_WAITALL) != (ssize_t)size || message->data[0] != expected)
        return NULL;
    return g_byte_array_remove_index(g_steal_pointer(&message), 0);
}

char *ssh_fingerprint(const guint8 *key, size_t size) {
    g_autofree char *digits = sha256_base64(key, size);
    return g_strconcat("SHA256:", g_strdelimit(digits, "=", '\0'), NULL);
}

static char *fingerprint_of(Bytes key) {
    return ssh_fingerprint(key.at, key.left);
}

/* Moves each fingerprint that the agent has from wanted to keys. */
static void keys_collect(int agent, GPtrArray *wanted, GPtrArray *keys) {
    g_autoptr(GByteArray) request = g_byte_array_new();
    bytes_add_number(request, 1, SSH_AGENT_LIST);
    g_autoptr(GByteArray) reply = agent_call(agent, request, SSH_AGENT_KEYS);
    Bytes rest = {reply ? reply->data : NULL, reply ? reply->len : 0};
    Bytes key;
    Bytes comment;
    bytes_take(&rest, 4, &key);
    while (bytes_take_sized(&rest, 4, &key) && bytes_take_sized(&rest, 4, &comment)) {
        g_autofree char *fingerprint = fingerprint_of(key);
        unsigned index = 0;
        if (!g_ptr_array_find_with_equal_func(wanted, fingerprint, g_str_equal, &index))
            continue;
        g_ptr_array_remove_index(wanted, index);
        dicts_add(keys, dict_new("key", value_blob(key), "comment", value_blob(comment), "fingerprint",
                                 value_text(fingerprint), NULL));
    }
}

static GVariant *signature_ask(int agent, GVariant *about, const char *fingerprint) {
    g_autoptr(GByteArray) request = g_byte_array_new();
    bytes_add_number(request, 1, SSH_AGENT_SIGN);
    bytes_add_sized(request, 4, dict_blob(about, "key"));
    bytes_add_sized(request, 4, dict_blob(about, "data"));
    bytes_add_number(request, 4, dict_number(about, "flags"));
    g_autoptr(GByteArray) reply = agent_call(agent, request, SSH_AGENT_SIGNATURE);
    Bytes signature;
    if (!reply || !bytes_take_sized(&(Bytes){reply->data, reply->len}, 4, &signature))
        return NULL;
    return dict_new("signature", value_blob(signature), "fingerprint", value_text(fingerprint), NULL);
}

/* With "sign", a signature; otherwise the keys. "sockets" has the agents of the user's latest logins. */
GVariant *job_ssh(JobContext *job, GError **error) {
    g_auto(Planner) planner;
    planner_init(&planner, job);
    g_autoptr(GVariant) about = dict_child(job->request, "sign");
    g_auto(GStrv) sockets = dict_strings(job->request, "sockets");
    g_auto(GStrv) given = dict_strings(job->request, "fingerprints");
    g_autofree char *signer = dict_has(about, "key") ? fingerprint_of(dict_blob(about, "key")) : NULL;
    g_autoptr(GPtrArray) wanted = list_new();
    g_autoptr(GPtrArray) keys = dicts_new();
    for (char **fingerprint = given; *fingerprint; fingerprint++)
        if (!signer || str_equal(signer, *fingerprint))
            list_add_unique(wanted, *fingerprint);
    bool granted = wanted->len > 0;
    for (char **path = sockets; *path && wanted->len > 0; path++) {
        auto_fd int agent = agent_connect(*path);
        keys_collect(agent, wanted, keys);
        GVariant *signature = signer && keys->len > 0 ? signature_ask(agent, about, signer) : NULL;
        if (signature)
            return signature;
    }
    if (!signer)
        return dict_new("keys", dicts_pack(keys), "missing", value_texts(list_strv(wanted)), NULL);
    error_format(error, ERROR_DENIED, "%s %s",
                 !granted        ? "the sandbox was not given the key"
                 : keys->len > 0 ? "your ssh agent refused to sign with"
                                 : "no ssh agent of yours has the key",
                 signer);
    return NULL;
}

/* The user's own lines for the hosts that the sandbox may reach, so that ssh inside need not trust on first use. */
GVariant *job_known_hosts(JobContext *job, GError **error) {
    g_auto(Planner) planner;
    planner_init(&planner, job);
    g_auto(GStrv) rules = dict_strings(job->request, "hosts");
    g_autofree char *own = g_build_filename(planner.home, ".ssh/known_hosts", NULL);
    g_autoptr(GString) lines = g_string_new(NULL);
    for (const char *const *file = STRV(own, "/etc/ssh/ssh_known_hosts"); *file; file++) {
        g_autofree char *real = planner_resolve(&planner, *file, NULL);
        Rule rule;
        for (unsigned i = 0; real && rules[i] && i < HOSTS_LIMIT && rule_parse(rules[i], &rule, NULL); i++) {
            g_autofree char *host = rule.kind == RULE_RANGE ? address_format(&rule.range.base) : g_strdup(rule.host);
            g_autofree char *name =
                rule.port == 0 || rule.port == SSH_PORT ? g_strdup(host) : g_strdup_printf("[%s]:%u", host, rule.port);
            g_autoptr(GString) found =
                user_program_run(STRV("/usr/bin/ssh-keygen", "-q", "-F", name, "-f", real), STRV("LC_ALL=C"));
            g_string_append(lines, found ? found->str : "");
        }
    }
    return dict_new("text", value_bytes(lines->str), NULL);
}
