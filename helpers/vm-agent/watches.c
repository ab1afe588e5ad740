#include "helpers/vm-agent/watches.h"

#include "common/base/path.h"
#include "common/system/mount-table.h"
#include "common/system/mount.h"
#include "helpers/vm-agent/agent.h"
#include "helpers/vm-agent/echoes.h"
#include "helpers/vm-agent/origins.h"

#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/uio.h>
#include <sys/vfs.h>

/* The loop's table grows with its highest descriptor, so these stay above the others. */
#define FIRST_PIN_FD 16384
#define PAGE 4096

typedef struct {
    int fd;
    char *identity; /* its device and inode */
} Pin;

static GHashTable *pins; /* by ID */
static GHashTable *identities;

static void pin_free(void *data) {
    Pin *pin = data;
    g_hash_table_remove(identities, pin->identity);
    fd_close(&pin->fd);
    g_free(pin->identity);
    g_free(pin);
}

void watches_begin(void) {
    pins = g_hash_table_new_full(NULL, NULL, NULL, pin_free);
    identities = g_hash_table_new(g_str_hash, g_str_equal);
}

/* name may be "", for the file itself. */
static bool time_signal(int file, const char *name, time_t seconds) {
    const struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}, {seconds}};
    /* gVisor lacks AT_EMPTY_PATH, and has only folders pinned. */
    if (in_gvisor)
        return utimensat(file, *name ? name : ".", times, AT_SYMLINK_NOFOLLOW) == 0;
    return utimensat(file, name, times, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW) == 0;
}

/* virtiofs has a device for each of the host's mounts. A FUSE mount of the guest's own has the same magic number, and
 * would really take the time. */
static bool file_is_shared(int file, pid_t caller) {
    struct stat st;
    struct statfs system;
    if (fstat(file, &st) == 0 && st.st_dev == shares_device)
        return true;
    if (fstatfs(file, &system) < 0 || system.f_type != FUSE_SUPER_MAGIC)
        return false;
    static guint64 last_shared;
    guint64 id = mount_id(file);
    if (id == last_shared)
        return true;
    g_autoptr(GPtrArray) table = mount_table_read_of(caller, NULL);
    const MountEntry *entry = table ? mount_table_find(table, id) : NULL;
    if (!entry || !str_equal(entry->type, "virtiofs"))
        return false;
    last_shared = id;
    return true;
}

/* Takes identity. */
static void pin_add(int file, guint32 id, char *identity) {
    echoes_follow(file, id);
    Pin pin = {fcntl(file, F_DUPFD_CLOEXEC, FIRST_PIN_FD), identity};
    g_hash_table_insert(pins, GUINT_TO_POINTER(id), g_memdup2(&pin, sizeof pin));
    g_hash_table_add(identities, identity);
}

static int file_pin(int file) {
    static guint32 last_id;
    struct stat st;
    if (fstat(file, &st) < 0)
        return 0;
    g_autofree char *identity = g_strdup_printf("%ju %ju", (uintmax_t)st.st_dev, (uintmax_t)st.st_ino);
    if (g_hash_table_contains(identities, identity))
        return 0;
    last_id++;
    if (!time_signal(file, "", VM_TIME_WATCH + last_id) && (errno == ENOSPC || errno == EMFILE))
        return ENOSPC;
    pin_add(file, last_id, g_steal_pointer(&identity));
    return 0;
}

/* In two pieces, since the string may end just before a page that isn't mapped. */
static bool path_read(const struct seccomp_notif *call, char path[PATH_MAX]) {
    guint64 address = call->data.args[1];
    size_t first = MIN(PAGE - address % PAGE, PATH_MAX - 1);
    /* NOLINTBEGIN(performance-no-int-to-ptr) */
    struct iovec theirs[] = {{(void *)address, first}, {(void *)(address + first), PATH_MAX - 1 - first}};
    /* NOLINTEND(performance-no-int-to-ptr) */
    return process_vm_readv((pid_t)call->pid, &(struct iovec){path, PATH_MAX - 1}, 1, theirs, 2, 0) > 0;
}

static int watched_open(const struct seccomp_notif *call) {
    char path[PATH_MAX] = "";
    if (!path_read(call, path))
        return -1;
    g_autofree char *start = g_strdup_printf("/proc/%u/%s", call->pid, *path == '/' ? "root" : "cwd");
    auto_fd int base = open(start, O_PATH | O_CLOEXEC);
    int flags = O_PATH | (call->data.args[2] & IN_DONT_FOLLOW ? O_NOFOLLOW : 0);
    int file = file_open(base, path, flags | O_DIRECTORY, *path == '/' ? RESOLVE_IN_ROOT : 0);
    /* The first form also enters a mount that virtiofs makes on demand. */
    return file >= 0 ? file : file_open(base, path, flags, *path == '/' ? RESOLVE_IN_ROOT : 0);
}

int watch_note(const struct seccomp_notif *call) {
    struct statfs system;
    auto_fd int file = watched_open(call);
    if (file < 0 || !file_is_shared(file, (pid_t)call->pid))
        return 0;
    if (fstatfs(file, &system) < 0 || !(system.f_flags & ST_RDONLY))
        return file_pin(file);
    /* No time can be set through a read-only mount. */
    auto_fd int origin = origin_open((pid_t)call->pid, file);
    return file_pin(origin);
}

void watches_add(GVariant *message) {
    g_autoptr(GPtrArray) folders = dict_children(message, "folders");
    for (unsigned i = 0; i < folders->len; i++) {
        guint32 id = (guint32)dict_number(folders->pdata[i], "id");
        auto_fd int folder =
            open(dict_string(folders->pdata[i], "path"), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (folder >= 0 && !g_hash_table_contains(pins, GUINT_TO_POINTER(id)))
            pin_add(folder, id, g_strdup_printf("%u", id));
    }
}

void watches_raise(GVariant *message) {
    g_autoptr(GPtrArray) changes = dict_children(message, "changes");
    echoes_read(false);
    for (unsigned i = 0; i < changes->len; i++) {
        GVariant *change = changes->pdata[i];
        void *id = GUINT_TO_POINTER(dict_number(change, "id"));
        const Pin *pin = g_hash_table_lookup(pins, id);
        const char *name = dict_string(change, "name");
        if (pin && !echo_take(GPOINTER_TO_UINT(id), name))
            time_signal(pin->fd, name ? name : "", VM_TIME_CHANGED);
        if (dict_flag(change, "gone"))
            g_hash_table_remove(pins, id);
    }
    echoes_read(true);
}

void watches_renew(void) {
    GHashTableIter each;
    void *id = NULL;
    g_hash_table_iter_init(&each, pins);
    for (const Pin *pin; g_hash_table_iter_next(&each, &id, (void **)&pin);)
        time_signal(pin->fd, "", VM_TIME_WATCH + GPOINTER_TO_UINT(id));
}

static gboolean pin_lies_within(void *id, void *pin, void *folder) {
    g_autofree char *opened = g_strdup_printf("/proc/self/fd/%d", ((Pin *)pin)->fd);
    g_autofree char *path = g_file_read_link(opened, NULL);
    return !path || path_within(path, folder);
}

void watches_release(const char *path) {
    g_hash_table_foreach_remove(pins, pin_lies_within, (void *)path);
}

void watches_clear(void) {
    if (g_hash_table_size(pins) == 0)
        return;
    g_hash_table_remove_all(pins);
    echoes_clear();
    channel_send(host, "unwatch", 0, NULL);
}
