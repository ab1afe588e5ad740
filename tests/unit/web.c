#include "common/protocol/layout.h"
#include "common/rules/web-verdict.h"
#include "helpers/gateway/inspect/push.h"
#include "helpers/gateway/inspect/scrub.h"
#include "helpers/gateway/serve/agent-message.h"
#include "tests/unit/tests.h"

#define KEY "sk-dummy-5d0c9a4e71b3f2868c/+Zq"
#define PLACEHOLDER "sk-dummy-placeholder"
#define OBJECT "0123456789012345678901234567890123456789"
#define UPDATE OBJECT " " OBJECT " "
#define PUSH "POST /o/r.git/git-receive-pack"
#define LITERAL(text) ((Bytes){(const guint8 *)(text), sizeof(text) - 1})

static void test_paths(void) {
    /* The target, and its resolved, literal and loose readings. */
    static const char *const cases[][4] = {
        {"/", "/", "/", "/"},
        {"//a//%42/?c/../d", "/a/B", "/a/B", "/a/b"},
        {"/a/./b/../../../c", "/c", "/a/./b/../../../c", "/c"},
        {"/@a%2fb", "/@a/b", "/@a/b", "/@a/b"},
        {"/a;b/c\\d", "/a;b/c%5Cd", "/a;b/c%5Cd", "/a/c/d"},
        {"/%2561/*/5%", "/%2561/%2A/5%25", "/%2561/%2A/5%25", "/a/%2A/5%25"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_auto(WebPath) path = {0};
        g_assert_true(web_path_parse(cases[i][0], &path));
        assert_made(web_path_join(path.resolved), cases[i][1]);
        assert_made(web_path_join(path.literal), cases[i][2]);
        assert_made(web_path_join(path.loose), cases[i][3]);
    }
    for (const char *const *target = STRV("", "*", "http://a.test/", "/a#b", "/a%00", "/a%250a", "/%2e%2e/a",
                                          "/%252e%252e/a", "/..;/a", "/..\\a", "/a//../b", "/a%2fb/../c");
         *target; target++)
        g_assert_false(web_path_parse(*target, &(WebPath){0}));
}

/* Each line is a kind and a rule. The kind "answer" is an approval, and any unknown one the name of a secret. */
static Rules *rules_in(const char *mode, const char *text) {
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    g_autoptr(GPtrArray) rules = dicts_new();
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) words = g_strsplit(*line, " ", 2);
        bool answer = str_equal(words[0], "answer");
        bool secret = !answer && !g_strv_contains(ROLE_NAMES, words[0]);
        const char *kind = secret ? "secret-host" : words[0];
        dicts_add(rules, dict_new("kind", value_text(answer ? "allow" : kind), "rule", value_text(words[1]), "origin",
                                  value_text(answer ? ORIGIN_APPROVAL : NULL), "secret",
                                  value_text(secret ? words[0] : NULL), NULL));
    }
    g_autoptr(GVariant) network =
        g_variant_ref_sink(dict_new("network", value_text(mode), "rules", dicts_pack(rules), NULL));
    return rules_parse(network, NULL);
}

