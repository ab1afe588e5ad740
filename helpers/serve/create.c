#include "helpers/serve/create.h"

#include "common/base/text.h"
#include "common/client/daemon.h"
#include "common/client/print.h"
#include "helpers/serve/narrow.h"
#include "helpers/serve/snapshots.h"

#define DEFAULT_TIMEOUT 300
#define TIMEOUT_LIMIT (365 * 24 * 3600)
/* What the SDKs ask for when a program names none. */
#define DEFAULT_IDS STRV("base", "code-interpreter-v1")

static const Member create_members[] = {{"templateID", json_type_string},
                                        {"timeout", json_type_int},
                                        {"metadata", json_type_object},
                                        {"envVars", json_type_object},
                                        {"allow_internet_access", json_type_boolean},
                                        {"network", json_type_object},
                                        {"autoPause", json_type_boolean},
                                        {"autoPauseMemory", json_type_boolean},
                                        {"autoResume", json_type_object},
                                        {"secure", json_type_boolean},
                                        {NULL}};

static const char *server_template = "base";
static const char *server_isolation;
static char *server_options;

void create_configure(const char *template, const char *isolation) {
    server_template = template ? template : server_template;
    server_isolation = isolation;
    server_options = g_strconcat("--template ", server_template, isolation ? " --isolation " : NULL, isolation, NULL);
}

/* Sets found to the entry of that name in one of the manager's lists, if there is one. */
static bool entry_find(const char *method, GVariant *options, const char *name, GVariant **found, GError **error) {
    g_autoptr(GVariant) list = manager_call(method, NULL, options, NULL, error);
    g_autoptr(GPtrArray) entries = dicts_unpack(list);
    for (unsigned i = 0; i < entries->len && !*found; i++)
        if (str_equal(dict_string(entries->pdata[i], "name"), name))
            *found = g_variant_ref(entries->pdata[i]);
    return list != NULL;
}

static bool template_find(const char *name, GVariant **found, GError **error) {
    return entry_find("ListTemplates", dict_new("caller-env", value_environment(), NULL), name, found, error);
}

bool create_check(GError **error) {
    g_autoptr(GVariant) template = NULL;
    if (!template_find(server_template, &template, error))
        return false;
    g_autofree char *shown = text_quote(server_template);
    if (!template)
        return error_set(error, ERROR_NOT_FOUND, "there is no template %s; `sandboxctl templates` lists them", shown);
    if (dict_has(template, "error"))
        return error_set(error, ERROR_INVALID, "%s", dict_string(template, "error"));
    return true;
}

bool timeout_read(json_object *request, guint64 *timeout, GError **error) {
    gint64 seconds = member_number(request, "timeout", DEFAULT_TIMEOUT);
    if (seconds < 0 || seconds > TIMEOUT_LIMIT)
        return error_set(error, ERROR_INVALID, "the timeout must be between no time and a year");
    *timeout = (guint64)seconds;
    return true;
}

typedef struct {
    const char *template_id;
    guint64 timeout;
    bool is_kept; /* at its timeout */
    GPtrArray *labels;
    GPtrArray *env;
    Narrowing narrowing;
} Wishes;

static void wishes_clear(Wishes *wishes) {
    g_ptr_array_unref(wishes->labels);
    g_ptr_array_unref(wishes->env);
    narrowing_clear(&wishes->narrowing);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Wishes, wishes_clear)

static bool wishes_read(Wishes *wishes, json_object *request, GError **error) {
    if (!members_check(request, create_members, error) || !timeout_read(request, &wishes->timeout, error))
        return false;
    if (!member_assignments(request, "envVars", wishes->env, error))
        return false;
    if (!member_assignments(request, "metadata", wishes->labels, error))
        return false;
    for (unsigned i = 0; i < wishes->labels->len; i++)
        if (g_str_has_prefix(wishes->labels->pdata[i], LABEL_PREFIX))
            return error_set(error, ERROR_INVALID, "a key of 'metadata' cannot begin with " LABEL_PREFIX);
    wishes->template_id = member_text(request, "templateID") ? member_text(request, "templateID") : "base";
    wishes->is_kept = member_flag(request, "autoPause", false);
    const char *pause = member_flag(request, "autoPauseMemory", true) ? "pause" : "stop";
    bool resumes = member_flag(member_get(request, "autoResume"), "enabled", false);
    bool is_public = member_flag(member_get(request, "network"), "allowPublicTraffic", true);
    label_add(wishes->labels, LABEL_SERVER, server_options);
    label_add(wishes->labels, LABEL_TEMPLATE, wishes->template_id);
    label_add(wishes->labels, LABEL_ON_TIMEOUT, wishes->is_kept ? pause : "kill");
    label_add(wishes->labels, LABEL_AUTO_RESUME, resumes ? "yes" : "no");
    label_add(wishes->labels, LABEL_PRIVATE, is_public ? "no" : "yes");
    return narrowing_read(&wishes->narrowing, request, error);
}

