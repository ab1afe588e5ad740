#include "service/lifecycle/runtime.h"

#include "common/protocol/layout.h"
#include "common/protocol/network.h"
#include "service/audit/programs.h"
#include "service/backend/guard/covers.h"
#include "service/backend/guard/guard.h"
#include "service/lifecycle/lifecycle.h"
#include "service/lifecycle/machine.h"
#include "service/lifecycle/orphans.h"
#include "service/lifecycle/process.h"
#include "service/lifecycle/risky.h"
#include "service/model/project.h"
#include "service/net/network.h"
#include "service/net/ports.h"
#include "service/net/rules.h"
#include "service/net/trust-files.h"
#include "service/policy/admission.h"
#include "service/policy/limits.h"
#include "service/policy/policy.h"
#include "service/storage/memories.h"
#include "service/storage/tree.h"
#include "service/storage/volume.h"
#include "service/storage/writable-store.h"

#include <sys/stat.h>

/* The lines for loopback come first, and a list of blocked hosts after them can be huge. */
#define HOSTS_READ 8192
#define MOUNT_PATIENCE (30 * SECONDS)

static void run_folder_remove(const Sandbox *sandbox) {
    trust_files_remove(sandbox);
    covers_tidy(sandbox);
    for (const char *const *name = STRV("gateway/socket", "gateway", "guard", "gitignore", "init", ORPHAN_KINDS, "");
         *name; name++) {
        g_autofree char *path = g_build_filename(sandbox->run_folder, *name, NULL);
        (void)remove(path);
    }
}

void runtime_leave(Sandbox *sandbox) {
    network_stop(sandbox);
    guard_leave(sandbox);
    backend_of(sandbox)->disconnect(sandbox);
    programs_end(sandbox);
    processes_abandon(sandbox);
}

bool runtime_leave_if_dead(Sandbox *sandbox) {
    if (!backend_of(sandbox)->await_exit(sandbox))
        return false;
    runtime_leave(sandbox);
    units_stop_guard(&sandbox->units);
    return true;
}

/* The folder is made before any unit and removed after the last. */
bool runtime_has_remains(const Sandbox *sandbox) {
    return !sandbox_is_up(sandbox) && !sandbox->prepared && access(sandbox->run_folder, F_OK) == 0;
}

bool runtime_end(Sandbox *sandbox, GError **error) {
    processes_await_leftovers(sandbox);
    if (!backend_of(sandbox)->stop_commands(sandbox, error))
        return false;
    processes_await(sandbox);
    if (!backend_of(sandbox)->stop(sandbox, error))
        return false;
    runtime_leave(sandbox);
    run_folder_remove(sandbox);
    return true;
}

GVariant *runtime_make_mounts(const Sandbox *sandbox, const Caller *caller, GPtrArray *shares, GVariant *others,
                              GPtrArray *mounts, GError **error) {
    g_autoptr(GVariant) user = g_variant_ref_sink(coded_encode(sandbox->record->user));
    g_autoptr(GVariant) rest = g_variant_ref_sink(others ? others : dict_new(NULL));
    GVariant *request = dict_with(rest, "uid", value_number(sandbox->owner), "groups",
                                  caller->uid == sandbox->owner ? caller->groups : NULL, "user", user, "shares",
                                  coded_list_encode(shares), "policy", policy_for_workers(), NULL);
    Job job = {
        .name = "mount", .user = sandbox->owner, .request = request, .timeout = MOUNT_PATIENCE, .events = mounts};
    g_autoptr(GVariant) reply = workers_run(&job, error);
    return reply && writable_store_add(sandbox->owner, reply, error) ? g_steal_pointer(&reply) : NULL;
}

