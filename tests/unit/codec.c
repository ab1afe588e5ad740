#include "service/model/record.h"
#include "tests/unit/tests.h"

#define USER "'user': <{'uid': <@t 1000>, 'gid': <@t 100>, 'home': <b'/home/alice'>}>"
#define LEAST "'name': <'box'>, 'workspace': <b'/p'>, 'plan': <@a{sv} {}>"

static GVariant *parsed(const char *text) {
    return g_variant_parse(G_VARIANT_TYPE_VARDICT, text, NULL, NULL, NULL);
}

static Record *record_from(const char *text, GError **error) {
    g_autoptr(GVariant) dict = parsed(text);
    g_assert_nonnull(dict);
    return coded_decode(&record_schema, dict, error);
}

static void test_fields_are_typed(void) {
    g_autoptr(Record) record =
        record_from("{'name': <'box'>, 'workspace': <b'/p\\377'>, 'reviewed': <true>, 'started-at': <@t 5>, " USER ", "
                    "'plan': <{'shares': <[{'path': <b'/p'>, 'writable': <true>}]>, 'env': <[b'A=1']>}>}",
                    NULL);
    g_assert_cmpstr(record->workspace, ==, "/p\377");
    g_assert_true(record->reviewed && !record->ephemeral && !record->parent);
    g_assert_cmpint(record->started_at, ==, 5);
    g_assert_cmpuint(record->user->uid, ==, 1000);
    g_assert_true(share_find(record->plan->shares, "/p")->writable);
    g_assert_true(list_has(record->plan->env, "A=1"));
    g_assert_cmpuint(record->snapshots->len, ==, 0);
}

static void test_unknown_and_empty_keys_stay(void) {
    g_autoptr(GVariant) stored =
        parsed("{'name': <'box'>, 'workspace': <b'/p'>, 'ephemeral': <false>, " USER ", "
               "'plan': <{'shares': <[{'path': <b'/p'>, 'later': <1>}]>, 'env': <@aay []>, 'isolation': <'vm'>}>, "
               "'future': <(1, 'two')>}");
    g_autoptr(Record) record = coded_decode(&record_schema, stored, NULL);
    g_autoptr(Record) copy = coded_copy(record);
    g_autoptr(GVariant) saved = g_variant_ref_sink(coded_encode(copy));
    g_assert_cmpvariant(saved, stored);
}

static void test_bad_records_name_the_key(void) {
    static const char *const cases[][2] = {
        {"{" LEAST "}", "'user' is missing"},
        {"{" LEAST ", 'user': <{'gid': <@t 1>, 'home': <b'/h'>}>}", "'user': 'uid' is missing"},
        {"{" LEAST ", " USER ", 'created': <'today'>}", "'created': its type is s, not t"},
        {"{" LEAST ", " USER ", 'trees': <[{'name': <'work'>}]>}", "'trees': 'path' is missing"},
        {"{" LEAST ", " USER ", 'name': <'other'>}", "'name' is repeated"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        g_assert_null(record_from(cases[i][0], &error));
        g_assert_cmpstr(error->message, ==, cases[i][1]);
    }
}

static void test_copy_is_apart_and_can_be_put_back(void) {
    g_autoptr(Record) record = record_from("{" LEAST ", " USER ", 'commits': <['a']>}", NULL);
    g_autoptr(Record) before = coded_copy(record);
    list_add(record->commits, "b");
    string_set(&record->template, "node");
    record->kept = true;
    g_assert_cmpuint(before->commits->len, ==, 1);
    g_assert_true(coded_equal(record, before, STRV("name", "plan")));
    g_assert_false(coded_equal(record, before, STRV("commits")));

    coded_assign(record, before, STRV("commits", "template"));
    g_assert_true(record->commits->len == 1 && !record->template && record->kept);
    coded_assign(record, before, NULL);
    g_assert_true(coded_equal(record, before, NULL));
}

void codec_tests_add(void) {
    g_test_add_func("/codec/typed", test_fields_are_typed);
    g_test_add_func("/codec/keeps-keys", test_unknown_and_empty_keys_stay);
    g_test_add_func("/codec/refuses", test_bad_records_name_the_key);
    g_test_add_func("/codec/copy", test_copy_is_apart_and_can_be_put_back);
}
