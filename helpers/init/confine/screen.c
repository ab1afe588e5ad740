#include "helpers/init/confine/screen.h"

#include "common/base/budget.h"
#include "common/base/path.h"
#include "common/protocol/gvisor.h"
#include "common/protocol/vm.h"
#include "common/spawn/loop.h"
#include "common/system/credentials.h"
#include "common/system/privilege.h"
#include "helpers/init/session/daemon.h"

#include <linux/openat2.h>
#include <sys/fanotify.h>
#include <sys/stat.h>

#define QUEUE_FLAGS (FAN_CLASS_CONTENT | FAN_CLOEXEC | FAN_NONBLOCK | FAN_UNLIMITED_QUEUE | FAN_UNLIMITED_MARKS)
#define EVENT_FLAGS (O_RDONLY | O_NONBLOCK | O_LARGEFILE | O_CLOEXEC)
#define DELETED " (deleted)"
/* A search of all files must not keep the daemon busy. */
#define REPORTS_PER_SECOND 20

static int queue = -1;
static ScreenView view;
static bool nesting;
static Isolation wall;

bool screen_open(GError **error) {
    struct stat namespace;
    if (queue >= 0)
        return true;
    if (!credentials_load(error))
        return false;
    /* Every init has the PID 1, but the number of its namespace is as much its own, and above all accounts. */
    bool charged = stat("/proc/self/ns/pid", &namespace) == 0 && privilege_charge_to((uid_t) namespace.st_ino);
    queue = fanotify_init(QUEUE_FLAGS, EVENT_FLAGS);
    if (queue < 0)
        return error_errno(error,
                           "keeping credentials out of /usr and your toolchain needs fanotify with permission events");
    if (privilege_charge_to(0) || !charged)
        return true;
    return error_errno(error, "cannot take back its own ID");
}

bool screen_add(int mount, ScreenKind kind, uid_t owner, GError **error) {
    if (!screen_mark(queue, mount, kind, owner))
        return error_errno(error, "cannot watch its files");
    return true;
}

void screen_begin(GVariant *plan, GVariant *user, bool nested, Isolation isolation) {
    view = screen_view_new(plan, dict_string(user, "home"));
    nesting = nested;
    wall = isolation;
}

bool screen_lend(Wire *request, Wire *reply, GError **error) {
    reply->body = g_variant_ref_sink(dict_new("queue", fds_copy(&reply->fds, queue), NULL));
    return true;
}

static bool path_leads_to(const char *path, int file) {
    auto_fd int found = file_open(AT_FDCWD, path, O_PATH, RESOLVE_NO_SYMLINKS);
    struct stat st[2];
    return found >= 0 && fstat(found, &st[0]) == 0 && fstat(file, &st[1]) == 0 && st[0].st_dev == st[1].st_dev &&
           st[0].st_ino == st[1].st_ino;
}

/* With --nested, a command can mount a folder or a file under a path of its choice. Only the name of a file that is no
 * mount of its own still tells something then. */
static bool displaced_is_refused(int file, const char *path) {
    struct statx st;
    bool final = false;
    g_autofree char *bare = g_strconcat(view.home, strrchr(path, '/'), NULL);
    if (statx(file, "", AT_EMPTY_PATH, STATX_MODE, &st) < 0 || !(st.stx_mode & S_IROTH))
        return true;
    if (st.stx_attributes & STATX_ATTR_MOUNT_ROOT)
        return !(st.stx_mode & S_IXOTH);
    return screen_refuses(file, bare, &view, &final);
}

static void refusal_report(const char *path) {
    static Budget reports;
    if (budget_take(&reports, REPORTS_PER_SECOND, REPORTS_PER_SECOND))
        daemon_notify("screened", dict_new("path", value_bytes(path), NULL));
}

static bool open_is_allowed(int file) {
    g_autofree char *opened = g_strdup_printf("/proc/self/fd/%d", file);
    g_autofree char *path = g_file_read_link(opened, NULL);
    bool final = false;
    if (!path || path[0] != '/')
        return false;
    if (g_str_has_suffix(path, DELETED))
        path[strlen(path) - strlen(DELETED)] = '\0';
    const char *served = wall == ISOLATION_GVISOR && path_within(path, GVISOR_SERVED) ? GVISOR_SERVED : VM_ROOT;
    size_t prefix = wall != ISOLATION_NAMESPACES && path_within(path, served) ? strlen(served) : 0;
    view.base = prefix > 0 ? VM_ROOT : "";
    memmove(path, path + prefix, strlen(path) - prefix + 1);
    if (!*path)
        return false;
    bool displaced = nesting && !path_leads_to(path, file);
    if (displaced ? displaced_is_refused(file, path) : screen_refuses(file, path, &view, &final)) {
        refusal_report(path);
        return false;
    }
    /* The kernel then asks no more about it, until it changes or leaves the cache. */
    if (final)
        fanotify_mark(queue, FAN_MARK_ADD | FAN_MARK_IGNORED_MASK | FAN_MARK_EVICTABLE, FAN_OPEN_PERM, file, NULL);
    return true;
}

void screen_want(void) {
    loop_want(queue, POLLIN);
}

void screen_dispatch(void) {
    struct fanotify_event_metadata buffer[64];
    ssize_t size = loop_ready(queue) ? read(queue, buffer, sizeof buffer) : 0;
    for (struct fanotify_event_metadata *event = buffer; size > 0 && FAN_EVENT_OK(event, size);
         event = FAN_EVENT_NEXT(event, size)) {
        auto_fd int file = event->fd;
        if (file < 0)
            continue;
        struct fanotify_response response = {file, open_is_allowed(file) ? FAN_ALLOW : FAN_DENY};
        (void)!write(queue, &response, sizeof response);
    }
}
