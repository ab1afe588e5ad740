#include "service/lifecycle/runtime.h"

#include "common/base/path.h"
#include "common/protocol/layout.h"
#include "service/backend/namespaces/cgroup.h"
#include "service/backend/namespaces/children.h"
#include "service/backend/namespaces/covers.h"
#include "service/backend/namespaces/guard-roots.h"
#include "service/backend/namespaces/guard.h"
#include "service/lifecycle/process.h"
#include "service/lifecycle/vacancy.h"
#include "service/net/network.h"
#include "service/net/ports.h"
#include "service/net/rules.h"
#include "service/net/trust-files.h"
#include "service/ops/risky.h"
#include "service/policy/admission.h"
#include "service/policy/policy.h"
#include "service/storage/tree.h"
#include "service/storage/volume.h"
#include "service/storage/writable-store.h"

#include <sys/stat.h>

#define MOUNT_PATIENCE (30 * SECONDS)

static void init_disconnect(Sandbox *sandbox) {
    g_autoptr(Link) init = g_steal_pointer(&sandbox->init);
    if (init)
        link_close(init);
}

static void run_folder_remove(const Sandbox *sandbox) {
    furniture_remove(sandbox);
    covers_tidy(sandbox);
    for (const char *const *name = STRV("gateway/socket", "gateway", "guard", "gitignore", "init", VACANCIES, "");
         *name; name++) {
        g_autofree char *path = g_build_filename(sandbox->units.run_folder, *name, NULL);
        (void)remove(path);
    }
}

void runtime_leave(Sandbox *sandbox) {
    network_stop(sandbox);
    guard_leave(sandbox);
    init_disconnect(sandbox);
    processes_abandon(sandbox);
    sandbox->spare = 0;
}

bool runtime_leave_if_dead(Sandbox *sandbox) {
    g_autoptr(Link) init = sandbox->init ? link_ref(sandbox->init) : NULL;
    if (init && !link_await_exit(init))
        return false;
    runtime_leave(sandbox);
    units_stop_guard(&sandbox->units);
    return true;
}

/* The folder is made before any unit and removed after the last. */
bool runtime_has_remains(const Sandbox *sandbox) {
    return !sandbox_is_up(sandbox) && !sandbox->prepared && access(sandbox->units.run_folder, F_OK) == 0;
}

bool runtime_end(Sandbox *sandbox, GError **error) {
    processes_await_leftovers(sandbox);
    if (!units_stop_commands(&sandbox->units, error))
        return false;
    processes_await(sandbox);
    if (!units_stop(&sandbox->units, error))
        return false;
    runtime_leave(sandbox);
    run_folder_remove(sandbox);
    return true;
}

GVariant *runtime_make_mounts(const Sandbox *sandbox, const Caller *caller, GVariant *shares, GVariant *others,
                              GPtrArray *mounts, GError **error) {
    g_autoptr(GVariant) user = dict_child(sandbox->record, "user");
    g_autoptr(GVariant) rest = g_variant_ref_sink(others ? others : dict_new(NULL));
    GVariant *request = dict_with(rest, "uid", value_number(sandbox->owner), "groups",
                                  caller->uid == sandbox->owner ? caller->groups : NULL, "user", user, "shares", shares,
                                  "policy", policy_for_workers(), NULL);
    Job job = {
        .name = "mount", .user = sandbox->owner, .request = request, .timeout = MOUNT_PATIENCE, .events = mounts};
    g_autoptr(GVariant) reply = workers_run(&job, error);
    return reply && writable_store_add(sandbox->owner, reply, error) ? g_steal_pointer(&reply) : NULL;
}

/* Each cache's own changes lie in the sandbox's folder, under a name that follows from its path. */
static GVariant *caches_collect(const Sandbox *sandbox, GVariant *plan) {
    g_autoptr(GPtrArray) planned = dict_children(plan, "caches");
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
    g_autoptr(GPtrArray) trees = dict_children(sandbox->record, "trees");
    g_autoptr(GPtrArray) views = dicts_new();
    for (unsigned i = 0; i < trees->len; i++) {
        const char *path = dict_string(trees->pdata[i], "path");
        g_autoptr(GVariant) view = g_variant_ref_sink(tree_view(sandbox, trees->pdata[i], false));
        dicts_add(views, dict_with(view, "disposable", value_flag(!sandbox_is_durable(sandbox)), NULL));
        for (unsigned j = shares->len; tree_is_project(trees->pdata[i]) && j-- > 0;)
            if (path_within(dict_string(shares->pdata[j], "path"), path))
                g_ptr_array_remove_index(shares, j);
    }
    return dicts_pack(views);
}

