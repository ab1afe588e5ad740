#include "service/net/egress.h"

#include "common/base/text.h"
#include "common/rules/verdict.h"
#include "service/model/audit.h"
#include "service/model/commands.h"
#include "service/model/hosts.h"
#include "service/net/origin.h"

/* For each verdict. Past that, repeats are folded into one entry with a count. */
#define BURST 500
#define PER_SECOND 50
/* The same denial or failure is folded sooner: after this many in one interval. */
#define REPEATS_LIMIT 10
#define FOLDED_LIMIT 256
#define FOLD_INTERVAL (5 * SECONDS)
#define DETAIL_LIMIT 256

#define VERDICTS STRV("allow", "deny", "fail")
#define PROTOCOLS STRV("tcp", "udp", "dns", "ip", "inbound", "http")

static const struct {
    Event event;
    const char *verb;
} verdicts[] = {{EVENT_EGRESS_ALLOW, "allowed"}, {EVENT_EGRESS_DENY, "denied"}, {EVENT_EGRESS_FAIL, "could not reach"}};

typedef struct {
    size_t verdict;
    GVariant *fields;
    guint64 count; /* not written yet */
    unsigned written;
    Origin origin; /* of those in count */
} Entry;

struct EgressLog {
    Sandbox *sandbox;
    Budget budgets[G_N_ELEMENTS(verdicts)];
    GHashTable *folded;
    guint64 lost;
    unsigned timer;
};

static void entry_free(void *data) {
    Entry *entry = data;
    g_variant_unref(entry->fields);
    origin_clear(&entry->origin);
    g_free(entry);
}

static void entry_write(EgressLog *log, const Entry *entry) {
    g_autofree char *target =
        host_with_port(dict_string(entry->fields, "host"), (guint16)dict_number(entry->fields, "port"));
    const char *reason = dict_string(entry->fields, "reason");
    const char *given = dict_string(entry->fields, "detail");
    g_autofree char *detail = text_escape(given ? given : "");
    g_autofree char *times =
        entry->count > 1 ? g_strdup_printf(", %" G_GUINT64_FORMAT " times", entry->count) : g_strdup("");
    g_autofree char *program = origin_phrase(&entry->origin);
    GVariant *fields = dict_with(entry->fields, "count", value_number(entry->count), NULL);
    audit(log->sandbox, verdicts[entry->verdict].event, origin_add_fields(&entry->origin, fields),
          "%s %s (%s%s%s%s)%s%s%s", verdicts[entry->verdict].verb, target, dict_string(entry->fields, "protocol"),
          reason ? ", " : "", reason ? reason : "", times, program, *detail ? ": " : "", detail);
}

EgressLog *egress_log_new(Sandbox *sandbox) {
    EgressLog *log = g_new0(EgressLog, 1);
    log->sandbox = sandbox;
    log->folded = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, entry_free);
    return log;
}

void egress_log_flush(EgressLog *log) {
    g_autoptr(GList) entries = g_hash_table_get_values(log->folded);
    for (GList *link = entries; link; link = link->next)
        if (((Entry *)link->data)->count > 0)
            entry_write(log, link->data);
    g_hash_table_remove_all(log->folded);
    if (log->lost > 0)
        audit(log->sandbox, EVENT_LOST, dict_new("count", value_number(log->lost), NULL),
              "%" G_GUINT64_FORMAT " connections came too fast to be logged", log->lost);
    log->lost = 0;
}

void egress_log_close(EgressLog *log) {
    g_clear_handle_id(&log->timer, g_source_remove);
    g_hash_table_unref(log->folded);
    g_free(log);
}

static gboolean fold_ended(void *data) {
    EgressLog *log = data;
    log->timer = 0;
    egress_log_flush(log);
    return G_SOURCE_REMOVE;
}

void egress_record_loss(EgressLog *log, guint64 count) {
    log->lost += MIN(count, G_MAXUINT32);
    if (log->timer == 0)
        log->timer = g_timeout_add(FOLD_INTERVAL / MSEC, fold_ended, log);
}

static void entry_fold(Entry *same, const Entry *entry) {
    bool one_run = same->count == 0 || same->origin.id == entry->origin.id;
    same->origin.id = one_run ? entry->origin.id : 0;
    same->count++;
}

