#include "units/transient.h"

#include "common/protocol/network.h"
#include "common/protocol/vm.h"
#include "units/systemd.h"

#include <linux/capability.h>
#include <signal.h>

/* To open its queues and its store, and to become the owner. */
#define GUARD_CAPABILITIES                                                                                             \
    ((guint64)(CAP_TO_MASK(CAP_SYS_ADMIN) | CAP_TO_MASK(CAP_CHOWN) | CAP_TO_MASK(CAP_DAC_READ_SEARCH) |                \
               CAP_TO_MASK(CAP_SETUID) | CAP_TO_MASK(CAP_SETGID) | CAP_TO_MASK(CAP_SETPCAP)))
#define STOP_GRACE (10 * SECONDS)
/* A guest gives its commands the same, and then writes out its caches. */
#define MACHINE_STOP_GRACE (40 * SECONDS)
/* For a call that got lost, as when the daemon died just then. */
#define TIMER_RETRY (60 * SECONDS)

void unit_names_init(UnitNames *names, uid_t uid, const char *id) {
    *names = (UnitNames){
        .slice = g_strdup_printf("sandbox-%u-%s.slice", uid, id),
        .work_slice = g_strdup_printf("sandbox-%u-%s-work.slice", uid, id),
        .service = g_strdup_printf("sandbox-%s.service", id),
        .guard_service = g_strdup_printf("sandbox-%s-guard.service", id),
        .gateway_socket = g_strdup_printf("sandbox-%s-gateway.socket", id),
        .gateway_service = g_strdup_printf("sandbox-%s-gateway.service", id),
        .run_folder = g_strdup_printf(RUN_FOLDER "/%s", id),
        .id = id,
        .uid = uid,
    };
}

void unit_names_clear(UnitNames *names) {
    g_free(names->slice);
    g_free(names->work_slice);
    g_free(names->service);
    g_free(names->guard_service);
    g_free(names->gateway_socket);
    g_free(names->gateway_service);
    g_free(names->run_folder);
}

char *unit_scope_name(const UnitNames *names, guint64 process) {
    if (process == VM_SPARE_ID)
        return g_strdup_printf("sandbox-%s-vm.scope", names->id);
    return g_strdup_printf("sandbox-%s-%" G_GUINT64_FORMAT ".scope", names->id, process);
}

static void properties_add_command(Properties *properties, const char *const *argv) {
    properties_add(properties, "ExecStart", "@a(sasb)", g_variant_new_parsed("[(%s, %^as, false)]", argv[0], argv));
}

static void properties_add_list(Properties *properties, const char *name, const char *const *items) {
    properties_add(properties, name, "^as", items);
}

/* Keeps systemd's lines about each start and stop out of the journal, but not those about a failure. What the unit
 * itself prints counts as a warning, and is limited. Scopes, slices and timers take none of these properties. */
static const char quiet_logging[] = "{'LogLevelMax': <5>, 'SyslogLevel': <4>, 'LogRateLimitIntervalUSec': <@t "
                                    "3600000000>, 'LogRateLimitBurst': <@u 100>}";

/* The first layer of confinement. Init builds the second inside it, and every command inherits both. */
static const char init_confinement[] =
    "{'Type': <'forking'>, 'ProtectHome': <'tmpfs'>, 'ProtectSystem': <'strict'>, 'PrivateNetwork': <true>,"
    " 'PrivateIPC': <true>, 'PrivateDevices': <true>, 'NoNewPrivileges': <true>, 'KeyringMode': <'private'>,"
    " 'LimitNOFILESoft': <@t 16384>, 'TimeoutStartUSec': <@t 60000000>, 'TimeoutStopUSec': <@t 5000000>,"
    " 'OOMPolicy': <'continue'>, 'TasksMax': <@t 1024>}";

/* The limits by which programs size their heaps and thread pools. */
static void properties_add_sizes(Properties *unit, const UnitLimits *limits) {
    properties_add(unit, "MemoryMax", "t", limits->memory);
    properties_add(unit, "CPUQuotaPerSecUSec", "t",
                   limits->cpu_percent == G_MAXUINT64 ? G_MAXUINT64 : limits->cpu_percent * (SECONDS / 100));
}

