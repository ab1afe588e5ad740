#include "service/ops/prepare.h"

#include "common/base/text.h"
#include "service/lifecycle/lifecycle.h"
#include "service/model/store.h"
#include "service/ops/capture.h"
#include "service/ops/derive.h"
#include "service/ops/inside.h"
#include "service/ops/snapshot.h"
#include "service/storage/tree.h"

#define SETUP_TIMEOUT ((guint64)3000 * SECONDS)
#define SETUP_KEPT_SECONDS ((guint64)30 * 24 * 3600)
#define TAIL_LIMIT 1500
#define CANCEL_INTERVAL (200 * MSEC)

static bool command_run(Sandbox *builder, const Caller *caller, const Operation *operation, const char *key,
                        const char *line, GError **error) {
    g_autofree char *script = g_strconcat("exec 2>&1; ", line, NULL);
    g_autoptr(GString) said = g_string_new(NULL);
    InsideCommand command = {STRV("/bin/sh", "-ec", script),
                             .root = str_equal(key, "Setup") && builder->record->image != NULL,
                             .timeout = SETUP_TIMEOUT,
                             .operation = operation,
                             .kept = TAIL_LIMIT,
                             .output = said};
    if (!inside_run(builder, caller, &command, error))
        return false;
    g_autofree char *shown = text_quote(line);
    g_autofree char *tail = text_escape(g_strdelimit(g_strstrip(said->str), "\n", '|'));
    if (operation->cancelled)
        return error_set(error, ERROR_CANCELLED, "the set-up was cancelled");
    if (command.status != 0)
        return error_set(
            error, ERROR_FAILED, "%s=%s ended with status %u%s; see `sandboxctl log %s`. Its last output: %s", key,
            shown, (unsigned)command.status, command.blocked ? ", and a host was blocked" : "", builder->name, tail);
    return true;
}

/* The seed that the commands leave. */
static GVariant *setup_run(Sandbox *sandbox, const Record *record, const Caller *caller, GError **error) {

    g_autoptr(Sandbox) builder = derive_register(sandbox, NULL, "setup", coded_copy(record));
    auto_fd int lease = -1;
    derive_seed_trees(builder);
    bool ok = derive_launch(builder, caller, &lease, error);
    for (const char *const *line = list_strv(record->plan->setup); ok && *line; line++)
        ok = command_run(builder, caller, sandbox->operation, "Setup", *line, error);
    g_autoptr(FiberLock) held = fiber_lock(&builder->lock);
    GVariant *seed = ok ? seed_capture(builder, error) : NULL;
    sandbox_remove_locked(builder, NULL, "throwaway", NULL);
    return seed;
}

/* All that the result can depend on, short of the world outside. */
static char *setup_key(const Record *record) {
    g_auto(GStrv) root = dict_strings(record->image, "seed");
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA256);
    g_autofree char *below = g_strjoinv(" ", (char **)list_strv(record->seed));
    for (GPtrArray **list = (GPtrArray *[]){record->plan->setup, record->plan->env, NULL}; *list; list++) {
        g_autoptr(GVariant) value = g_variant_ref_sink(value_bytes_list(list_strv(*list)));
        g_autofree char *text = g_variant_print(value, false);
        g_checksum_update(sum, (const guchar *)text, (gssize)strlen(text) + 1);
    }
    g_checksum_update(sum, (const guchar *)below, (gssize)strlen(below));
    for (char **layer = root; *layer; layer++)
        g_checksum_update(sum, (const guchar *)*layer, (gssize)strlen(*layer) + 1);
    /* What a VM changes in its root is on its disk. The keys for namespaces stay those of earlier releases. */
    if (plan_isolation(record->plan) != ISOLATION_NAMESPACES) {
        g_autofree char *wall =
            g_strconcat("\n", record->plan->isolation, record->plan->containers ? " containers" : "", NULL);
        g_checksum_update(sum, (const guchar *)wall, (gssize)strlen(wall));
    }
    return g_strconcat("setup-", g_checksum_get_string(sum), NULL);
}

static void home_seed_take(Record *record, GVariant *pin) {
    g_auto(GStrv) layers = dict_strings(pin, "layers");
    if (layers[0])
        list_take(&record->seed, list_from((const char *const *)layers));
}

static void seed_take(Sandbox *sandbox, GVariant *seed) {
    Record *record = sandbox->record;
    g_autoptr(GVariant) grown = dict_child(seed, "image");
    g_autoptr(GVariant) root = dict_lookup(grown, "seed", NULL);
    home_seed_take(record, seed);
    if (record->image && root)
        value_set(&record->image, dict_with(record->image, "seed", root, NULL));
}

