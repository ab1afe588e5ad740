#include "service/lifecycle/risky.h"

#include "common/base/text.h"
#include "common/protocol/layout.h"
#include "service/model/audit.h"
#include "service/model/project.h"
#include "service/model/store.h"
#include "service/model/workers.h"

#define PATIENCE (30 * SECONDS)
#define NAMED_LIMIT 3
#define RISKY_NOTES_LIMIT 20

GVariant *risky_request(const Sandbox *sandbox) {
    const Share *share = share_find(sandbox->record->plan->shares, sandbox_workspace(sandbox));
    if (!share || sandbox_is_reviewed(sandbox))
        return NULL;
    g_autoptr(GVariant) about = g_variant_ref_sink(project_about(sandbox));
    g_autofree char *store = g_build_filename(sandbox->folder, PRIVATE_STORE, NULL);
    return dict_with(about, "store", value_bytes(store), "writable", value_flag(share->writable), "sandbox",
                     value_text(sandbox->name), NULL);
}

static bool changes_are_untold(const Sandbox *sandbox) {
    GPtrArray *changed = sandbox->record->risky_changed;
    return changed->len > 0 && !sandbox->record->risky_told;
}

void risky_begin(Sandbox *sandbox, GVariant *survey) {
    Record *record = sandbox->record;
    if (!dict_has(survey, "risky"))
        return;
    /* A run that ended in a crash was never looked over, so its baseline stays too. */
    if (!changes_are_untold(sandbox) && !record->risky_open) {
        g_autoptr(GVariant) history = dict_child(survey, "history");
        list_take(&record->risky, dict_children(survey, "risky"));
        value_set(&record->risky_history, history);
        g_ptr_array_set_size(record->risky_changed, 0);
        g_ptr_array_set_size(record->risky_named, 0);
    }
    record->risky_told = false;
    record->risky_open = true;
}

/* before and after are a survey's entries for one path. Either may be NULL. */
static GVariant *change_new(GVariant *before, GVariant *after) {
    GVariant *file = after ? after : before;
    const char *status = "modified";
    if (!before || !after)
        status = after ? "added" : "deleted";
    if (dict_has(after, "status"))
        status = dict_string(after, "status");
    return dict_new("path", value_bytes(dict_string(file, "path")), "status", value_text(status), "reason",
                    value_text(dict_string(file, "reason")), "was", value_text(dict_string(before, "state")), "state",
                    value_text(dict_string(after, "state")), NULL);
}

static GVariant *change_describe(GVariant *change) {
    return dict_new("path", value_bytes(dict_string(change, "path")), "status",
                    value_text(dict_string(change, "status")), "risky", value_flag(true), "reason",
                    value_text(dict_string(change, "reason")), NULL);
}

/* The dictionaries by their "path". It borrows from files. */
static GHashTable *files_index(GPtrArray *files) {
    GHashTable *index = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned i = 0; i < files->len; i++)
        g_hash_table_insert(index, (void *)dict_string(files->pdata[i], "path"), files->pdata[i]);
    return index;
}

static GPtrArray *changes_find(const Sandbox *sandbox, GVariant *survey) {
    GPtrArray *before = sandbox->record->risky;
    g_autoptr(GPtrArray) after = dict_children(survey, "risky");
    g_autoptr(GHashTable) left = files_index(before);
    GPtrArray *changes = dicts_new();
    for (unsigned i = 0; i < after->len; i++) {
        GVariant *was = g_hash_table_lookup(left, dict_string(after->pdata[i], "path"));
        if (!str_equal(dict_string(was, "state"), dict_string(after->pdata[i], "state")))
            dicts_add(changes, change_new(was, after->pdata[i]));
        g_hash_table_remove(left, dict_string(after->pdata[i], "path"));
    }
    for (unsigned i = 0; i < before->len; i++)
        if (g_hash_table_contains(left, dict_string(before->pdata[i], "path")) && !dict_has(before->pdata[i], "status"))
            dicts_add(changes, change_new(before->pdata[i], NULL));
    return changes;
}

