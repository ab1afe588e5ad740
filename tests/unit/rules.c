#include "common/base/dict.h"
#include "common/rules/proxy.h"
#include "nft/ruleset.h"
#include "tests/unit/tests.h"

static char *respell(const char *text) {
    Rule rule;
    return rule_parse(text, &rule, NULL) ? rule_format(&rule) : NULL;
}

/* Each is "KIND RULE"; the kinds "registry" and "forbid" stand for flagged rules. */
static Rules *rules_in(const char *mode, const char *const *lines) {
    g_autoptr(GPtrArray) rules = dicts_new();
    bool ceiling = false;
    for (; *lines; lines++) {
        g_auto(GStrv) words = g_strsplit(*lines, " ", 2);
        const char *kind = words[1] ? words[0] : "allow";
        ceiling = ceiling || str_equal(kind, "allow-only");
        dicts_add(rules, dict_new("kind",
                                  value_text(str_equal(kind, "registry") ? "allow"
                                             : str_equal(kind, "forbid") ? "deny"
                                                                         : kind),
                                  "rule", value_text(words[words[1] != NULL]), "registry",
                                  value_flag(str_equal(kind, "registry")), "admin",
                                  value_flag(str_equal(kind, "forbid")), NULL));
    }
    g_autoptr(GVariant) network = g_variant_ref_sink(
        dict_new("network", value_text(mode), "ceiling", value_flag(ceiling), "rules", dicts_pack(rules), NULL));
    return rules_parse(network, NULL);
}

#define rules_of(...) rules_in("allowlist", STRV(__VA_ARGS__))

static bool rules_allow_name(const Rules *rules, const char *name, guint16 port) {
    return verdict_for_name(rules, name, port).outcome == OUTCOME_ALLOW;
}

static Address at(const char *text) {
    Address address = {0};
    g_assert_true(address_parse(text, &address));
    return address;
}

static bool reaches(const char *rule, const char *address, bool own) {
    g_autoptr(Rules) rules = rules_of(rule);
    Address target = at(address);
    return verdict_for_address(rules, &target, own, 443).outcome == OUTCOME_ALLOW;
}

static bool resolves(const Rules *rules, const char *name, const char *address, bool own) {
    Address target = at(address);
    return verdict_for_answer(rules, name, &target, own, 443).outcome == OUTCOME_ALLOW;
}

