/* org.sandboxd.Manager1 */
#include "common/base/text.h"
#include "common/protocol/finding.h"
#include "service/audit/programs.h"
#include "service/bus/checkpoints.h"
#include "service/bus/events.h"
#include "service/bus/images.h"
#include "service/lifecycle/process.h"
#include "service/model/audit.h"
#include "service/model/labels.h"
#include "service/net/network.h"
#include "service/net/questions.h"
#include "service/ops/change.h"
#include "service/ops/create.h"
#include "service/ops/describe.h"
#include "service/ops/diagnose.h"
#include "service/ops/explain.h"
#include "service/ops/planner.h"
#include "service/ops/reload.h"
#include "service/ops/secrets.h"
#include "service/ops/snapshot.h"
#include "service/ops/summary.h"
#include "service/ops/trash-restore.h"
#include "service/ops/trash.h"
#include "service/ops/trust.h"
#include "service/storage/disk.h"
#include "service/storage/volume.h"

#define KEYS_LIMIT 64
#define LISTS_AT_ONCE 4
#define LIST_STRIDE 16

static GVariant *sandbox_reply(const Sandbox *sandbox, GVariant *description) {
    g_autofree char *path = sandbox_bus_path(sandbox);
    return g_variant_new("(o@a{sv})", path, description);
}

static bool keys_check(char **keys, GError **error) {
    if (g_strv_length(keys) > KEYS_LIMIT)
        return error_set(error, ERROR_LIMIT, "ask for at most %d keys", KEYS_LIMIT);
    for (; *keys; keys++)
        if (g_strv_contains((const char *const *)keys + 1, *keys))
            return error_set(error, ERROR_INVALID, "ask for each key only once");
    return true;
}

static GVariant *description_of(Sandbox *sandbox, char **keys) {
    return keys[0] ? sandbox_describe_some(sandbox, (const char *const *)keys) : sandbox_describe(sandbox);
}

static GVariant *manager_create(Call *call, GError **error) {
    g_auto(GStrv) keys = dict_strings(call->options, "keys");
    if (!keys_check(keys, error))
        return NULL;
    /* They say nothing about the sandbox, so they must not be stored or compared with its options. */
    g_autoptr(GVariant) given = call->options;
    call->options = g_variant_ref_sink(dict_without(given, STRV("keys")));
    g_autoptr(GPtrArray) notices = list_new();
    Creation creation = {.request = gate_request(call), .notices = notices, .lease = -1};
    g_autoptr(Sandbox) sandbox = sandbox_create(&creation, error);
    auto_fd int lease = creation.lease;
    if (!sandbox)
        return NULL;
    g_autoptr(GVariant) description = g_variant_ref_sink(description_of(sandbox, keys));
    return sandbox_reply(sandbox,
                         dict_with(description, "is-new", value_flag(creation.created), "notices",
                                   value_texts(list_strv(notices)), "lease", fds_give(&call->fds, &lease), NULL));
}

static Sandbox *sandbox_named(const Call *call, GError **error) {
    return sandboxes_find(call->caller.uid, g_variant_get_string(call->first, NULL),
                          dict_string(call->options, "directory"), error);
}

static GVariant *manager_find(Call *call, GError **error) {
    g_auto(GStrv) keys = dict_strings(call->options, "keys");
    Sandbox *sandbox = keys_check(keys, error) ? sandbox_named(call, error) : NULL;
    return sandbox ? sandbox_reply(sandbox, description_of(sandbox, keys)) : NULL;
}

static GVariant *manager_exec(Call *call, GError **error) {
    g_auto(GStrv) keys = dict_strings(call->options, "keys");
    const char *name = dict_string(call->options, "name");
    if (!keys_check(keys, error))
        return NULL;
    Sandbox *found = sandboxes_find(call->caller.uid, name ? name : "", dict_string(call->options, "directory"), error);
    if (!found)
        return NULL;
    /* The gate logs a refusal under it. */
    call->sandbox = sandbox_ref(found);
    if (dict_flag(call->options, "unless-archived") && found->state == STATE_ARCHIVED)
        return g_variant_new("(@a{sv})", dict_new("sandbox", description_of(found, keys), NULL));
    g_autofree const char **argv = g_variant_get_bytestring_array(call->first, NULL);
    g_autoptr(GVariant) options = g_variant_ref_sink(
        dict_with(call->options, "persist", sandbox_is_ephemeral(found) ? value_flag(false) : NULL, NULL));
    GVariant *started = process_exec(found, &call->caller, argv, options, &call->fds, error);
    if (!started)
        return NULL;
    g_autoptr(GVariant) process = g_variant_ref_sink(started);
    return g_variant_new("(@a{sv})", dict_with(process, "sandbox", description_of(found, keys), NULL));
}

