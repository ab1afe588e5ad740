#include "helpers/gateway/inspect/kept.h"

#include "helpers/gateway/base/socket.h"
#include "helpers/gateway/reach/epoch.h"

#define KEPT_LIMIT 64
/* Less than the time after which routers forget a connection. */
#define IDLE_LIMIT (30 * SECONDS)

typedef struct {
    Passage passage; /* stands in for the client's, and has only the destination */
    Channel *server;
    gint64 expires;
} Kept;

static GQueue idle; /* the newest first */
static bool sweeping;

static void kept_free(Kept *kept) {
    g_queue_remove(&idle, kept);
    g_free(kept->passage.host);
    g_free(kept);
}

static void on_session_gone(Session *session) {
    Channel *server = session->channel;
    kept_free(session->owner);
    session_free(session);
    channel_free(server);
}

static void kept_close(Kept *kept) {
    Channel *server = kept->server;
    if (server->session) {
        g_queue_remove(&idle, kept);
        session_stop(server->session);
        return;
    }
    channel_leave(server);
    kept_free(kept);
    channel_free(server);
}

static bool kept_is_usable(const Kept *kept, guint64 epoch) {
    Channel *server = kept->server;
    if (server->epoch != epoch || deadline_passed(kept->expires))
        return false;
    return server->session ? session_takes_requests(server->session) : channel_is_quiet(server);
}

void kept_recheck(void) {
    guint64 epoch = epoch_now();
    g_autoptr(GList) all = g_list_copy(idle.head);
    for (GList *link = all; link; link = link->next)
        if (!kept_is_usable(link->data, epoch))
            kept_close(link->data);
}

static void sweeper_main(void *unused) {
    while (idle.length > 0) {
        fiber_sleep(((const Kept *)g_queue_peek_tail(&idle))->expires - g_get_monotonic_time());
        kept_recheck();
    }
    sweeping = false;
}

bool kept_add(Channel *server) {
    /* It has no streams, so nothing else can happen to it. */
    static const SessionEvents events = {.gone = on_session_gone};
    const Passage *passage = server->passage;
    Kept made = {{.client = -1, .server = -1, .port = passage->port}, server, deadline_in(IDLE_LIMIT)};
    if (!server->tls || server->authenticated || passage->cut || !kept_is_usable(&made, epoch_now()))
        return false;
    if (idle.length >= KEPT_LIMIT)
        kept_close(g_queue_peek_tail(&idle));
    Kept *kept = g_memdup2(&made, sizeof made);
    kept->passage.host = g_strdup(passage->host);
    server->passage = &kept->passage;
    if (server->session)
        session_hand_over(server->session, &events, kept);
    g_queue_push_head(&idle, kept);
    if (!sweeping) {
        sweeping = true;
        fiber_spawn(sweeper_main, NULL);
    }
    return true;
}

static Kept *kept_find(const Passage *passage, const Address *address, unsigned versions) {
    guint64 epoch = idle.length > 0 ? epoch_now() : 0;
    for (GList *link = idle.head, *next = NULL; link; link = next) {
        Kept *kept = link->data;
        next = link->next;
        if (kept->passage.port != passage->port || !str_equal(kept->passage.host, passage->host) ||
            memcmp(&kept->server->address, address, sizeof *address) != 0 || !(tls_version(kept->server) & versions))
            continue;
        if (kept_is_usable(kept, epoch))
            return kept;
        kept_close(kept);
    }
    return NULL;
}

bool kept_reaches(const Passage *passage, const Address *address) {
    return kept_find(passage, address, VERSION_HTTP1 | VERSION_HTTP2) != NULL;
}

Version kept_version(const Passage *passage, unsigned offered) {
    if (kept_find(passage, &passage->address, offered & VERSION_HTTP2))
        return VERSION_HTTP2;
    const Kept *kept = kept_find(passage, &passage->address, offered & VERSION_HTTP1);
    return kept && (offered & ~kept->server->offered) == 0 ? VERSION_HTTP1 : 0;
}

Channel *kept_take(Passage *passage, Version version) {
    Kept *kept = kept_find(passage, &passage->address, version);
    if (!kept)
        return NULL;
    Channel *server = kept->server;
    server->passage = passage;
    kept_free(kept);
    channel_doubt(server, true);
    return server;
}

void kept_drop(const Passage *passage, Version version) {
    Kept *kept = kept_find(passage, &passage->address, version);
    if (kept)
        kept_close(kept);
}
