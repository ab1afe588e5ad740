#include "service/work/guard.h"

#include "common/text.h"
#include "service/audit.h"
#include "service/shares.h"
#include "service/store.h"
#include "service/work/tree.h"

#define PATIENCE (30 * SECONDS)
#define HIDDEN_KEPT 100
#define NAMED_LIMIT 3

GVariant *guard_request(const Sandbox *sandbox) {
    g_autoptr(GVariant) plan = dict_child(sandbox->record, "plan");
    g_autoptr(GPtrArray) shares = dict_children(plan, "shares");
    int share = share_find(shares, sandbox_workspace(sandbox));
    g_autoptr(GVariant) about =
        share < 0 || sandbox_is_reviewed(sandbox) ? NULL : g_variant_ref_sink(project_about(sandbox));
    return about ? dict_with(about, "writable", value_flag(dict_flag(shares->pdata[share], "writable")), NULL) : NULL;
}

static bool changes_are_untold(const Sandbox *sandbox) {
    g_autoptr(GPtrArray) changed = dict_children(sandbox->record, "risky-changed");
    return changed->len > 0 && !dict_flag(sandbox->record, "risky-told");
}

void guard_begin(Sandbox *sandbox, GVariant *survey) {
    g_auto(GStrv) paths = dict_strings(survey, "hidden");
    g_autoptr(GVariant) risky = g_variant_lookup_value(survey, "risky", NULL);
    g_autoptr(GPtrArray) hidden = list_new();
    g_autoptr(GPtrArray) none = dicts_new();
    if (!risky)
        return;
    for (char **path = paths; *path && hidden->len < HIDDEN_KEPT; path++)
        list_add(hidden, *path + MIN(strlen(*path), strlen(sandbox_workspace(sandbox)) + 1));
    sandbox_update(sandbox, "hidden", value_bytes_list(list_strv(hidden)));
    /* A run that ended in a crash was never looked over, so its baseline stays too. */
    if (!changes_are_untold(sandbox) && !dict_flag(sandbox->record, "risky-open"))
        sandbox_update(sandbox, "risky", risky, "risky-changed", dicts_pack(none));
    sandbox_update(sandbox, "risky-told", value_flag(false), "risky-open", value_flag(true));
}

static void change_add(GPtrArray *changed, GVariant *file, const char *status) {
    dicts_add(changed, dict_new("path", value_bytes(dict_string(file, "path")), "status", value_text(status), "risky",
                                value_flag(true), "reason", value_text(dict_string(file, "reason")), NULL));
}

bool guard_look(Sandbox *sandbox, GError **error) {
    GVariant *wanted = guard_request(sandbox);
    g_autoptr(GVariant) about = wanted ? g_variant_ref_sink(wanted) : NULL;
    if (!dict_flag(about, "writable") || !dict_flag(sandbox->record, "risky-open"))
        return true;
    g_autoptr(GVariant) user = dict_child(sandbox->record, "user");
    g_autoptr(GVariant) survey = workers_run(&(Job){.name = "survey",
                                                    .user = sandbox->owner,
                                                    .timeout = PATIENCE,
                                                    .request = dict_new("user", user, "survey", about, NULL)},
                                             error);
    g_autoptr(GPtrArray) before = dict_children(sandbox->record, "risky");
    g_autoptr(GPtrArray) after = dict_children(survey, "risky");
    g_autoptr(GHashTable) left = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GPtrArray) changed = dicts_new();
    if (!survey)
        return false;
    for (unsigned i = 0; i < before->len; i++)
        g_hash_table_insert(left, (void *)dict_string(before->pdata[i], "path"), before->pdata[i]);
    for (unsigned i = 0; i < after->len; i++) {
        GVariant *was = g_hash_table_lookup(left, dict_string(after->pdata[i], "path"));
        if (!str_equal(dict_string(was, "state"), dict_string(after->pdata[i], "state")))
            change_add(changed, after->pdata[i], was ? "modified" : "added");
        g_hash_table_remove(left, dict_string(after->pdata[i], "path"));
    }
    for (unsigned i = 0; i < before->len; i++)
        if (g_hash_table_contains(left, dict_string(before->pdata[i], "path")))
            change_add(changed, before->pdata[i], "deleted");
    sandbox_update(sandbox, "risky-changed", dicts_pack(changed));
    return true;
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
    g_autoptr(GPtrArray) changed = dict_children(sandbox->record, "risky-changed");
    GPtrArray *paths = list_new();
    for (unsigned i = 0; i < changed->len; i++)
        list_add(paths, dict_string(changed->pdata[i], "path"));
    return paths;
}

void guard_end(Sandbox *sandbox) {
    if (!dict_flag(sandbox->record, "risky-open") || !guard_look(sandbox, NULL))
        return;
    sandbox_update(sandbox, "risky-open", value_flag(false));
    g_autoptr(GPtrArray) paths = changed_paths(sandbox);
    g_autofree char *all = text_command(list_strv(paths));
    g_autofree char *names = names_join(paths);
    if (paths->len > 0)
        audit(sandbox, EVENT_RISKY, dict_new("paths", value_text(all), "count", value_number(paths->len), NULL),
              "risky files changed: %s", names);
}

GVariant *guard_describe(const Sandbox *sandbox) {
    g_autoptr(GPtrArray) changed = dict_children(sandbox->record, "risky-changed");
    return dicts_pack(changed);
}

void guard_mark_told(Sandbox *sandbox) {
    if (!changes_are_untold(sandbox) || sandbox->state == STATE_REMOVED)
        return;
    sandbox_update(sandbox, "risky-told", value_flag(true));
    store_save(sandbox, NULL);
}

void guard_tell(const Sandbox *sandbox, bool created, GPtrArray *notices) {
    g_auto(GStrv) stored = dict_strings(sandbox->record, "hidden");
    g_autoptr(GPtrArray) secrets = list_new();
    g_autoptr(GPtrArray) changed = changed_paths(sandbox);
    for (char **path = stored; created && *path; path++)
        if (g_str_has_prefix(strrchr(*path, '/') ? strrchr(*path, '/') + 1 : *path, ".env"))
            list_add(secrets, *path);
    g_autofree char *hidden = names_join(secrets);
    g_autofree char *risky = names_join(changed);
    if (secrets->len > 0)
        g_ptr_array_add(notices,
                        g_strdup_printf("hiding %s; to show it, make the sandbox with --hide '!.env*'", hidden));
    if (changes_are_untold(sandbox))
        g_ptr_array_add(notices,
                        g_strdup_printf("risky files have changed: %s; `sandboxctl diff %s` says why they matter",
                                        risky, sandbox->name));
}
