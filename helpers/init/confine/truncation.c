/* The host's half of ftruncate() over 9p: see VM_TRUNCATE_OFFSET. QEMU could do all of this itself. */
#include "common/base/path.h"
#include "common/protocol/vm.h"
#include "helpers/init/confine/calls.h"

#include <sys/stat.h>
#include <sys/uio.h>

#define PIECES_LIMIT 4

static bool request_read(const Call *call, VmTruncation *request) {
    struct iovec pieces[PIECES_LIMIT];
    size_t count = MIN(call->notice.data.args[2], PIECES_LIMIT);
    size_t size = 0;
    if (!call_read(call, call->notice.data.args[1], pieces, count * sizeof *pieces))
        return false;
    for (size_t i = 0; i < count; size += pieces[i++].iov_len)
        if (pieces[i].iov_len > sizeof *request - size ||
            !call_read(call, (uintptr_t)pieces[i].iov_base, (char *)request + size, pieces[i].iov_len))
            return false;
    return size == sizeof *request;
}

int truncation_repeat(const Call *call) {
    VmTruncation request;
    struct stat st;
    auto_fd int file = call_open_descriptor(call, (int)call->notice.data.args[0]);
    g_autofree char *opened = g_strdup_printf("/proc/self/fd/%d", file);
    g_autofree char *path = g_file_read_link(opened, NULL);
    if (!request_read(call, &request) || !path || !path_within(path, VM_ROOT) || fstat(file, &st) < 0)
        return EINVAL;
    bool writable = st.st_mode & S_IWUSR;
    if (writable && st.st_nlink > 0 && g_str_hash(path + strlen(VM_ROOT)) == request.path_hash)
        return VM_TRUNCATE_PASSED;
    /* A descriptor for writing is enough for ftruncate(), whatever the mode has become. */
    if (!writable)
        chmod(opened, (st.st_mode & ACCESSPERMS) | S_IWUSR);
    int outcome = truncate(opened, request.size) == 0 ? VM_TRUNCATE_DONE : errno;
    if (!writable)
        chmod(opened, st.st_mode & ACCESSPERMS);
    return outcome;
}