static void properties_add_limits(Properties *slice, const UnitLimits *limits) {
    properties_add_sizes(slice, limits);
    /* Otherwise the limit would only push the rest into swap, and slow the whole machine down. */
    properties_add(slice, "MemorySwapMax", "t", limits->memory == G_MAXUINT64 ? G_MAXUINT64 : (guint64)0);
    properties_add(slice, "TasksMax", "t", limits->tasks);
}

bool units_set_limits(const UnitNames *names, const UnitLimits *limits, GError **error) {
    g_autoptr(Properties) slice = g_variant_builder_new(G_VARIANT_TYPE("a(sv)"));
    properties_add_limits(slice, limits);
    return systemd_set(names->work_slice, slice, error);
}

bool units_set_scope_limits(const char *name, const UnitLimits *limits, GError **error) {
    g_autoptr(Properties) scope = g_variant_builder_new(G_VARIANT_TYPE("a(sv)"));
    properties_add_sizes(scope, limits);
    return systemd_set(name, scope, error);
}

bool units_set_user_limits(uid_t uid, const UnitLimits *limits, GError **error) {
    g_autofree char *name = g_strdup_printf("sandbox-%u.slice", uid);
    /* systemd keeps them there until the next boot, so they must also be taken back. */
    g_autofree char *earlier = g_strdup_printf("/run/systemd/system.control/%s.d", name);
    g_autoptr(Properties) slice = g_variant_builder_new(G_VARIANT_TYPE("a(sv)"));
    if (limits->memory == G_MAXUINT64 && limits->tasks == G_MAXUINT64 && access(earlier, F_OK) < 0)
        return true;
    properties_add_limits(slice, limits);
    return systemd_set(name, slice, error);
}

/* For the gateway and the timers' calls. */
static const char common_confinement[] =
    "{'ProtectHome': <'yes'>, 'PrivateDevices': <true>, 'PrivateIPC': <true>, 'ProtectProc': <'invisible'>,"
    " 'ProtectKernelTunables': <true>, 'ProtectKernelModules': <true>, 'ProtectKernelLogs': <true>,"
    " 'ProtectControlGroups': <true>, 'LockPersonality': <true>, 'MemoryDenyWriteExecute': <true>,"
    " 'RestrictRealtime': <true>, 'RestrictNamespaces': <@t 0>, 'CapabilityBoundingSet': <@t 0>,"
    " 'SystemCallArchitectures': <['native']>, 'SystemCallFilter': <(true, ['@system-service'])>}";

static void properties_add_time(Properties *timer, gint64 time) {
    g_autoptr(GDateTime) second = g_date_time_new_from_unix_utc((time + SECONDS - 1) / SECONDS);
    g_autofree char *calendar = g_date_time_format(second, "%Y-%m-%d %H:%M:%S UTC");
    properties_add(timer, "TimersCalendar", "@a(ss)", g_variant_new_parsed("[('OnCalendar', %s)]", calendar));
}

bool units_set_timer(const UnitNames *names, const char *action, gint64 time, GError **error) {
    g_autofree char *name = g_strdup_printf("sandbox-%s-%s.timer", names->id, action);
    g_autofree char *service = g_strdup_printf("sandbox-%s-%s.service", names->id, action);
    g_autofree char *object = g_strconcat(BUS_MANAGER_PATH "/sandbox/", names->id, NULL);
    /* The service may still be running from the call that led here, and its name must be free. */
    if (!systemd_stop(name, error) || !systemd_stop(service, error))
        return false;
    if (time == 0)
        return true;
    /* A calendar time, because a countdown starts over at each daemon-reload, and stands still during a suspend. */
    g_autoptr(Properties) timer = properties_new("Sandbox timer");
    properties_add_time(timer, time);
    properties_add_time(timer, time + TIMER_RETRY);
    properties_add_fixed(timer, "{'AccuracyUSec': <@t 200000>, 'DefaultDependencies': <false>}");
    g_autoptr(Properties) call = properties_new("Sandbox timer check");
    properties_add_fixed(call, common_confinement);
    properties_add_fixed(call, quiet_logging);
    properties_add_fixed(call, "{'NoNewPrivileges': <true>, 'ProtectSystem': <'strict'>, 'PrivateNetwork': <true>,"
                               " 'RestrictAddressFamilies': <(true, ['AF_UNIX'])>}");
    properties_add_command(call, STRV(BUSCTL_PATH, "call", BUS_NAME, object, BUS_SANDBOX, "CheckTimers", "a{sv}", "0"));
    return systemd_start(name, timer, service, call, error);
}

