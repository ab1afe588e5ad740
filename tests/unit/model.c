/* The daemon's states, timers and admission, with no bus and no systemd. */
#include "common/protocol/layout.h"
#include "service/backend/backend.h"
#include "service/lifecycle/timers.h"
#include "service/policy/admission.h"
#include "service/policy/limits.h"
#include "service/policy/pace.h"
#include "service/policy/policy-file.h"
#include "service/policy/policy.h"
#include "tests/unit/tests.h"

#include <glib/gstdio.h>

#define HOUR ((gint64)3600 * SECONDS)

static void policy_use(const char *lines) {
    g_autofree char *folder = g_dir_make_tmp(NULL, NULL);
    g_autofree char *path = g_build_filename(folder, "sandboxd.conf", NULL);
    g_autofree char *text = g_strconcat("[Policy]\n", lines, "\n", NULL);
    g_autoptr(GPtrArray) problems = list_new();
    g_assert_true(g_file_set_contents(path, text, -1, NULL));
    g_autoptr(GVariant) policy = policy_read(path, problems);
    g_assert_cmpstr(list_strv(problems)[0], ==, NULL);
    policy_enforce(policy);
    g_unlink(path);
    g_rmdir(folder);
}

/* It is in no set. */
static Sandbox *sandbox_in(State state) {
    Sandbox *sandbox = sandbox_blank(1000, "0123456789abcdef");
    sandbox->name = g_strdup("box");
    sandbox->record->workspace = g_strdup("/home/alice/project");
    sandbox->record->user->home = g_strdup("/home/alice");
    sandbox->state = state;
    return sandbox;
}

static void setting_choose(Sandbox *sandbox, Setting setting, gint64 value) {
    Record *record = sandbox->record;
    value_set(&record->settings,
              dict_with(record->settings, SETTING_NAMES[setting], value_number((guint64)value), NULL));
}

static void test_states_follow_the_table(void) {
    g_assert_true(state_can_become(STATE_NEW, STATE_RUNNING));
    g_assert_true(state_can_become(STATE_ARCHIVED, STATE_STOPPED));
    /* Nothing that runs is removed or archived, and a paused one gets to handle SIGTERM. */
    g_assert_false(state_can_become(STATE_RUNNING, STATE_REMOVED));
    g_assert_false(state_can_become(STATE_RUNNING, STATE_ARCHIVED));
    g_assert_false(state_can_become(STATE_PAUSED, STATE_STOPPED));
    for (State state = 0; state < STATES; state++) {
        g_assert_false(state_can_become(STATE_REMOVED, state));
        g_assert_true(state_can_become(STATE_DAMAGED, state) == (state == STATE_REMOVED));
    }
}

static void test_folder_finds_its_own_sandbox(void) {
    g_autoptr(GPtrArray) made = g_ptr_array_new_with_free_func((GDestroyNotify)sandbox_unref);
    for (const char *const *name = STRV("one", "two", "own"); *name; name++) {
        g_autofree char *id = id_generate();
        Record *record = coded_new(&record_schema);
        record->name = g_strdup(*name);
        record->workspace = g_strdup("/p");
        record->unnamed = str_equal(*name, "own");
        g_ptr_array_add(made, sandbox_new(1000, id, record, STATE_STOPPED));
    }
    g_autoptr(GError) error = NULL;
    g_assert_true(sandboxes_find(1000, "", "/p/src", NULL) == made->pdata[2]);
    g_assert_null(sandboxes_find(1001, "own", NULL, NULL));
    sandbox_enter(made->pdata[2], STATE_REMOVED);
    g_assert_null(sandboxes_find(1000, "", "/p", &error));
    g_assert_true(error_is(error, ERROR_CONFLICT));
    sandbox_enter(made->pdata[1], STATE_REMOVED);
    g_assert_true(sandboxes_find(1000, "", "/p", NULL) == made->pdata[0]);
    sandbox_enter(made->pdata[0], STATE_REMOVED);
}

/* In whole hours from now, as "ACTION HOURS"; "none" if nothing is planned. */
static char *next_of(const Sandbox *sandbox) {
    GVariant *described = timers_describe_next(sandbox);
    if (!described)
        return g_strdup("none");
    g_autoptr(GVariant) next = g_variant_ref_sink(described);
    gint64 left = (gint64)dict_number(next, "time") * SECONDS - g_get_real_time();
    return g_strdup_printf("%s %d", dict_string(next, "action"), (int)((left + HOUR / 2) / HOUR));
}

static void test_timers_of_a_running_sandbox(void) {
    g_autoptr(Sandbox) sandbox = sandbox_in(STATE_RUNNING);
    policy_use("");
    sandbox->record->started_at = sandbox->usage.active_at = g_get_real_time();
    setting_choose(sandbox, SETTING_AUTO_STOP, 5 * HOUR);
    assert_made(next_of(sandbox), "stop 5");

    /* A detached command is paused, unless the owner or the administrator asked for a stop. */
    Process *process = g_new0(Process, 1);
    *process = (Process){.id = 1, .about = g_variant_ref_sink(dict_new(NULL)), .notes = list_new()};
    g_hash_table_insert(sandbox->processes, &process->id, process);
    assert_made(next_of(sandbox), "pause 5");
    sandbox->state = STATE_PAUSED;
    assert_made(next_of(sandbox), "none");
    policy_use("AutoStop=3h");
    assert_made(next_of(sandbox), "stop 3");
    setting_choose(sandbox, SETTING_MAX_LIFETIME, 2 * HOUR);
    assert_made(next_of(sandbox), "stop 2");
}

