#include "service/net/network.h"

#include "common/rules/standin.h"
#include "service/backend/backend.h"
#include "service/backend/netns.h"
#include "service/model/hosts.h"
#include "service/model/usage.h"
#include "service/model/workers.h"
#include "service/net/activation.h"
#include "service/net/egress.h"
#include "service/net/ports.h"
#include "service/net/questions.h"
#include "service/net/rules.h"
#include "service/net/secret-uses.h"
#include "service/net/trust-files.h"
#include "service/policy/policy.h"
#include "units/systemd.h"

#include <signal.h>
#include <sys/stat.h>

/* More than the gateway's socket can hold. */
#define DRAIN_LIMIT 1024
#define WORKER_PATIENCE (30 * SECONDS)
#define GATEWAY_PATIENCE (10 * SECONDS)
#define CALLS_LIMIT 64
#define REPLY_PATIENCE (30 * SECONDS)
#define RECOUNT_DELAY (5 * SECONDS)
/* Well below the burst that the ruleset reports in full. */
#define RECOUNT_AT_STOP 50

struct Network {
    Sandbox *sandbox;
    VisitorHandler on_visitor;
    Range stand_ins;
    NetnsFacts facts;
    GVariant *prepared_rules;
    int netns;
    int names;
    int listener;
    int gateway;
    unsigned gateways; /* how many have connected */
    bool confined;     /* until then, init's root is still the host's */
    bool stopped;
    EgressLog *log;

    FiberLock syncing;
    guint64 generation; /* of the rules; a time, so that an earlier daemon's is lower */
    guint64 applied;
    Rules *rules; /* parsed when a rejected packet needs them */
    FiberCond changed;
    unsigned calls;  /* requests that are being served */
    gint64 reported; /* rejected packets that init has reported, less those that the ruleset has counted */
    bool recounting;
    TrustFiles trust_files;
};

static void network_clear(void *data) {
    Network *network = data;
    fd_close(&network->netns);
    fd_close(&network->names);
    fd_close(&network->listener);
    fd_close(&network->gateway);
    fd_close(&network->trust_files.agent);
    g_clear_pointer(&network->trust_files.known_hosts, g_ptr_array_unref);
    g_clear_pointer(&network->rules, rules_free);
    g_clear_pointer(&network->prepared_rules, g_variant_unref);
    egress_log_close(network->log);
    sandbox_unref(network->sandbox);
}

static Network *network_ref(Network *network) {
    return network ? g_rc_box_acquire(network) : NULL;
}

static void network_unref(Network *network) {
    g_rc_box_release_full(network, network_clear);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Network, network_unref)

/* Runs a job in the sandbox's network namespace. Sinks details. */
static GVariant *namespace_job(const Network *network, const char *name, GVariant *details, GError **error) {
    g_autoptr(GVariant) held = g_variant_ref_sink(details);
    g_autofree char *range = range_format(&network->stand_ins);
    g_auto(Fds) fds = {0};
    GVariant *request =
        dict_with(held, "stand-ins", value_text(range), "namespace", fds_copy(&fds, network->netns), NULL);
    return workers_run(
        &(Job){
            .name = name, .user = network->sandbox->owner, .request = request, .fds = &fds, .timeout = WORKER_PATIENCE},
        error);
}

static bool ruleset_install(const Network *network, GError **error) {
    g_autoptr(GVariant) reply = namespace_job(network, "ruleset", rules_describe(network->sandbox), error);
    return reply != NULL;
}

char *network_hostname(const Sandbox *sandbox) {
    /* A dot would make it a domain, and could shadow a real host. */
    return g_strdelimit(g_strdup(sandbox->name), "._", '-');
}

Range network_stand_in_range(const Sandbox *sandbox) {
    return sandbox->network ? sandbox->network->stand_ins : policy_stand_in_range();
}

static bool policy_send(const Network *network, int gateway) {
    g_autoptr(GVariant) rules = g_variant_ref_sink(rules_describe(network->sandbox));
    g_autoptr(GVariant) proxy = proxy_in_force(network->sandbox);
    g_autofree char *range = range_format(&network->stand_ins);
    g_autofree char *hostname = network_hostname(network->sandbox);
    g_auto(Fds) fds = {0};
    GVariant *policy =
        dict_with(rules, "stand-ins", value_text(range), "netns", value_number(network->facts.cookie), "names",
                  fds_copy(&fds, network->names), "proxy", proxy, "publish", ports_wanted(network->sandbox), "owner",
                  value_number(network->sandbox->owner), "generation", value_number(network->generation), "name",
                  value_text(network->sandbox->name), "hostname", value_text(hostname), NULL);
    return wire_send(gateway, "policy", 0, trust_files_describe(network->sandbox, &network->trust_files, policy, &fds),
                     &fds);
}

