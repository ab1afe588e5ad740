/* sandbox-gateway: a sandbox's resolver and its only way out. Its listening sockets, passed by systemd, belong to
 * the sandbox's network namespace; the process, and so every socket that it makes, belongs to the host's.
 *
 * This file acts on the daemon's messages. Each folder calls only those after it in this list:
 *
 *   serve/    what clients connect to: DNS, the relay, published ports and the ssh agent
 *   inspect/  connections whose HTTP requests are read, checked and given their secrets
 *   reach/    resolving a host and dialling it, directly or through a proxy
 *   passage/  one connection: its verdict, its first bytes, and the questions for the owner
 *   base/     the policy, the connection to the daemon, sockets and listeners */
#include "common/protocol/network.h"
#include "helpers/gateway/base/daemon.h"
#include "helpers/gateway/base/policy.h"
#include "helpers/gateway/inspect/secrets.h"
#include "helpers/gateway/passage/ask.h"
#include "helpers/gateway/serve/agent.h"
#include "helpers/gateway/serve/dns.h"
#include "helpers/gateway/serve/publish.h"
#include "helpers/gateway/serve/recheck.h"
#include "helpers/gateway/serve/relay.h"

#include <malloc.h>
#include <signal.h>
#include <sys/prctl.h>
#include <systemd/sd-daemon.h>

#define HEAP_KEPT (1024 * 1024)

static int socket_count;

static bool socket_is_in_sandbox(int fd) {
    guint64 netns = 0;
    socklen_t size = sizeof netns;
    if (getsockopt(fd, SOL_SOCKET, SO_NETNS_COOKIE, &netns, &size) < 0)
        return false;
    return netns == policy.netns;
}

static void socket_serve(int fd) {
    /* Serving any other namespace would lend it this sandbox's rules. */
    if (!socket_is_in_sandbox(fd)) {
        g_printerr("a socket is not in the sandbox's network namespace\n");
        _exit(EXIT_FAILURE);
    }
    if (!fd_set_nonblocking(fd)) {
        g_printerr("cannot use a socket: %s\n", strerror(errno));
        _exit(EXIT_FAILURE);
    }
    if (sd_is_socket(fd, AF_UNSPEC, SOCK_DGRAM, -1) > 0)
        dns_start_udp(fd);
    else if (sd_is_socket_inet(fd, AF_UNSPEC, SOCK_STREAM, 1, NETWORK_RELAY_PORT) > 0)
        relay_start(fd);
    else
        dns_start_tcp(fd);
}

static void policy_apply(Wire *message) {
    static bool serving;
    g_autoptr(GError) error = NULL;
    if (!policy_load(message, &error)) {
        g_printerr("cannot use the policy: %s\n", error->message);
        _exit(EXIT_FAILURE);
    }
    /* Clients wait in the sockets' queues until the first policy has come. */
    if (!serving) {
        for (int i = 0; i < socket_count; i++)
            socket_serve(SD_LISTEN_FDS_START + i);
        serving = true;
    }
    passages_recheck();
    questions_recheck();
    secrets_recheck();
    agent_follow(message);
    GVariant *published = publications_apply(message->body);
    guint64 generation = dict_number(message->body, "generation");
    daemon_tell("applied", dict_new("generation", value_number(generation), "published", published, NULL));
}

static void message_handle(Wire *message) {
    if (wire_is(message, "policy"))
        policy_apply(message);
    else if (wire_is(message, "answer"))
        question_answer(message->body);
    else if (wire_is(message, "listeners"))
        publications_inherit(message);
    else if (wire_is(message, "visitor"))
        publications_serve(message);
}

int main(void) {
    static const DaemonEvents events = {.connected = questions_repeat, .received = message_handle};
    socket_count = sd_listen_fds(true);
    if (socket_count <= 0) {
        g_printerr("sandbox-gateway is started by sandboxd; see sandboxctl --help\n");
        return EXIT_FAILURE;
    }
    (void)signal(SIGPIPE, SIG_IGN);
    /* Or each chunk of a download would have its pages mapped and cleared anew. */
    mallopt(M_MMAP_THRESHOLD, HEAP_KEPT);
    mallopt(M_TRIM_THRESHOLD, HEAP_KEPT);
    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
    daemon_follow(&events);
    for (;;)
        g_main_context_iteration(NULL, true);
}
