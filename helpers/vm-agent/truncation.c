#include "helpers/vm-agent/truncation.h"

#include "helpers/vm-agent/agent.h"

#include <sys/pidfd.h>
#include <sys/stat.h>

#define STATUS_LIMIT 65536
#define PROCESS_KEY "\nTgid:"

static int descriptor_borrow(const struct seccomp_notif *call) {
    g_autofree char *path = g_strdup_printf("/proc/%u/status", call->pid);
    g_autoptr(GString) status = file_read(AT_FDCWD, path, STATUS_LIMIT);
    const char *line = status ? strstr(status->str, PROCESS_KEY) : NULL;
    auto_fd int process = line ? pidfd_open((pid_t)g_ascii_strtoll(line + strlen(PROCESS_KEY), NULL, 10), 0) : -1;
    return pidfd_getfd(process, (int)call->data.args[0], 0);
}

int truncation_try(const struct seccomp_notif *call) {
    auto_fd int file = descriptor_borrow(call);
    int flags = fcntl(file, F_GETFL);
    struct stat st;
    if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY || (gint64)call->data.args[1] < 0)
        return VM_TRUNCATE_PASSED;
    /* 9p fails that for a file which has lost its name. */
    if (fstat(file, &st) == 0 ? st.st_dev != shares_device || !S_ISREG(st.st_mode) : errno != ENOENT)
        return VM_TRUNCATE_PASSED;

    g_autofree char *opened = g_strdup_printf("/proc/self/fd/%d", file);
    g_autofree char *path = g_file_read_link(opened, NULL);
    VmTruncation request = {.size = (gint64)call->data.args[1], .path_hash = g_str_hash(path ? path : "")};
    /* The host's own descriptor goes on appending meanwhile. */
    fcntl(file, F_SETFL, flags & ~O_APPEND);
    int outcome = pwrite(file, &request, sizeof request, VM_TRUNCATE_OFFSET) < 0 ? errno : EIO;
    fcntl(file, F_SETFL, flags);
    /* The kernel learns the new size. */
    if (outcome == VM_TRUNCATE_DONE)
        fstat(file, &st);
    return outcome;
}
