#include "helpers/trees/open-files.h"

#include "common/trees/folder.h"
#include "common/trees/stamp.h"

#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

/* Of descriptors and mappings. */
#define LOOKS_LIMIT 50000
#define TEXT_LIMIT ((size_t)16 << 20)
#define IN_FLIGHT "\nscm_fds: "

typedef struct {
    int proc;
    dev_t device;
    gint64 since;
    bool refuses_mappings;
    unsigned looks;
} Search;

static bool has_gone(void) {
    return errno == ENOENT || errno == ESRCH;
}

/* link is in a thread's folder. No field is asked for at first, so that no file system has to ask its server. */
static bool file_is_idle(Search *search, int thread, const char *link, bool refused, bool *socket) {
    struct statx st;
    char name[PATH_MAX + 1] = "";
    if (search->looks++ >= LOOKS_LIMIT)
        return false;
    if (statx(thread, link, AT_STATX_DONT_SYNC, 0, &st) < 0)
        return has_gone();
    *socket = S_ISSOCK(st.stx_mode);
    if (makedev(st.stx_dev_major, st.stx_dev_minor) != search->device)
        return true;
    if (statx(thread, link, 0, STATX_CTIME | STATX_NLINK, &st) < 0 || readlinkat(thread, link, name, PATH_MAX) < 0)
        return has_gone();
    if (st.stx_nlink == 0)
        return true;
    /* Its events go to the folder of that name, which may have gone too. */
    if (refused || g_str_has_suffix(name, " (deleted)"))
        return false;
    return change_time_trusted((struct timespec){st.stx_ctime.tv_sec, st.stx_ctime.tv_nsec}, search->since) != 0;
}

static bool socket_is_idle(int thread, const char *number) {
    g_autofree char *path = path_join("fdinfo", number);
    g_autoptr(GString) text = file_read(thread, path, TEXT_LIMIT);
    if (!text)
        return has_gone();
    return !strstr(text->str, IN_FLIGHT) || strstr(text->str, IN_FLIGHT "0\n");
}

static bool descriptors_are_idle(Search *search, int thread) {
    auto_fd int folder = folder_open(thread, "fd");
    g_autoptr(GPtrArray) entries = folder < 0 ? NULL : folder_list(folder);
    if (!entries)
        return has_gone();
    for (unsigned i = 0; i < entries->len; i++) {
        const char *number = ((FolderEntry *)entries->pdata[i])->name;
        bool socket = false;
        if (!file_is_idle(search, folder, number, false, &socket) || (socket && !socket_is_idle(thread, number)))
            return false;
    }
    return true;
}

/* A line begins "START-END rw-s". *found is set unless the thread has ended, and so has no mappings. */
static bool mappings_are_idle(Search *search, int thread, bool *found) {
    g_autoptr(GString) text = file_read(thread, "maps", TEXT_LIMIT);
    if (!text)
        return has_gone();
    *found = text->len > 0;
    for (char *line = text->str, *end; (end = strchr(line, '\n')); line = end + 1) {
        guint64 start = g_ascii_strtoull(line, &line, 16);
        guint64 stop = g_ascii_strtoull(line + 1, &line, 16);
        if (end - line < 5 || line[4] != 's')
            continue;
        g_autofree char *link = g_strdup_printf("map_files/%jx-%jx", (uintmax_t)start, (uintmax_t)stop);
        bool socket = false;
        if (!file_is_idle(search, thread, link, search->refuses_mappings, &socket))
            return false;
    }
    return true;
}

/* Its threads share their mappings, but each can have descriptors of its own. */
static bool process_is_idle(Search *search, const char *pid) {
    g_autofree char *path = path_join(pid, "task");
    auto_fd int folder = folder_open(search->proc, path);
    g_autoptr(GPtrArray) threads = folder < 0 ? NULL : folder_list(folder);
    bool mapped = false;
    if (!threads)
        return has_gone();
    for (unsigned i = 0; i < threads->len; i++) {
        auto_fd int thread = folder_open(search->proc, ((FolderEntry *)threads->pdata[i])->name);
        if (thread < 0 && has_gone())
            continue;
        if (thread < 0 || !descriptors_are_idle(search, thread))
            return false;
        if (!mapped && !mappings_are_idle(search, thread, &mapped))
            return false;
    }
    return true;
}

bool open_files_are_idle(int root, dev_t device, gint64 since, bool refuses_mappings) {
    auto_fd int proc = file_open(root, "proc", O_RDONLY | O_DIRECTORY, RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
    Search search = {proc, device, since, refuses_mappings};
    struct statfs st;
    if (proc < 0 || fstatfs(proc, &st) < 0 || st.f_type != PROC_SUPER_MAGIC)
        return false;
    g_autoptr(GPtrArray) entries = folder_list(proc);
    for (unsigned i = 0; entries && i < entries->len; i++) {
        const char *pid = ((FolderEntry *)entries->pdata[i])->name;
        if (g_ascii_isdigit(*pid) && !process_is_idle(&search, pid))
            return false;
    }
    return entries != NULL;
}
