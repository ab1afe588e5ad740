/* The host's half of ftruncate() over 9p: see VM_TRUNCATE_OFFSET. QEMU could do all of this itself. */
#include "common/base/path.h"
#include "common/protocol/vm.h"
#include "helpers/init/confine/calls.h"

#include <sys/stat.h>

static int noted = -1;

void truncation_note(const Call *call) {
    int theirs = (int)call->notice.data.args[0];
    g_autofree char *link = g_strdup_printf("/proc/%u/fd/%d", call->notice.pid, theirs);
    struct stat st;
    fd_close(&noted);
    /* The link has the descriptor's rights as its mode. */
    if (lstat(link, &st) == 0 && st.st_mode & S_IWUSR)
        noted = call_open_descriptor(call, theirs);
    call_answer(call, call_is(call, "pwritev") ? 1 : 0);
}

int truncation_repeat(off_t size, guint32 path_hash) {
    struct stat st;
    auto_fd int file = fd_steal(&noted);
    g_autofree char *opened = g_strdup_printf("/proc/self/fd/%d", file);
    g_autofree char *path = g_file_read_link(opened, NULL);
    if (!path || !path_within(path, VM_ROOT) || fstat(file, &st) < 0 || !S_ISREG(st.st_mode))
        return EINVAL;
    bool writable = st.st_mode & S_IWUSR;
    if (writable && !g_str_has_suffix(path, " (deleted)") && g_str_hash(path + strlen(VM_ROOT)) == path_hash)
        return VM_TRUNCATE_PASSED;
    /* A descriptor for writing is enough for ftruncate(), whatever the mode has become. */
    if (!writable)
        chmod(opened, (st.st_mode & ACCESSPERMS) | S_IWUSR);
    int outcome = truncate(opened, size) == 0 ? VM_TRUNCATE_DONE : errno;
    if (!writable)
        chmod(opened, st.st_mode & ACCESSPERMS);
    return outcome;
}