static void test_spellings(void) {
    static const char *const cases[][2] = {
        {"Example.COM.", "example.com"},
        {"*.example.com:8443", "*.example.com:8443"},
        {"bücher.example", "xn--bcher-kva.example"},
        {"192.0.2.7:22", "192.0.2.7:22"},
        {"a.test:*", "a.test:*"},
        {"[2001:db8::/32]:*", "[2001:db8::/32]:*"},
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
    for (const char *const *text = STRV("", "*", "*.", "a.*.com", "*example.com", "a..com", "a.com:0", "a.com:65536",
                                        "a.com:", "a.com:80,443", "a.com/path", "https://a.com", "1.2.3", "2130706433",
                                        "0x7f000001", "1.2.3.4/33", "[::1", "a b", "a.com\n", "a.com; flush ruleset",
                                        "fe80::1%eth0", "faß.example", "\xff.com");
         *text; text++)
        assert_made(respell(*text), NULL);
}

static void test_names(void) {
    g_autoptr(Rules) rules = rules_of("exact.test", "*.wild.test", "ssh.test:22");
    g_assert_true(rules_allow_name(rules, "exact.test", 80));
    g_assert_true(rules_allow_name(rules, "exact.test", 443));
    g_assert_true(rules_allow_name(rules, "a.b.c.wild.test", 443));
    g_assert_true(rules_allow_name(rules, "ssh.test", 22));
    g_assert_false(rules_allow_name(rules, "exact.test", 22));
    g_assert_false(rules_allow_name(rules, "ssh.test", 443));
    for (const char *const *name = STRV("wild.test", "notwild.test", "sub.exact.test", "exact.test.evil.test"); *name;
         name++)
        g_assert_false(rules_allow_name(rules, *name, 0));
}

static void test_special_answers(void) {
    g_autoptr(Rules) rules = rules_of("a.test", "0.0.0.0/0", "::/0");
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
    g_autoptr(Rules) rules = rules_of("other.test", "registry mirror.test");
    g_assert_true(resolves(rules, "mirror.test", "10.1.2.3", false));
    g_assert_false(resolves(rules, "other.test", "10.1.2.3", false));
    g_assert_false(resolves(rules, "mirror.test", "169.254.169.254", false));
    g_assert_false(resolves(rules, "mirror.test", "127.0.0.1", true));
}

static void test_sets_have_no_overlap(void) {
    g_autoptr(Rules) rules =
        rules_of("203.0.113.7:22", "203.0.113.0/24:22", "203.0.113.9:22", "a.test:22", "b.test:22", "2001:db8::1");
    Range stand_ins;
    range_parse("198.18.0.0/15", &stand_ins);
    g_autofree char *commands = ruleset_build("TABLE", rules, &stand_ins);
    g_assert_cmpstr(strstr(commands, "add element"), ==,
                    "add element inet sandbox allow4 { 203.0.113.0/24 . 22 }\nadd element inet sandbox allow4 { "
                    "198.18.0.0/15 . 22 }\n"
                    "add element inet sandbox allow6 { 2001:db8::1 . 80 }\nadd element inet sandbox allow6 { "
                    "2001:db8::1 . 443 }\n");
}

/* The reason for a denial, or else the outcome. */
static const char *judge(const Rules *rules, const char *host, guint16 port) {
    Address address;
    Verdict verdict = address_parse(host, &address) ? verdict_for_address(rules, &address, false, port)
                                                    : verdict_for_name(rules, host, port);
    return verdict.reason ? verdict.reason : OUTCOME_NAMES[verdict.outcome];
}

static void test_modes(void) {
    static const char *const expected[][4] = {{"no-network", "no-network", "no-network", "no-network"},
                                              {"allow", "unlisted", "unlisted", "unlisted"},
                                              {"allow", "ask", "ask", "private"},
                                              {"allow", "allow", "allow", "private"}};
    for (Mode mode = MODE_NONE; mode <= MODE_OPEN; mode++) {
        g_autoptr(Rules) rules = rules_in(MODE_NAMES[mode], STRV("a.test", "deny b.test", "host-port 127.0.0.1:5432"));
        g_assert_cmpstr(judge(rules, "a.test", 443), ==, expected[mode][0]);
        g_assert_cmpstr(judge(rules, "c.test", 22), ==, expected[mode][1]);
        g_assert_cmpstr(judge(rules, "203.0.113.9", 22), ==, expected[mode][2]);
        for (const char *const *special = STRV("10.0.0.1", "169.254.169.254", "fe80::1", "fd00::1", "64:ff9b::a00:1");
             *special; special++) {
            g_assert_cmpstr(judge(rules, *special, 80), ==, expected[mode][3]);
            g_assert_false(resolves(rules, "a.test", *special, false));
        }
        g_assert_cmpstr(judge(rules, "b.test", 22), ==, "denied");
        g_assert_cmpstr(judge(rules, "::1", 5432), ==, "allow");
        g_assert_cmpstr(judge(rules, "127.0.0.1", 5433), ==, "unlisted");
    }
}

static void test_denials(void) {
    g_autoptr(Rules) rules =
        rules_of("*.a.test:*", "203.0.113.0/24", "deny bad.a.test", "deny x.a.test:22", "deny 203.0.113.9",
                 "host-port 127.0.0.1:5432", "forbid ::1", "forbid worse.a.test", "deny worse.a.test");
    g_assert_cmpstr(judge(rules, "bad.a.test", 0), ==, "denied");
    g_assert_cmpstr(judge(rules, "x.a.test", 0), ==, "allow");
    g_assert_cmpstr(judge(rules, "x.a.test", 22), ==, "denied");
    g_assert_cmpstr(judge(rules, "x.a.test", 23), ==, "allow");
    g_assert_cmpstr(judge(rules, "worse.a.test", 80), ==, "policy");
    g_assert_cmpstr(judge(rules, "127.0.0.1", 5432), ==, "policy");
    g_assert_cmpstr(judge(rules, "64:ff9b::cb00:7109", 80), ==, "denied");
    g_assert_false(resolves(rules, "x.a.test", "203.0.113.9", false));
    g_assert_true(resolves(rules, "x.a.test", "203.0.113.8", false));
}

static void test_ceiling(void) {
    g_autoptr(Rules) rules =
        rules_in("open", STRV("b.test", "10.0.0.0/8", "allow-only *.a.test", "allow-only 10.1.0.0/16:22"));
    g_assert_cmpstr(judge(rules, "x.a.test", 443), ==, "allow");
    g_assert_cmpstr(judge(rules, "x.a.test", 22), ==, "policy");
    g_assert_cmpstr(judge(rules, "b.test", 0), ==, "policy");
    g_assert_cmpstr(judge(rules, "203.0.113.9", 443), ==, "policy");
    g_assert_cmpstr(judge(rules, "10.2.0.1", 443), ==, "policy");
    /* The ceiling grants nothing by itself. */
    g_assert_cmpstr(judge(rules, "10.1.0.1", 22), ==, "private");
}

static void test_proxy(void) {
    g_autoptr(Proxy) proxy =
        proxy_parse("HTTP://me:p%40ss@w@Proxy.test:3128/", ".corp.test, 10.0.0.0/8,b.test:22", NULL);
    g_assert_cmpstr(proxy->host, ==, "proxy.test");
    g_assert_cmpuint(proxy->port, ==, 3128);
    g_assert_cmpstr(proxy->authorization, ==, "Basic bWU6cEBzc0B3");
    for (const char *const *host = STRV("corp.test", "a.b.corp.test", "10.1.2.3"); *host; host++)
        g_assert_false(proxy_applies(proxy, *host, 443));
    for (const char *const *host = STRV("notcorp.test", "b.test", "11.1.2.3"); *host; host++)
        g_assert_true(proxy_applies(proxy, *host, 443));
    g_assert_null(proxy_parse("socks5://proxy.test:1080", NULL, NULL));
}

void rules_tests_add(void) {
    g_test_add_func("/rules/modes", test_modes);
    g_test_add_func("/rules/denials", test_denials);
    g_test_add_func("/rules/ceiling", test_ceiling);
    g_test_add_func("/rules/proxy", test_proxy);
    g_test_add_func("/rules/spellings", test_spellings);
    g_test_add_func("/rules/refused", test_refused);
    g_test_add_func("/rules/names", test_names);
    g_test_add_func("/rules/special-answers", test_special_answers);
    g_test_add_func("/rules/grants", test_grants);
    g_test_add_func("/rules/registry-may-be-private", test_registry_may_be_private);
    g_test_add_func("/rules/sets-have-no-overlap", test_sets_have_no_overlap);
}
