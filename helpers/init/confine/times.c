/* The calls with which a virtual machine's file servers set a file's times. Some times are signals from the guest's
 * agent, and never reach the file: see VM_TIME_WATCH and VM_TIME_TRUNCATE. */
#include "common/protocol/vm.h"
#include "helpers/init/confine/calls.h"
#include "helpers/init/vm/watches.h"

#include <sys/stat.h>

static int watch_take(const Call *call, guint32 id) {
    const __u64 *args = call->notice.data.args;
    char name[PATH_MAX] = "";
    if (args[1] != 0 && !call_read_path(call, args[1], name))
        return errno;
    g_autofree char *path =
        g_strdup_printf("/proc/%u/fd/%d%s%s", call->notice.pid, (int)args[0], *name ? "/" : "", name);
    int failure = watch_add(path, !*name || !(args[3] & AT_SYMLINK_NOFOLLOW), id);
    return failure ? failure : VM_WATCH_TAKEN;
}

void times_answer(const Call *call) {
    struct timespec times[2] = {0};
    guint64 address = call->notice.data.args[2];
    if (address != 0 && !call_read(call, address, times, sizeof times)) {
        call_answer(call, -errno);
        return;
    }
    bool modified_only = times[0].tv_nsec == UTIME_OMIT;
    if (modified_only && times[1].tv_sec == VM_TIME_CHANGED)
        call_answer(call, 0);
    else if (times[1].tv_sec >> 32 == VM_TIME_TRUNCATE >> 32)
        call_answer(call, -truncation_repeat(times[0].tv_sec, (guint32)times[1].tv_sec));
    else if (modified_only && times[1].tv_sec >> 32 == VM_TIME_WATCH >> 32)
        call_answer(call, -watch_take(call, (guint32)times[1].tv_sec));
    else
        call_continue(call);
}