/* A call from the gateway. */
typedef struct {
    Network *network;
    Wire *message;
    unsigned gateway;
} Call;

static GVariant *sockets_make(const Network *network, GVariant *request, Fds *fds) {
    Sandbox *sandbox = network->sandbox;
    bool starting = network->on_visitor(sandbox);
    g_autoptr(GVariant) sockets =
        g_variant_ref_sink(backend_of(sandbox)->open_port(sandbox, (guint16)dict_number(request, "port"), fds));
    return dict_with(sockets, "starting", value_flag(starting), NULL);
}

/* In a burst of calls the gateway can fall behind, and its socket is full then. body is NULL for a failure. */
static void reply_send(const Call *call, guint64 serial, GVariant *body, const Fds *fds, const GError *failure) {
    const Network *network = call->network;
    gint64 deadline = deadline_in(REPLY_PATIENCE);
    while (network->gateways == call->gateway) {
        bool sent = body ? wire_send(network->gateway, "reply", serial, body, fds)
                         : wire_send_error(network->gateway, serial, failure);
        if (sent || errno != EAGAIN || network->stopped || deadline_passed(deadline))
            return;
        fiber_sleep(20 * MSEC);
    }
}

static void call_main(void *data) {
    g_autofree Call *call = data;
    g_autoptr(Network) network = call->network;
    g_autoptr(Wire) message = call->message;
    g_autoptr(GError) error = NULL;
    g_auto(Fds) fds = {0};
    GVariant *body = wire_is(message, "secret") ? use_lend_secret(network->sandbox, message->body, &fds, &error)
                     : wire_is(message, "ssh")  ? use_ask_agent(network->sandbox, message->body, &error)
                                                : sockets_make(network, message->body, &fds);
    g_autoptr(GVariant) held = body ? g_variant_take_ref(body) : NULL;
    reply_send(call, message->serial, held, &fds, error);
    network->calls--;
    fiber_cond_broadcast(&network->changed);
}

static void traffic_record(Sandbox *sandbox, GVariant *report) {
    g_autofree char *host = egress_host_check(dict_string(report, "host"));
    guint64 sent = dict_number(report, "sent");
    guint64 received = dict_number(report, "received");
    usage_count_traffic(sandbox, sent + received);
    if (host)
        hosts_count_bytes(sandbox, host, (guint16)dict_number(report, "port"), sent, received);
}

/* False when there is nothing more for now, with errno. */
static bool gateway_read(Network *network) {
    g_autoptr(Wire) message = wire_receive(network->gateway);
    if (!message)
        return false;
    if (wire_is(message, "egress")) {
        egress_record(network->log, message->body);
    } else if (wire_is(message, "traffic")) {
        traffic_record(network->sandbox, message->body);
    } else if (wire_is(message, "lost")) {
        egress_record_loss(network->log, dict_number(message->body, "count"));
    } else if (wire_is(message, "question")) {
        question_received(network->sandbox, message->body);
    } else if (wire_is(message, "settled")) {
        question_settled(network->sandbox, message->body);
    } else if (wire_is(message, "applied") && dict_number(message->body, "generation") == network->generation) {
        network->applied = network->generation;
        ports_record(network->sandbox, message->body);
        fiber_cond_broadcast(&network->changed);
    } else if (wire_is(message, "use")) {
        if (!use_record(network->sandbox, message->body))
            egress_record_loss(network->log, 1);
    } else if (g_strv_contains(STRV("inbound", "secret", "ssh"), message->type) &&
               network->calls < (wire_is(message, "inbound") ? 2 * DRAIN_LIMIT : 2 * CALLS_LIMIT)) {
        Call call = {network_ref(network), g_steal_pointer(&message), network->gateways};
        network->calls++;
        fiber_spawn(call_main, g_memdup2(&call, sizeof call));
    }
    return true;
}