static void entry_log(EgressLog *log, const Entry *entry, const char *key) {
    Entry *same = g_hash_table_lookup(log->folded, key);
    bool repeats = entry->verdict != 0 && same && same->written >= REPEATS_LIMIT;
    bool writes = !repeats && budget_take(&log->budgets[entry->verdict], BURST, PER_SECOND);
    if (writes)
        entry_write(log, entry);
    if (writes && entry->verdict == 0)
        return;
    /* Denials take only half of the room, so that no flood of them hides an allowed connection. */
    if (!same && g_hash_table_size(log->folded) < (entry->verdict == 1 ? FOLDED_LIMIT / 2 : FOLDED_LIMIT)) {
        same = g_memdup2(&(Entry){entry->verdict, g_variant_ref(entry->fields)}, sizeof(Entry));
        same->origin.file = g_strdup(entry->origin.file);
        g_hash_table_insert(log->folded, g_strdup(key), same);
    }
    if (same && writes)
        same->written++;
    else if (same)
        entry_fold(same, entry);
    egress_record_loss(log, !same && !writes);
}

char *egress_host_check(const char *text) {
    Address address;
    return !text ? NULL : address_parse(text, &address) ? address_format(&address) : host_normalize(text);
}

static bool word_check(const char *const *words, const char *word) {
    return word && g_strv_contains(words, word);
}

void egress_record(EgressLog *log, GVariant *report) {
    const char *verdict = dict_string(report, "verdict");
    const char *protocol = dict_string(report, "protocol");
    const char *reason = dict_string(report, "reason");
    g_autofree char *host = egress_host_check(dict_string(report, "host"));
    g_autofree char *address = egress_host_check(dict_string(report, "address"));
    g_autofree char *method = g_strndup(dict_string(report, "method"), DETAIL_LIMIT);
    g_autofree char *path = g_strndup(dict_string(report, "path"), DETAIL_LIMIT);
    g_autofree char *said = g_strndup(dict_string(report, "detail"), DETAIL_LIMIT);
    g_autofree char *detail =
        method && path ? g_strconcat(method, " ", path, said ? ": " : NULL, said, NULL) : g_strdup(said);
    guint16 port = (guint16)dict_number(report, "port");
    bool allowed = str_equal(verdict, "allow");
    if (!host || !word_check(VERDICTS, verdict) || !word_check(PROTOCOLS, protocol) ||
        (allowed ? reason != NULL : !reason_explain(reason)))
        return;

    g_autoptr(GVariant) fields = g_variant_ref_sink(
        dict_new("host", value_text(host), "port", value_number(port), "protocol", value_text(protocol), "reason",
                 value_text(reason), "address", value_text(address), "detail", value_text(detail), "method",
                 value_text(method), "path", value_text(path), NULL));
    g_auto(Origin) origin = origin_find(log->sandbox, report);
    Entry entry = {allowed ? 0 : str_equal(verdict, "deny") ? 1 : 2, fields, 1, .origin = origin};
    const char *missing = word_check(STRV("unlisted", "unanswered", "fake-ip"), reason) ? host
                          : str_equal(reason, "private")                                ? (address ? address : host)
                                                                                        : NULL;
    const char *needs = dict_string(report, "needs");
    g_autofree char *rule = needs && strlen(needs) <= DETAIL_LIMIT ? rule_settle("allow", needs, NULL)
                            : missing && !method                   ? rule_suggest(missing, port)
                                                                   : NULL;
    g_autofree char *line = g_strdup_printf("%s %s %u %s %s",
                                            allowed              ? "allowed"
                                            : entry.verdict == 1 ? "denied"
                                                                 : "failed",
                                            host, port, allowed ? "-" : reason, rule ? rule : "-");
    bool inbound = str_equal(protocol, "inbound");
    g_autoptr(GVariant) counted = g_variant_ref_sink(dict_with(fields, "verdict", value_text(verdict), NULL));
    if (!inbound)
        hosts_count(log->sandbox, counted);
    if (!allowed && !inbound)
        processes_note(log->sandbox, line);
    /* By the program's file and not its ID, or a loop of short programs would never be folded. */
    const char *file = origin.file ? origin.file : "";
    g_autofree char *key = g_strdup_printf("%zu %s %s %s", strlen(file), file, line, method && detail ? detail : "");
    entry_log(log, &entry, key);
}
