#include "common/spawn/linger.h"

#include <glob.h>

#define QUIET (300 * MSEC)
#define LIMIT (2 * SECONDS)
#define RECHECK (50 * MSEC)
/* Up to this much late output, the time that its reader takes doesn't count. */
#define PATIENT_SIZE ((guint64)16 << 20)
#define STATUS_LIMIT 65536

Linger linger_begin(pid_t session) {
    gint64 now = g_get_monotonic_time();
    return (Linger){.session = session, .quiet_at = now + QUIET, .limit_at = now + LIMIT, .counted_at = now};
}

void linger_count(Linger *linger, guint64 size, bool blocked) {
    gint64 now = g_get_monotonic_time();
    linger->late_size += size;
    if (blocked && linger->late_size < PATIENT_SIZE)
        linger->limit_at += now - linger->counted_at;
    linger->counted_at = now;
    if (size == 0 && !blocked)
        return;
    linger->heard_at = now;
    linger->quiet_at = now + QUIET;
}

gint64 linger_deadline(const Linger *linger) {
    return MIN(linger->quiet_at, linger->limit_at);
}

/* The start of a field's value, or "". Unlike stat, status never waits for a process that is in execve(). */
static const char *status_field(const GString *status, const char *label) {
    const char *line = status ? strstr(status->str, label) : NULL;
    return line ? line + strlen(label) : "";
}

/* It runs, waits for a CPU or waits for a disk. */
static bool thread_is_working(const char *path, pid_t session) {
    g_autoptr(GString) status = file_read(AT_FDCWD, path, STATUS_LIMIT);
    char state = *status_field(status, "\nState:\t");
    if (state != 'R' && state != 'D')
        return false;
    return session == 0 || g_ascii_strtoll(status_field(status, "\nNSsid:\t"), NULL, 10) == session;
}

static bool session_is_working(pid_t session) {
    glob_t threads = {0};
    bool working = false;
    if (glob("/proc/[0-9]*/task/*/status", GLOB_NOSORT, NULL, &threads) != 0)
        return false;
    for (size_t i = 0; i < threads.gl_pathc && !working; i++)
        working = !g_str_has_prefix(threads.gl_pathv[i], "/proc/1/") && thread_is_working(threads.gl_pathv[i], session);
    globfree(&threads);
    return working;
}

bool linger_is_over(Linger *linger) {
    if (deadline_passed(linger->limit_at))
        return true;
    if (!deadline_passed(linger->quiet_at))
        return false;
    /* One look can fall between a process's end and its parent's waking. */
    for (int look = 0; look < 2; look++) {
        if (session_is_working(linger->session)) {
            linger->quiet_at = deadline_in(RECHECK);
            return false;
        }
    }
    return true;
}

bool linger_was_cut(const Linger *linger) {
    return linger->heard_at > linger->limit_at - QUIET;
}