static void gateway_forget(Network *network) {
    fd_close(&network->gateway);
    questions_drop(network->sandbox);
}

static void gateway_accept(Network *network) {
    auto_fd int fd = accept4(network->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    activation_send_listeners(network->sandbox, fd);
    if (!policy_send(network, fd)) {
        fiber_sleep(100 * MSEC);
        return;
    }
    activation_hand_over(network->sandbox, fd);
    network_drain(network->sandbox);
    gateway_forget(network);
    network->gateway = fd_steal(&fd);
    network->gateways++;
}

static void network_main(void *data) {
    g_autoptr(Network) network = data;
    while (!network->stopped) {
        struct pollfd fds[] = {{.fd = network->listener, .events = POLLIN}, {.fd = network->gateway, .events = POLLIN}};
        fiber_poll(fds, G_N_ELEMENTS(fds), DEADLINE_NEVER);
        if (!network->stopped && fds[1].revents && !gateway_read(network) && errno != EAGAIN)
            gateway_forget(network);
        if (!network->stopped && fds[0].revents)
            gateway_accept(network);
        /* Each takes a thread or a worker, so the rest wait in the gateway. */
        while (!network->stopped && network->calls >= CALLS_LIMIT)
            fiber_cond_wait(&network->changed, DEADLINE_NEVER);
    }
}

static Network *network_new(Sandbox *sandbox, GError **error) {
    g_autoptr(Network) network = g_rc_box_new(Network);
    *network = (Network){.sandbox = sandbox_ref(sandbox),
                         .stand_ins = policy_stand_in_range(),
                         .netns = backend_of(sandbox)->open_network_namespace(sandbox),
                         .names = -1,
                         .listener = -1,
                         .gateway = -1,
                         .trust_files.agent = -1,
                         .generation = (guint64)g_get_monotonic_time(),
                         .log = egress_log_new(sandbox)};
    if (network->netns < 0)
        error_format(error, ERROR_FAILED, "init has exited");
    else if (netns_inspect(network->netns, &network->facts, error))
        return g_steal_pointer(&network);
    g_prefix_error(error, "network namespace: ");
    return NULL;
}

typedef struct {
    Network *network;
    GError *error;
} Preload;

static void preload_main(void *data) {
    Preload *preload = data;
    g_autoptr(GVariant) reply =
        namespace_job(preload->network, "ruleset", preload->network->prepared_rules, &preload->error);
}

bool network_prepare(Sandbox *sandbox, GVariant *rules, GError **error) {
    g_autoptr(Network) network = network_new(sandbox, error);
    Preload preload = {network};
    Subtask loading;
    if (!network)
        return false;
    network->prepared_rules = g_variant_ref(rules);
    subtask_begin(&loading, preload_main, &preload);
    bool listening = units_start_gateway(&sandbox->units, network->netns, network->facts.ipv6, error);
    subtask_join(&loading);
    g_autoptr(GError) failure = preload.error;
    if (!listening)
        return error_prefix(error, "gateway: ");
    if (failure) {
        g_propagate_prefixed_error(error, g_steal_pointer(&failure), "nftables ruleset: ");
        return false;
    }
    sandbox->prepared = g_steal_pointer(&network);
    return true;
}

/* A sandbox that runs already keeps its range, whatever the policy says by now. */
static bool stand_ins_open(Network *network, GError **error) {
    g_autofree char *path = g_build_filename(network->sandbox->folder, "stand-ins", NULL);
    network->names = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (network->names < 0)
        return error_errno(error, "cannot open %s", path);
    if (!network->prepared_rules)
        stand_ins_range(network->names, &network->stand_ins);
    else if (!stand_ins_prepare(network->names, &network->stand_ins, network->sandbox->record->memory != NULL))
        return error_errno(error, "cannot write %s", path);
    return true;
}

static bool network_open(Network *network, GError **error) {
    Sandbox *sandbox = network->sandbox;
    g_autofree char *folder = g_build_filename(sandbox->run_folder, "gateway", NULL);
    g_autofree char *socket = g_build_filename(folder, "socket", NULL);
    if (!stand_ins_open(network, error))
        return false;
    /* Open to all, below a folder that only root can pass: this sandbox's gateway alone has it mounted. */
    if (g_mkdir_with_parents(folder, 0755) < 0 || chmod(folder, 0755) < 0 ||
        (network->listener = wire_listen(socket)) < 0 || chmod(socket, 0666) < 0)
        return error_errno(error, "cannot listen on %s", socket);
    if (!network->prepared_rules)
        return true;
    g_autoptr(GVariant) guessed = g_steal_pointer(&network->prepared_rules);
    g_autoptr(GVariant) rules = g_variant_ref_sink(rules_describe(sandbox));
    if (!g_variant_equal(rules, guessed) && !ruleset_install(network, error))
        return error_prefix(error, "nftables ruleset: ");
    if (access(LIBEXEC_FOLDER "/sandbox-gateway", X_OK) != 0)
        return error_errno(error, "gateway: cannot run " LIBEXEC_FOLDER "/sandbox-gateway");
    return true;
}

bool network_start(Sandbox *sandbox, VisitorHandler on_visitor, GError **error) {
    bool fresh = sandbox->prepared != NULL;
    g_autoptr(Network) network = fresh ? g_steal_pointer(&sandbox->prepared) : network_new(sandbox, error);
    if (!network || !network_open(network, error))
        return false;
    network->on_visitor = on_visitor;
    network->confined = !fresh;
    sandbox->network = network;
    fiber_spawn(network_main, g_steal_pointer(&network));
    return true;
}

bool network_is_unused(const Sandbox *sandbox) {
    return sandbox->network && sandbox->network->gateways == 0;
}

/* The ruleset reports rejected packets only up to a rate, but counts them all. */
static void rejected_recount(Network *network) {
    g_autoptr(GVariant) reply = namespace_job(network, "count-rejected", dict_new(NULL), NULL);
    network->reported -= (gint64)dict_number(reply, "packets");
    if (network->reported < 0)
        egress_record_loss(network->log, (guint64)-network->reported);
    network->reported = MAX(network->reported, 0);
    egress_log_flush(network->log);
}

static void recount_main(void *data) {
    g_autoptr(Network) network = data;
    for (gint64 deadline = deadline_in(RECOUNT_DELAY);
         !network->stopped && fiber_cond_wait(&network->changed, deadline);)
        continue;
    network->recounting = false;
    if (!network->stopped)
        rejected_recount(network);
}

void network_stop(Sandbox *sandbox) {
    g_clear_pointer(&sandbox->prepared, network_unref);
    network_flush(sandbox);
    g_autoptr(Network) network = network_ref(g_steal_pointer(&sandbox->network));
    if (!network)
        return;
    questions_drop(sandbox);
    network->stopped = true;
    fiber_cond_broadcast(&network->changed);
    shutdown(network->listener, SHUT_RDWR); /* wakes its fiber */
    /* A change that is under way may still be writing to the sandbox's folder. */
    g_autoptr(FiberLock) held = fiber_lock(&network->syncing);
    if (network->reported >= RECOUNT_AT_STOP)
        rejected_recount(network);
}

static bool gateway_is_idle(const Sandbox *sandbox) {
    g_autoptr(GVariant) state = systemd_get(sandbox->units.gateway_service, "Unit", "ActiveState", NULL);
    return state && str_equal(g_variant_get_string(state, NULL), "inactive");
}

static bool gateway_inform(Network *network, GError **error) {
    Sandbox *sandbox = network->sandbox;
    bool ports = ports_any(sandbox) || network->trust_files.agent >= 0;
    g_clear_pointer(&network->rules, rules_free);
    network->generation = MAX(network->generation + 1, (guint64)g_get_monotonic_time());
    /* One that starts or reconnects is given the rules before it serves anything. */
    if (network->gateway >= 0)
        policy_send(network, network->gateway);
    else if (ports ? !systemd_activate(sandbox->units.gateway_service, error) : gateway_is_idle(sandbox))
        return !ports;
    for (gint64 deadline = deadline_in(GATEWAY_PATIENCE);
         !network->stopped && network->applied != network->generation;) {
        if (!fiber_cond_wait(&network->changed, deadline)) {
            g_message("sandbox %s: restarting its gateway, which does not answer", sandbox->id);
            systemd_kill(sandbox->units.gateway_service, SIGKILL);
            break;
        }
    }
    return true;
}

static bool trust_files_update(Network *network, GError **error) {
    if (!network->confined || trust_files_sync(network->sandbox, &network->trust_files, error))
        return true;
    return error_prefix(error, "cannot provide for secrets and request rules: ");
}

bool network_install_trust(Sandbox *sandbox, GError **error) {
    g_autoptr(Network) network = network_ref(sandbox->network);
    g_autoptr(FiberLock) held = network ? fiber_lock(&network->syncing) : NULL;
    if (!network || network->stopped)
        return true;
    network->confined = true;
    return trust_files_update(network, error);
}

void network_forward_host_ports(Sandbox *sandbox) {
    if (!backend_of(sandbox)->forward_host_ports)
        return;
    g_autoptr(Rules) rules = rules_in_force(sandbox);
    g_auto(GVariantBuilder) ports = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE("aq"));
    for (unsigned i = 0; i < rules->clauses->len; i++)
        if (rules_at(rules, i)->role == ROLE_HOST_PORT)
            g_variant_builder_add(&ports, "q", rules_at(rules, i)->rule.port);
    backend_of(sandbox)->forward_host_ports(sandbox, g_variant_builder_end(&ports));
}

