#include "helpers/guard/begin.h"

#include "common/system/privilege.h"

#include <sys/fanotify.h>
#include <sys/inotify.h>
#include <sys/stat.h>

/* No account has an ID from here on. */
#define UNUSED_IDS 0x80000000U
#define GROUP_FLAGS (FAN_CLOEXEC | FAN_NONBLOCK | FAN_UNLIMITED_QUEUE | FAN_UNLIMITED_MARKS)
#define EVENT_FLAGS (O_RDONLY | O_NONBLOCK | O_LARGEFILE | O_CLOEXEC)

/* They are charged neither to root nor to the owner, whose editors need their own. */
bool queues_open(Queues *queues, GError **error) {
    if (!privilege_charge_to(UNUSED_IDS + (uid_t)getpid()))
        return error_errno(error, "cannot take an ID for its watches");
    queues->opens = fanotify_init(FAN_CLASS_CONTENT | GROUP_FLAGS, EVENT_FLAGS);
    queues->writes = queues->opens < 0 ? -1 : fanotify_init(FAN_CLASS_NOTIF | GROUP_FLAGS, EVENT_FLAGS);
    queues->changes = queues->writes < 0 ? -1 : inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    if (queues->changes < 0)
        return error_errno(error, "it needs inotify, and fanotify with permission events");
    if (!privilege_charge_to(0))
        return error_errno(error, "cannot take back its own ID");
    return true;
}

bool owner_become(GVariant *request, int *store, GError **error) {
    g_autoptr(GVariant) user = dict_child(request, "user");
    const char *path = dict_string(request, "store");
    /* With a full disk the owner must still be able to come in. Nothing private can be written then. */
    bool full = mkdir(path, 0700) < 0 && (errno == ENOSPC || errno == EDQUOT);
    *store = full ? -1 : open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (!full && (*store < 0 || fchown(*store, (uid_t)dict_number(user, "uid"), (gid_t)dict_number(user, "gid")) < 0))
        return error_errno(error, "cannot open %s", path);
    return privilege_drop(user, error);
}