static void test_timers_of_a_stopped_sandbox(void) {
    g_autoptr(Sandbox) sandbox = sandbox_in(STATE_STOPPED);
    policy_use("");
    sandbox->record->stopped_at = g_get_real_time() - HOUR;
    setting_choose(sandbox, SETTING_AUTO_ARCHIVE, 4 * HOUR);
    setting_choose(sandbox, SETTING_AUTO_DELETE, 9 * HOUR);
    assert_made(next_of(sandbox), "archive 3");
    sandbox->state = STATE_ARCHIVED;
    assert_made(next_of(sandbox), "delete 8");

    /* An overdue one still gets a moment, in case the clock is wrong. */
    sandbox->record->stopped_at -= 100 * HOUR;
    g_autoptr(GVariant) next = g_variant_ref_sink(timers_describe_next(sandbox));
    g_assert_cmpint((gint64)dict_number(next, "time") * SECONDS, >, g_get_real_time());
    sandbox->record->kept = true;
    assert_made(next_of(sandbox), "none");
}

static void share_give(Sandbox *sandbox, const char *path) {
    Share *share = coded_new(&share_schema);
    share->path = g_strdup(path);
    g_ptr_array_add(sandbox->record->plan->shares, share);
}

static void test_weakenings_are_found_and_withheld(void) {
    g_autoptr(Sandbox) sandbox = sandbox_in(STATE_STOPPED);
    Plan *plan = sandbox->record->plan;
    policy_use("");
    share_give(sandbox, "/home/alice/project");
    g_autoptr(GPtrArray) none = sandbox_weakenings(sandbox);
    g_assert_cmpuint(none->len, ==, 0);

    share_give(sandbox, "/home/alice");
    plan->nested = true;
    dicts_add(plan->rules, dict_new("kind", value_text("allow"), "rule", value_text("127.0.0.1:22"), NULL));
    g_autoptr(GPtrArray) found = sandbox_weakenings(sandbox);
    assert_made(g_strjoinv(" ", (char **)list_strv(found)), "unsafe-paths nested host-port");
    g_assert_true(admission_check_start(sandbox, NULL));

    policy_use("AdminOnly=unsafe-paths\nForbid=nested");
    g_autoptr(GVariant) extras = admission_extras(sandbox);
    g_assert_false(dict_flag(extras, "nested"));
    g_assert_false(admission_check_start(sandbox, NULL));
    list_add(sandbox->record->approved, "unsafe-paths");
    g_assert_true(admission_check_start(sandbox, NULL));
}

static void test_policy_is_a_ceiling(void) {
    g_autoptr(Sandbox) sandbox = sandbox_in(STATE_STOPPED);
    g_autoptr(GVariant) within = g_variant_ref_sink(dict_new("disk", value_text("1G"), NULL));
    g_autoptr(GVariant) above = g_variant_ref_sink(dict_new("disk", value_text("3G"), NULL));
    policy_use("DiskMax=2G\nTemplates=python");
    setting_choose(sandbox, SETTING_DISK, (gint64)5 << 30);
    g_assert_cmpuint(sandbox_setting(sandbox, SETTING_DISK), ==, (guint64)2 << 30);
    g_assert_true(admission_check_settings(within, NULL));
    g_assert_false(admission_check_settings(above, NULL));
    g_assert_true(admission_check_template("python", NULL));
    g_assert_false(admission_check_template("node", NULL));
}

static void test_flood_of_commands_is_paced_for_its_user_alone(void) {
    g_autoptr(GError) error = NULL;
    policy_use("");
    g_assert_cmpint(pace_reserve(1, PACE_BURST, NULL), ==, 0);
    g_assert_cmpint(pace_reserve(1, 8 * PACE_START, NULL), >, 0);
    g_assert_cmpint(pace_reserve(1, 80 * PACE_START, &error), ==, -1);
    g_assert_true(error_is(error, ERROR_LIMIT));
    g_assert_cmpint(pace_reserve(2, PACE_COMMAND, NULL), ==, 0);
    policy_use("UserAuditMax=unlimited");
    g_assert_cmpint(pace_reserve(1, PACE_BURST, NULL), ==, 0);
}

static void test_missing_feature_is_refused_by_name(void) {
    g_autoptr(Record) record = coded_new(&record_schema);
    g_autoptr(GError) error = NULL;
    Backend plain = {.name = "plain", .features = FEATURE_NESTED};
    record->plan->nested = true;
    g_assert_true(backend_check(&plain, record, NULL));
    record->plan->gpu = true;
    g_assert_true(backend_check(backend_for(ISOLATION_NAMESPACES), record, NULL));
    g_assert_false(backend_check(&plain, record, &error));
    g_assert_cmpstr(error->message, ==, "isolation by plain does not offer --gpu: leave that option out");
}

void model_tests_add(void) {
    g_test_add_func("/model/states", test_states_follow_the_table);
    g_test_add_func("/model/find", test_folder_finds_its_own_sandbox);
    g_test_add_func("/timers/running", test_timers_of_a_running_sandbox);
    g_test_add_func("/timers/stopped", test_timers_of_a_stopped_sandbox);
    g_test_add_func("/admission/weakenings", test_weakenings_are_found_and_withheld);
    g_test_add_func("/admission/ceiling", test_policy_is_a_ceiling);
    g_test_add_func("/admission/pace", test_flood_of_commands_is_paced_for_its_user_alone);
    g_test_add_func("/backend/features", test_missing_feature_is_refused_by_name);
}
