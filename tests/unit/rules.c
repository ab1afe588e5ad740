#include "common/dict.h"
#include "common/rule.h"
#include "nft/ruleset.h"
#include "tests/unit/tests.h"

static char *respell(const char *text) {
    Rule rule;
    return rule_parse(text, &rule, NULL) ? rule_format(&rule) : NULL;
}

static Rules *rules_of(const char *const *allow, const char *const *registries) {
    g_autoptr(GVariant) plan =
        g_variant_ref_sink(dict_new("allow", value_texts(allow), "registries", value_texts(registries), NULL));
    return rules_from_plan(plan, NULL);
}

static Address at(const char *text) {
    Address address = {0};
    g_assert_true(address_parse(text, &address));
    return address;
}

static bool reaches(const char *rule, const char *address, bool own) {
    g_autoptr(Rules) rules = rules_of(STRV(rule), NULL);
    Address target = at(address);
    return rules_allow_address(rules, &target, own, 443);
}

static bool resolves(const Rules *rules, const char *name, const char *address, bool own) {
    Address target = at(address);
    return rules_allow_answer(rules, name, &target, own, 443);
}

static void test_spellings(void) {
    static const char *const cases[][2] = {
        {"Example.COM.", "example.com"},
        {"*.example.com:8443", "*.example.com:8443"},
        {"bücher.example", "xn--bcher-kva.example"},
        {"192.0.2.7:22", "192.0.2.7:22"},
        {"192.0.2.77/24", "192.0.2.0/24"},
        {"192.0.2.0/24:22", "192.0.2.0/24:22"},
        {"2001:DB8::1", "2001:db8::1"},
        {"[2001:db8::1]", "2001:db8::1"},
        {"[2001:db8::1]:22", "[2001:db8::1]:22"},
        {"2001:db8::/32:22", "[2001:db8::/32]:22"},
        {"[2001:db8::]/32:22", "[2001:db8::/32]:22"},
        {"::ffff:192.0.2.7", "192.0.2.7"},
        {"64:ff9b::c000:207", "192.0.2.7"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        assert_made(respell(cases[i][0]), cases[i][1]);
        assert_made(respell(cases[i][1]), cases[i][1]);
    }
}

static void test_refused(void) {
    for (const char *const *text =
             STRV("", "*", "*.", "a.*.com", "*example.com", "a..com", "a.com:0", "a.com:65536",
                  "a.com:", "a.com:80,443", "a.com/path", "https://a.com", "1.2.3", "2130706433", "0x7f000001",
                  "1.2.3.4/33", "[::1", "a b", "a.com\n", "a.com; flush ruleset", "fe80::1%eth0", "\xff.com");
         *text; text++)
        assert_made(respell(*text), NULL);
}

static void test_names(void) {
    g_autoptr(Rules) rules = rules_of(STRV("exact.test", "*.wild.test", "ssh.test:22"), NULL);
    g_assert_true(rules_allow_name(rules, "exact.test", 80));
    g_assert_true(rules_allow_name(rules, "exact.test", 443));
    g_assert_true(rules_allow_name(rules, "a.b.c.wild.test", 443));
    g_assert_true(rules_allow_name(rules, "ssh.test", 22));
    g_assert_false(rules_allow_name(rules, "exact.test", 22));
    g_assert_false(rules_allow_name(rules, "ssh.test", 443));
    for (const char *const *name = STRV("wild.test", "notwild.test", "sub.exact.test", "exact.test.evil.test"); *name;
         name++)
        g_assert_false(rules_know_name(rules, *name));
}

static void test_special_answers(void) {
    g_autoptr(Rules) rules = rules_of(STRV("a.test", "0.0.0.0/0", "::/0"), NULL);
    g_assert_true(resolves(rules, "a.test", "203.0.113.9", false));
    g_assert_true(resolves(rules, "a.test", "2001:db8::9", false));
    g_assert_true(resolves(rules, "a.test", "64:ff9b::cb00:7109", false));
    g_assert_false(resolves(rules, "a.test", "203.0.113.9", true));
    for (const char *const *address =
             STRV("127.0.0.1", "0.0.0.0", "0.1.2.3", "10.0.0.1", "100.64.0.1", "100.127.255.255", "172.31.0.1",
                  "192.168.1.1", "169.254.169.254", "224.0.0.1", "::1", "::", "fe80::1", "fd00::1", "::ffff:10.0.0.1",
                  "::ffff:127.0.0.1", "64:ff9b::a00:1", "64:ff9b::7f00:1", "2002:a00:1::", "::10.0.0.1");
         *address; address++)
        g_assert_false(resolves(rules, "a.test", *address, false));
}

static void test_grants(void) {
    g_assert_true(reaches("10.0.0.0/8", "10.1.2.3", false));
    g_assert_true(reaches("10.1.2.3", "::ffff:10.1.2.3", false));
    g_assert_true(reaches("10.1.2.3", "10.1.2.3", true));
    g_assert_true(reaches("169.254.1.1", "169.254.1.1", false));
    g_assert_false(reaches("10.0.0.0/8", "10.1.2.3", true));
    g_assert_false(reaches("8.0.0.0/6", "10.1.2.3", false));
    g_assert_false(reaches("10.1.2.3:22", "10.1.2.3", false));
    g_assert_false(reaches("::/0", "203.0.113.9", false));
}

static void test_registry_may_be_private(void) {
    g_autoptr(Rules) rules = rules_of(STRV("other.test"), STRV("mirror.test"));
    g_assert_true(resolves(rules, "mirror.test", "10.1.2.3", false));
    g_assert_false(resolves(rules, "other.test", "10.1.2.3", false));
    g_assert_false(resolves(rules, "mirror.test", "169.254.169.254", false));
    g_assert_false(resolves(rules, "mirror.test", "127.0.0.1", true));
}

static void test_sets_have_no_overlap(void) {
    g_autoptr(Rules) rules = rules_of(
        STRV("203.0.113.7:22", "203.0.113.0/24:22", "203.0.113.9:22", "a.test:22", "b.test:22", "2001:db8::1"), NULL);
    Range stand_ins;
    range_parse("198.18.0.0/15", &stand_ins);
    g_autofree char *commands = ruleset_build("TABLE", rules, &stand_ins);
    g_assert_cmpstr(strstr(commands, "TABLE"), ==,
                    "TABLE\nadd element inet sandbox allow4 { 203.0.113.0/24 . 22 }\nadd element inet sandbox allow4 { "
                    "198.18.0.0/15 . 22 }\n"
                    "add element inet sandbox allow6 { 2001:db8::1 . 80 }\nadd element inet sandbox allow6 { "
                    "2001:db8::1 . 443 }\n");
}

void rules_tests_add(void) {
    g_test_add_func("/rules/spellings", test_spellings);
    g_test_add_func("/rules/refused", test_refused);
    g_test_add_func("/rules/names", test_names);
    g_test_add_func("/rules/special-answers", test_special_answers);
    g_test_add_func("/rules/grants", test_grants);
    g_test_add_func("/rules/registry-may-be-private", test_registry_may_be_private);
    g_test_add_func("/rules/sets-have-no-overlap", test_sets_have_no_overlap);
}