static GPtrArray *sandboxes_labelled(uid_t owner, const char *const *filters) {
    GPtrArray *sandboxes = sandboxes_of(owner);
    for (unsigned i = sandboxes->len; i-- > 0;)
        if (!labels_match(((const Sandbox *)sandboxes->pdata[i])->record->labels, filters))
            g_ptr_array_remove_index(sandboxes, i);
    return sandboxes;
}

/* Floating. */
static GVariant *list_build(Call *call, GError **error) {
    bool all = dict_flag(call->options, "all");
    g_auto(GStrv) keys = dict_strings(call->options, "keys");
    g_auto(GStrv) filters = dict_strings(call->options, "label");
    if (!labels_check_filters((const char *const *)filters, error))
        return NULL;
    if (!keys_check(keys, error) || (all && !gate_authorize(call, ACTION_MANAGE_OTHERS, true, error)))
        return NULL;
    g_autoptr(GPtrArray) sandboxes =
        sandboxes_labelled(all ? ANY_OWNER : call->caller.uid, (const char *const *)filters);
    g_autoptr(GPtrArray) descriptions = dicts_new();
    for (unsigned i = 0; dict_flag(call->options, "measure") && i < sandboxes->len; i++)
        disk_measure(sandboxes->pdata[i]);
    bool summarize = dict_flag(call->options, "summarize");
    gint64 asked_at = g_get_monotonic_time();
    if (summarize)
        summaries_refresh(sandboxes, asked_at);
    /* A long list takes turns with everybody else's calls. */
    static FiberPool listers;
    fiber_pool_take(&listers, LISTS_AT_ONCE, DEADLINE_NEVER);
    for (unsigned i = 0; i < sandboxes->len; i++) {
        if (i % LIST_STRIDE == LIST_STRIDE - 1)
            fiber_yield();
        Sandbox *sandbox = sandboxes->pdata[i];
        if (sandbox->state == STATE_REMOVED)
            continue;
        GVariant *description = description_of(sandbox, keys);
        dicts_add(descriptions, summarize ? summary_add(sandbox, description, asked_at) : description);
    }
    fiber_pool_return(&listers);
    return dicts_pack(descriptions);
}

static GVariant *manager_list(Call *call, GError **error) {
    GVariant *list = list_build(call, error);
    return list ? g_variant_new("(@aa{sv})", list) : NULL;
}

static GVariant *manager_list_packed(Call *call, GError **error) {
    g_autoptr(GVariant) list = list_build(call, error);
    if (!list)
        return NULL;
    g_autoptr(GBytes) bytes = g_variant_get_data_as_bytes(list);
    return g_variant_new("(@ay)", g_variant_new_from_bytes(G_VARIANT_TYPE_BYTESTRING, bytes, true));
}

static GVariant *manager_list_templates(Call *call, GError **error) {
    GVariant *templates = templates_describe(&call->caller, call->options, error);
    return templates ? g_variant_new("(@aa{sv})", templates) : NULL;
}

static GVariant *manager_read_log(Call *call, GError **error) {
    const char *name = g_variant_get_string(call->first, NULL);
    Sandbox *sandbox = sandbox_named(call, *name ? NULL : error);
    if (*name ? !name_check("sandbox", name, error) : !sandbox)
        return NULL;
    g_auto(GStrv) events = dict_strings(call->options, "events");
    bool programs = dict_flag(call->options, "programs");
    if (programs && (events[0] || dict_flag(call->options, "follow"))) {
        error_format(error, ERROR_INVALID, "the list of programs can't be followed, and has no events to choose from");
        return NULL;
    }
    if (sandbox) {
        network_flush(sandbox);
        programs_flush(sandbox);
    }
    int log = programs ? programs_read(sandbox, dict_number(call->options, "since"), error)
                       : audit_read(call->caller.uid, sandbox ? sandbox->name : name, call->options, error);
    return log < 0 ? NULL : g_variant_new("(@h)", fds_give(&call->fds, &log));
}

