#include "helpers/serve/box.h"

#include "common/base/text.h"
#include "common/client/daemon.h"
#include "common/client/print.h"
#include "helpers/serve/failure.h"

#define BRIEF_KEYS STRV("name", "path", "created", "labels")
/* The daemon's timers act this much later than we do, so they count only while no server runs. */
#define BACKSTOP_SECONDS 30
#define RETRY_PERIOD (5 * SECONDS)

/* By ID. It holds no reference, but each box whose sandbox exists holds one to itself. */
static GHashTable *boxes;
static FiberCond changed;

static guint64 now(void) {
    return (guint64)(g_get_real_time() / SECONDS);
}

Box *box_get(const char *id) {
    if (!boxes)
        boxes = g_hash_table_new(g_str_hash, g_str_equal);
    Box *box = g_hash_table_lookup(boxes, id);
    if (box)
        return box_ref(box);
    box = g_rc_box_new0(Box);
    box->id = g_strdup(id);
    g_hash_table_insert(boxes, box->id, box);
    return box;
}

Box *box_ref(Box *box) {
    return g_rc_box_acquire(box);
}

static void box_clear(void *data) {
    Box *box = data;
    g_hash_table_remove(boxes, box->id);
    g_clear_pointer(&box->watchers, g_hash_table_unref);
    g_free(box->id);
}

void box_unref(Box *box) {
    g_rc_box_release_full(box, box_clear);
}

const char *label_get(GVariant *sandbox, const char *label) {
    g_autoptr(GVariant) labels = dict_child(sandbox, "labels");
    return dict_string(labels, label);
}

void label_add(GPtrArray *labels, const char *label, const char *value) {
    g_ptr_array_add(labels, g_strconcat(label, "=", value, NULL));
}

guint64 label_number(GVariant *sandbox, const char *label) {
    const char *text = label_get(sandbox, label);
    guint64 number = 0;
    return text && text_to_number(text, G_MAXUINT32, &number) ? number : 0;
}

bool label_is(GVariant *sandbox, const char *label, const char *value) {
    return str_equal(label_get(sandbox, label), value);
}

static void box_note(Box *box, GVariant *sandbox) {
    g_autoptr(GVariant) before = box->sandbox;
    box->sandbox = sandbox ? g_variant_ref(sandbox) : NULL;
    if (sandbox && (!before || !g_variant_equal(before, sandbox)))
        fiber_cond_broadcast(&changed);
    if (sandbox && !before)
        box_ref(box);
    if (!sandbox && before)
        box_unref(box);
}

GPtrArray *boxes_list(const char *label, bool in_full, GError **error) {
    GVariant *options =
        dict_new("label", value_texts(STRV(label)), "keys", in_full ? NULL : value_texts(BRIEF_KEYS), NULL);
    g_autoptr(GVariant) list = manager_call("List", NULL, options, NULL, error);
    if (!list)
        return NULL;
    GPtrArray *sandboxes = dicts_unpack(list);
    for (unsigned i = sandboxes->len; i-- > 0;)
        if (!label_is(sandboxes->pdata[i], label, dict_string(sandboxes->pdata[i], "name")))
            g_ptr_array_remove_index(sandboxes, i);
    return sandboxes;
}

bool sandbox_tell(GVariant *sandbox, const char *method, GVariant *options, GError **error) {
    g_autoptr(GVariant) reply = sandbox_call(sandbox, method, NULL, options, NULL, error);
    return reply != NULL;
}

/* A program that makes hundreds of sandboxes would push the user's own out of the trash. */
bool sandbox_purge(GVariant *sandbox, GError **error) {
    return sandbox_tell(sandbox, "Remove", dict_new("force", value_flag(true), "purge", value_flag(true), NULL), error);
}

/* "never", or as near to that as the administrator permits. */
static GVariant *timer_longest(GPtrArray *policy, const char *timer) {
    for (unsigned i = policy->len; i-- > 0;)
        if (str_equal(dict_string(policy->pdata[i], "kind"), timer))
            return value_text(dict_string(policy->pdata[i], "value"));
    return value_text("never");
}

static GVariant *value_seconds(guint64 seconds) {
    return g_variant_new_take_string(g_strdup_printf("%" G_GUINT64_FORMAT "s", seconds));
}

GVariant *resting_options(GPtrArray *labels) {
    g_autoptr(GVariant) rules = manager_call("ListPolicy", NULL, NULL, NULL, NULL);
    g_autoptr(GPtrArray) policy = dicts_unpack(rules);
    return dict_new("label", value_texts(list_strv(labels)), "auto-stop", timer_longest(policy, "auto-stop"),
                    "max-lifetime", timer_longest(policy, "max-lifetime"), "auto-delete",
                    timer_longest(policy, "auto-delete"), NULL);
}

GVariant *running_options(GPtrArray *labels, guint64 elapsed, guint64 timeout, bool is_kept) {
    list_add(labels, LABEL_STATE "=running");
    /* Rounded up, so that it never ends early. */
    g_ptr_array_add(labels, g_strdup_printf(LABEL_ENDS "=%" G_GUINT64_FORMAT, now() + timeout + 1));
    g_ptr_array_add(labels, g_strdup_printf(LABEL_TIMEOUT "=%" G_GUINT64_FORMAT, timeout));
    g_autoptr(GVariant) resting = g_variant_ref_sink(resting_options(labels));
    /* Whenever something stops it, it isn't deleted before its time is up. */
    return dict_with(resting, "max-lifetime", value_seconds(elapsed + timeout + BACKSTOP_SECONDS), "auto-delete",
                     is_kept ? NULL : value_seconds(timeout + BACKSTOP_SECONDS), NULL);
}