/* Takes the layers after the template's Setup=, which runs unless its result is cached. */
static bool setup_apply(Sandbox *sandbox, const Caller *caller, GError **error) {
    static GHashTable *running;
    static FiberCond finished;
    g_autoptr(Record) record = derive_clean_record(sandbox, false);
    g_autofree char *key = setup_key(record);
    g_autofree char *turn = g_strdup_printf("%u %s", sandbox->owner, key);
    running = running ? running : g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GVariant) progress = g_variant_ref_sink(dict_new("phase", value_text("setting up"), NULL));
    operation_progress(sandbox->operation, progress);
    while (g_hash_table_contains(running, turn) && !sandbox->operation->cancelled)
        fiber_cond_wait(&finished, deadline_in(CANCEL_INTERVAL));
    if (sandbox->operation->cancelled)
        return error_set(error, ERROR_CANCELLED, "the set-up was cancelled");
    g_hash_table_add(running, turn);
    g_autoptr(GVariant) pin = pin_get(sandbox->owner, key);
    g_autoptr(GVariant) seed = pin ? g_variant_ref(pin) : setup_run(sandbox, record, caller, error);
    guint64 expires = (guint64)(g_get_real_time() / SECONDS) + SETUP_KEPT_SECONDS;
    if (seed && expires > dict_number(pin, "expires") + SETUP_KEPT_SECONDS / 30)
        pin_set(sandbox->owner, key, dict_with(seed, "expires", value_number(expires), NULL), NULL);
    g_hash_table_remove(running, turn);
    fiber_cond_broadcast(&finished);
    if (seed)
        seed_take(sandbox, seed);
    return seed != NULL;
}

static bool home_prepare(Sandbox *sandbox, const Caller *caller, GError **error) {
    const Plan *plan = sandbox->record->plan;
    if (plan->saved_home) {
        g_autoptr(GVariant) saved = home_find(sandbox->owner, plan->saved_home, error);
        if (!saved)
            return false;
        home_seed_take(sandbox->record, saved);
    }
    if (plan->setup->len > 0 && !setup_apply(sandbox, caller, error))
        return false;
    derive_seed_trees(sandbox);
    return true;
}

bool sandbox_prepare(Sandbox *sandbox, const Caller *caller, GPtrArray *notices, GError **error) {
    const Plan *plan = sandbox->record->plan;

    if (plan->setup->len == 0 && !plan->saved_home && !sandbox_is_reviewed(sandbox))
        return home_prepare(sandbox, caller, error);
    g_autoptr(Operation) operation = operation_begin(sandbox, "prepare");
    g_autoptr(GError) failure = NULL;
    if (home_prepare(sandbox, caller, &failure) && sandbox_is_reviewed(sandbox))
        trees_freeze_project(sandbox, caller, notices, &failure);
    operation_finish(sandbox, operation, failure);
    if (failure)
        return error_move(error, &failure);
    return true;
}

bool sandbox_run_first_commands(Sandbox *sandbox, const Caller *caller, GError **error) {
    g_autoptr(Plan) plan = coded_ref(sandbox->record->plan);
    const char *const *commands = list_strv(plan->on_create);
    if (!commands[0])
        return true;
    g_autoptr(Operation) operation = operation_begin(sandbox, "prepare");
    g_autoptr(GVariant) progress = g_variant_ref_sink(dict_new("phase", value_text("setting up"), NULL));
    g_autoptr(GError) failure = NULL;
    operation_progress(operation, progress);
    guint64 earlier = sandbox->last_process;
    guint64 ran = 0;
    while (!failure && commands[ran])
        command_run(sandbox, caller, operation, "OnCreate", commands[ran++], &failure);
    operation_finish(sandbox, operation, failure);
    /* Others can find the sandbox by now, and may have begun to work in it. */
    g_autoptr(FiberLock) held = fiber_lock(&sandbox->lock);
    if (failure && sandbox->state != STATE_REMOVED && sandbox->last_process <= earlier + ran)
        sandbox_remove_locked(sandbox, NULL, "start failed", NULL);
    if (!failure && sandbox->state != STATE_REMOVED) {
        sandbox->record->unprepared = false;
        store_save(sandbox, NULL);
    }
    if (failure)
        return error_move(error, &failure);
    return true;
}
