#include "common/base/flat-dict.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/protocol/exit-line.h"
#include "common/protocol/settings.h"
#include "common/protocol/wire.h"
#include "tests/unit/tests.h"

static void test_escape(void) {
    assert_made(text_escape("é\033[2J\n\xff\xc2\x9b\xe2\x80\xae"), "é\\x1b[2J\\x0a\\xff\\xc2\\x9b\\xe2\\x80\\xae");
    assert_made(text_command(STRV("echo", "a b", "", "$x")), "echo 'a b' '' '$x'");
}

static void test_paths(void) {
    g_assert_true(path_is_clean("/a/.b/..."));
    for (const char *const *path = STRV("", "a", "/a/", "/a//b", "/a/./b", "/a/../b", "/.."); *path; path++)
        g_assert_false(path_is_clean(*path));
    g_assert_true(path_within("/a/b", "/a"));
    g_assert_true(path_within("/a", "/"));
    g_assert_false(path_within("/ab", "/a"));
}

static char *timespan_respell(const char *text) {
    guint64 usec = 0;
    return timespan_parse(text, &usec, NULL) ? timespan_format(usec) : NULL;
}

static void test_timespans(void) {
    static const char *const cases[][2] = {{"90", "1min 30s"}, {"1h30m", "1h 30min"}, {"1.5 days", "1d 12h"},
                                           {"2w", "14d"},      {"250ms", "250ms"},    {"never", "never"},
                                           {"", NULL},         {"0", NULL},           {"-1s", NULL},
                                           {"1x", NULL},       {"1.2.3s", NULL},      {"999999y", NULL}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_made(timespan_respell(cases[i][0]), cases[i][1]);
}

static char *setting_respell(Setting setting, const char *text) {
    guint64 value = 0;
    return setting_parse(setting, text, &value, NULL) ? setting_format(setting, value) : NULL;
}

static void test_limits(void) {
    static const char *const sizes[][2] = {
        {"4G", "4G"}, {"1.5 gib", "1.5G"}, {"512MB", "512M"}, {"unlimited", "unlimited"},
        {"4", NULL},  {"4X", NULL},        {"-4G", NULL},     {"99999999T", NULL}};
    static const char *const cpus[][2] = {{"2", "2"},    {"0.29", "0.29"}, {"150%", "1.5"}, {"0", NULL},
                                          {"nan", NULL}, {"2x", NULL},     {"", NULL},      {"1,5", NULL}};
    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
        assert_made(setting_respell(SETTING_MEMORY, sizes[i][0]), sizes[i][1]);
        assert_made(setting_respell(SETTING_CPUS, cpus[i][0]), cpus[i][1]);
    }
}

/* Around each size at which GVariant's offsets get wider. */
static void test_dicts_of_every_size(void) {
    for (size_t size = 0; size < 66000; size += size == 300 ? 65000 : 1) {
        g_autofree char *filler = g_strnfill(size, 'k');
        g_autoptr(GVariant) dict = g_variant_ref_sink(
            dict_new("key-2", value_number(2), "filler", value_text(filler), "key", value_number(size), NULL));
        g_assert_cmpuint(dict_number(dict, "key"), ==, size);
        g_assert_cmpuint(dict_number(dict, "key-2"), ==, 2);
        g_assert_cmpstr(dict_string(dict, "filler"), ==, filler);
        g_assert_null(dict_string(dict, "key"));
        g_assert_false(dict_has(dict, "ke") || dict_has(dict, "key-") || dict_has(dict, ""));
    }
}

static void test_dict_keeps_its_order_when_changed(void) {
    g_autoptr(GVariant) before = g_variant_ref_sink(g_variant_new_parsed("{'a': <1>, 'b': <2>, 'a': <3>, 'c': <4>}"));
    g_autoptr(GVariant) after = g_variant_ref_sink(
        dict_with(before, "d", g_variant_new_int32(5), "a", g_variant_new_int32(6), "b", NULL, NULL));
    assert_made(g_variant_print(after, false), "{'a': <6>, 'b': <2>, 'c': <4>, 'd': <5>}");
}