static GVariant *manager_diagnose(Call *call, GError **error) {
    g_autoptr(GPtrArray) findings = dicts_new();
    g_autoptr(GError) refusal = NULL;
    machine_diagnose(findings);
    bool allowed = gate_authorize(call, ACTION_CREATE, false, &refusal);
    finding_add(findings, "permission", allowed, allowed ? "you may create sandboxes" : "polkit refuses",
                allowed ? NULL : refusal->message);
    return g_variant_new("(@aa{sv})", dicts_pack(findings));
}

static GVariant *manager_create_volume(Call *call, GError **error) {
    return reply_if(gate_authorize(call, ACTION_CREATE, true, error) &&
                    volume_create(call->caller.uid, g_variant_get_string(call->first, NULL), error));
}

static GVariant *manager_remove_volume(Call *call, GError **error) {
    return reply_if(volume_remove(call->caller.uid, g_variant_get_string(call->first, NULL), error));
}

static GVariant *manager_list_volumes(Call *call, GError **error) {
    return g_variant_new("(@aa{sv})", volumes_describe(call->caller.uid));
}

static GVariant *manager_reload(Call *call, GError **error) {
    return reply_if(policy_reload(call->caller.uid, error));
}

static GVariant *manager_list_policy(Call *call, GError **error) {
    return g_variant_new("(@aa{sv})", explain_rules(NULL));
}

static GVariant *manager_review_project(Call *call, GError **error) {
    Request request = gate_request(call);
    g_autoptr(GVariant) project = trust_review(&request, error);
    return project ? g_variant_new("(@a{sv})", project) : NULL;
}

static GVariant *manager_check_links(Call *call, GError **error) {
    g_autoptr(GVariant) options =
        g_variant_ref_sink(dict_new("path", value_bytes(g_variant_get_bytestring(call->first)), NULL));
    g_autoptr(GVariant) checked = planner_ask("links", &call->caller, options, false, error);
    return reply_if(checked != NULL);
}

static GVariant *manager_trust_project(Call *call, GError **error) {
    Request request = gate_request(call);
    return reply_if(trust_record(&request, error));
}

static GVariant *manager_subscribe(Call *call, GError **error) {
    return reply_if(events_subscribe(call, error));
}

static GVariant *manager_list_requests(Call *call, GError **error) {
    return g_variant_new("(@aa{sv})", questions_describe(call->caller.uid));
}

static GVariant *manager_answer_request(Call *call, GError **error) {
    Request request = gate_request(call);
    const char *answer = dict_string(call->options, "answer");
    return reply_if(
        question_answer(g_variant_get_string(call->first, NULL), answer ? answer : "", &request, sandbox_grant, error));
}

static GVariant *manager_remove_home(Call *call, GError **error) {
    return reply_if(home_forget(call->caller.uid, g_variant_get_string(call->first, NULL), error));
}

static GVariant *manager_set_secret(Call *call, GError **error) {
    Request request = gate_request(call);
    sd_bus_message_sensitive(call->message);
    GVariant *secret = secret_set(g_variant_get_string(call->first, NULL), &request, error);
    return secret ? g_variant_new("(@a{sv})", secret) : NULL;
}

static GVariant *manager_list_secrets(Call *call, GError **error) {
    return g_variant_new("(@aa{sv})", secrets_describe(call->caller.uid));
}

static GVariant *manager_remove_secret(Call *call, GError **error) {
    return reply_if(secret_remove(call->caller.uid, g_variant_get_string(call->first, NULL), error));
}

static GVariant *manager_list_trash(Call *call, GError **error) {
    return g_variant_new("(@aa{sv})", trash_list(call->caller.uid, dict_string(call->options, "id")));
}

static GVariant *manager_restore_trash(Call *call, GError **error) {
    Request request = gate_request(call);
    g_autoptr(GPtrArray) notices = list_new();
    g_autoptr(Sandbox) sandbox = trash_restore(g_variant_get_string(call->first, NULL), &request, notices, error);
    if (!sandbox)
        return NULL;
    g_autoptr(GVariant) description = g_variant_ref_sink(sandbox_describe(sandbox));
    return sandbox_reply(sandbox, dict_with(description, "notices", value_texts(list_strv(notices)), NULL));
}