static void properties_add_devices(Properties *unit, const char *const *devices) {
    properties_add(unit, "DevicePolicy", "s", "closed");
    for (; *devices; devices++)
        properties_add(unit, "DeviceAllow", "@a(ss)", g_variant_new_parsed("[(%s, 'rw')]", *devices));
}

bool units_start_init(const UnitNames *names, const UnitLimits *limits, const char *const *devices, GError **error) {
    g_autofree char *socket = g_build_filename(names->run_folder, "init", NULL);
    g_autoptr(Properties) service = properties_new("Sandbox");
    properties_add_fixed(service, init_confinement);
    properties_add_fixed(service, quiet_logging);
    properties_add_command(service, STRV(LIBEXEC_FOLDER "/sandbox-init", socket, names->work_slice));
    properties_add(service, "Slice", "s", names->slice);
    properties_add_list(service, "ReadWritePaths", STRV(names->run_folder));
    properties_add_list(service, "Wants", STRV(names->work_slice));
    /* At shutdown, sandboxes stop while the daemon can still record it. Init needs the slice's control group. */
    properties_add_list(service, "After", STRV("sandboxd.service", names->work_slice));

    g_autoptr(Properties) work = properties_new("Sandbox commands");
    properties_add_devices(work, devices);
    properties_add_limits(work, limits);
    return systemd_start(names->service, service, names->work_slice, work, error);
}

/* It needs the host's mount namespace, to tell the host's opens from the sandbox's. The host's programs wait for it, so
 * it is the last that the kernel kills for memory. */
static const char guard_confinement[] =
    "{'NoNewPrivileges': <true>, 'LockPersonality': <true>, 'MemoryDenyWriteExecute': <true>, 'RestrictRealtime': "
    "<true>,"
    " 'RestrictNamespaces': <@t 0>, 'RestrictAddressFamilies': <(true, ['AF_UNIX'])>, 'DevicePolicy': <'closed'>,"
    " 'SystemCallArchitectures': <['native']>,"
    " 'SystemCallFilter': <(true, ['@system-service', 'fanotify_init', 'fanotify_mark'])>,"
    " 'StandardOutput': <'journal'>, 'OOMScoreAdjust': <-900>, 'TasksMax': <@t 8>, 'MemoryMax': <@t 1073741824>,"
    " 'LimitNOFILE': <@t 65536>,"
    " 'LimitNOFILESoft': <@t 65536>, 'TimeoutStopUSec': <@t 10000000>}";

bool units_start_guard(const UnitNames *names, int listener, GError **error) {
    g_autoptr(Properties) service = properties_new("Sandbox guard");
    properties_add_fixed(service, guard_confinement);
    properties_add_fixed(service, quiet_logging);
    properties_add_command(service, STRV(LIBEXEC_FOLDER "/sandbox-guard"));
    properties_add(service, "CapabilityBoundingSet", "t", GUARD_CAPABILITIES);
    properties_add(service, "Slice", "s", names->slice);
    /* So that it stops last. */
    properties_add_list(service, "Before", STRV(names->service));
    return systemd_start_with_input(names->guard_service, service, listener, error);
}

void units_stop_guard(const UnitNames *names) {
    systemd_stop(names->guard_service, NULL);
}

static const char gateway_confinement[] =
    "{'DynamicUser': <true>,"
    " 'RestrictAddressFamilies': <(true, ['AF_UNIX', 'AF_INET', 'AF_INET6', 'AF_NETLINK'])>,"
    " 'LimitNOFILESoft': <@t 16384>, 'LimitFSIZE': <@t 8388608>, 'LimitFSIZESoft': <@t 8388608>,"
    " 'TasksMax': <@t 64>, 'TimeoutStopUSec': <@t 2000000>,"
    /* With a start limit, a gateway that keeps exiting would fail its socket for good. */
    " 'Restart': <'always'>, 'RestartUSec': <@t 200000>, 'StartLimitIntervalUSec': <@t 0>}";