static GVariant *mounts_make(const Sandbox *sandbox, const Caller *caller, GVariant *extras, GPtrArray *mounts,
                             GError **error) {
    g_autoptr(GVariant) plan = dict_child(sandbox->record, "plan");
    g_autoptr(GPtrArray) shares = shares_in_force(sandbox);
    g_autoptr(GVariant) layered = tree_get(sandbox, "home");
    g_autofree char *inside = sandbox_home(sandbox);
    g_autofree char *home = g_build_filename(sandbox->folder, "home", NULL);
    g_autoptr(GPtrArray) stored = dicts_new();
    if (!layered)
        dicts_add(stored, dict_new("source", value_bytes(home), "path", value_bytes(inside), "writable",
                                   value_flag(true), "own", value_flag(true), NULL));
    if (!volumes_collect(sandbox, stored, error))
        return NULL;
    GVariant *others = dict_new("stored", dicts_pack(stored), "trees", trees_collect(sandbox, shares), "caches",
                                caches_collect(sandbox, plan), "survey", risky_request(sandbox), "extras", extras,
                                "system", value_flag(!dict_has(sandbox->record, "image")), NULL);
    return runtime_make_mounts(sandbox, caller, dicts_pack(shares), others, mounts, error);
}

static GVariant *plan_for_init(const Sandbox *sandbox, GPtrArray *files, const char *hostname, GVariant *made) {
    g_autoptr(GPtrArray) hidden = list_new();
    g_autoptr(GVariant) plan = dict_child(sandbox->record, "plan");
    g_autofree char *hosts = g_strdup_printf("127.0.0.1 localhost\n::1 localhost\n127.0.1.1 %s\n", hostname);
    g_autofree char *machine = g_strconcat(sandbox->id, sandbox->id, "\n", NULL);
    dicts_add(files, dict_new("path", value_bytes("/etc/hosts"), "text", value_bytes(hosts), NULL));
    dicts_add(files, dict_new("path", value_bytes("/etc/machine-id"), "text", value_bytes(machine), NULL));
    furniture_add_files(files);
    for (GVariant **from = (GVariant *[]){plan, made, NULL}; *from; from++) {
        g_auto(GStrv) paths = dict_strings(*from, "hide");
        for (char **path = paths; *path; path++)
            list_add(hidden, *path);
    }
    return dict_with(plan, "files", dicts_pack(files), "hide", value_bytes_list(list_strv(hidden)), NULL);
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
    /* In a frozen copy every inode is new, and git would read every file to find that nothing has changed. */
    g_autofree char *text =
        g_strconcat("[core]\n", sandbox_is_reviewed(sandbox) ? "\tcheckStat = minimal\n\ttrustctime = false\n" : "",
                    guarded ? "\texcludesFile = " GIT_HIDDEN_INSIDE "\n" : "", login_advice, NULL);
    dicts_add(files, dict_new("path", value_bytes(GIT_SANDBOX_CONFIG), "text", value_bytes(text), NULL));
}

Outline runtime_outline(const Sandbox *sandbox) {
    g_autoptr(GVariant) extras = admission_extras(sandbox);
    return (Outline){.limits = limits_of(sandbox),
                     .rules = g_variant_ref_sink(rules_describe(sandbox)),
                     .nested = dict_flag(extras, "nested"),
                     .image = dict_has(sandbox->record, "image"),
                     .guarded = guard_is_needed(sandbox)};
}

void outline_clear(Outline *outline) {
    g_clear_pointer(&outline->rules, g_variant_unref);
    g_clear_pointer(&outline->devices, g_strfreev);
}

typedef struct {
    Sandbox *sandbox;
    const Outline *outline;
    LinkHandler handler;
    GError *error;
} Preparation;

static const char *const *devices_of(const Outline *outline) {
    static const char *const none[] = {NULL};
    return outline->devices ? (const char *const *)outline->devices : none;
}

static void first_spare_main(void *data) {
    const Preparation *preparation = data;
    spare_park(preparation->sandbox, 0, devices_of(preparation->outline));
}

