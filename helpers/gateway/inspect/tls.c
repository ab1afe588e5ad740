#include "helpers/gateway/inspect/tls.h"

#include "common/base/bytes.h"
#include "common/certificate/certificate.h"
#include "common/protocol/layout.h"
#include "helpers/gateway/inspect/tickets.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>

#define PATIENCE (60 * SECONDS)
#define CERTIFICATES_KEPT 256
#define FILLED_FOLDER 50
#define RENEWAL_SECONDS (7L * 24 * 3600)
#define ALPN_HTTP1 "\x08http/1.1"
#define ALPN_HTTP2 "\x02h2"

typedef struct {
    Channel *client;
    VersionChooser choose;
    void *data;
    bool refused;
} Greeting;

static SSL_CTX *context_new(const SSL_METHOD *method) {
    SSL_CTX *context = SSL_CTX_new(method);
    if (!context)
        g_error("cannot set up TLS");
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    /* HTTP's own framing shows a cut message, and channel_finish() passes a ragged end on as one. */
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_read_ahead(context, 1);
    SSL_CTX_set_default_read_buffer_len(context, CHUNK_SIZE);
    return context;
}

static bool certificate_use(SSL *tls, const char *host);

static int on_server_name(SSL *tls, int *alert, void *unused) {
    Greeting *greeting = SSL_get_app_data(tls);
    const char *given = SSL_get_servername(tls, TLSEXT_NAMETYPE_host_name);
    g_autofree char *name = given ? host_normalize(given) : NULL;
    const Passage *passage = greeting->client->passage;
    if (str_equal(name, passage->host) || (!passage->named && (!given || str_equal(given, passage->host))))
        return SSL_TLSEXT_ERR_OK;
    if (name && str_equal(name, passage->alias))
        return certificate_use(tls, name) ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
    passage_report(passage, "deny", "name-mismatch", name ? name : "no name in TLS");
    greeting->refused = true;
    *alert = SSL_AD_UNRECOGNIZED_NAME;
    return SSL_TLSEXT_ERR_ALERT_FATAL;
}

static bool protocol_is(Bytes name, const char *alpn) {
    return name.left == (size_t)alpn[0] && memcmp(name.at, alpn + 1, name.left) == 0;
}

static int on_protocols(SSL *tls, const guchar **chosen, guchar *size, const guchar *list, unsigned length,
                        void *unused) {
    Greeting *greeting = SSL_get_app_data(tls);
    unsigned offered = 0;
    for (Bytes rest = {list, length}, name; bytes_take_sized(&rest, 1, &name);)
        offered |= protocol_is(name, ALPN_HTTP2) ? VERSION_HTTP2 : protocol_is(name, ALPN_HTTP1) ? VERSION_HTTP1 : 0;
    Version version = offered ? greeting->choose(offered, greeting->data) : 0;
    const char *alpn = version == VERSION_HTTP2 ? ALPN_HTTP2 : ALPN_HTTP1;
    *chosen = (const guchar *)alpn + 1;
    *size = (guchar)alpn[0];
    return version & offered ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

static struct {
    SSL_CTX *context;
    X509 *authority;
    EVP_PKEY *authority_key;
    EVP_PKEY *key; /* of every host's certificate */
    GHashTable *issued;
} inside;

static bool inside_prepare(void) {
    if (inside.context || !policy.authority)
        return inside.context != NULL;
    g_autoptr(BIO) text = BIO_new_mem_buf(policy.authority->str, (int)policy.authority->len);
    inside.authority_key = PEM_read_bio_PrivateKey(text, NULL, NULL, NULL);
    inside.authority = PEM_read_bio_X509(text, NULL, NULL, NULL);
    inside.key = key_generate();
    if (!inside.authority_key || !inside.authority || !inside.key)
        g_error("cannot use the sandbox's certificate authority");
    inside.issued = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)X509_free);
    inside.context = context_new(TLS_server_method());
    /* This leg never leaves the machine, so it takes the fastest cipher. */
    SSL_CTX_set_ciphersuites(inside.context,
                             "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256");
    SSL_CTX_set_options(inside.context, SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_PRIORITIZE_CHACHA);
    /* A client resumes by a ticket, which holds all of its session. */
    SSL_CTX_set_session_cache_mode(inside.context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(inside.context, 1);
    SSL_CTX_set_tlsext_servername_callback(inside.context, on_server_name);
    SSL_CTX_set_alpn_select_cb(inside.context, on_protocols, NULL);
    return true;
}

static X509 *certificate_for(const char *host) {
    X509 *certificate = g_hash_table_lookup(inside.issued, host);
    time_t soon = time(NULL) + RENEWAL_SECONDS;
    if (certificate && X509_cmp_time(X509_get0_notAfter(certificate), &soon) > 0 &&
        X509_cmp_time(X509_get0_notBefore(certificate), NULL) < 0)
        return certificate;
    if (g_hash_table_size(inside.issued) >= CERTIFICATES_KEPT)
        g_hash_table_remove_all(inside.issued);
    certificate = certificate_issue(inside.authority, inside.authority_key, inside.key, host);
    g_hash_table_insert(inside.issued, g_strdup(host), certificate);
    return certificate;
}

