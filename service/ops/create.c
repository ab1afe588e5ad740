#include "service/ops/create.h"

#include "common/base/text.h"
#include "common/protocol/layout.h"
#include "service/backend/guard/guard.h"
#include "service/lifecycle/lifecycle.h"
#include "service/lifecycle/pool.h"
#include "service/lifecycle/risky.h"
#include "service/lifecycle/services.h"
#include "service/model/audit.h"
#include "service/model/rules.h"
#include "service/model/store.h"
#include "service/net/network.h"
#include "service/net/ports.h"
#include "service/net/rules.h"
#include "service/ops/agreement.h"
#include "service/ops/copies.h"
#include "service/ops/image-roots.h"
#include "service/ops/isolate.h"
#include "service/ops/planner.h"
#include "service/ops/prepare.h"
#include "service/ops/reconfigure.h"
#include "service/ops/replan.h"
#include "service/ops/standby.h"
#include "service/policy/admission.h"
#include "service/policy/limits.h"
#include "service/policy/policy.h"
#include "service/policy/turns.h"
#include "service/secrets/lending.h"
#include "service/storage/checkpoint.h"
#include "service/storage/disk.h"
#include "service/storage/layers.h"

G_STATIC_ASSERT(RULES_LIMIT == SHARES_LIMIT);

static bool options_check(GVariant *options, GError **error) {
    const char *name = dict_string(options, "name");
    const char *template = dict_string(options, "template");
    g_auto(GStrv) env = dict_strings(options, "env");
    Mode mode = MODE_NONE;
    if (dict_flag(options, "review") && dict_flag(options, "read-only-workspace"))
        return error_set(error, ERROR_INVALID, "--review and --read-only-workspace contradict each other");
    if (dict_flag(options, "no-workspace") && project_option_find(options))
        return error_set(error, ERROR_INVALID, "--%s needs a project, and --no-workspace gives it none: leave one out",
                         project_option_find(options));
    g_autoptr(GPtrArray) labels = labels_given(options, error);
    if (!labels)
        return false;
    if (dict_has(options, "reason") && !g_strv_contains(STRV("start", "run", "agent"), dict_string(options, "reason")))
        return error_set(error, ERROR_INVALID, "the reason is one of start, run and agent");
    if (!admission_check_isolation(options, error))
        return false;
    if (!admission_check_settings(options, error) ||
        (dict_has(options, "network") && !mode_parse(dict_string(options, "network"), &mode, error)) ||
        (name && !name_check("sandbox", name, error)) || (template && !name_check("template", template, error)) ||
        !assignments_check((const char *const *)env, error))
        return false;
    for (const char *const *key = STRV("allow", "deny", "publish", "host-port", "ask", "allow-push", "secret",
                                       "ssh-key", "read-only", "read-write", "volume", "hide", "device");
         *key; key++) {
        g_auto(GStrv) values = dict_strings(options, *key);
        if (g_strv_length(values) > SHARES_LIMIT)
            return error_set(error, ERROR_LIMIT,
                             "--%s is given too often: a sandbox can have at most %d rules, and as many shared paths "
                             "or patterns",
                             *key, RULES_LIMIT);
    }
    return true;
}

/* The sandbox that the request would resume. NULL with no error if there is none. */
static Sandbox *existing_find(const Creation *creation, const char *workspace, GError **error) {
    const char *name = dict_string(creation->request.options, "name");
    bool resume = dict_flag(creation->request.options, "resume") && !dict_flag(creation->request.options, "ephemeral");
    bool by_folder = resume && workspace && !dict_flag(creation->request.options, "no-workspace");
    Sandbox *found = name        ? sandboxes_find_name(creation->request.caller->uid, name)
                     : by_folder ? sandboxes_find_folder(creation->request.caller->uid, workspace, error)
                                 : NULL;
    if (!found || (resume && !sandbox_is_ephemeral(found)))
        return found ? sandbox_ref(found) : NULL;
    error_format(error, ERROR_CONFLICT, "you already have a sandbox named '%s'", found->name);
    return NULL;
}