/* If this fails, the start tries again, and says why. */
static void guard_prepare_main(void *sandbox) {
    guard_prepare(sandbox, NULL);
}

bool runtime_prepare(Sandbox *sandbox, const Outline *outline, LinkHandler handler, GError **error) {
    if (!admission_limit_user(sandbox->owner, error))
        return false;
    if (mkdir(sandbox->units.run_folder, 0700) < 0 && errno != EEXIST)
        return error_errno(error, "cannot make %s", sandbox->units.run_folder);
    if (!units_start_init(&sandbox->units, &outline->limits, devices_of(outline), error) ||
        !(sandbox->init = link_open(sandbox, handler, error)))
        return error_prefix(error, "cannot start the sandbox's init: ");
    sandbox->prepared_limits = outline->limits;
    link_listen(sandbox->init);
    link_send(sandbox->init, "prepare",
              dict_new("uid", value_number(sandbox->owner), "nested", value_flag(outline->nested), "image",
                       value_flag(outline->image), NULL),
              NULL);
    Preparation preparation = {sandbox, outline};
    Aside parking = {0};
    if (!outline->image && spare_fits(&outline->limits))
        aside_begin(&parking, first_spare_main, &preparation);
    Aside guarding = {0};
    if (outline->guarded)
        aside_begin(&guarding, guard_prepare_main, sandbox);
    bool prepared = network_prepare(sandbox, outline->rules, error);
    aside_join(&parking);
    aside_join(&guarding);
    return prepared || error_prefix(error, "cannot set up the sandbox: ");
}

static void prepare_main(void *data) {
    Preparation *preparation = data;
    runtime_prepare(preparation->sandbox, preparation->outline, preparation->handler, &preparation->error);
}

bool plan_has_devices(GVariant *plan) {
    g_auto(GStrv) devices = dict_strings(plan, "device");
    return devices[0] || dict_flag(plan, "gpu");
}

/* One from the pool was made with a guess at the limits. */
static bool warmth_take(Sandbox *sandbox, const UnitLimits *limits, GError **error) {
    vacancy_end(sandbox);
    if (!link_is_open(sandbox->init))
        return runtime_end(sandbox, error);
    return admission_limit_user(sandbox->owner, error) &&
           (memcmp(limits, &sandbox->prepared_limits, sizeof *limits) == 0 ||
            units_set_limits(&sandbox->units, limits, error));
}

/* Starts the units while a worker makes the mounts, unless they need to know the devices that it finds. */
static GVariant *parts_gather(Sandbox *sandbox, const Caller *caller, GVariant *extras, GPtrArray *mounts,
                              LinkHandler handler, GError **error) {
    g_auto(Outline) outline = runtime_outline(sandbox);
    Preparation preparation = {sandbox, &outline, handler};
    Aside preparing = {0};
    if (sandbox->prepared && !warmth_take(sandbox, &outline.limits, error))
        return NULL;
    if (!sandbox->prepared && !plan_has_devices(extras))
        aside_begin(&preparing, prepare_main, &preparation);
    g_autoptr(GVariant) made = mounts_make(sandbox, caller, extras, mounts, error);
    aside_join(&preparing);
    g_autoptr(GError) failure = preparation.error;
    outline.devices = dict_strings(made, "device-numbers");
    bool ready = made && (!failure || error_move(error, &failure)) &&
                 (sandbox->prepared || runtime_prepare(sandbox, &outline, handler, error));
    return ready ? g_steal_pointer(&made) : NULL;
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

/* Init builds the root while the guard walks the shared folders. Returns init's reply. */
static Wire *init_confine(Sandbox *sandbox, GVariant *made, GVariant *extras, int lease, GError **error) {
    g_autoptr(GVariant) plan = dict_child(sandbox->record, "plan");
    g_autoptr(GPtrArray) files = dict_children(plan, "files");
    g_autoptr(GVariant) user = dict_child(made, "user");
    bool guarded = guard_is_needed(sandbox);
    if (guarded && !guard_furnish(sandbox, files, error))
        return NULL;
    Guarding guarding = {sandbox, user};
    Aside walking = {0};
    if (guarded)
        aside_begin(&walking, guard_begin_main, &guarding);
    else
        guard_dismiss(sandbox);
    git_settings_add(sandbox, guarded, files);
    /* A dot would make it a domain, and could shadow a real host. */
    g_autofree char *hostname = g_strdelimit(g_strdup(sandbox->name), "._", '-');
    g_auto(Fds) fds = {0};
    GVariant *request =
        dict_new("plan", plan_for_init(sandbox, files, hostname, made), "user", user, "hostname", value_text(hostname),
                 "lease", fds_copy(&fds, lease), "extras", extras, "guarded", value_flag(guarded), NULL);
    g_autoptr(Wire) reply = link_call(sandbox->init, "confine", request, &fds, error);
    aside_join(&walking);
    g_autoptr(Wire) begun = guarding.begun;
    g_autoptr(GError) failure = guarding.error;
    if (!reply)
        return NULL;
    if (failure) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return NULL;
    }
    return !guarded || guard_finish(sandbox, begun, error) ? g_steal_pointer(&reply) : NULL;
}