static void test_wire_carries_large_messages(void) {
    int ends[2];
    g_auto(Fds) fds = {0};
    g_autofree char *large = g_strnfill(1 << 20, 'x');
    g_assert_cmpint(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), ==, 0);
    auto_fd int near = ends[0];
    auto_fd int far = ends[1];
    g_assert_true(
        wire_send(near, "big", 7, dict_new("text", value_bytes(large), "fd", fds_copy(&fds, near), NULL), &fds));
    g_autoptr(Wire) message = wire_receive(far);
    auto_fd int carried = wire_take_fd(message, "fd");
    g_assert_cmpuint(message->serial, ==, 7);
    g_assert_true(str_equal(dict_string(message->body, "text"), large));
    g_assert_cmpint(carried, >=, 0);

    g_autoptr(GVariant) future = g_variant_ref_sink(g_variant_new_parsed("(@u 2, 'x', @t 0, @a{sv} {})"));
    g_assert_cmpint(send(near, g_variant_get_data(future), g_variant_get_size(future), 0), >, 0);
    g_assert_cmpint(send(near, "x", 1, 0), ==, 1);
    for (int i = 0; i < 2; i++) {
        g_assert_null(wire_receive(far));
        g_assert_cmpint(errno, ==, EBADMSG);
    }
}

static void test_exit_line(void) {
    ExitLine ending = {0};
    g_assert_true(exit_line_parse("exit 124 timeout and more", &ending));
    for (const char *const *line = STRV("", "exit", "exit 0", "exit 256 exited", "exit -1 exited", "exits 0 exited");
         *line; line++)
        g_assert_false(exit_line_parse(*line, &ending));
    g_assert_cmpint(ending.status, ==, 124);
    g_assert_cmpstr(ending.reason, ==, "timeout");
    g_assert_cmpint(exit_status_find("hidden exit 0 exited\nexit 3 exited\n"), ==, 3);
    g_assert_cmpint(exit_status_find("detached\n"), ==, -1);
}

/* The sizes cross those at which an entry's offsets, and then the dictionary's, grow wider. */
static void test_flat_dicts_are_glibs(void) {
    for (size_t size = 0; size < 65600; size += size == 300 ? 65100 : 1) {
        g_autofree char *text = g_strnfill(size, 'x');
        g_autoptr(GVariant) flat = g_variant_ref_sink(
            flat_dict_new("ab", value_flag(true), "none", NULL, "a", value_text(text), "", dict_new(NULL), NULL));
        g_autoptr(GVariant) built =
            g_variant_ref_sink(dict_new("ab", value_flag(true), "a", value_text(text), "", dict_new(NULL), NULL));
        g_assert_cmpmem(g_variant_get_data(flat), g_variant_get_size(flat), g_variant_get_data(built),
                        g_variant_get_size(built));
        g_assert_cmpstr(dict_string(built, "a"), ==, text);
        g_assert_cmpint(flat_dict_find(built, ""), ==, 2);
        g_assert_cmpint(flat_dict_find(built, "abc"), ==, -1);
    }
}

static void test_damaged_dict_is_searched_within_its_bytes(void) {
    g_autoptr(GVariant) whole = g_variant_ref_sink(dict_new("a", value_text("x"), "b", value_number(1), NULL));
    size_t size = g_variant_get_size(whole);
    for (size_t i = 0; i < size * 256; i++) {
        guint8 *data = g_memdup2(g_variant_get_data(whole), size);
        data[i / 256] = (guint8)i;
        g_autoptr(GVariant) damaged =
            g_variant_ref_sink(g_variant_new_from_data(G_VARIANT_TYPE_VARDICT, data, size, false, g_free, data));
        g_assert_cmpint(flat_dict_find(damaged, "b"), <, (gssize)g_variant_n_children(damaged));
        g_autoptr(GVariant) expected = g_variant_lookup_value(damaged, "b", NULL);
        bool found = dict_has(damaged, "b");
        g_assert_true(!g_variant_is_normal_form(damaged) || found == (expected != NULL));
    }
}

void values_tests_add(void) {
    g_test_add_func("/dicts/flat", test_flat_dicts_are_glibs);
    g_test_add_func("/dicts/damaged", test_damaged_dict_is_searched_within_its_bytes);
    g_test_add_func("/text/escape", test_escape);
    g_test_add_func("/paths", test_paths);
    g_test_add_func("/timespans", test_timespans);
    g_test_add_func("/limits", test_limits);
    g_test_add_func("/dicts/sizes", test_dicts_of_every_size);
    g_test_add_func("/dicts/order", test_dict_keeps_its_order_when_changed);
    g_test_add_func("/exit-line", test_exit_line);
    g_test_add_func("/wire/large-and-malformed", test_wire_carries_large_messages);
}
