#include "helpers/gateway/serve/pump.h"

#include "common/base/fiber.h"
#include "common/rules/web-verdict.h"
#include "helpers/gateway/base/batch.h"
#include "helpers/gateway/base/socket.h"
#include "helpers/gateway/inspect/run.h"
#include "helpers/gateway/passage/opening.h"

#define PIPE_SIZE (1024 * 1024)
/* A user's pipes have 64 MiB among them, and past that the kernel gives out only tiny ones. */
#define LARGE_PIPES 8
/* Rounds in a row before other connections get a turn. */
#define BURST 4

typedef struct {
    int ends[2];
    bool large;
} Pipe;

/* A flow has a pipe only while bytes wait in it, so most of the time, all share this empty one. */
static Pipe *spare;
static unsigned large_pipes;

static void pipe_free(Pipe *pipe) {
    large_pipes -= pipe->large;
    close(pipe->ends[0]);
    close(pipe->ends[1]);
    g_free(pipe);
}

static Pipe *pipe_borrow(void) {
    Pipe made = {0};
    if (!spare && pipe2(made.ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return NULL;
    Pipe *pipe = spare ? g_steal_pointer(&spare) : g_memdup2(&made, sizeof made);
    if (!pipe->large && large_pipes < LARGE_PIPES) {
        pipe->large = fcntl(pipe->ends[0], F_SETPIPE_SZ, PIPE_SIZE) > 0;
        large_pipes += pipe->large;
    }
    return pipe;
}

typedef struct {
    int from;
    int to;
    Pipe *pipe;
    size_t queued; /* bytes in the pipe */
    bool ended;
    Batch batch;
} Flow;

/* A pipe that still holds bytes is never used again, since those would go to another connection. */
static void flow_release(Flow *flow) {
    if (!spare && flow->queued == 0)
        spare = g_steal_pointer(&flow->pipe);
    g_clear_pointer(&flow->pipe, pipe_free);
    flow->queued = 0;
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Flow, flow_release)

/* False on an error. The end of one direction is passed on as a half-close. */
static bool flow_splice(Passage *passage, Flow *flow) {
    for (int round = 0; round < BURST && !flow->ended; round++) {
        bool filling = flow->queued == 0;
        ssize_t n = filling ? splice(flow->from, NULL, flow->pipe->ends[1], NULL, PIPE_SIZE, SPLICE_F_NONBLOCK)
                            : splice(flow->pipe->ends[0], NULL, flow->to, NULL, flow->queued, SPLICE_F_NONBLOCK);
        if (n < 0)
            return errno == EAGAIN;
        passage_count(passage, flow->from == passage->client, filling ? 0 : (size_t)n);
        flow->queued = filling ? (size_t)n : flow->queued - (size_t)n;
        flow->batch.streak += filling ? (size_t)n : 0;
        flow->ended = filling && n == 0;
        if (flow->ended)
            shutdown(flow->to, SHUT_WR);
    }
    return true;
}

static bool flow_move(Passage *passage, Flow *flow) {
    if (flow->ended)
        return true;
    if (!flow->pipe)
        flow->pipe = pipe_borrow();
    if (!flow->pipe)
        return false;
    bool moved = flow_splice(passage, flow);
    if (flow->queued == 0)
        flow_release(flow);
    return moved;
}

static void flow_want(const Flow *flow, struct pollfd *from, struct pollfd *to) {
    if (flow->queued > 0) {
        to->fd = flow->to;
        to->events |= POLLOUT;
    } else if (!flow->ended) {
        from->fd = flow->from;
        from->events |= POLLIN;
    }
}

static bool rules_restrict_names(void) {
    for (unsigned i = 0; i < policy.rules->clauses->len; i++) {
        const Clause *clause = rules_at(policy.rules, i);
        if ((clause->role == ROLE_DENY && clause->rule.kind != RULE_RANGE) || clause->web.path ||
            clause->role == ROLE_SECRET || (clause->read_only && policy.rules->mode != MODE_OPEN))
            return true;
    }
    return false;
}

/* The client's first bytes, until they have been judged. */
typedef struct {
    GByteArray *bytes;
    Sniff sniff;
} Opening;

/* A port of this machine has one server, whatever a request calls it. */
static bool opening_is_http(const Passage *passage, const Opening *opening) {
    return (opening->sniff == SNIFF_HTTP1 || opening->sniff == SNIFF_HTTP2) &&
           (passage->named || address_classify(&passage->address) != ADDRESS_LOOPBACK);
}

/* Reads on in the opening, and sends it once it passes. False if the relay ends here. */
static bool opening_read(Passage *passage, Opening *opening) {
    guint8 chunk[8192];
    GByteArray *bytes = opening->bytes;
    ssize_t n = recv(passage->client, chunk, MIN(sizeof chunk, SNIFF_LIMIT - bytes->len), 0);
    if (n < 0)
        return errno == EAGAIN;
    g_byte_array_append(bytes, chunk, (guint)n);
    /* What ends before it has named any host can't be served by another. */
    opening->sniff = n == 0 ? SNIFF_PASS : opening_admit(passage, bytes->data, bytes->len);
    if (opening->sniff == SNIFF_MORE || opening->sniff == SNIFF_MISMATCH || opening_is_http(passage, opening))
        return opening->sniff == SNIFF_MORE;
    opening->sniff = SNIFF_PASS;
    passage_count(passage, true, bytes->len);
    bool sent = socket_send_all(passage->server, bytes->data, bytes->len);
    g_clear_pointer(&opening->bytes, g_byte_array_unref);
    return sent;
}

/* Its client would get these settings twice, once the gateway speaks HTTP/2 for itself. A client never waits for them.
 */
static bool server_greets_in_http2(const Passage *passage) {
    static const guint8 settings[] = {4, 0, 0, 0, 0, 0};
    guint8 head[3 + sizeof settings];
    return recv(passage->server, head, sizeof head, MSG_PEEK) == sizeof head && head[0] == 0 && head[1] == 0 &&
           memcmp(head + 3, settings, sizeof settings) == 0;
}

static bool flows_run(Passage *passage, Opening *opening) {
    g_auto(Flow) up = {.from = passage->client, .to = passage->server, .ended = passage->forwarded};
    g_auto(Flow) down = {.from = passage->server, .to = passage->client};
    bool broken = false;
    bool probing = false;
    while (!passage->cut && (!opening->bytes || opening_read(passage, opening))) {
        /* A server that refuses an upload answers and closes; its answer must still arrive. */
        if (!opening->bytes && !flow_move(passage, &up)) {
            broken = up.ended = true;
            if (up.queued == 0)
                return false;
            flow_release(&up);
        }
        bool held = opening->bytes && down.queued == 0 && server_greets_in_http2(passage);
        if (!held && !flow_move(passage, &down))
            return false;
        if (up.ended && down.ended)
            return !broken;
        struct pollfd ends[2] = {{.fd = -1}, {.fd = -1}};
        flow_want(&up, &ends[0], &ends[1]);
        if (!held)
            flow_want(&down, &ends[1], &ends[0]);
        /* A server that never answers must not keep the place of a client that has gone. */
        bool awaits_answer = up.ended && down.queued == 0;
        if (awaits_answer)
            ends[0].fd = passage->client;
        if (awaits_answer && !probing) {
            socket_probe(passage->client);
            probing = true;
        }
        bool reading = !opening->bytes && (ends[1].events & POLLIN);
        gint64 deadline = reading ? batch_deadline(&down.batch, passage->server) : DEADLINE_NEVER;
        if (!fiber_poll(ends, 2, deadline))
            batch_end(&down.batch, passage->server);
        /* That is a clean end, so that the server still gets all that the client sent. */
        if (awaits_answer && ends[0].revents && !passage->cut)
            return !broken;
    }
    return false;
}

bool pump_run(Passage *passage) {
    socket_tune(passage->client);
    socket_tune(passage->server);
    bool sniffs = !passage->forwarded && !passage->inbound && (passage->named || rules_restrict_names());
    Opening opening = {sniffs ? g_byte_array_new() : NULL, SNIFF_MORE};
    bool clean = flows_run(passage, &opening);
    g_autoptr(GByteArray) unsent = opening.bytes;
    if (opening_is_http(passage, &opening))
        return inspection_run_plain(passage, unsent, opening.sniff == SNIFF_HTTP2);
    if (!clean) {
        socket_abort(passage->server);
        return false;
    }
    socket_reset_on_close(passage->client, false);
    socket_reset_on_close(passage->server, false);
    return true;
}
