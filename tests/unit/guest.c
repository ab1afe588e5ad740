/* What init makes of the programs that a guest reports. */
#include "common/base/bytes.h"
#include "common/protocol/programs.h"
#include "helpers/init/vm/backlog.h"
#include "tests/unit/tests.h"

#define FLOOD 20000

static GVariant *start_new(guint64 id, const char *key, GVariant *value) {
    g_autoptr(GVariant) start = g_variant_ref_sink(
        dict_new("id", value_number(id), "parent", value_number(id - 1), "program", value_bytes("/bin/a"), "cwd",
                 value_bytes("/"), "arguments", value_blob((Bytes){(const guint8 *)"a\0\0\xff", 5}), NULL));
    return dict_with(start, key, value, NULL);
}

static GVariant *end_new(guint64 id, guint64 status) {
    return dict_new("id", value_number(id), "status", value_number(status), NULL);
}

static bool event_take(GVariant *event) {
    g_autoptr(GPtrArray) events = dicts_new();
    dicts_add(events, event);
    g_autoptr(GVariant) message = g_variant_ref_sink(dict_new("events", dicts_pack(events), NULL));
    return backlog_take(message);
}

static GPtrArray *backlog_drain(guint64 *lost) {
    GPtrArray *all = dicts_new();
    for (*lost = 0; backlog_due() != DEADLINE_NEVER; backlog_sent()) {
        g_autoptr(GVariant) message = g_variant_ref_sink(backlog_peek());
        GPtrArray *events = dict_children(message, "events");
        g_assert_cmpuint(events->len, <=, PROGRAMS_BATCH);
        g_ptr_array_extend_and_steal(all, events);
        *lost += dict_number(message, "lost");
    }
    return all;
}

static void test_events_are_rebuilt(void) {
    guint64 lost = 0;
    backlog_begin();
    g_assert_true(event_take(start_new(7, "env", value_text("dummy-secret"))));
    /* Only a program that runs can end. */
    g_assert_true(event_take(end_new(6, 0)) && event_take(end_new(7, 9)) && event_take(end_new(7, 0)));
    g_autoptr(GPtrArray) events = backlog_drain(&lost);
    g_assert_cmpuint(events->len, ==, 2);
    g_auto(GStrv) arguments = dict_strings(events->pdata[0], "arguments");
    g_assert_true(g_strv_equal((const char *const *)arguments, STRV("a", "", "\xff")));
    /* Its parent ran before the guest was saved. */
    g_assert_cmpuint(dict_number(events->pdata[0], "parent"), ==, 0);
    g_assert_false(dict_has(events->pdata[0], "env"));
    g_assert_cmpuint(dict_number(events->pdata[1], "status"), ==, 9);
    g_assert_cmpuint(lost, ==, 0);
}

static void test_nonsense_is_refused(void) {
    static const guint8 many[PROGRAM_ARGUMENTS_LIMIT + 1];
    g_autofree char *path = g_strnfill(PROGRAM_PATH_LIMIT, 'x');
    backlog_begin();
    g_assert_true(event_take(start_new(5, "arguments", value_blob((Bytes){many, sizeof many - 1}))));
    g_assert_false(event_take(start_new(5, "cut", value_flag(true))));
    g_assert_false(event_take(start_new(6, "parent", value_number(6))));
    g_assert_false(event_take(start_new(6, "cwd", value_bytes(path))));
    g_assert_false(event_take(start_new(6, "program", value_number(1))));
    g_assert_false(event_take(start_new(6, "arguments", value_blob((Bytes){many, sizeof many}))));
    g_assert_false(event_take(start_new(6, "arguments", value_blob((Bytes){(const guint8 *)"a", 1}))));
    g_assert_false(event_take(end_new(5, 256)));
}

/* Each program replaces the one before. The end of the last is that of the last one that was kept. */
static void test_flood_is_counted(void) {
    guint64 lost = 0;
    backlog_begin();
    for (guint64 id = 1; id <= FLOOD; id++)
        g_assert_true(event_take(start_new(id, "replaces", value_flag(id > 1))));
    g_assert_true(event_take(end_new(FLOOD, 3)));
    g_autoptr(GPtrArray) events = backlog_drain(&lost);
    guint64 kept = events->len - 1;
    g_assert_cmpuint(lost, >, 0);
    g_assert_cmpuint(kept + lost, ==, FLOOD);
    g_assert_cmpuint(dict_number(events->pdata[kept], "id"), ==, kept);
    g_assert_cmpuint(dict_number(events->pdata[kept], "status"), ==, 3);
}

void guest_tests_add(void) {
    g_test_add_func("/guest/events-are-rebuilt", test_events_are_rebuilt);
    g_test_add_func("/guest/nonsense-is-refused", test_nonsense_is_refused);
    g_test_add_func("/guest/flood-is-counted", test_flood_is_counted);
}