/* The options of Create that say what the sandbox is made of. */
static GVariant *source_options(const char *id, GError **error) {
    if (g_strv_contains(DEFAULT_IDS, id) || str_equal(id, server_template))
        return dict_new("template", value_text(server_template), NULL);
    g_autoptr(GVariant) found = NULL;
    if (!template_find(id, &found, error))
        return NULL;
    if (found)
        return dict_new("template", value_text(id), "network-template", value_text(server_template), NULL);
    if (!entry_find("ListImages", NULL, id, &found, error))
        return NULL;
    if (found)
        return dict_new("template", value_text(server_template), "image", value_text(id), NULL);
    g_autofree char *shown = text_quote(id);
    error_format(error, ERROR_NOT_FOUND,
                 "there is no template, image or snapshot %s; see `sandboxctl templates` and `sandboxctl image list`",
                 shown);
    return NULL;
}

static GVariant *sandbox_make(const Box *box, const Wishes *wishes, GError **error) {
    GVariant *floating = source_options(wishes->template_id, error);
    if (!floating)
        return NULL;
    g_autoptr(GVariant) source = g_variant_ref_sink(floating);
    g_autoptr(GVariant) running =
        g_variant_ref_sink(running_options(wishes->labels, 0, wishes->timeout, wishes->is_kept));
    GVariant *options =
        dict_with(running, "name", value_text(box->id), "no-workspace", value_flag(true), "template",
                  value_text(dict_string(source, "template")), "network-template",
                  value_text(dict_string(source, "network-template")), "image",
                  value_text(dict_string(source, "image")), "isolation", value_text(server_isolation), "env",
                  value_bytes_list(list_strv(wishes->env)), "caller-env", value_environment(), NULL);
    GVariant *sandbox = manager_call("Create", NULL, options, NULL, error);
    print_notices(sandbox);
    return sandbox;
}

/* labels has what differs from the parent's. */
static GVariant *sandbox_fork(const Box *box, GVariant *parent, const char *snapshot, GPtrArray *labels,
                              GError **error) {
    /* A fork has its parent's network and wall. */
    if (!label_is(parent, LABEL_SERVER, server_options)) {
        error_format(error, ERROR_DENIED, "that was made by `sandboxctl serve %s`, and only such a server can copy it",
                     label_get(parent, LABEL_SERVER));
        return NULL;
    }
    GVariant *options = dict_new("name", value_text(box->id), "label", value_text(snapshot), "set-label",
                                 value_texts(list_strv(labels)), NULL);
    g_autoptr(GVariant) result = sandbox_call(parent, "Fork", NULL, options, NULL, error);
    g_autoptr(GPtrArray) forks = result ? dict_children(result, "forks") : NULL;
    return forks ? g_variant_ref(forks->pdata[0]) : NULL;
}

/* Either the sandbox ends up running with its timeout, or it goes. Clients reach it only once it is narrowed. */
static bool sandbox_finish(Box *box, GVariant *sandbox, const Wishes *wishes, bool is_timed, GError **error) {
    bool is_ready = !wishes->narrowing.allowed || narrowing_apply(&wishes->narrowing, sandbox, error);
    g_autofree char *label = g_strconcat(LABEL_SANDBOX "=", box->id, NULL);
    if (is_ready)
        is_ready = sandbox_tell(sandbox, "Set", dict_new("label", value_texts(STRV(label)), NULL), error);
    if (is_ready)
        is_ready = box_load(box, error);
    if (is_ready && !is_timed)
        is_ready = box_run(box, wishes->timeout, error);
    if (!is_ready)
        sandbox_purge(sandbox, NULL);
    return is_ready;
}

static bool snapshot_restore(Box *box, GVariant *snapshot, const Wishes *wishes, GError **error) {
    g_autoptr(GVariant) sandbox = sandbox_fork(box, snapshot, NULL, wishes->labels, error);
    if (!sandbox)
        return false;
    if (wishes->env->len > 0 &&
        !sandbox_tell(sandbox, "Set", dict_new("env", value_bytes_list(list_strv(wishes->env)), NULL), error)) {
        sandbox_purge(sandbox, NULL);
        return false;
    }
    return sandbox_finish(box, sandbox, wishes, false, error);
}

bool create_run(Box *box, json_object *request, GError **error) {
    g_auto(Wishes) wishes = {.labels = list_new(), .env = list_new()};
    if (!wishes_read(&wishes, request, error))
        return false;
    g_autoptr(GVariant) snapshot = NULL;
    if (!g_strv_contains(DEFAULT_IDS, wishes.template_id) && !snapshot_find(wishes.template_id, &snapshot, error))
        return false;
    if (snapshot)
        return snapshot_restore(box, snapshot, &wishes, error);
    gint64 soon = deadline_in(SECONDS);
    g_autoptr(GVariant) sandbox = sandbox_make(box, &wishes, error);
    /* The time that a template's set-up took doesn't count. */
    return sandbox && sandbox_finish(box, sandbox, &wishes, !deadline_passed(soon), error);
}

bool create_fork(Box *box, GVariant *parent, const char *label, guint64 timeout, GError **error) {
    g_auto(Wishes) wishes = {.timeout = timeout, .labels = list_new(), .env = list_new()};
    g_autoptr(GVariant) sandbox = sandbox_fork(box, parent, label, wishes.labels, error);
    return sandbox && sandbox_finish(box, sandbox, &wishes, false, error);
}