/* A restriction takes effect even if what an allowance needs can't be provided. */
static bool network_update(Sandbox *sandbox, bool ruleset, GError **error) {
    g_autoptr(Network) network = network_ref(sandbox->network);
    g_autoptr(FiberLock) held = network ? fiber_lock(&network->syncing) : NULL;
    g_autoptr(GError) failure = NULL;
    if (!network || network->stopped)
        return true;
    trust_files_update(network, &failure);
    /* The gateway goes first, since it decides. The ruleset only saves it work. */
    if (!gateway_inform(network, error))
        return false;
    if (ruleset && !ruleset_install(network, error))
        return error_prefix(error, "nftables ruleset: ");
    if (ruleset)
        network_forward_host_ports(sandbox);
    if (failure)
        return error_move(error, &failure);
    return true;
}

bool network_inform(Sandbox *sandbox, GError **error) {
    return network_update(sandbox, false, error);
}

bool network_sync(Sandbox *sandbox, GError **error) {
    return network_update(sandbox, true, error);
}

void network_add_variables(const Sandbox *sandbox, GPtrArray *env) {
    if (sandbox->network)
        trust_files_add_variables(sandbox, &sandbox->network->trust_files, env);
}

void network_tell(Sandbox *sandbox, const char *type, GVariant *body) {
    wire_send(sandbox->network ? sandbox->network->gateway : -1, type, 0, body, NULL);
}

