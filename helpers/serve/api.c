#include "helpers/serve/api.h"

#include "common/base/text.h"
#include "common/client/daemon.h"
#include "helpers/serve/create.h"
#include "helpers/serve/key.h"
#include "helpers/serve/listing.h"
#include "helpers/serve/snapshots.h"

#define FORKS_LIMIT 100

/* With the same seed, which may be NULL, a create that is sent again finds its first sandbox. */
static Box *box_new(const char *seed) {
    g_autofree char *digits = seed ? token_derive("id", seed) : token_draw(ID_DIGITS);
    g_autofree char *id = g_strdup_printf("e2b%.*s", ID_DIGITS, digits);
    return box_get(id);
}

static bool create_serve(Exchange *exchange, GError **error) {
    g_autoptr(json_object) request = exchange_receive_json(exchange, error);
    if (!request)
        return false;
    const char *seed = exchange_header(exchange, "Idempotency-Key");
    g_autoptr(Box) box = box_new(seed);
    g_autoptr(FiberLock) held = fiber_lock(&box->lock);
    bool exists = seed && box_refresh(box, NULL);
    if (!exists && !create_run(box, request, error))
        return false;
    return exchange_reply_json(exchange, 201, access_describe(exchange, box->sandbox));
}

static bool info_serve(Exchange *exchange, Box *box, json_object *request, GError **error) {
    g_autoptr(GVariant) sandbox = sandbox_call(box->sandbox, "Describe", NULL, NULL, NULL, error);
    return sandbox && exchange_reply_json(exchange, 200, info_describe(exchange, sandbox));
}

static bool kill_serve(Exchange *exchange, Box *box, json_object *request, GError **error) {
    if (!box_kill(box, error))
        return false;
    return exchange_reply_json(exchange, 204, NULL);
}

/* It never shortens the time that a running sandbox has left. */
static bool connect_serve(Exchange *exchange, Box *box, json_object *request, GError **error) {
    guint64 timeout = 0;
    if (!timeout_read(request, &timeout, error))
        return false;
    bool was_paused = box_is_paused(box);
    if (was_paused && !member_flag(request, "memory", true) && !box_pause(box, false, error))
        return false;
    bool is_longer = (guint64)(g_get_real_time() / SECONDS) + timeout >= label_number(box->sandbox, LABEL_ENDS);
    if ((was_paused || is_longer) && !box_run(box, timeout, error))
        return false;
    return exchange_reply_json(exchange, was_paused ? 201 : 200, access_describe(exchange, box->sandbox));
}

static bool timeout_serve(Exchange *exchange, Box *box, json_object *request, GError **error) {
    guint64 timeout = 0;
    if (box_is_paused(box))
        return failure_set(error, 404, "the sandbox is paused: connect to it first");
    if (!timeout_read(request, &timeout, error) || !box_run(box, timeout, error))
        return false;
    return exchange_reply_json(exchange, 204, NULL);
}

static bool pause_serve(Exchange *exchange, Box *box, json_object *request, GError **error) {
    if (box_is_paused(box))
        return failure_set(error, 409, "the sandbox is paused already");
    if (!box_pause(box, member_flag(request, "memory", true), error))
        return false;
    return exchange_reply_json(exchange, 204, NULL);
}

static bool snapshot_serve(Exchange *exchange, Box *box, json_object *request, GError **error) {
    if (member_flag(request, "memory", false))
        return failure_set(error, 501, "a snapshot of sandboxd has only files: leave its mode out, or fork a VM");
    g_autoptr(GVariant) snapshot = snapshot_take(box, member_text(request, "name"), error);
    return snapshot && exchange_reply_json(exchange, 201, snapshot_describe(snapshot));
}

/* With the processes, where the sandbox's wall can save them. */
static bool moment_keep(const Box *box, const char *label, GError **error) {
    GVariant *with_memory = dict_new("label", value_text(label), "memory", value_flag(true), NULL);
    return sandbox_tell(box->sandbox, "Snapshot", with_memory, NULL) ||
           sandbox_tell(box->sandbox, "Snapshot", dict_new("label", value_text(label), NULL), error);
}