/* Takes out what a branch switch explains. If git's objects can't be read, every change stays. */
static void changes_drop_switched(const Sandbox *sandbox, GVariant *about, GVariant *survey, GPtrArray *changes) {
    GVariant *baseline = sandbox->record->risky_history;
    g_autoptr(GVariant) history = dict_child(survey, "history");
    const char *was = dict_string(baseline, "head");
    const char *head = dict_string(history, "head");
    if (changes->len == 0 || !was || !head || str_equal(was, head))
        return;
    g_autoptr(GVariant) user = g_variant_ref_sink(coded_encode(sandbox->record->user));
    Job job = {.name = "switched",
               .program = "sandbox-trees",
               .user = sandbox->owner,
               .timeout = PATIENCE,
               .request = dict_new("user", user, "project", about, "baseline", baseline, "head", value_text(head),
                                   "changes", dicts_pack(changes), NULL)};
    g_autoptr(GVariant) reply = workers_run(&job, NULL);
    g_auto(GStrv) switched = dict_strings(reply, "switched");
    /* They come in the order of the changes. */
    unsigned left = g_strv_length(switched);
    for (unsigned i = changes->len; left > 0 && i-- > 0;) {
        if (!str_equal(dict_string(changes->pdata[i], "path"), switched[left - 1]))
            continue;
        g_ptr_array_remove_index(changes, i);
        left--;
    }
}

static GVariant *survey_ask(const Sandbox *sandbox, GVariant *about, GError **error) {
    GVariant *request = dict_new("user", coded_encode(sandbox->record->user), "survey", about, NULL);
    return workers_run(&(Job){.name = "survey", .user = sandbox->owner, .timeout = PATIENCE, .request = request},
                       error);
}

bool risky_renew(Sandbox *sandbox) {
    if (!sandbox->record->risky_open)
        return true;
    g_autoptr(GVariant) about = g_variant_ref_sink(risky_request(sandbox));
    g_autoptr(GVariant) survey = survey_ask(sandbox, about, NULL);
    if (!survey)
        return false;
    sandbox->record->risky_open = false;
    risky_begin(sandbox, survey);
    return true;
}

bool risky_look(Sandbox *sandbox, GError **error) {
    GVariant *wanted = risky_request(sandbox);
    g_autoptr(GVariant) about = wanted ? g_variant_ref_sink(wanted) : NULL;
    if (!dict_flag(about, "writable") || !sandbox->record->risky_open)
        return true;
    g_autoptr(GVariant) survey = survey_ask(sandbox, about, error);
    if (!survey)
        return false;
    g_autoptr(GPtrArray) changes = changes_find(sandbox, survey);
    changes_drop_switched(sandbox, about, survey, changes);
    /* A stop may have had the last look meanwhile. */
    if (sandbox->record->risky_open)
        list_take(&sandbox->record->risky_changed, dicts_copy(changes));
    return true;
}

GVariant *risky_take_news(Sandbox *sandbox, GError **error) {
    if (!risky_look(sandbox, error))
        return NULL;
    GPtrArray *changes = sandbox->record->risky_changed;
    GPtrArray *named = sandbox->record->risky_named;
    g_autoptr(GHashTable) known = files_index(named);
    g_autoptr(GPtrArray) news = dicts_new();
    for (unsigned i = 0; !sandbox->record->risky_told && i < changes->len; i++) {
        GVariant *told = g_hash_table_lookup(known, dict_string(changes->pdata[i], "path"));
        if (!told || !str_equal(dict_string(told, "state"), dict_string(changes->pdata[i], "state")))
            dicts_add(news, change_describe(changes->pdata[i]));
    }
    if (news->len > 0 || named->len != changes->len) {
        list_take(&sandbox->record->risky_named, dicts_copy(changes));
        store_save_soon(sandbox);
    }
    return dicts_pack(news);
}

bool risky_suspend(Sandbox *sandbox) {
    bool open = sandbox->record->risky_open;
    sandbox->record->risky_open = false;
    return open;
}