/* Each cache's own changes lie in the sandbox's folder, under a name that follows from its path. */
static GVariant *caches_collect(const Sandbox *sandbox) {
    GPtrArray *planned = sandbox->record->plan->caches;
    g_autoptr(GPtrArray) caches = dicts_new();
    for (unsigned i = 0; i < planned->len; i++) {
        g_autofree char *hash =
            g_compute_checksum_for_string(G_CHECKSUM_SHA256, dict_string(planned->pdata[i], "path"), -1);
        g_autofree char *upper = g_strdup_printf("%s/caches/%.16s", sandbox->folder, hash);
        dicts_add(caches, dict_with(planned->pdata[i], "upper", value_bytes(upper), "disposable",
                                    value_flag(!sandbox_is_durable(sandbox)), NULL));
    }
    return dicts_pack(caches);
}

/* A reviewed tree takes the place of the host's folder, and of every share below that. */
static GVariant *trees_collect(const Sandbox *sandbox, GPtrArray *shares) {
    GPtrArray *trees = sandbox->record->trees;
    g_autoptr(GPtrArray) views = dicts_new();
    for (unsigned i = 0; i < trees->len; i++) {
        const Tree *tree = trees->pdata[i];
        g_autoptr(GVariant) view = g_variant_ref_sink(tree_view(sandbox, tree, false));
        dicts_add(views, dict_with(view, "disposable", value_flag(!sandbox_is_durable(sandbox)), NULL));
    }
    for (unsigned i = shares->len; i-- > 0;)
        if (trees_cover(trees, ((const Share *)shares->pdata[i])->path))
            g_ptr_array_remove_index(shares, i);
    return dicts_pack(views);
}

static GVariant *mounts_make(const Sandbox *sandbox, const Caller *caller, GVariant *extras, GPtrArray *mounts,
                             GError **error) {

    g_autoptr(GPtrArray) shares = shares_in_force(sandbox);
    const Tree *layered = record_tree(sandbox->record, "home");
    const char *inside = sandbox_home(sandbox);
    g_autofree char *home = g_build_filename(sandbox->folder, "home", NULL);
    g_autoptr(GPtrArray) stored = dicts_new();
    if (!layered)
        dicts_add(stored, dict_new("source", value_bytes(home), "path", value_bytes(inside), "writable",
                                   value_flag(true), "own", value_flag(true), NULL));
    if (!volumes_collect(sandbox->owner, sandbox->record->plan, stored, error))
        return NULL;
    GVariant *others = dict_new("stored", dicts_pack(stored), "trees", trees_collect(sandbox, shares), "caches",
                                caches_collect(sandbox), "survey", risky_request(sandbox), "extras", extras, "system",
                                value_flag(!sandbox->record->image), NULL);
    return runtime_make_mounts(sandbox, caller, shares, others, mounts, error);
}

/* Debian's hosts file does, and Ubuntu's doesn't. That decides where a server that listens on localhost is found. */
static bool localhost_has_ipv6(void) {
    char start[HOSTS_READ] = "";
    auto_fd int hosts = open("/etc/hosts", O_RDONLY | O_CLOEXEC);
    if (hosts < 0 || read(hosts, start, sizeof start - 1) < 0)
        return false;
    return g_regex_match_simple("^[ \\t]*::1[ \\t]([^#\\n]*[ \\t])?localhost([\\s#]|$)", start,
                                G_REGEX_MULTILINE | G_REGEX_RAW, 0);
}

/* Takes files. */
static GVariant *plan_for_init(const Sandbox *sandbox, GPtrArray *files, const char *hostname, GVariant *made) {
    g_autoptr(Plan) plan = coded_copy(sandbox->record->plan);
    g_autofree char *hosts =
        g_strdup_printf("127.0.0.1 localhost\n::1 %sip6-localhost ip6-loopback\n" NETWORK_HOSTNAME_ADDRESS " %s\n",
                        localhost_has_ipv6() ? "localhost " : "", hostname);
    g_autofree char *machine = g_strconcat(sandbox->id, sandbox->id, "\n", NULL);
    list_take(&plan->files, files);
    dicts_add(files, dict_new("path", value_bytes("/etc/hosts"), "text", value_bytes(hosts), NULL));
    /* Without it, a lookup of localhost gives only the first of its addresses. */
    dicts_add(files, dict_new("path", value_bytes("/etc/host.conf"), "text", value_bytes("multi on\n"), NULL));
    dicts_add(files, dict_new("path", value_bytes("/etc/machine-id"), "text", value_bytes(machine), NULL));
    trust_files_include(files);
    g_auto(GStrv) hidden = dict_strings(made, "hide");
    for (char **path = hidden; *path; path++)
        list_add(plan->hide, *path);
    return coded_encode(plan);
}

