/* Copies one owner's audit entries from the journal to a pipe, as a JSON object a line. */
#include "common/base/text.h"
#include "helpers/worker/jobs.h"

#include <json.h>
#include <poll.h>
#include <systemd/sd-journal.h>

/* The daemon's last entry may still be on its way into the journal. */
#define ARRIVAL_PATIENCE (1 * SECONDS)

G_DEFINE_AUTOPTR_CLEANUP_FUNC(sd_journal, sd_journal_close)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_object, json_object_put)

static bool field_is_number(const char *key) {
    return g_strv_contains(STRV("owner_uid", "caller_uid", "port", "count", "process", "exit_status", "pid", "signal",
                                "host_port", "status"),
                           key);
}

static void field_add(json_object *entry, const char *name, const char *value, guint64 *sent) {
    guint64 number = 0;
    if (str_equal(name, "_SOURCE_REALTIME_TIMESTAMP"))
        text_to_number(value, G_MAXINT64, sent);
    if (!str_equal(name, "MESSAGE") && !g_str_has_prefix(name, "SANDBOX_"))
        return;
    g_autofree char *key = g_ascii_strdown(name + (str_equal(name, "MESSAGE") ? 0 : strlen("SANDBOX_")), -1);
    bool numeric = field_is_number(key) && text_to_number(value, G_MAXUINT64, &number);
    json_object_object_add(entry, key, numeric ? json_object_new_uint64(number) : json_object_new_string(value));
}

static bool entry_write(sd_journal *journal, GVariant *request, int out, guint64 *sent) {
    g_auto(GStrv) events = dict_strings(request, "events");
    g_autoptr(json_object) entry = json_object_new_object();
    const void *data = NULL;
    size_t size = 0;
    sd_journal_get_realtime_usec(journal, sent);
    SD_JOURNAL_FOREACH_DATA(journal, data, size) {
        g_autofree char *field = g_strndup(data, size);
        char *equals = strchr(field, '=');
        if (equals) {
            *equals = '\0';
            field_add(entry, field, equals + 1, sent);
        }
    }
    const char *event = json_object_get_string(json_object_object_get(entry, "event"));
    if (*sent < dict_number(request, "since") || !event ||
        (events[0] && !g_strv_contains((const char *const *)events, event)))
        return true;
    g_autoptr(GDateTime) second = g_date_time_new_from_unix_utc((gint64)*sent / SECONDS);
    g_autoptr(GDateTime) moment = g_date_time_add(second, (gint64)*sent % SECONDS);
    g_autofree char *time = g_date_time_format_iso8601(moment);
    json_object_object_add(entry, "time", json_object_new_string(time));
    g_autofree char *line =
        g_strconcat(json_object_to_json_string_ext(entry, JSON_C_TO_STRING_NOSLASHESCAPE), "\n", NULL);
    return fd_write_all(out, line, strlen(line));
}

static int journal_open(GVariant *request, sd_journal **journal) {
    g_auto(GStrv) matches = dict_strings(request, "matches");
    int r = sd_journal_open(journal, SD_JOURNAL_LOCAL_ONLY | SD_JOURNAL_SYSTEM);
    /* Anybody can write an entry with our field names, but journald itself adds these two. */
    for (const char *const *match = STRV("_UID=0", "_SYSTEMD_UNIT=sandboxd.service"); r >= 0 && *match; match++)
        r = sd_journal_add_match(*journal, *match, 0);
    for (char **match = matches; r >= 0 && *match; match++)
        r = sd_journal_add_match(*journal, *match, 0);
    return r < 0 ? r : sd_journal_get_fd(*journal);
}

GVariant *job_log(JobContext *job, GError **error) {
    g_autoptr(sd_journal) journal = NULL;
    auto_fd int out = wire_take_fd(job->message, "out");
    int changes = journal_open(job->request, &journal);
    gint64 deadline = dict_flag(job->request, "follow") ? DEADLINE_NEVER : deadline_in(ARRIVAL_PATIENCE);
    guint64 sent = 0;
    for (int r = changes; r >= 0; r = sd_journal_process(journal)) {
        while ((r = sd_journal_next(journal)) > 0)
            if (!entry_write(journal, job->request, out, &sent))
                return dict_new(NULL);
        if (r < 0)
            break;
        struct pollfd fds[] = {{.fd = changes, .events = POLLIN}, {.fd = out}, {.fd = TASK_FD}};
        bool complete = deadline != DEADLINE_NEVER && sent >= dict_number(job->request, "until");
        if (complete || poll(fds, 3, deadline_timeout(deadline)) == 0 || fds[1].revents || fds[2].revents)
            return dict_new(NULL);
    }
    error_format(error, ERROR_FAILED, "cannot read the journal");
    return NULL;
}