bool box_load(Box *box, GError **error) {
    g_autoptr(GError) failure = NULL;
    g_autoptr(GVariant) sandbox = NULL;
    if (text_is_name(box->id))
        sandbox =
            manager_call("Find", value_text(box->id), dict_new("keys", value_texts(BRIEF_KEYS), NULL), NULL, &failure);
    if (failure && !error_is(failure, ERROR_NOT_FOUND))
        return error_move(error, &failure);
    box_note(box, sandbox && label_is(sandbox, LABEL_SANDBOX, box->id) ? sandbox : NULL);
    g_autofree char *shown = text_quote(box->id);
    if (!box->sandbox)
        return error_set(error, ERROR_NOT_FOUND, "the sandbox %s was not found", shown);
    return true;
}

bool box_is_paused(const Box *box) {
    return label_is(box->sandbox, LABEL_STATE, "paused");
}

static bool box_is_due(const Box *box) {
    return box->sandbox && !box_is_paused(box) && label_number(box->sandbox, LABEL_ENDS) <= now();
}

bool box_run(Box *box, guint64 timeout, GError **error) {
    if (!sandbox_tell(box->sandbox, "Start", NULL, error))
        return false;
    g_autoptr(GVariant) sandbox = sandbox_call(box->sandbox, "Describe", NULL, NULL, NULL, error);
    if (!sandbox)
        return false;
    g_autoptr(GPtrArray) labels = list_new();
    guint64 elapsed = now() - MIN(now(), dict_number(sandbox, "started"));
    bool is_kept = !label_is(sandbox, LABEL_ON_TIMEOUT, "kill");
    if (!sandbox_tell(sandbox, "Set", running_options(labels, elapsed, timeout, is_kept), error))
        return false;
    return box_load(box, error);
}

bool box_pause(Box *box, bool keep_processes, GError **error) {
    g_autoptr(GVariant) sandbox = sandbox_call(box->sandbox, "Describe", NULL, NULL, NULL, error);
    if (!sandbox)
        return false;
    if (str_equal(dict_string(sandbox, "state"), "running") || !keep_processes) {
        if (!sandbox_tell(sandbox, keep_processes ? "Pause" : "Stop", NULL, error))
            return false;
    }
    g_autoptr(GPtrArray) labels = list_from(STRV(LABEL_STATE "=paused"));
    g_ptr_array_add(labels, g_strdup_printf(LABEL_ENDS "=%" G_GUINT64_FORMAT, now()));
    if (!sandbox_tell(sandbox, "Set", resting_options(labels), error))
        return false;
    return box_load(box, error);
}

bool box_kill(Box *box, GError **error) {
    box->is_going = true;
    bool is_gone = sandbox_purge(box->sandbox, error);
    box->is_going = false;
    if (!is_gone)
        return false;
    box_note(box, NULL);
    return true;
}

bool box_refresh(Box *box, GError **error) {
    if (!box_load(box, error))
        return false;
    if (!box_is_due(box))
        return true;
    if (!label_is(box->sandbox, LABEL_ON_TIMEOUT, "kill"))
        return box_pause(box, !label_is(box->sandbox, LABEL_ON_TIMEOUT, "stop"), error);
    if (!box_kill(box, error))
        return false;
    return box_load(box, error);
}

bool box_find(Box *box, GError **error) {
    g_autoptr(GError) failure = NULL;
    if (!box_refresh(box, &failure))
        return error_is(failure, ERROR_NOT_FOUND) ? failure_set_gone(error, box->id) : error_move(error, &failure);
    return true;
}

bool box_wake(Box *box, GError **error) {
    if (!box_is_paused(box))
        return true;
    if (!label_is(box->sandbox, LABEL_AUTO_RESUME, "yes"))
        return failure_set_paused(error, box->id);
    return box_run(box, label_number(box->sandbox, LABEL_TIMEOUT), error);
}

static void box_check(void *data) {
    g_autoptr(Box) box = data;
    g_autoptr(FiberLock) held = fiber_lock(&box->lock);
    g_autoptr(GError) error = NULL;
    if (!box_refresh(box, &error) && !error_is(error, ERROR_NOT_FOUND))
        print_message("%s: cannot apply its timeout: %s", box->id, error->message);
}

/* Returns when to look again. The wall clock may jump, so that is soon in any case. */
static gint64 timeouts_apply(void) {
    gint64 wait = RETRY_PERIOD;
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, boxes);
    for (void *value; g_hash_table_iter_next(&iter, NULL, &value);) {
        Box *box = value;
        if (box_is_due(box) && !box->lock.held)
            fiber_spawn(box_check, box_ref(box));
        else if (box->sandbox && !box_is_paused(box) && !box_is_due(box))
            wait = MIN(wait, (gint64)label_number(box->sandbox, LABEL_ENDS) * SECONDS - g_get_real_time());
    }
    return deadline_in(wait);
}

static void watch_main(void *unused) {
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) sandboxes = boxes_list(LABEL_SANDBOX, false, &error);
    if (!sandboxes)
        print_message("%s", error->message);
    for (unsigned i = 0; sandboxes && i < sandboxes->len; i++)
        box_check(box_get(dict_string(sandboxes->pdata[i], "name")));
    for (;;)
        fiber_cond_wait(&changed, boxes ? timeouts_apply() : DEADLINE_NEVER);
}

void boxes_watch(void) {
    fiber_spawn(watch_main, NULL);
}