void network_drain(Sandbox *sandbox) {
    for (int i = 0; sandbox->network && i < DRAIN_LIMIT && gateway_read(sandbox->network); i++)
        continue;
}

void network_flush(Sandbox *sandbox) {
    network_drain(sandbox);
    if (sandbox->network)
        egress_log_flush(sandbox->network->log);
}

void network_blocked(Sandbox *sandbox, GVariant *packet) {
    Network *network = sandbox->network;
    const char *text = dict_string(packet, "address");
    guint16 port = (guint16)dict_number(packet, "port");
    Address address;
    if (!network || !text || !address_parse(text, &address))
        return;
    g_autofree char *name = stand_in_name(network->names, &network->stand_ins, &address, NULL);
    if (!network->rules)
        network->rules = rules_in_force(sandbox);
    const Rules *rules = str_equal(dict_string(packet, "protocol"), "tcp") ? network->rules : NULL;
    const char *reason = !rules ? "protocol"
                         : name ? verdict_for_name(rules, name, port).reason
                         : range_contains(&network->stand_ins, &address)
                             ? "stand-in"
                             : verdict_for_address(rules, &address, false, port).reason;
    g_autoptr(GVariant) event = g_variant_ref_sink(
        dict_new("verdict", value_text("deny"), "reason", value_text(reason ? reason : "unlisted"), "host",
                 value_text(name ? name : text), "port", value_number(port), "protocol",
                 value_text(dict_string(packet, "protocol")), "mark", value_number(dict_number(packet, "mark")), NULL));
    egress_record(network->log, event);
    network->reported++;
    if (!network->recounting)
        fiber_spawn(recount_main, network_ref(network));
    network->recounting = true;
}

GPtrArray *network_sockets(Sandbox *sandbox, GVariant *connection) {
    if (!sandbox->network)
        return dicts_new();
    return backend_of(sandbox)->list_sockets(sandbox, connection);
}