/* Git asks this when a remote wants a login. A lent secret takes its place. */
static const char login_advice[] =
    "[credential]\n\thelper = \"!f() { [ $1 = get ] && ! git config --global --get-regexp ^credential >/dev/null || "
    "exit 0; "
    "host=$(sed -n s/^host=//p); [ \\\"$host\\\" = github.com ] && name=github option= || name=git option=\\\" --host "
    "$host\\\"; "
    "echo \\\"sandboxd: $host wants a login, and yours stays outside. To lend it, run there: sandboxctl secret set "
    "$name$option, and add --secret $name\\\" >&2; }; f\"\n";

static void git_settings_add(const Sandbox *sandbox, bool guarded, GPtrArray *files) {
    /* In a frozen copy every inode is new, and gVisor makes up their numbers. Git would read every file to find that
     * nothing has changed. */
    bool new_inodes = sandbox_is_reviewed(sandbox) || plan_isolation(sandbox->record->plan) == ISOLATION_GVISOR;
    g_autofree char *text = g_strconcat("[core]\n", new_inodes ? "\tcheckStat = minimal\n\ttrustctime = false\n" : "",
                                        guarded ? "\texcludesFile = " GIT_HIDDEN_INSIDE "\n" : "", login_advice, NULL);
    dicts_add(files, dict_new("path", value_bytes(GIT_SANDBOX_CONFIG), "text", value_bytes(text), NULL));
}

Outline runtime_outline(const Sandbox *sandbox) {
    g_autoptr(GVariant) extras = admission_extras(sandbox);
    return (Outline){.limits = limits_of(sandbox),
                     .rules = g_variant_ref_sink(rules_describe(sandbox)),
                     .nested = dict_flag(extras, "nested"),
                     .image = sandbox->record->image != NULL,
                     .guarded = guard_is_needed(sandbox),
                     .inspects = sandbox_inspects(sandbox)};
}

void outline_clear(Outline *outline) {
    g_clear_pointer(&outline->rules, g_variant_unref);
    g_clear_pointer(&outline->devices, g_strfreev);
}

typedef struct {
    Sandbox *sandbox;
    const Outline *outline;
    const BackendListener *listener;
    GError *error;
} Preparation;

typedef struct {
    Sandbox *sandbox;
    const BackendSetup *setup;
} Warming;

static void warm_up_main(void *data) {
    const Warming *warming = data;
    backend_of(warming->sandbox)->warm_up(warming->sandbox, warming->setup);
}

/* If this fails, the start tries again, and says why. */
static void guard_prepare_main(void *sandbox) {
    guard_prepare(sandbox, NULL);
}

static void trust_prepare_main(void *sandbox) {
    trust_files_prepare(sandbox);
}

bool runtime_prepare(Sandbox *sandbox, const Outline *outline, const BackendListener *listener, GError **error) {
    if (!admission_limit_user(sandbox->owner, error))
        return false;
    if (mkdir(sandbox->run_folder, 0700) < 0 && errno != EEXIST)
        return error_errno(error, "cannot make %s", sandbox->run_folder);
    const char *const no_devices[] = {NULL};
    BackendSetup setup = {outline->limits, outline->devices ? (const char *const *)outline->devices : no_devices,
                          outline->nested, outline->image};
    if (!backend_of(sandbox)->prepare(sandbox, &setup, listener, error))
        return false;

    Subtask warming = {0};
    subtask_begin(&warming, warm_up_main, &(Warming){sandbox, &setup});
    Subtask guarding = {0};
    if (outline->guarded)
        subtask_begin(&guarding, guard_prepare_main, sandbox);
    Subtask trusting = {0};
    if (outline->inspects)
        subtask_begin(&trusting, trust_prepare_main, sandbox);
    bool prepared = network_prepare(sandbox, outline->rules, error);
    subtask_join(&trusting);
    subtask_join(&warming);
    subtask_join(&guarding);
    if (!prepared)
        return error_prefix(error, "cannot set up the sandbox: ");
    return true;
}

