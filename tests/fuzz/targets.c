#include "tests/fuzz/targets.h"

#include "cli/terminal-filter.h"
#include "common/base/flat-dict.h"
#include "common/base/text.h"
#include "common/protocol/ssh-agent.h"
#include "common/protocol/wire.h"
#include "common/rules/rule-kinds.h"
#include "common/rules/web-verdict.h"
#include "common/trees/git-config.h"
#include "common/trees/git-index.h"
#include "common/trees/git-settings.h"
#include "helpers/gateway/inspect/push.h"
#include "helpers/gateway/inspect/scrub.h"
#include "helpers/gateway/passage/sniff.h"
#include "helpers/gateway/serve/agent-message.h"
#include "helpers/gateway/serve/dns-message.h"
#include "helpers/planner/template.h"

#define KEY "sk-dummy-5d0c9a4e71b3f2868c/+Zq"

/* A message goes to a terminal. */
static void message_check(const GError *error) {
    require(!error || g_utf8_validate(error->message, -1, NULL));
    for (const char *c = error ? error->message : ""; *c; c++)
        require(!g_ascii_iscntrl(*c));
}

static void template_run(Bytes input) {
    g_autoptr(GString) raw = g_string_new_len((const char *)input.at, (gssize)input.left);
    g_autoptr(GError) error = NULL;
    g_autoptr(GVariant) user = g_variant_ref_sink(dict_new("name", value_text("user"), NULL));
    g_autoptr(GPtrArray) untrusted = list_new();
    Planner planner = {.user = user,
                       .home = "/nonexistent",
                       .untrusted = untrusted,
                       .once_writable = -1,
                       .caller_env = (char **)STRV("A=b")};
    g_auto(Template) template = template_new(&planner);
    g_auto(GStrv) lines = ini_split_lines(raw, "file", &error);
    g_autoptr(GPtrArray) entries = lines ? ini_parse(lines, "file", &error) : NULL;
    require(!entries != !error);
    message_check(error);
    for (unsigned i = 0; entries && i < entries->len; i++) {
        g_autoptr(GError) failure = NULL;
        require(template_assign(&template, entries->pdata[i], "file", &failure) == !failure);
        message_check(failure);
    }
}

static Rules *rules_of(const char *kind, const char *rule) {
    g_autoptr(GPtrArray) all = dicts_new();
    dicts_add(all, dict_new("kind", value_text(kind), "rule", value_text(rule), NULL));
    g_autoptr(GVariant) network =
        g_variant_ref_sink(dict_new("network", value_text("allowlist"), "rules", dicts_pack(all), NULL));
    return rules_parse(network, NULL);
}

/* A rule, and on the next line a path. */
static void rules_run(Bytes input) {
    g_autofree char *text = g_strndup((const char *)input.at, input.left);
    g_auto(GStrv) lines = g_strsplit(text ? text : "", "\n", 2);
    g_auto(WebPath) path = {0};
    bool has_path = lines[0] && lines[1] && web_path_parse(lines[1], &path);
    WebRequest request = {"a.test", 443, "POST", &path};
    for (const char *const *kind = RULE_KINDS; lines[0] && *kind; kind++) {
        g_autoptr(GError) error = NULL;
        g_autofree char *settled = rule_settle(*kind, lines[0], &error);
        require(!settled != !error);
        message_check(error);
        if (!settled || *settled == '@' || !g_strv_contains(STRV("allow", "deny", "ask", "allow-push"), *kind))
            continue;
        g_autofree char *again = rule_settle(*kind, settled, NULL);
        g_autoptr(Rules) rules = rules_of(*kind, settled);
        require(str_equal(settled, again) && rules);
        require(!has_path || verdict_for_request(rules, &request).outcome == OUTCOME_DENY || !str_equal(*kind, "deny"));
    }
    /* What the owner is offered for one request must be no pattern. */
    g_autofree char *offered = has_path ? request_suggest(&request, NULL) : NULL;
    require(!offered || !strchr(offered, '*'));
}

static void dns_run(Bytes input) {
    g_auto(DnsAnswer) answer = {0};
    DnsQuestion question;
    bool parsed = dns_question_parse(input.at, input.left, &question);
    require(!parsed || (question.size <= input.left && strlen(question.name) < sizeof question.name));
    /* The same bytes serve as a name server's response. */
    for (int type = 0; type <= ns_t_srv; type++)
        if (dns_type_is_copied(type))
            dns_answer_copy(&answer, type, input.at, input.left);
    if (input.left >= NS_HFIXEDSZ) {
        g_autoptr(GByteArray) reply = dns_reply_build(input.at, parsed ? &question : NULL, &answer, NS_PACKETSZ);
        require(reply->len <= NS_PACKETSZ);
    }
    g_free(parsed ? host_normalize(question.name) : NULL);
}

