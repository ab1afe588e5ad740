/* Copies one owner's audit entries to a pipe, as a JSON object a line. It merges those in the journal with those in the
 * owner's overflow files, by their times. */
#include "common/base/quantity.h"
#include "common/base/text.h"
#include "helpers/worker/jobs.h"
#include "helpers/worker/log-overflow.h"

#include <poll.h>
#include <systemd/sd-journal.h>

/* The daemon's last entry may still be on its way into the journal. */
#define ARRIVAL_PATIENCE (1 * SECONDS)
/* For a reader that follows: how long a new entry may take to reach its source, and how often the files are read. */
#define SETTLING_TIME (200 * MSEC)
#define OVERFLOW_INTERVAL (500 * MSEC)

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_object, json_object_put)

typedef struct {
    json_object *fields; /* NULL for no entry */
    guint64 time;
} Entry;

static bool field_is_number(const char *key) {
    return g_strv_contains(STRV("owner_uid", "caller_uid", "port", "count", "process", "exit_status", "pid", "signal",
                                "host_port", "status", "program_id", "parent_id"),
                           key);
}

static void field_add(Entry *entry, const char *name, const char *value) {
    guint64 number = 0;
    if (str_equal(name, "_SOURCE_REALTIME_TIMESTAMP") || str_equal(name, OVERFLOW_TIME_FIELD))
        text_to_number(value, G_MAXINT64, &entry->time);
    if (!str_equal(name, "MESSAGE") && !g_str_has_prefix(name, "SANDBOX_"))
        return;
    g_autofree char *key = g_ascii_strdown(name + (str_equal(name, "MESSAGE") ? 0 : strlen("SANDBOX_")), -1);
    bool numeric = field_is_number(key) && text_to_number(value, G_MAXUINT64, &number);
    json_object_object_add(entry->fields, key,
                           numeric ? json_object_new_uint64(number) : json_object_new_string(value));
}

static void entry_take_journal(Entry *entry, sd_journal *journal) {
    const void *data = NULL;
    size_t size = 0;
    entry->fields = json_object_new_object();
    sd_journal_get_realtime_usec(journal, &entry->time);
    SD_JOURNAL_FOREACH_DATA(journal, data, size) {
        g_autofree char *field = g_strndup(data, size);
        char *equals = strchr(field, '=');
        if (equals) {
            *equals = '\0';
            field_add(entry, field, equals + 1);
        }
    }
}

static void entry_take_overflow(Entry *entry, OverflowReader *reader) {
    g_autoptr(json_object) stored = overflow_reader_next(reader);
    if (!stored)
        return;
    entry->fields = json_object_new_object();
    json_object_object_foreach(stored, name, value) {
        if (value)
            field_add(entry, name, json_object_get_string(value));
    }
}

/* Leaves the entry empty. False if the reader has gone. */
static bool entry_write(Entry *entry, GVariant *request, int out) {
    g_auto(GStrv) events = dict_strings(request, "events");
    g_autoptr(json_object) fields = g_steal_pointer(&entry->fields);
    const char *event = json_object_get_string(json_object_object_get(fields, "event"));
    if (entry->time < dict_number(request, "since") || !event ||
        (events[0] && !g_strv_contains((const char *const *)events, event)))
        return true;
    g_autofree char *time = moment_format((gint64)entry->time);
    json_object_object_add(fields, "time", json_object_new_string(time));
    g_autofree char *line =
        g_strconcat(json_object_to_json_string_ext(fields, JSON_C_TO_STRING_NOSLASHESCAPE), "\n", NULL);
    return fd_write_all(out, line, strlen(line));
}

static int journal_open(char **matches, sd_journal **journal) {
    int r = sd_journal_open(journal, SD_JOURNAL_LOCAL_ONLY | SD_JOURNAL_SYSTEM);
    /* Anybody can write an entry with our field names, but journald itself adds these two. */
    for (const char *const *match = STRV("_UID=0", "_SYSTEMD_UNIT=sandboxd.service"); r >= 0 && *match; match++)
        r = sd_journal_add_match(*journal, *match, 0);
    for (char **match = matches; r >= 0 && *match; match++)
        r = sd_journal_add_match(*journal, *match, 0);
    return r < 0 ? r : sd_journal_get_fd(*journal);
}