static bool runtime_build(Sandbox *sandbox, const Caller *caller, int lease, LinkHandler handler, GError **error) {
    g_autoptr(GPtrArray) mounts = g_ptr_array_new_with_free_func((GDestroyNotify)wire_free);
    g_autoptr(GVariant) extras = admission_extras(sandbox);
    g_autoptr(GVariant) made = parts_gather(sandbox, caller, extras, mounts, handler, error);
    g_auto(GStrv) devices = dict_strings(made, "device-numbers");
    if (!made || !limits_verify(sandbox, error))
        return false;
    for (unsigned i = 0; i < mounts->len; i++) {
        const Wire *mount = mounts->pdata[i];
        if (!link_send(sandbox->init, "mount", mount->body, &mount->fds))
            return error_errno(error, "cannot pass a mount to init");
    }
    /* Confinement comes last, so an init that says it is confined has all the rest as well. */
    g_autoptr(Wire) reply = network_start(sandbox, error) ? init_confine(sandbox, made, extras, lease, error) : NULL;
    if (!reply)
        return error_prefix(error, "cannot set up the sandbox: ");
    /* No command has run yet, so init's word still counts. */
    g_autoptr(GVariant) own = g_variant_lookup_value(reply->body, "own-mounts", G_VARIANT_TYPE("at"));
    g_autoptr(GVariant) survey = dict_child(made, "survey");
    sandbox_update(sandbox, "own-mounts", own, "workspace-mount", value_number(dict_number(made, "workspace-mount")),
                   "kept", value_flag(false), "device-numbers", value_texts((const char *const *)devices));
    risky_begin(sandbox, survey);
    if (!network_furnish(sandbox, error))
        return false;
    /* A host port that is taken must not keep the owner from their work; `ports` says what became of each. */
    return !(ports_any(sandbox) || furniture_is_needed(sandbox)) || network_inform(sandbox, error);
}

bool runtime_begin(Sandbox *sandbox, const Caller *caller, int lease, LinkHandler handler, GError **error) {
    if (runtime_has_remains(sandbox) && !runtime_end(sandbox, error))
        return error_prefix(error, "cannot clear away the sandbox's last run: ");
    if (runtime_build(sandbox, caller, lease, handler, error))
        return true;
    runtime_end(sandbox, NULL);
    runtime_leave(sandbox);
    return false;
}

bool runtime_adopt(Sandbox *sandbox, LinkHandler handler, bool *lease_ended, GError **error) {
    /* The old link stays until there is a new one, since a sandbox that is up always has its hold on init. */
    Link *init = link_open(sandbox, handler, error);
    if (!init)
        return false;
    init_disconnect(sandbox);
    sandbox->init = init;
    g_autoptr(Wire) hello = link_call(init, "hello", NULL, NULL, error);
    if (!hello)
        return false;
    if (!dict_flag(hello->body, "confined"))
        return error_set(error, ERROR_NOT_FOUND, "its start was interrupted");
    if (!sandbox->network && !network_start(sandbox, error))
        return false;
    guard_adopt(sandbox);
    processes_adopt(sandbox, hello->body);
    link_listen(sandbox->init);
    *lease_ended = dict_flag(hello->body, "lease-ended");
    g_autoptr(GError) failure = NULL;
    if (furniture_is_needed(sandbox) && !network_inform(sandbox, &failure))
        g_message("sandbox %s: %s", sandbox->id, failure->message);
    return true;
}
