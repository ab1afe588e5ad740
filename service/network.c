#include "service/network.h"

#include "common/network.h"
#include "common/standin.h"
#include "service/egress.h"
#include "service/link.h"
#include "service/monitor.h"
#include "service/netns.h"
#include "service/workers.h"

#include <sys/stat.h>

/* More than the gateway's socket can hold. */
#define DRAIN_LIMIT 1024
#define RULESET_PATIENCE (30 * SECONDS)

struct Network {
    Sandbox *sandbox;
    Range stand_ins;
    NetnsFacts facts;
    int netns;
    int names;
    int listener;
    int gateway;
    bool stopped;
    EgressLog *log;
};

static void network_free(Network *network) {
    fd_close(&network->netns);
    fd_close(&network->names);
    fd_close(&network->listener);
    fd_close(&network->gateway);
    egress_log_close(network->log);
    sandbox_unref(network->sandbox);
    g_free(network);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Network, network_free)

/* False when there is nothing more for now, with errno. */
static bool gateway_read(Network *network) {
    g_autoptr(Wire) message = wire_receive(network->gateway);
    if (message && wire_is(message, "egress"))
        egress_record(network->log, message->body);
    else if (message && wire_is(message, "traffic"))
        monitor_count_traffic(network->sandbox, dict_number(message->body, "bytes"));
    else if (message && wire_is(message, "lost"))
        egress_record_loss(network->log, dict_number(message->body, "count"));
    return message != NULL;
}

/* For the gateway and for the ruleset's worker, each with a descriptor of its own. */
static GVariant *policy_build(const Network *network, const char *key, GVariant *handle) {
    g_autoptr(GVariant) plan = dict_child(network->sandbox->record, "plan");
    g_autoptr(GVariant) allow = g_variant_lookup_value(plan, "allow", NULL);
    g_autoptr(GVariant) registries = g_variant_lookup_value(plan, "registries", NULL);
    g_autofree char *range = range_format(&network->stand_ins);
    return dict_new("allow", allow, "registries", registries, "stand-ins", value_text(range), "netns",
                    value_number(network->facts.cookie), key, handle, NULL);
}

static bool ruleset_install(const Network *network, GError **error) {
    g_auto(Fds) fds = {0};
    GVariant *policy = policy_build(network, "namespace", fds_copy(&fds, network->netns));
    g_autoptr(GVariant) reply = workers_run(&(Job){.name = "ruleset",
                                                   .user = network->sandbox->owner,
                                                   .request = policy,
                                                   .fds = &fds,
                                                   .timeout = RULESET_PATIENCE},
                                            error);
    return reply != NULL;
}

static void gateway_accept(Network *network) {
    auto_fd int fd = accept4(network->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    g_auto(Fds) fds = {0};
    GVariant *policy = policy_build(network, "names", fds_copy(&fds, network->names));
    if (!wire_send(fd, "policy", 0, policy, &fds)) {
        fiber_sleep(100 * MSEC);
        return;
    }
    network_drain(network->sandbox);
    fd_close(&network->gateway);
    network->gateway = fd_steal(&fd);
}

static void network_main(void *data) {
    g_autoptr(Network) network = data;
    while (!network->stopped) {
        struct pollfd fds[] = {{.fd = network->listener, .events = POLLIN}, {.fd = network->gateway, .events = POLLIN}};
        fiber_poll(fds, G_N_ELEMENTS(fds), DEADLINE_NEVER);
        if (!network->stopped && fds[1].revents && !gateway_read(network) && errno != EAGAIN)
            fd_close(&network->gateway);
        if (!network->stopped && fds[0].revents)
            gateway_accept(network);
    }
}

static bool network_open(Network *network, bool fresh, GError **error) {
    Sandbox *sandbox = network->sandbox;
    g_autofree char *names = g_build_filename(sandbox->folder, "stand-ins", NULL);
    g_autofree char *folder = g_build_filename(sandbox->units.run_folder, "gateway", NULL);
    g_autofree char *socket = g_build_filename(folder, "socket", NULL);
    range_parse(NETWORK_STAND_INS, &network->stand_ins);
    if (fresh && !stand_ins_prepare(names, error))
        return false;
    if ((network->names = open(names, O_RDWR | O_CREAT | O_CLOEXEC, 0600)) < 0)
        return error_errno(error, "cannot open %s", names);
    /* Open to all, below a folder that only root can pass: this sandbox's gateway alone has it mounted. */
    if (g_mkdir_with_parents(folder, 0755) < 0 || chmod(folder, 0755) < 0 ||
        (network->listener = wire_listen(socket)) < 0 || chmod(socket, 0666) < 0)
        return error_errno(error, "cannot listen on %s", socket);
    if ((network->netns = link_open_namespace(sandbox->init, "net")) < 0)
        return error_set(error, ERROR_FAILED, "network namespace: init has exited");
    if (!netns_inspect(network->netns, &network->facts, error))
        return error_prefix(error, "network namespace: ");
    if (fresh && !ruleset_install(network, error))
        return error_prefix(error, "nftables ruleset: ");
    if (fresh && access(LIBEXEC_FOLDER "/sandbox-gateway", X_OK) < 0)
        return error_errno(error, "gateway: cannot run " LIBEXEC_FOLDER "/sandbox-gateway");
    if (fresh && !units_start_gateway(&sandbox->units, network->netns, network->facts.ipv6, error))
        return error_prefix(error, "gateway: ");
    return true;
}

bool network_start(Sandbox *sandbox, bool fresh, GError **error) {
    g_autoptr(Network) network = g_new(Network, 1);
    *network = (Network){.sandbox = sandbox_ref(sandbox),
                         .netns = -1,
                         .names = -1,
                         .listener = -1,
                         .gateway = -1,
                         .log = egress_log_new(sandbox)};
    if (!network_open(network, fresh, error))
        return false;
    sandbox->network = network;
    fiber_spawn(network_main, g_steal_pointer(&network));
    return true;
}

void network_stop(Sandbox *sandbox) {
    network_drain(sandbox);
    Network *network = g_steal_pointer(&sandbox->network);
    if (!network)
        return;
    egress_log_flush(network->log);
    network->stopped = true;
    shutdown(network->listener, SHUT_RDWR); /* wakes its fiber, which frees it */
}

void network_drain(Sandbox *sandbox) {
    for (int i = 0; sandbox->network && i < DRAIN_LIMIT && gateway_read(sandbox->network); i++)
        continue;
}

void network_blocked(Sandbox *sandbox, GVariant *packet) {
    Network *network = sandbox->network;
    const char *text = dict_string(packet, "address");
    Address address;
    if (!network || !text || !address_parse(text, &address))
        return;
    g_autofree char *name = stand_in_name(network->names, &network->stand_ins, &address);
    bool tcp = str_equal(dict_string(packet, "protocol"), "tcp");
    g_autoptr(GVariant) event = g_variant_ref_sink(
        dict_new("verdict", value_text("deny"), "reason", value_text(tcp ? "unlisted" : "protocol"), "host",
                 value_text(name ? name : text), "port", value_number(dict_number(packet, "port")), "protocol",
                 value_text(dict_string(packet, "protocol")), NULL));
    egress_record(network->log, event);
}