static void test_request_rules(void) {
    static const struct {
        const char *rules;
        const char *request;
        Outcome outcome;
        const char *refs;
        const char *mode;
    } cases[] = {
        {"allow GET,HEAD a.test/v1/**", "HEAD /v1", OUTCOME_ALLOW},
        {"allow GET a.test/v1/**", "POST /v1/a", OUTCOME_DENY},
        {"allow GET a.test/v1/**", "GET /V1/a", OUTCOME_DENY},
        {"allow GET a.test/v1/**", "GET /v1/../a", OUTCOME_DENY},
        {"allow GET a.test/v1/**", "GET /a/../v1", OUTCOME_DENY},
        {"allow GET a.test/v1/*", "GET /v1/a/b", OUTCOME_DENY},
        {"allow GET a.test/**/*.txt", "GET /a/b/c.txt", OUTCOME_ALLOW},
        {"allow GET a.test/*.txt", "GET /a.key;.txt", OUTCOME_DENY},
        {"allow GET a.test/v1/*", "GET /v1/a\\b", OUTCOME_DENY},
        {"allow GET a.test/v1/*", "GET /v1/a%252fb", OUTCOME_DENY},
        {"allow GET a.test/v1/*", "GET /v1/A;b", OUTCOME_ALLOW},
        {"allow GET a.test/a;b/c%252f", "GET /a;b/c%252f", OUTCOME_ALLOW},
        {"allow GET a.test/a", "GET /b", OUTCOME_DENY, NULL, "open"},
        {"ask POST a.test/a", "GET /b", OUTCOME_ALLOW, NULL, "open"},
        {"ask POST a.test/a", "GET /b", OUTCOME_DENY},
        {"allow GET a.test/a\nallow a.test", "PUT /b", OUTCOME_ALLOW},
        {"allow a.test\ndeny * a.test/a/**", "GET /A;b/c", OUTCOME_DENY},
        {"allow a.test\ndeny PUT a.test/branches/*/lock", "PUT /branches/a%2Fb/lock", OUTCOME_DENY},
        {"allow GET a.test/a\nask GET a.test/**", "GET /a", OUTCOME_ASK},
        {"answer GET a.test/a\nask GET a.test/**", "GET /a", OUTCOME_ALLOW},
        {"answer GET a.test/a\ndeny GET a.test/**", "GET /a", OUTCOME_DENY},
        {"api a.test", "PUT /b", OUTCOME_ALLOW},
        {"api a.test\nallow GET a.test/a", "PUT /b", OUTCOME_DENY},
        {"api a.test\nanswer GET a.test/a", "PUT /b", OUTCOME_ALLOW},
        {"npm a.test", "PUT /package", OUTCOME_ASK},
        {"npm a.test\nallow * a.test/**", "PUT /package", OUTCOME_ASK},
        {"npm a.test\nallow PUT a.test/**", "PUT /package", OUTCOME_ALLOW},
        {"github a.test", "POST /o/r.git/git-upload-pack", OUTCOME_ALLOW},
        {"github a.test\nallow POST a.test/**", PUSH, OUTCOME_ASK, "refs/heads/main"},
        {"github a.test", PUSH, OUTCOME_ALLOW, ""},
        {"github a.test", "DELETE /git/refs/heads/git-receive-pack", OUTCOME_ASK, ""},
        {"ask POST a.test/pay/**", "POST /pay/1;%2fgit-receive-pack", OUTCOME_ASK, ""},
        {"ask POST a.test/**/git-receive-pack", PUSH, OUTCOME_ALLOW, ""},
        {"ask POST a.test/**\nallow-push a.test/o/r:main", PUSH, OUTCOME_ALLOW, ""},
        {"allow-push a.test/o/*", "DELETE /o/r/git-receive-pack", OUTCOME_DENY},
        {"github a.test\nallow-push a.test/O/r", PUSH, OUTCOME_ALLOW},
        {"github a.test\nallow-push a.test/o/r2", PUSH, OUTCOME_ASK, "refs/heads/main"},
        {"allow-push a.test/o/r:a/*", PUSH, OUTCOME_ALLOW, "refs/heads/a/1 refs/heads/a/2"},
        {"allow-push a.test/o/r:a/*", PUSH, OUTCOME_ASK, "refs/heads/main refs/heads/a/1"},
        {"allow-push a.test/o/r:a/*", PUSH, OUTCOME_ASK, "refs/tags/a/1"},
        {"allow-push a.test/o/r:a/*", PUSH, OUTCOME_ASK},
        {"allow-push a.test/o/r\ndeny POST a.test/**", PUSH, OUTCOME_DENY},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Rules) rules = rules_in(cases[i].mode ? cases[i].mode : "allowlist", cases[i].rules);
        g_auto(GStrv) words = g_strsplit(cases[i].request, " ", 2);
        g_auto(GStrv) refs = cases[i].refs ? g_strsplit(cases[i].refs, " ", -1) : NULL;
        g_auto(WebPath) path = {0};
        g_assert_true(web_path_parse(words[1], &path));
        Outcome outcome = verdict_for_request(rules, &(WebRequest){"a.test", 443, words[0], &path, refs}).outcome;
        if (outcome != cases[i].outcome)
            g_test_fail_printf("%s gets %d under: %s", cases[i].request, outcome, cases[i].rules);
    }
}

/* What has come out, once text has gone in, in pieces of that size. */
static char *scrubbed(const char *text, size_t piece, bool keeps_length, bool ends) {
    g_autoptr(Scrubber) scrubber = scrubber_new();
    g_auto(Buffer) out = {0};
    scrubber_add_key(scrubber, KEY, PLACEHOLDER);
    if (keeps_length)
        scrubber_keep_length(scrubber);
    for (size_t at = 0; at < strlen(text); at += piece)
        scrubber_feed(scrubber, (const guint8 *)text + at, MIN(piece, strlen(text) - at), &out);
    if (ends)
        scrubber_finish(scrubber, &out);
    return g_strndup((const char *)buffer_data(&out), buffer_size(&out));
}