/* However the bytes are split, an opening that names another host must not pass. */
static void sniff_run(Bytes input) {
    g_autofree char *other = NULL;
    size_t size = MIN(input.left, SNIFF_LIMIT);
    Sniff whole = sniff_check(input.at, size, "a.test", true, &other);
    g_autofree char *plain = other ? host_normalize(other) : NULL;
    require(str_equal(other, plain));
    for (size_t part = 1; other && whole == SNIFF_MISMATCH && part < size; part += 1 + size / 64) {
        g_autofree char *early = NULL;
        Sniff sniff = sniff_check(input.at, part, "a.test", true, &early);
        require(sniff == SNIFF_MORE || sniff == SNIFF_MISMATCH);
    }
}

/* The refs that were judged are all that the whole body changes. */
static void push_run(Bytes input) {
    g_auto(GStrv) refs = NULL;
    g_auto(GStrv) early = NULL;
    require(push_parse(input, true, &refs));
    if (push_parse((Bytes){input.at, input.left / 2}, false, &early) && early)
        require(refs && g_strv_equal((const char *const *)refs, (const char *const *)early));
}

static void agent_run(Bytes input) {
    GVariant *parsed = agent_request_parse(input);
    g_autoptr(GVariant) request = parsed ? g_variant_ref_sink(parsed) : NULL;
    require(!request || input.at[0] == SSH_AGENT_LIST || input.at[0] == SSH_AGENT_SIGN);
    require(dict_blob(request, "data").left <= input.left);
}

static void wire_run(Bytes input) {
    static int ends[2];
    if (!ends[1])
        require(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0);
    g_autoptr(GError) error = NULL;
    g_autoptr(Wire) message = send(ends[0], input.at, input.left, 0) > 0 ? wire_receive(ends[1]) : NULL;
    if (!message)
        return;
    wire_check(message, &error);
    message_check(error);
    require(wire_take_fd(message, "a") < 0);
    g_strfreev(dict_strings(message->body, "a"));
    g_ptr_array_unref(dict_children(message->body, "a"));
    g_clear_error(&error);
    g_autoptr(GVariant) checked =
        dict_check(message->body, (DictKey[]){{"a", "aay"}, {"b", "ay"}, {"c", "t"}, {"d", "as"}, {0}}, &error);
    require(!checked != !error);
    message_check(error);
}

/* Our own search and our own bytes are GLib's. In a damaged dictionary, the search stays within it. */
static void dict_run(Bytes input) {
    g_autoptr(GBytes) bytes = g_bytes_new(input.at, input.left);
    g_autoptr(GVariant) dict = g_variant_ref_sink(g_variant_new_from_bytes(G_VARIANT_TYPE_VARDICT, bytes, false));
    require(flat_dict_find(dict, "a") < (gssize)g_variant_n_children(dict));
    g_autoptr(GVariant) found = dict_lookup(dict, "a", NULL);
    if (!g_variant_is_normal_form(dict))
        return;
    g_autoptr(GVariant) expected = g_variant_lookup_value(dict, "a", NULL);
    require(found && expected ? g_variant_equal(found, expected) : found == expected);
    g_autoptr(GVariant) ours = g_variant_ref_sink(flat_dict_new("a", found, "the whole", dict, NULL));
    g_autoptr(GVariant) glibs = g_variant_ref_sink(dict_new("a", found, "the whole", dict, NULL));
    g_autoptr(GBytes) our_bytes = g_variant_get_data_as_bytes(ours);
    g_autoptr(GBytes) glibs_bytes = g_variant_get_data_as_bytes(glibs);
    require(g_bytes_equal(our_bytes, glibs_bytes));
}

/* The first byte gives the size of the pieces, and the kind of body. */
static void scrub_run(Bytes input) {
    g_autoptr(Scrubber) scrubber = scrubber_new();
    g_auto(Buffer) out = {0};
    guint64 manner = 0;
    bytes_take_number(&input, 1, &manner);
    size_t total = input.left;
    scrubber_add_key(scrubber, KEY, "sk-dummy-placeholder");
    if (manner & 1)
        scrubber_keep_length(scrubber);
    for (Bytes piece; input.left > 0 && bytes_take(&input, MIN(input.left, 1 + manner / 2), &piece);)
        scrubber_feed(scrubber, piece.at, piece.left, &out);
    scrubber_finish(scrubber, &out);
    require(!(manner & 1) || buffer_size(&out) == total);
    require(buffer_size(&out) == 0 || !memmem(buffer_data(&out), buffer_size(&out), KEY, strlen(KEY)));
}