static void prepare_main(void *data) {
    Preparation *preparation = data;
    runtime_prepare(preparation->sandbox, preparation->outline, preparation->listener, &preparation->error);
}

/* One from the pool was made with a guess at the limits. */
static bool warm_adjust(Sandbox *sandbox, const UnitLimits *limits, GError **error) {
    orphan_unmark(sandbox, ORPHAN_WARM);
    bool has_exited = backend_of(sandbox)->contact(sandbox) != CONTACT_OPEN;
    /* A new start would lose the standby's mark along with the run folder. */
    if (has_exited && sandbox->is_standby)
        return error_set(error, ERROR_FAILED, "its init has exited");
    if (has_exited)
        return runtime_end(sandbox, error);
    if (!admission_limit_user(sandbox->owner, error))
        return false;
    return backend_of(sandbox)->set_limits(sandbox, limits, error);
}

/* Starts the units while a worker makes the mounts, unless they need to know the devices that it finds. */
static GVariant *parts_gather(Sandbox *sandbox, const Caller *caller, GVariant *extras, GPtrArray *mounts,
                              const BackendListener *listener, GError **error) {
    g_auto(Outline) outline = runtime_outline(sandbox);
    Preparation preparation = {sandbox, &outline, listener};
    Subtask preparing = {0};
    if (sandbox->prepared && !warm_adjust(sandbox, &outline.limits, error))
        return NULL;
    g_auto(GStrv) devices = dict_strings(extras, "device");
    if (!sandbox->prepared && !devices[0] && !dict_flag(extras, "gpu"))
        subtask_begin(&preparing, prepare_main, &preparation);
    g_autoptr(GVariant) made = mounts_make(sandbox, caller, extras, mounts, error);
    subtask_join(&preparing);
    g_autoptr(GError) failure = preparation.error;
    outline.devices = dict_strings(made, "device-numbers");
    if (!made)
        return NULL;
    if (failure) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return NULL;
    }
    if (!sandbox->prepared && !runtime_prepare(sandbox, &outline, listener, error))
        return NULL;
    return g_steal_pointer(&made);
}

typedef struct {
    Sandbox *sandbox;
    GVariant *user;
    Wire *begun;
    GError *error;
} Guarding;

static void guard_begin_main(void *data) {
    Guarding *guarding = data;
    guarding->begun = guard_begin(guarding->sandbox, guarding->user, &guarding->error);
}

/* The back end builds the root while the guard walks the shared folders. */
static bool runtime_confine(Sandbox *sandbox, GVariant *made, GVariant *extras, int lease, GError **error) {
    g_autoptr(GPtrArray) files = dicts_copy(sandbox->record->plan->files);
    g_autoptr(GVariant) user = dict_child(made, "user");
    bool guarded = guard_is_needed(sandbox);
    if (guarded && !guard_add_ignore_file(sandbox, files, error))
        return false;
    Guarding guarding = {sandbox, user};
    Subtask walking = {0};
    if (guarded)
        subtask_begin(&walking, guard_begin_main, &guarding);
    else
        guard_dismiss(sandbox);

    git_settings_add(sandbox, guarded, files);
    g_autofree char *hostname = network_hostname(sandbox);
    g_autoptr(GVariant) plan = g_variant_ref_sink(plan_for_init(sandbox, g_steal_pointer(&files), hostname, made));
    BackendLaunch launch = {plan, user, extras, hostname, lease, guarded};
    bool started = backend_of(sandbox)->start(sandbox, &launch, error);
    subtask_join(&walking);

    g_autoptr(Wire) begun = guarding.begun;
    g_autoptr(GError) failure = guarding.error;
    if (!started)
        return false;
    if (failure)
        return error_move(error, &failure);
    if (guarded)
        return guard_finish(sandbox, begun, error);
    return true;
}