static bool certificate_use(SSL *tls, const char *host) {
    X509 *certificate = certificate_for(host);
    return certificate && SSL_use_cert_and_key(tls, certificate, inside.key, NULL, 1);
}

static bool handshake_run(Channel *channel) {
    int result = 0;
    gint64 deadline = deadline_in(PATIENCE);
    while ((result = SSL_do_handshake(channel->tls)) <= 0 && channel_retry(channel, result, deadline))
        continue;
    return result > 0;
}

/* So that a session is resumed only with the host and port that it began with. */
static bool session_confine(const Channel *client) {
    g_autofree char *destination = host_with_port(client->passage->host, client->passage->port);
    guint8 digest[SHA256_DIGEST_LENGTH];
    return SHA256((const guint8 *)destination, strlen(destination), digest) &&
           SSL_set_session_id_context(client->tls, digest, sizeof digest);
}

bool tls_accept(Channel *client, VersionChooser choose, void *data) {
    Greeting greeting = {client, choose, data};
    X509 *certificate = inside_prepare() ? certificate_for(client->passage->host) : NULL;
    client->tls = certificate ? SSL_new(inside.context) : NULL;
    if (client->tls)
        SSL_set_accept_state(client->tls);
    bool done = client->tls && SSL_set_app_data(client->tls, &greeting) && SSL_set_fd(client->tls, client->fd) &&
                session_confine(client) && SSL_use_cert_and_key(client->tls, certificate, inside.key, NULL, 1) &&
                handshake_run(client);
    int why = ERR_GET_REASON(ERR_peek_error());
    ERR_clear_error();
    if (!done && !greeting.refused &&
        (!certificate || why == SSL_R_TLSV1_ALERT_UNKNOWN_CA || why == SSL_R_SSLV3_ALERT_BAD_CERTIFICATE ||
         why == SSL_R_SSLV3_ALERT_CERTIFICATE_UNKNOWN))
        passage_report(client->passage, "fail", "untrusted", certificate ? NULL : "the gateway has no authority");
    return done;
}

/* Whether OpenSSL's own folder has all of the host's authorities, and not just a few that somebody has added. */
static bool default_folder_is_filled(void) {
    g_autoptr(GDir) folder = g_dir_open(X509_get_default_cert_dir(), 0, NULL);
    unsigned count = 0;
    for (const char *name; folder && count < FILLED_FOLDER && (name = g_dir_read_name(folder));)
        if (g_str_has_suffix(name, ".0"))
            count++;
    return count == FILLED_FOLDER;
}

/* A folder is read on demand, while a bundle takes a tenth of a second and a megabyte. */
static void host_authorities_load(SSL_CTX *context) {
    SSL_CTX_set_default_verify_dir(context);
    if (default_folder_is_filled())
        return;
    const char *bundle = certificate_bundle_find();
    SSL_CTX_load_verify_file(context, bundle ? bundle : X509_get_default_cert_file());
}

static SSL_CTX *outside_context(void) {
    static SSL_CTX *context;
    if (context)
        return context;
    context = context_new(TLS_client_method());
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    tickets_collect(context);
    host_authorities_load(context);
    g_autoptr(BIO) own = policy.anchors ? BIO_new_mem_buf(policy.anchors->str, (int)policy.anchors->len) : NULL;
    for (X509 *anchor; own && (anchor = PEM_read_bio_X509_AUX(own, NULL, NULL, NULL)); X509_free(anchor))
        X509_STORE_add_cert(SSL_CTX_get_cert_store(context), anchor);
    ERR_clear_error();
    return context;
}

bool tls_connect(Channel *server, unsigned versions) {
    const char *host = server->passage->host;
    const char *alpn = versions == VERSION_HTTP1   ? ALPN_HTTP1
                       : versions == VERSION_HTTP2 ? ALPN_HTTP2
                                                   : ALPN_HTTP2 ALPN_HTTP1;
    SSL *tls = server->tls = SSL_new(outside_context());
    if (!tls)
        return false;
    SSL_set_connect_state(tls);
    SSL_set_hostflags(tls, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    server->offered = versions;
    ticket_offer(server);
    bool done = SSL_set_app_data(tls, server) && SSL_set_fd(tls, server->fd) && SSL_set1_host(tls, host) &&
                (!server->passage->named || SSL_set_tlsext_host_name(tls, host)) &&
                SSL_set_alpn_protos(tls, (const guchar *)alpn, (unsigned)strlen(alpn)) == 0 && handshake_run(server) &&
                SSL_get0_peer_certificate(tls) && SSL_get_verify_result(tls) == X509_V_OK;
    long verified = SSL_get_verify_result(tls);
    const char *why =
        verified != X509_V_OK ? X509_verify_cert_error_string(verified) : ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    if (done)
        return true;
    ticket_forget(server);
    passage_report(server->passage, "fail", verified != X509_V_OK ? "certificate" : "unreachable",
                   why ? why : "no TLS handshake");
    return false;
}

Version tls_version(const Channel *channel) {
    const guchar *name = NULL;
    unsigned size = 0;
    if (channel->tls)
        SSL_get0_alpn_selected(channel->tls, &name, &size);
    return channel->clear_http2 || protocol_is((Bytes){name, size}, ALPN_HTTP2) ? VERSION_HTTP2 : VERSION_HTTP1;
}
