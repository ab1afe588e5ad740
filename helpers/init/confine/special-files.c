/* After QEMU's 9p server has made a FIFO or a socket, it opens that with O_PATH to set its mode. Some releases, such as
 * Debian 12's, then refuse what they have opened for being no regular file, and delete it again. The file has its mode
 * already, so they get a file of no consequence in its place. */
#include "helpers/init/confine/calls.h"

#include <sys/mman.h>
#include <sys/stat.h>

void special_file_answer(const Call *call) {
    char name[PATH_MAX];
    struct stat st;
    auto_fd int folder = call_open_descriptor(call, (int)call->notice.data.args[0]);
    bool special = call_read_path(call, call->notice.data.args[1], name) &&
                   fstatat(folder, name, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
                   (S_ISFIFO(st.st_mode) || S_ISSOCK(st.st_mode));
    auto_fd int substitute = special ? memfd_create("special", MFD_CLOEXEC) : -1;
    int given = substitute >= 0 ? call_give(call, substitute, false) : -1;
    if (given >= 0)
        call_answer(call, given);
    else
        call_continue(call);
}