/* To the guard, a guest is a command that never ends. */
static bool runtime_boot(Sandbox *sandbox, GVariant *extras, bool *again, GError **error) {
    if (!backend_of(sandbox)->boot)
        return true;
    if (!guard_follow_shares(sandbox, NULL, error) || !machine_start(sandbox, extras, again, error))
        return false;
    network_forward_host_ports(sandbox);
    return true;
}

static bool runtime_build(Sandbox *sandbox, const Caller *caller, int lease, const BackendListener *listener,
                          bool *again, GError **error) {
    g_autoptr(GPtrArray) mounts = g_ptr_array_new_with_free_func((GDestroyNotify)wire_free);
    g_autoptr(GVariant) extras = admission_extras(sandbox);
    g_autoptr(GVariant) made = parts_gather(sandbox, caller, extras, mounts, listener, error);
    g_auto(GStrv) devices = dict_strings(made, "device-numbers");
    if (!made || !limits_verify(sandbox, error))
        return false;
    programs_begin(sandbox);
    for (unsigned i = 0; i < mounts->len; i++) {
        const Wire *mount = mounts->pdata[i];
        if (!backend_of(sandbox)->add_mount(sandbox, mount->body, &mount->fds, error))
            return false;
    }
    if (sandbox->record->memory && !memory_restore_companions(sandbox, error))
        return false;
    /* Confinement comes last, so a sandbox that says it is confined has all the rest as well. */
    if (!network_start(sandbox, sandbox_wake, error) || !runtime_confine(sandbox, made, extras, lease, error))
        return error_prefix(error, "cannot set up the sandbox: ");

    g_autoptr(GVariant) survey = dict_child(made, "survey");
    sandbox->record->workspace_mount = dict_number(made, "workspace-mount");
    sandbox->record->kept = false;
    list_take(&sandbox->record->device_numbers, list_from((const char *const *)devices));
    risky_begin(sandbox, survey);
    if (!network_install_trust(sandbox, error) || !runtime_boot(sandbox, extras, again, error))
        return false;
    /* A host port that is taken must not keep the owner from their work; `ports` says what became of each. */
    if (!(ports_any(sandbox) || trust_files_are_needed(sandbox)))
        return true;
    return network_inform(sandbox, error);
}

bool runtime_begin(Sandbox *sandbox, const Caller *caller, int lease, const BackendListener *listener, GError **error) {
    if (!sandbox->is_standby && runtime_has_remains(sandbox) && !runtime_end(sandbox, error))
        return error_prefix(error, "cannot clear away the sandbox's last run: ");
    for (;;) {
        g_autoptr(GError) failure = NULL;
        bool again = false;
        if (runtime_build(sandbox, caller, lease, listener, &again, &failure))
            return true;
        bool ended = runtime_end(sandbox, NULL);
        runtime_leave(sandbox);
        if (!again || !ended)
            return error_move(error, &failure);
        g_message("sandbox %s: booting after all: %s", sandbox->id, failure->message);
    }
}

bool runtime_adopt(Sandbox *sandbox, const BackendListener *listener, bool *lease_ended, GError **error) {
    if (sandbox->record->memory)
        return error_set(error, ERROR_NOT_FOUND, "its suspend was interrupted, after its memory had been saved");
    g_autoptr(GVariant) found = backend_of(sandbox)->adopt(sandbox, listener, error);
    if (!found)
        return false;
    if (!sandbox->network && !network_start(sandbox, sandbox_wake, error))
        return false;
    guard_adopt(sandbox);
    g_autoptr(GPtrArray) commands = dict_children(found, "commands");
    processes_adopt(sandbox, commands, dict_number(found, "last-id"));
    programs_adopt(sandbox);
    backend_of(sandbox)->listen(sandbox);
    *lease_ended = dict_flag(found, "lease-ended");
    g_autoptr(GError) failure = NULL;
    if (trust_files_are_needed(sandbox) && !network_inform(sandbox, &failure))
        g_message("sandbox %s: %s", sandbox->id, failure->message);
    return true;
}