/* Whatever the sandbox writes as its settings, the host's gain only safe ones. */
static void settings_run(Bytes input) {
    g_autoptr(GString) written = g_string_new_len((const char *)input.at, (gssize)input.left);
    g_autoptr(GString) host = g_string_new("[core]\n\tbare = false\n[remote \"a\"]\n\turl = https://a.test/r\n");
    g_autoptr(GVariant) overrides = g_variant_ref_sink(dict_new(NULL));
    if (!settings_absorb("/nonexistent/.git/config", written, host, &overrides))
        return;
    g_autoptr(GPtrArray) entries = config_parse(host);
    require(entries);
    for (unsigned i = 0; i < entries->len; i++) {
        const ConfigEntry *entry = entries->pdata[i];
        require(setting_is_safe("/nonexistent/.git/config", entry->key, entry->value));
    }
}

/* A copy has the same names, with the bit that was asked for. */
static void index_run(Bytes input) {
    g_autoptr(GString) index = g_string_new_len((const char *)input.at, (gssize)input.left);
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    g_hash_table_add(names, ".env");
    g_autoptr(GString) copy = index_set_skipped(index, index_hash_size(NULL), names, true);
    g_auto(IndexReader) before = index_reader_new(index, index_hash_size(NULL));
    g_auto(IndexReader) after = index_reader_new(copy, index_hash_size(NULL));
    while (copy && index_read(&before)) {
        require(index_read(&after) && g_string_equal(before.name, after.name));
        require(after.skipped == (before.skipped || str_equal(after.name->str, ".env")));
    }
}

static GString *terminal_show(Bytes input, size_t piece_size, bool clipboard) {
    g_auto(TerminalFilter) filter = {.clipboard = clipboard};
    GString *shown = g_string_new(NULL);
    for (Bytes piece; input.left > 0 && bytes_take(&input, MIN(input.left, piece_size), &piece);)
        terminal_filter_feed(&filter, (const char *)piece.at, piece.left, shown);
    return shown;
}

/* What a lax terminal would take for the rest of a control string that begins here, without its control characters. */
static char *string_gather(const char *at, const char *end) {
    GString *text = g_string_new(NULL);
    for (; at < end && *at != '\033' && *at != '\a'; at++)
        if ((guchar)*at >= ' ')
            g_string_append_c(text, *at);
    require(at < end);
    return g_string_free(text, false);
}

/* The first byte gives the size of the pieces, and whether the clipboard may be written. */
static void terminal_run(Bytes input) {
    guint64 manner = 0;
    bytes_take_number(&input, 1, &manner);
    g_autoptr(GString) shown = terminal_show(input, 1 + manner / 2, manner & 1);
    g_autoptr(GString) at_once = terminal_show(input, input.left, manner & 1);
    require(g_string_equal(shown, at_once));
    const char *end = shown->str + shown->len;
    for (const char *at = shown->str; at < end; at++) {
        require((guchar)at[0] != 0xc2 || (guchar)at[1] < 0x80 || (guchar)at[1] >= 0xa0);
        if (*at != '\033')
            continue;
        require(at[1] >= ' ' && at[1] < 0x7f && !strchr("^X", at[1]));
        g_autofree char *string = strchr("]P_", at[1]) ? string_gather(at + 1, end) : NULL;
        if (string && string[0] == ']' && g_ascii_strtoull(string + 1, NULL, 10) == 52)
            require((manner & 1) && !strchr(string, '?'));
        require(!string || !(g_str_has_prefix(string, "Ptmux") || g_str_has_prefix(string, "]5522")));
        require(!string || string[0] != '_' || !g_regex_match_simple("^_G([^;]*,)?t=[fts]", string, G_REGEX_RAW, 0));
    }
}

const FuzzTarget fuzz_targets[] = {{"guest", guest_run},       {"agent", agent_run}, {"bus", bus_run},
                                   {"dict", dict_run},         {"dns", dns_run},     {"index", index_run},
                                   {"push", push_run},         {"rules", rules_run}, {"scrub", scrub_run},
                                   {"settings", settings_run}, {"sniff", sniff_run}, {"template", template_run},
                                   {"terminal", terminal_run}, {"wire", wire_run},   {0}};