/* The template's, and over them the request's, which options_check() has seen. */
static GVariant *settings_merge(const Creation *creation, const Proposal *proposal) {
    return settings_parse(proposal->settings, creation->request.options, NULL);
}

static Proposal *proposal_admit(const Creation *creation, GVariant *planned, GPtrArray *approved, GError **error) {
    const Request *request = &creation->request;
    uid_t owner = request->caller->uid;
    g_autoptr(Proposal) proposal = proposal_parse(planned, error);
    if (!proposal || !proposal_check(proposal, owner, request->options, NULL, error))
        return NULL;
    g_autoptr(GVariant) settings = settings_merge(creation, proposal);
    if (!limits_check(proposal->plan, settings, error) || !lending_admit(owner, request, proposal->plan->rules, error))
        return NULL;
    g_autoptr(GPtrArray) weakenings = weakenings_of(proposal->plan, proposal->user->home);
    disk_measure_user(owner);
    return weakenings_admit(request, weakenings, approved, error) ? g_steal_pointer(&proposal) : NULL;
}

static char *name_choose(uid_t owner, const char *project, const char *id, bool ephemeral) {
    if (ephemeral)
        return throwaway_name(id);
    g_autofree char *base = project ? g_path_get_basename(project) : g_strdup_printf("sandbox-%.8s", id);
    g_strcanon(base, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-", '-');
    g_autofree char *stem = g_strndup(base + strspn(base, "._-"), NAME_LIMIT - 8);
    char *name = g_strdup(*stem ? stem : "sandbox");
    for (unsigned n = 2; sandboxes_find_name(owner, name); n++) {
        g_free(name);
        name = g_strdup_printf("%s-%u", *stem ? stem : "sandbox", n);
    }
    return name;
}

/* It lacks a name. */
static Record *record_new(const Creation *creation, const Proposal *proposal, GPtrArray *approved) {
    GVariant *options = creation->request.options;
    g_autoptr(GVariant) settings = settings_merge(creation, proposal);
    Record *record = coded_new(&record_schema);
    record->workspace = g_strdup(dict_string(proposal->options, "workspace"));
    record->template = g_strdup(proposal->template);
    record->created = (guint64)(g_get_real_time() / SECONDS);
    list_take(&record->labels, labels_given(options, NULL));
    record->aside = proposal->plan->no_workspace;
    record->unnamed = !record->aside && !dict_has(options, "name");
    record->ephemeral = dict_flag(options, "ephemeral");
    record->reviewed = dict_flag(options, "review");
    record->no_checkpoints = dict_flag(options, "no-checkpoints");
    record->unprepared = proposal->plan->on_create->len > 0;

    coded_unref(record->user);
    record->user = coded_ref(proposal->user);
    record_take_plan(record, coded_ref(proposal->plan));
    value_set(&record->options, proposal->options);
    value_set(&record->settings, settings);
    value_set(&record->origins, origins_claim(proposal->origins, options));
    value_set(&record->project, proposal->project);
    value_set(&record->image, proposal->image);
    list_take(&record->approved, list_from(list_strv(approved)));
    return record;
}

static Sandbox *sandbox_register(const Creation *creation, const Proposal *proposal, GPtrArray *approved) {
    uid_t owner = creation->request.caller->uid;
    Record *record = record_new(creation, proposal, approved);
    Sandbox *sandbox = pool_claim(owner, record->plan, record->settings);
    const char *given = dict_string(creation->request.options, "name");
    record->name = given ? g_strdup(given) : name_choose(owner, record_project(record), sandbox->id, record->ephemeral);
    sandbox_take_record(sandbox, record);
    sandbox->services.held = true;
    sandbox_join(sandbox, STATE_NEW);
    return sandbox;
}

typedef struct {
    Sandbox *sandbox;
    Creation *creation;
} Opening;

static CheckpointReason reason_of(const Request *request) {
    CheckpointReason reason = dict_flag(request->options, "ephemeral") ? REASON_RUN : REASON_START;
    for (CheckpointReason given = REASON_START; given <= REASON_AGENT; given++)
        reason = str_equal(dict_string(request->options, "reason"), REASON_NAMES[given]) ? given : reason;
    return reason;
}

static void checkpoint_main(void *data) {
    const Opening *opening = data;
    const Request *request = &opening->creation->request;
    checkpoint_at_start(opening->sandbox, request->caller, reason_of(request), opening->creation->notices);
}

static void sandbox_announce(Sandbox *sandbox, const Creation *creation) {
    const char *template = sandbox->record->template;
    const char *project = sandbox_project(sandbox);
    audit(sandbox, EVENT_CREATE, dict_new("template", value_text(template), "workspace", value_bytes(project), NULL),
          "created from the template %s for %s", template, project ? project : "no project");
    g_autoptr(GPtrArray) rules = rules_own(sandbox);
    proxy_adopt(sandbox, creation->request.options, creation->notices);
    lending_adopt_agent(sandbox, creation->request.caller, creation->request.options);
    rules_warn(sandbox, rules, creation->notices);
}

static Sandbox *standby_establish(Standby *standby, Creation *creation, GError **error) {
    g_autoptr(Sandbox) sandbox = standby_claim(standby, &creation->lease);
    sandbox->services.held = true;
    sandbox_join(sandbox, STATE_NEW);
    g_autoptr(FiberLock) held = fiber_lock(&sandbox->lock);
    sandbox_announce(sandbox, creation);
    /* The stored record is older, which matters only to the next daemon. */
    bool started = (!sandbox->record->proxy || store_save(sandbox, error)) &&
                   sandbox_start_locked(sandbox, creation->request.caller, -1, error);
    standby_await_checkpoint(standby, creation->notices);
    if (started) {
        store_save_soon(sandbox);
        return sandbox_ref(sandbox);
    }
    sandbox_remove_locked(sandbox, NULL, "start failed", NULL);
    return NULL;
}

static bool sandbox_establish(Sandbox *sandbox, Creation *creation, GError **error) {
    g_autoptr(FiberLock) held = fiber_lock(&sandbox->lock);
    int lease[2] = {-1, -1};
    sandbox_announce(sandbox, creation);
    bool ready =
        !sandbox_is_ephemeral(sandbox) || pipe2(lease, O_CLOEXEC) == 0 || error_errno(error, "cannot open a pipe");
    auto_fd int watched = lease[0];
    creation->lease = lease[1];
    ready = ready && sandbox_prepare(sandbox, creation->request.caller, creation->notices, error);
    /* No command can run before the lock is given up, so the checkpoint is taken beside the start. */
    Opening opening = {sandbox, creation};
    Subtask checkpointing = {0};
    if (ready)
        subtask_begin(&checkpointing, checkpoint_main, &opening);
    bool started = ready && store_create(sandbox, error) &&
                   sandbox_start_locked(sandbox, creation->request.caller, watched, error) &&
                   ports_verify(sandbox, 0, error);
    subtask_join(&checkpointing);
    if (started)
        return true;
    sandbox_remove_locked(sandbox, NULL, "start failed", NULL);
    return false;
}

/* The policy may have come to need an administrator for a path that the sandbox has. */
static bool paths_readmit(Sandbox *sandbox, const Request *request, GError **error) {
    g_autoptr(GPtrArray) had = sandbox_weakenings(sandbox);
    g_autofree char *why = list_has(had, "unsafe-paths") ? weakening_withheld(sandbox, "unsafe-paths") : NULL;
    g_autoptr(GPtrArray) needed = list_new();
    g_autoptr(GPtrArray) approved = list_new();
    if (!why || sandbox_is_up(sandbox))
        return true;
    list_add(needed, "unsafe-paths");
    if (!weakenings_admit(request, needed, approved, error))
        return false;
    weakenings_record(sandbox, approved);
    return true;
}

static bool sandbox_resume(Sandbox *sandbox, Creation *creation, GVariant *planned, GError **error) {
    const Request *request = &creation->request;
    g_autoptr(GVariant) settled = dict_child(planned, "options");
    g_autoptr(GVariant) project = dict_child(planned, "project");
    g_autoptr(GError) unbound = NULL;
    if (!sandbox_check_usable(sandbox, error) || !project_agrees(sandbox, request->options, error) ||
        !labels_agree(sandbox, request->options, error))
        return false;
    if (str_equal(dict_string(settled, "workspace"), sandbox_workspace(sandbox)) &&
        !replan_follow_project(sandbox, request, project, creation->notices, error))
        return false;
    if (!workspace_agrees(sandbox, request->options, error) || !options_agree(sandbox, settled, error) ||
        !settings_agree(sandbox, request->options, error) || !paths_readmit(sandbox, request, error))
        return false;
    g_autoptr(FiberLock) held = sandbox->record->pending && sandbox_is_up(sandbox) ? sandbox_claim(sandbox) : NULL;
    if (held && !pending_apply_locked(sandbox, request, creation->notices, error))
        return false;
    g_clear_pointer(&held, fiber_unlock);
    lending_adopt_agent(sandbox, request->caller, request->options);
    /* People carry their machines from one network to another. */
    if (proxy_adopt(sandbox, request->options, creation->notices)) {
        store_save_soon(sandbox);
        network_inform(sandbox, NULL);
    }
    Opening opening = {sandbox, creation};
    Subtask checkpointing = {0};
    subtask_begin(&checkpointing, checkpoint_main, &opening);
    /* Paused commands would go on at once. */
    if (sandbox_is_up(sandbox))
        subtask_join(&checkpointing);
    bool started = sandbox_start(sandbox, request->caller, creation->notices, error);
    subtask_join(&checkpointing);
    if (!started)
        return false;
    if (!ports_verify(sandbox, 0, &unbound))
        list_add(creation->notices, unbound->message);
    return true;
}

typedef struct {
    const Request *request;
    Permission permission;
} Application;

static void application_main(void *data) {
    Application *application = data;
    if (request_authorize(application->request, ACTION_CREATE, &application->permission.refusal))
        policy_check_present(&application->permission.refusal);
}

/* Planning takes only the user's own rights, so for one who was recently allowed it needn't wait for polkit. */
static GVariant *plan_new(const Request *request, GVariant *options, GError **error) {
    Application application = {request};
    Permission *permission = &application.permission;
    g_autoptr(GError) failure = NULL;
    subtask_begin(&permission->asking, application_main, &application);
    g_autoptr(GVariant) first = pool_exists(request->caller->uid) || permission_await(permission, NULL)
                                    ? planner_ask_ahead(request->caller, options, permission, &failure)
                                    : NULL;
    bool planned = permission_await(permission, error) && (!failure || error_move(error, &failure));
    g_clear_error(&permission->refusal);
    return planned ? root_complete_plan(request->caller, options, first, error) : NULL;
}

/* Works out a plan, or for a sandbox that exists, only the options' canonical spelling. */
static GVariant *plan_request(Creation *creation, const Sandbox *existing, const char *workspace, GError **error) {
    if (existing && !dict_has(creation->request.options, "workspace"))
        workspace = sandbox_workspace(existing);
    bool none = existing ? existing->record->plan->no_workspace : dict_flag(creation->request.options, "no-workspace");
    g_autoptr(GVariant) options = g_variant_ref_sink(dict_with(
        creation->request.options, "workspace", value_bytes(workspace), "no-workspace", value_flag(none), NULL));
    if (existing && existing->state == STATE_DAMAGED)
        return g_variant_ref_sink(dict_new(NULL));
    if (!workspace && !none) {
        error_format(error, ERROR_INVALID, "the current folder is gone or was not given: name a workspace");
        return NULL;
    }
    return existing ? planner_ask("plan", creation->request.caller, options, true, error)
                    : plan_new(&creation->request, options, error);
}

/* What runs in the started sandbox before the caller's own commands. */
static bool sandbox_furnish(Sandbox *sandbox, Creation *creation, bool has_defaults, GError **error) {
    const Request *request = &creation->request;
    services_await(sandbox, creation->notices);
    if ((has_defaults || sandbox->record->plan->copies->len > 0) && !dict_flag(sandbox->record->options, "bare"))
        copies_bring(sandbox, request, creation->created, creation->notices);
    if (!creation->created)
        return true;
    bool prepared = sandbox_run_first_commands(sandbox, request->caller, error);
    sandbox->services.held = false;
    services_sync(sandbox);
    services_await(sandbox, creation->notices);
    return prepared;
}

Sandbox *sandbox_create(Creation *creation, GError **error) {
    const char *workspace = dict_string(creation->request.options,
                                        dict_has(creation->request.options, "workspace") ? "workspace" : "directory");
    g_autoptr(GError) failure = NULL;
    g_autoptr(GPtrArray) approved = list_new();
    if (!options_check(creation->request.options, error))
        return NULL;
    g_autoptr(Turn) turn = turn_take(creation->request.caller->uid);
    g_autoptr(LayerHold) hold = layers_hold(creation->request.caller->uid);
    g_autoptr(Sandbox) sandbox = existing_find(creation, workspace, &failure);
    if (failure) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return NULL;
    }
    g_autoptr(Standby) standby = sandbox ? NULL : standby_take(&creation->request, reason_of(&creation->request));
    g_autoptr(GVariant) planned = plan_request(creation, sandbox, workspace, error);
    if (!planned)
        return NULL;
    g_autoptr(Proposal) proposal = NULL;
    if (!sandbox) {
        proposal = proposal_admit(creation, planned, approved, error);
        if (!proposal)
            return NULL;
        if (standby && !standby_verify(standby, proposal))
            g_clear_pointer(&standby, standby_release);
        /* The real path is known only now, and another request may have come meanwhile. From here to
         * sandbox_register() nothing waits. */
        sandbox = existing_find(creation, dict_string(proposal->options, "workspace"), &failure);
    }
    /* The policy may have changed during a password prompt. */
    if (!failure && !sandbox && admission_check_template(proposal->template, &failure))
        quota_check_new(creation->request.caller->uid, &failure);
    if (failure) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return NULL;
    }
    turns_note_work(creation->request.caller->uid);
    g_auto(GStrv) notices = dict_strings(planned, "notices");
    creation->created = !sandbox;
    for (char **notice = notices; creation->created && *notice; notice++)
        list_add(creation->notices, *notice);
    if (standby) {
        sandbox = standby_establish(standby, creation, error);
        g_clear_pointer(&standby, standby_release);
    } else if (creation->created) {
        sandbox = sandbox_register(creation, proposal, approved);
        if (!sandbox_establish(sandbox, creation, error))
            return NULL;
    } else if (!sandbox_resume(sandbox, creation, planned, error)) {
        return NULL;
    }
    if (!sandbox)
        return NULL;
    if (proposal && creation->created && sandbox_is_ephemeral(sandbox))
        standby_follow(sandbox, &creation->request, proposal, record_new(creation, proposal, approved));
    g_clear_pointer(&hold, layers_release);
    g_clear_pointer(&turn, turn_end);
    if (!sandbox_furnish(sandbox, creation, dict_flag(planned, "has-defaults"), error))
        return NULL;
    GVariant *project = sandbox->record->project;
    isolation_tell(sandbox, creation->notices);
    guard_tell(sandbox, creation->notices);
    risky_tell(sandbox, creation->created, creation->notices);
    if (sandbox->record->unprepared)
        list_add(creation->notices, "the OnCreate= commands of this sandbox have not all succeeded");
    if (dict_has(project, "notice"))
        list_add(creation->notices, dict_string(project, "notice"));
    return g_steal_pointer(&sandbox);
}
