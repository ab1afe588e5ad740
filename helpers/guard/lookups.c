#include "helpers/guard/lookups.h"

#include <sys/syscall.h>

#define LINE_LIMIT 256

bool process_only_looks_up(pid_t pid) {
    g_autofree char *folder = g_strdup_printf("/proc/%d/task", pid);
    g_autoptr(GDir) threads = g_dir_open(folder, 0, NULL);
    bool any = false;
    for (const char *thread; threads && (thread = g_dir_read_name(threads));) {
        g_autofree char *path = g_build_filename(folder, thread, "syscall", NULL);
        g_autoptr(GString) line = file_read(AT_FDCWD, path, LINE_LIMIT);
        /* The call's number, and then its arguments. */
        g_auto(GStrv) words = g_strsplit(line ? line->str : "", " ", -1);
        if (g_strv_length(words) < 4 || g_ascii_strtoll(words[0], NULL, 10) != SYS_openat)
            continue;
        /* It opens a file for a program by way of /proc/self/fd, which is a link. */
        if (!(g_ascii_strtoull(words[3], NULL, 16) & O_NOFOLLOW))
            return false;
        any = true;
    }
    return any;
}