bool units_start_gateway(const UnitNames *names, int netns, bool ipv6, GError **error) {
    /* Never /proc/PID of a process in the sandbox, whose number may be another's by the time systemd opens it. */
    g_autofree char *netns_path = g_strdup_printf("/proc/%d/fd/%d", getpid(), netns);
    g_autofree char *folder = g_build_filename(names->run_folder, "gateway", NULL);
    g_autoptr(Properties) socket = properties_new("Sandbox gateway sockets");
    properties_add_fixed(socket, "{'TriggerLimitIntervalUSec': <@t 0>, 'Listen': <[('Datagram', '" NETWORK_DNS_ADDRESS
                                 ":53'), ('Stream', '" NETWORK_DNS_ADDRESS
                                 ":53'), ('Stream', '127.0.0.1:" G_STRINGIFY(NETWORK_RELAY_PORT) "')]>}");
    if (ipv6)
        properties_add_fixed(socket, "{'Listen': <[('Stream', '[::1]:" G_STRINGIFY(NETWORK_RELAY_PORT) "')]>}");
    properties_add(socket, "NetworkNamespacePath", "s", netns_path);

    g_autoptr(Properties) service = properties_new("Sandbox gateway");
    properties_add_fixed(service, common_confinement);
    properties_add_fixed(service, gateway_confinement);
    properties_add_command(service, STRV(LIBEXEC_FOLDER "/sandbox-gateway"));
    properties_add(service, "BindReadOnlyPaths", "@a(ssbt)",
                   g_variant_new_parsed("[(%s, %s, false, @t 0)]", folder, GATEWAY_FOLDER));
    Properties *both[] = {socket, service};
    for (size_t i = 0; i < G_N_ELEMENTS(both); i++) {
        properties_add_fixed(both[i], quiet_logging);
        properties_add(both[i], "Slice", "s", names->slice);
        properties_add_list(both[i], "BindsTo", STRV(names->service));
        properties_add_list(both[i], "After", STRV(names->service));
    }
    /* By default a socket comes before sockets.target, which everything it is ordered after waits for. */
    properties_add(socket, "DefaultDependencies", "b", false);
    return systemd_start(names->gateway_socket, socket, names->gateway_service, service, error);
}

static Properties *scope_new(const char *description, const char *slice, pid_t pid) {
    Properties *scope = properties_new(description);
    properties_add(scope, "Slice", "s", slice);
    properties_add(scope, "PIDs", "@au", g_variant_new_parsed("[%u]", (guint32)pid));
    return scope;
}

bool units_start_scope(const UnitNames *names, const char *name, pid_t pid, const ScopeSetup *setup, GError **error) {
    g_autoptr(Properties) scope =
        scope_new(setup->machine ? "Sandbox virtual machine" : "Sandbox command", names->work_slice, pid);
    /* A scope inherits none of the service's control group settings. */
    properties_add_devices(scope, setup->devices);
    /* The slice enforces these. But Java, Node and Go read only their own group's. */
    if (setup->limits)
        properties_add_sizes(scope, setup->limits);
    properties_add(scope, "OOMPolicy", "s", "continue");
    properties_add(scope, "TimeoutStopUSec", "t", (guint64)(setup->machine ? MACHINE_STOP_GRACE : STOP_GRACE));
    if (setup->machine)
        properties_add(scope, "KillSignal", "i", VM_STOP_SIGNAL);
    /* An interactive shell ignores SIGTERM. */
    properties_add(scope, "SendSIGHUP", "b", setup->terminal);
    properties_add_list(scope, "After", STRV(names->service));
    return systemd_start(name, scope, NULL, NULL, error);
}

bool units_start_worker_scope(uid_t uid, const char *name, pid_t pid, bool lasting, GError **error) {
    g_autofree char *slice = g_strdup_printf("sandbox-%u.slice", uid);
    g_autoptr(Properties) scope = scope_new(lasting ? "Sandbox job" : "Sandbox settings query", slice, pid);
    properties_add_fixed(scope,
                         "{'TimeoutStopUSec': <@t 1000000>, 'TasksMax': <@t 256>, 'MemoryMax': <@t 2147483648>}");
    if (!lasting)
        properties_add_fixed(scope, "{'RuntimeMaxUSec': <@t 60000000>}");
    return systemd_start(name, scope, NULL, NULL, error);
}

bool units_stop_commands(const UnitNames *names, GError **error) {
    return systemd_stop(names->work_slice, error);
}

bool units_stop(const UnitNames *names, GError **error) {
    return systemd_stop(names->slice, error);
}