static json_object *fork_make(Exchange *exchange, const Box *parent, const char *label, guint64 timeout) {
    g_autoptr(Box) box = box_new(NULL);
    g_autoptr(FiberLock) held = fiber_lock(&box->lock);
    g_autoptr(GError) error = NULL;
    if (create_fork(box, parent->sandbox, label, timeout, &error))
        return object_new("sandbox", access_describe(exchange, box->sandbox), NULL);
    return object_new("error", failure_describe(error), NULL);
}

static bool fork_serve(Exchange *exchange, Box *box, json_object *request, GError **error) {
    guint64 timeout = 0;
    gint64 count = member_number(request, "count", 1);
    if (count < 1 || count > FORKS_LIMIT)
        return failure_set(error, 400, "the count must be from 1 to %d", FORKS_LIMIT);
    g_autofree char *label = token_draw(ID_DIGITS);
    if (!timeout_read(request, &timeout, error) || !moment_keep(box, label, error))
        return false;
    json_object *results = json_object_new_array();
    for (gint64 i = 0; i < count; i++)
        json_object_array_add(results, fork_make(exchange, box, label, timeout));
    g_autoptr(GVariant) removed = sandbox_call(box->sandbox, "RemoveSnapshot", value_text(label), NULL, NULL, NULL);
    return exchange_reply_json(exchange, 201, results);
}

static bool snapshot_delete(Exchange *exchange, const char *encoded, GError **error) {
    g_autofree char *id = g_uri_unescape_string(encoded, NULL);
    g_autoptr(GVariant) snapshot = NULL;
    if (id && !snapshot_find(id, &snapshot, error))
        return false;
    if (!snapshot)
        return failure_set(error, 404, "there is no such snapshot");
    if (!sandbox_purge(snapshot, error))
        return false;
    return exchange_reply_json(exchange, 204, NULL);
}

/* A call on /sandboxes/ID. It runs with the box's lock. */
typedef struct {
    const char *method;
    const char *action; /* what follows the ID */
    bool (*serve)(Exchange *exchange, Box *box, json_object *request, GError **error);
    Member members[3];
} Action;

static const Action actions[] = {
    {"GET", NULL, info_serve},
    {"DELETE", NULL, kill_serve},
    {"POST", "connect", connect_serve, {{"timeout", json_type_int}, {"memory", json_type_boolean}}},
    {"POST", "timeout", timeout_serve, {{"timeout", json_type_int}}},
    {"POST", "pause", pause_serve, {{"memory", json_type_boolean}}},
    {"POST", "snapshots", snapshot_serve, {{"name", json_type_string}, {"memory", json_type_boolean}}},
    {"POST", "fork", fork_serve, {{"timeout", json_type_int}, {"count", json_type_int}}},
};

static bool action_serve(Exchange *exchange, const Action *action, const char *id, GError **error) {
    g_autoptr(json_object) request = exchange_receive_json(exchange, error);
    if (!request || !members_check(request, action->members, error))
        return false;
    g_autoptr(Box) box = box_get(id);
    g_autoptr(FiberLock) held = fiber_lock(&box->lock);
    if (!box_refresh(box, error))
        return false;
    return action->serve(exchange, box, request, error);
}

bool api_serve(Exchange *exchange, GError **error) {
    const char *path = exchange->path + (g_str_has_prefix(exchange->path, "/v2/") ? strlen("/v2") : 0);
    g_autofree char *call = g_strconcat(exchange->method, " ", path, NULL);
    if (str_equal(call, "POST /sandboxes"))
        return create_serve(exchange, error);
    if (str_equal(call, "GET /sandboxes"))
        return sandboxes_list(exchange, error);
    if (str_equal(call, "GET /snapshots"))
        return snapshots_list(exchange, error);
    if (g_str_has_prefix(call, "DELETE /templates/"))
        return snapshot_delete(exchange, path + strlen("/templates/"), error);
    g_auto(GStrv) words =
        g_str_has_prefix(path, "/sandboxes/") ? g_strsplit(path + strlen("/sandboxes/"), "/", 2) : NULL;
    for (const Action *action = actions; words && words[0] && action < actions + G_N_ELEMENTS(actions); action++)
        if (str_equal(action->method, exchange->method) && str_equal(action->action, words[1]))
            return action_serve(exchange, action, words[0], error);
    g_autofree char *shown = text_quote(call);
    return failure_set(error, 501, "sandboxd does not support %s; its docs/e2b.md lists what works", shown);
}