typedef struct {
    sd_journal *journal;
    OverflowReader overflows[AUDIT_CLASSES];
    /* The next entry of each. One that has been written keeps its time. */
    Entry from_journal;
    Entry from_overflow[AUDIT_CLASSES];
    bool at_end[AUDIT_CLASSES]; /* as of the last wait */
} Sources;

static void sources_clear(Sources *sources) {
    sd_journal_close(sources->journal);
    json_object_put(sources->from_journal.fields);
    for (AuditClass i = 0; i < AUDIT_CLASSES; i++) {
        overflow_reader_clear(&sources->overflows[i]);
        json_object_put(sources->from_overflow[i].fields);
    }
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Sources, sources_clear)

/* Reads the next entry of each source that has one. False if the journal fails. */
static bool sources_refill(Sources *sources) {
    int r = sources->from_journal.fields ? 0 : sd_journal_next(sources->journal);
    if (r > 0)
        entry_take_journal(&sources->from_journal, sources->journal);
    for (AuditClass i = 0; i < AUDIT_CLASSES; i++) {
        if (!sources->from_overflow[i].fields && !sources->at_end[i])
            entry_take_overflow(&sources->from_overflow[i], &sources->overflows[i]);
        sources->at_end[i] = !sources->from_overflow[i].fields;
    }
    return r >= 0;
}

static Entry *sources_earliest(Sources *sources) {
    Entry *earliest = sources->from_journal.fields ? &sources->from_journal : NULL;
    for (AuditClass i = 0; i < AUDIT_CLASSES; i++) {
        Entry *entry = &sources->from_overflow[i];
        if (entry->fields && (!earliest || entry->time < earliest->time))
            earliest = entry;
    }
    return earliest;
}

static bool sources_overflow(const Sources *sources) {
    for (AuditClass i = 0; i < AUDIT_CLASSES; i++)
        if (sources->overflows[i].part)
            return true;
    return false;
}

/* Whether every source has been read late enough to have shown an earlier entry. A time far ahead comes from a clock
 * that was set back. */
static bool entry_is_settled(const Entry *entry, gint64 read_at) {
    gint64 time = (gint64)entry->time;
    return time <= read_at - SETTLING_TIME || time > g_get_real_time() + SETTLING_TIME;
}

/* False if the reader or the daemon has gone. */
static bool sources_await(Sources *sources, int out, gint64 deadline) {
    struct pollfd fds[] = {{.fd = sd_journal_get_fd(sources->journal), .events = POLLIN}, {.fd = out}, {.fd = TASK_FD}};
    poll(fds, G_N_ELEMENTS(fds), deadline_timeout(deadline));
    memset(sources->at_end, 0, sizeof sources->at_end);
    return !fds[1].revents && !fds[2].revents;
}

/* False if the journal fails. */
static bool sources_merge(Sources *sources, GVariant *request, int out) {
    bool follows = dict_flag(request, "follow");
    gint64 patience = deadline_in(ARRIVAL_PATIENCE);
    gint64 read_at = g_get_real_time();
    while (sources_refill(sources)) {
        Entry *entry = sources_earliest(sources);
        bool behind = !sources->from_journal.fields && sources->from_journal.time < dict_number(request, "until") &&
                      !deadline_passed(patience);
        bool early = entry && follows && sources_overflow(sources) && !entry_is_settled(entry, read_at);
        if (entry && !behind && !early) {
            if (!entry_write(entry, request, out))
                return true;
            continue;
        }
        if (!behind && !follows)
            return true;
        if (!sources_await(sources, out, behind ? patience : deadline_in(early ? SETTLING_TIME : OVERFLOW_INTERVAL)))
            return true;
        read_at = g_get_real_time();
        if (sd_journal_process(sources->journal) < 0)
            return false;
    }
    return false;
}

GVariant *job_log(JobContext *job, GError **error) {
    g_auto(Sources) sources = {0};
    g_auto(GStrv) matches = dict_strings(job->request, "matches");
    auto_fd int out = wire_take_fd(job->message, "out");
    for (AuditClass i = 0; i < AUDIT_CLASSES; i++)
        overflow_reader_init(&sources.overflows[i], (uid_t)dict_number(job->request, "owner"), i, matches);
    if (journal_open(matches, &sources.journal) >= 0 && sources_merge(&sources, job->request, out))
        return dict_new(NULL);
    error_format(error, ERROR_FAILED, "cannot read the journal");
    return NULL;
}
