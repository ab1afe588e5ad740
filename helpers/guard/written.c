#include "helpers/guard/written.h"

#include "common/trees/hiding.h"

#include <sys/fanotify.h>

#define WRITTEN_LIMIT 1000000

static int reports = -1;
static GHashTable *identities;
static GHashTable *proxied; /* those that the guard has made, which is no proof either way */
static bool always_incomplete;
static bool incomplete;
static gint64 forgotten_at;

void written_begin(int group, bool nested) {
    reports = group;
    identities = g_hash_table_new(NULL, NULL);
    proxied = g_hash_table_new(NULL, NULL);
    always_incomplete = nested;
}

int written_group(void) {
    return reports;
}

static void report_take(const struct fanotify_event_metadata *report) {
    auto_fd int file = report->fd;
    if (file < 0 || g_hash_table_size(identities) >= WRITTEN_LIMIT)
        incomplete = true;
    else
        g_hash_table_add(identities, GSIZE_TO_POINTER(file_identity(file, "")));
}

void written_drain(void) {
    struct fanotify_event_metadata buffer[128];
    ssize_t size = 0;
    while ((size = read(reports, buffer, sizeof buffer)) > 0)
        for (struct fanotify_event_metadata *report = buffer; FAN_EVENT_OK(report, size);
             report = FAN_EVENT_NEXT(report, size))
            report_take(report);
    /* The kernel drops a report whose file it can't open for us. */
    incomplete = incomplete || (size < 0 && errno != EAGAIN);
}

void written_forget(void) {
    written_drain();
    g_hash_table_remove_all(identities);
    g_hash_table_remove_all(proxied);
    incomplete = false;
    /* Files get their times from the coarse clock. */
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    forgotten_at = now.tv_sec * SECONDS + now.tv_nsec / 1000;
}

bool written_inside(guint64 identity) {
    written_drain();
    return g_hash_table_contains(identities, GSIZE_TO_POINTER(identity));
}

void written_accept(guint64 identity) {
    written_drain();
    g_hash_table_remove(identities, GSIZE_TO_POINTER(identity));
}

void written_by_guard(int file) {
    if (g_hash_table_size(proxied) >= WRITTEN_LIMIT)
        incomplete = true;
    else
        g_hash_table_add(proxied, GSIZE_TO_POINTER(file_identity(file, "")));
}

bool predates_commands(const struct stat *st) {
    return st->st_ctim.tv_sec * SECONDS + st->st_ctim.tv_nsec / 1000 < forgotten_at;
}

bool made_outside(int file, const Root *root) {
    struct statx st;
    if (statx(file, "", AT_EMPTY_PATH, STATX_TYPE | STATX_BTIME | STATX_MNT_ID, &st) < 0 || !S_ISREG(st.stx_mode))
        return false;
    guint64 identity = file_identity(file, "");
    if (written_inside(identity) || g_hash_table_contains(proxied, GSIZE_TO_POINTER(identity)) || incomplete ||
        always_incomplete)
        return false;
    if (!root || root->watched_since == 0 || st.stx_mnt_id != root->mount || !(st.stx_mask & STATX_BTIME))
        return false;
    return st.stx_btime.tv_sec * SECONDS + st.stx_btime.tv_nsec / 1000 > MAX(root->watched_since, forgotten_at);
}

bool file_has_writer(int file) {
    /* The kernel grants a lease for reading only where there is none. */
    if (fcntl(file, F_SETLEASE, F_RDLCK) < 0)
        return true;
    fcntl(file, F_SETLEASE, F_UNLCK);
    return false;
}