static GVariant *manager_empty_trash(Call *call, GError **error) {
    return reply_if(trash_empty(call->caller.uid, g_variant_get_string(call->first, NULL), error));
}

#define PROJECT_KEYS                                                                                                   \
    {"workspace", "ay"}, {"directory", "ay"}, {                                                                        \
        "caller-env", "aay"                                                                                            \
    }

#define LIST_KEYS                                                                                                      \
    {"measure", "b"}, {"all", "b"}, {"keys", "as"}, {"summarize", "b"}, {                                              \
        "label", "as"                                                                                                  \
    }

const Method manager_methods[] = {
    {"Create", "a{sv}", "oa{sv}", "options\0sandbox\0description\0", ACCESS_OWN_THINGS, true,
     KEYS({"name", "s"}, {"template", "s"}, {"workspace", "ay"}, {"directory", "ay"}, NETWORK_KEYS,
          {"read-only", "aay"}, {"read-write", "aay"}, {"env", "aay"}, {"caller-env", "aay"},
          {"allow-unsafe-paths", "b"}, {"resume", "b"}, {"ephemeral", "b"}, {"volume", "aay"}, {"review", "b"},
          {"read-only-workspace", "b"}, {"hide", "aay"}, {"image", "s"}, {"nested", "b"}, {"device", "aay"},
          {"gpu", "b"}, {"allow-32-bit", "b"}, {"isolation", "s"}, {"containers", "b"}, {"no-checkpoints", "b"},
          {"reason", "s"}, {"bare", "b"}, {"network-template", "s"}, {"no-workspace", "b"}, {"label", "as"},
          {"keys", "as"}, SETTING_KEYS),
     manager_create},
    {"Find", "sa{sv}", "oa{sv}", "name\0options\0sandbox\0description\0", ACCESS_OWN_THINGS, false,
     KEYS({"directory", "ay"}, {"keys", "as"}), manager_find},
    {"Exec", "aaya{sv}", "a{sv}", "argv\0options\0process\0", ACCESS_OWN_THINGS, true,
     KEYS(EXEC_KEYS, {"name", "s"}, {"keys", "as"}, {"unless-archived", "b"}), manager_exec},
    {"List", "a{sv}", "aa{sv}", "options\0descriptions\0", ACCESS_OWN_THINGS, false, KEYS(LIST_KEYS), manager_list},
    {"ListPacked", "a{sv}", "ay", "options\0descriptions\0", ACCESS_OWN_THINGS, false, KEYS(LIST_KEYS),
     manager_list_packed},
    {"ListTemplates", "a{sv}", "aa{sv}", "options\0templates\0", ACCESS_OWN_THINGS, false, KEYS({"caller-env", "aay"}),
     manager_list_templates},
    {"ReadLog", "sa{sv}", "h", "name\0options\0entries\0", ACCESS_OWN_THINGS, false,
     KEYS({"directory", "ay"}, {"follow", "b"}, {"since", "t"}, {"events", "as"}, {"programs", "b"}), manager_read_log},
    {"Diagnose", "a{sv}", "aa{sv}", "options\0findings\0", ACCESS_OWN_THINGS, false, NO_KEYS, manager_diagnose},
    {"CreateVolume", "sa{sv}", "", "name\0options\0", ACCESS_OWN_THINGS, true, NO_KEYS, manager_create_volume},
    {"RemoveVolume", "sa{sv}", "", "name\0options\0", ACCESS_OWN_THINGS, true, NO_KEYS, manager_remove_volume},
    {"ListVolumes", "a{sv}", "aa{sv}", "options\0volumes\0", ACCESS_OWN_THINGS, false, NO_KEYS, manager_list_volumes},
    {"Reload", "a{sv}", "", "options\0", ACCESS_ADMIN, false, NO_KEYS, manager_reload},
    {"ListPolicy", "a{sv}", "aa{sv}", "options\0rules\0", ACCESS_OWN_THINGS, false, NO_KEYS, manager_list_policy},
    {"ReviewProject", "a{sv}", "a{sv}", "options\0project\0", ACCESS_OWN_THINGS, false, KEYS(PROJECT_KEYS),
     manager_review_project},
    {"CheckLinks", "aya{sv}", "", "path\0options\0", ACCESS_OWN_THINGS, false, NO_KEYS, manager_check_links},
    {"TrustProject", "a{sv}", "", "options\0", ACCESS_OWN_THINGS, true,
     KEYS(PROJECT_KEYS, {"hash", "s"}, {"revoke", "b"}), manager_trust_project},
    {"Subscribe", "a{sv}", "", "options\0", ACCESS_OWN_THINGS, false, KEYS({"events", "as"}), manager_subscribe},
    {"ListRequests", "a{sv}", "aa{sv}", "options\0requests\0", ACCESS_OWN_THINGS, false, NO_KEYS,
     manager_list_requests},
    {"AnswerRequest", "sa{sv}", "", "id\0options\0", ACCESS_OWN_THINGS, true, KEYS({"answer", "s"}),
     manager_answer_request},
    {"RemoveHome", "sa{sv}", "", "name\0options\0", ACCESS_OWN_THINGS, true, NO_KEYS, manager_remove_home},
    {"SetSecret", "sa{sv}", "a{sv}", "name\0options\0secret\0", ACCESS_OWN_THINGS, true,
     KEYS({"hosts", "as"}, {"env", "as"}, {"value", "ay"}, {"command", "ay"}, {"caller-env", "aay"}),
     manager_set_secret},
    {"ListSecrets", "a{sv}", "aa{sv}", "options\0secrets\0", ACCESS_OWN_THINGS, false, NO_KEYS, manager_list_secrets},
    {"RemoveSecret", "sa{sv}", "", "name\0options\0", ACCESS_OWN_THINGS, true, NO_KEYS, manager_remove_secret},
    {"ImportImage", "sa{sv}", "a{sv}", "name\0options\0image\0", ACCESS_OWN_THINGS, true,
     KEYS({"source", "ay"}, {"dry-run", "b"}), manager_import_image},
    {"ExportImage", "sa{sv}", "", "name\0options\0", ACCESS_OWN_THINGS, false, KEYS({"target", "ay"}),
     manager_export_image},
    {"ListImports", "a{sv}", "aa{sv}", "options\0imports\0", ACCESS_OWN_THINGS, false, NO_KEYS, manager_list_imports},
    {"ListImages", "a{sv}", "aa{sv}", "options\0images\0", ACCESS_OWN_THINGS, false, NO_KEYS, manager_list_images},
    {"RemoveImage", "sa{sv}", "", "name\0options\0", ACCESS_OWN_THINGS, true, NO_KEYS, manager_remove_image},
    {"ListCheckpoints", "sa{sv}", "aa{sv}", "name\0options\0checkpoints\0", ACCESS_OWN_THINGS, false,
     KEYS({"directory", "ay"}), manager_list_checkpoints},
    {"RemoveCheckpoints", "sa{sv}", "", "name\0options\0", ACCESS_OWN_THINGS, true,
     KEYS({"directory", "ay"}, {"id", "t"}, {"all", "b"}), manager_remove_checkpoints},
    {"DiffCheckpoint", "sa{sv}", "a{sv}", "name\0options\0result\0", ACCESS_OWN_THINGS, false,
     KEYS({"directory", "ay"}, {"paths", "aay"}, {"since", "t"}, {"patch", "b"}), manager_diff_checkpoint},
    {"Undo", "sa{sv}", "a{sv}", "name\0options\0result\0", ACCESS_OWN_THINGS, true,
     KEYS({"directory", "ay"}, {"paths", "aay"}, {"to", "t"}, {"dry-run", "b"}), manager_undo},
    {"ListTrash", "a{sv}", "aa{sv}", "options\0entries\0", ACCESS_OWN_THINGS, false, KEYS({"id", "s"}),
     manager_list_trash},
    {"RestoreTrash", "sa{sv}", "oa{sv}", "name\0options\0sandbox\0description\0", ACCESS_OWN_THINGS, true,
     KEYS({"name", "s"}), manager_restore_trash},
    {"EmptyTrash", "sa{sv}", "", "name\0options\0", ACCESS_OWN_THINGS, true, NO_KEYS, manager_empty_trash},
    {0},
};