static void test_scrub_in_any_pieces(void) {
    static const struct {
        const char *text;
        const char *clean;
        bool keeps_length;
    } cases[] = {
        {"a " KEY KEY " b", "a " PLACEHOLDER PLACEHOLDER " b"},
        {"ssk-dummy-5d" KEY "sk-dummy-5d", "ssk-dummy-5d" PLACEHOLDER "sk-dummy-5d"},
        {"sk-dummy-5d0c9a4e71b3f2868c%2F%2BZq&", PLACEHOLDER "&"},
        {"\"sk-dummy-5d0c9a4e71b3f2868c\\/+Zq\"", "\"" PLACEHOLDER "\""},
        {"c2stZHVtbXktNWQwYzlhNGU3MWIzZjI4NjhjLytacQ==", "c2stZHVtbXktcGxhY2Vob2xkZXJ4eHh4eHh4eHh4eQ=="},
        {"a " KEY " b", "a " PLACEHOLDER "xxxxxxxxxxx b", true},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        for (size_t piece = 1; piece <= strlen(cases[i].text); piece++)
            assert_made(scrubbed(cases[i].text, piece, cases[i].keeps_length, true), cases[i].clean);
}

static void test_scrub_holds_no_event_back(void) {
    for (const char *const *event = STRV("data: sk-dummy-5d\n\n", "{\"a\":\"sk-dummy-5d\"}", "sk-other", "yes"); *event;
         event++)
        assert_made(scrubbed(*event, 1, true, false), *event);
}

static void test_scrub_treats_guesses_alike(void) {
    for (size_t length = strlen("sk-dummy-5"); length < strlen(KEY); length++) {
        for (int keeps_length = 0; keeps_length < 2; keeps_length++) {
            g_autofree char *guess = g_strndup(KEY, length);
            g_autofree char *after_right = scrubbed(guess, length, keeps_length, false);
            guess[length - 1] = 'W';
            assert_made(scrubbed(guess, length, keeps_length, false), after_right);
        }
    }
}

static void test_push_commands(void) {
    const struct {
        Bytes body;
        bool whole;
        const char *found; /* the refs, "more" or "unknown" */
    } cases[] = {
        {LITERAL("0069" UPDATE "refs/heads/a\0 caps\n0062" UPDATE "refs/tags/b\n0000PACK"), false,
         "refs/heads/a refs/tags/b"},
        {LITERAL("0035shallow " OBJECT "\n0062" UPDATE "refs/heads/a0000"), false, "refs/heads/a"},
        {LITERAL("0062" UPDATE "refs/heads/a000"), false, "more"},
        {LITERAL("0062" UPDATE "refs/heads/a000"), true, "unknown"},
        {LITERAL("0000"), true, ""},
        {LITERAL("0000"), false, "more"},
        {LITERAL("00000062" UPDATE "refs/heads/a0000"), true, "unknown"},
        {LITERAL("0062" UPDATE "refs/heads/a0001"), true, "unknown"},
        {LITERAL("0062" UPDATE "refs/a/../b/0000"), true, "unknown"},
        {LITERAL("0062" UPDATE "refs/a\nrefs/0000"), true, "unknown"},
        {LITERAL("005a" UPDATE "HEAD0000"), true, "unknown"},
        {LITERAL("000epush-cert\0"), false, "unknown"},
        {LITERAL("+062"), false, "unknown"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_auto(GStrv) refs = NULL;
        bool done = push_parse(cases[i].body, cases[i].whole, &refs);
        assert_made(refs ? g_strjoinv(" ", refs) : g_strdup(done ? "unknown" : "more"), cases[i].found);
    }
}

static void test_agent_messages(void) {
#define SIGNING "\0\0\0\1k\0\0\0\2da\0\0\0\4"
    const struct {
        Bytes message;
        bool passes;
    } cases[] = {
        {LITERAL("\x0b"), true},
        {LITERAL("\x0d" SIGNING), true},
        {LITERAL("\x0b\0")},
        {LITERAL("\x0d" SIGNING "\0")},
        {LITERAL("\x0d\xff\xff\xff\xffk")},
        /* Adding a key, removing all, locking, and an extension. */
        {LITERAL("\x11" SIGNING)},
        {LITERAL("\x13")},
        {LITERAL("\x16\0\0\0\1p")},
        {LITERAL("\x1b\0\0\0\5query")},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        Bytes message = cases[i].message;
        g_autoptr(GVariant) request = agent_request_parse(message);
        g_assert_cmpint(request != NULL, ==, cases[i].passes);
        if (request && message.left > 1)
            g_assert_cmpmem(dict_blob(request, "data").at, dict_blob(request, "data").left, "da", 2);
        while (request && message.left-- > 0)
            g_assert_null(agent_request_parse(message));
    }
    g_autoptr(GByteArray) refusal = agent_reply_build(NULL);
    g_assert_cmpmem(refusal->data, refusal->len, "\0\0\0\1\5", 5);
}

void web_tests_add(void) {
    g_test_add_func("/web/paths", test_paths);
    g_test_add_func("/web/request-rules", test_request_rules);
    g_test_add_func("/scrub/in-any-pieces", test_scrub_in_any_pieces);
    g_test_add_func("/scrub/holds-no-event-back", test_scrub_holds_no_event_back);
    g_test_add_func("/scrub/treats-guesses-alike", test_scrub_treats_guesses_alike);
    g_test_add_func("/push/commands", test_push_commands);
    g_test_add_func("/agent/messages", test_agent_messages);
}