void risky_resume(Sandbox *sandbox, bool open) {
    sandbox->record->risky_open = open;
}

static char *names_join(GPtrArray *paths) {
    GString *text = g_string_new(NULL);
    for (unsigned i = 0; i < MIN(paths->len, NAMED_LIMIT); i++) {
        g_autofree char *shown = text_quote(paths->pdata[i]);
        g_string_append_printf(text, "%s%s", i ? ", " : "", shown);
    }
    return g_string_free(g_string_append(text, paths->len > NAMED_LIMIT ? " and more" : ""), false);
}

static GPtrArray *changed_paths(const Sandbox *sandbox) {
    GPtrArray *changed = sandbox->record->risky_changed;
    GPtrArray *paths = list_new();
    for (unsigned i = 0; i < changed->len; i++)
        list_add(paths, dict_string(changed->pdata[i], "path"));
    return paths;
}

void risky_end(Sandbox *sandbox) {
    if (!sandbox->record->risky_open || !risky_look(sandbox, NULL))
        return;
    sandbox->record->risky_open = false;
    g_autoptr(GPtrArray) paths = changed_paths(sandbox);
    g_autofree char *all = text_command(list_strv(paths));
    g_autofree char *names = names_join(paths);
    if (paths->len > 0)
        audit(sandbox, EVENT_RISKY, dict_new("paths", value_text(all), "count", value_number(paths->len), NULL),
              "risky files changed: %s", names);
}

GVariant *risky_describe(const Sandbox *sandbox) {
    GPtrArray *changes = sandbox->record->risky_changed;
    g_autoptr(GPtrArray) described = dicts_new();
    for (unsigned i = 0; i < changes->len; i++)
        dicts_add(described, change_describe(changes->pdata[i]));
    return dicts_pack(described);
}

void risky_mark_told(Sandbox *sandbox) {
    if (!changes_are_untold(sandbox) || sandbox->state == STATE_REMOVED)
        return;
    sandbox->record->risky_told = true;
    store_save(sandbox, NULL);
}

void risky_tell(const Sandbox *sandbox, bool created, GPtrArray *notices) {
    g_autoptr(GPtrArray) changed = changed_paths(sandbox);

    g_autofree char *hidden = names_join(sandbox->record->hidden);
    g_autofree char *risky = names_join(changed);
    g_autofree char *way = sandbox_is_ephemeral(sandbox) ? g_strdup("run this again with --hide '!NAME'")
                           : sandbox_is_reviewed(sandbox)
                               ? g_strdup("make the sandbox with --hide '!NAME'")
                               : g_strdup_printf("run `sandboxctl set %s --hide '!NAME'`", sandbox->name);
    if (created && sandbox->record->hidden->len > 0)
        g_ptr_array_add(notices, g_strdup_printf("hiding %s; to show one, %s", hidden, way));
    if (changes_are_untold(sandbox))
        g_ptr_array_add(notices,
                        g_strdup_printf("risky files have changed: %s; `sandboxctl diff %s` says why they matter",
                                        risky, sandbox->name));
}

void risky_note(Sandbox *sandbox, GString *notes) {
    GVariant *news = risky_take_news(sandbox, NULL);
    g_autoptr(GVariant) held = news ? g_variant_ref_sink(news) : NULL;
    g_autoptr(GPtrArray) files = dicts_unpack(held);
    for (unsigned i = 0; i < MIN(files->len, RISKY_NOTES_LIMIT); i++) {
        g_autofree char *path = text_escape(dict_string(files->pdata[i], "path"));
        g_autofree char *reason = text_escape(dict_string(files->pdata[i], "reason"));
        g_string_append_printf(notes, "risky %s %.1024s (%s)\n", dict_string(files->pdata[i], "status"), path, reason);
    }
    if (files->len > RISKY_NOTES_LIMIT)
        g_string_append_printf(notes, "risky more %u\n", files->len - RISKY_NOTES_LIMIT);
}
