#include "helpers/gateway/inspect/tickets.h"

#define HOSTS_LIMIT 256
/* A resumed session shows no certificate, so a full handshake is due this long after the last. */
#define RESUMING_LIMIT (600 * SECONDS)

typedef struct {
    SSL_SESSION *session;
    gint64 verified; /* by the real clock, which runs while the machine sleeps */
} Ticket;

static GHashTable *tickets;

static void ticket_free(void *data) {
    Ticket *ticket = data;
    SSL_SESSION_free(ticket->session);
    g_free(ticket);
}

static char *ticket_key(const Channel *server) {
    return host_with_port(server->passage->host, server->passage->port);
}

/* Only copies are kept and offered, since OpenSSL spoils the session of a connection that ends abruptly. */
static int on_session(SSL *tls, SSL_SESSION *session) {
    const Channel *server = SSL_get_app_data(tls);
    Ticket ticket = {SSL_SESSION_dup(session), server->verified};
    if (g_hash_table_size(tickets) >= HOSTS_LIMIT)
        g_hash_table_remove_all(tickets);
    if (ticket.session)
        g_hash_table_insert(tickets, ticket_key(server), g_memdup2(&ticket, sizeof ticket));
    return 0;
}

void tickets_collect(SSL_CTX *context) {
    tickets = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, ticket_free);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL);
    SSL_CTX_sess_set_new_cb(context, on_session);
}

static bool ticket_is_valid(const Ticket *ticket, gint64 now) {
    const X509 *certificate = SSL_SESSION_get0_peer(ticket->session);
    return now >= ticket->verified && now - ticket->verified < RESUMING_LIMIT && certificate &&
           X509_cmp_time(X509_get0_notAfter(certificate), NULL) > 0;
}

void ticket_offer(Channel *server) {
    g_autofree char *key = ticket_key(server);
    const Ticket *ticket = g_hash_table_lookup(tickets, key);
    server->verified = g_get_real_time();
    if (!ticket || !ticket_is_valid(ticket, server->verified))
        return;
    SSL_SESSION *copy = SSL_SESSION_dup(ticket->session);
    if (copy && SSL_set_session(server->tls, copy))
        server->verified = ticket->verified;
    SSL_SESSION_free(copy);
}

void ticket_forget(const Channel *server) {
    g_autofree char *key = ticket_key(server);
    g_hash_table_remove(tickets, key);
}
