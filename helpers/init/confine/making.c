/* What an image's root makes in a shared folder. The mount's ID map has none of the image's accounts, so that no file
 * there can come to belong to one, and the kernel refuses with EOVERFLOW. The helper then makes the file as the owner,
 * with root's capabilities, and lets a chown succeed without effect.
 *
 * A second mount with another map would need a second mount namespace, with a copy of every cover. Root would also see
 * the owner's files as its own there, and so could not give them back with chown. */
#include "helpers/init/confine/calls.h"
#include "helpers/init/confine/image.h"
#include "helpers/init/confine/root.h"

#include "common/system/mount.h"

#include <sys/stat.h>

#define MODE_BITS (S_ISVTX | ACCESSPERMS)

/* Init may not follow the links to another account's descriptors, but it may read about them. */
static guint64 descriptor_mount(const Call *call, int fd) {
    g_autofree char *name = g_strdup_printf("fdinfo/%d", fd);
    auto_fd int about = call_open(call, name, O_RDONLY);
    char text[256] = "";
    const char *line = read(about, text, sizeof text - 1) > 0 ? strstr(text, "mnt_id:") : NULL;
    return line ? g_ascii_strtoull(line + strlen("mnt_id:"), NULL, 10) : 0;
}

static bool call_changes_owner(const Call *call) {
    return call_is(call, "chown") || call_is(call, "lchown") || call_is(call, "fchown") || call_is(call, "fchownat");
}

/* This only spares the helper most calls, so it may say yes when in doubt. */
bool making_may_be_refused(const Call *call) {
    unsigned last = call->count - 1;
    const char *path = call->paths[last];
    if (call->bases[last] != AT_FDCWD && !strchr(path, '/'))
        return !root_owns_mount(descriptor_mount(call, call->bases[last]));
    const char *rest = NULL;
    auto_fd int base = call_open_base(call, last, &rest);
    g_autofree char *within = g_strconcat("./", rest, NULL);
    while (g_str_has_suffix(within, "/"))
        within[strlen(within) - 1] = '\0';
    g_autofree char *folder = g_path_get_dirname(within);
    const char *place = call_changes_owner(call) ? within : folder;
    auto_fd int found = base < 0 ? -1 : openat(base, place, O_PATH | O_CLOEXEC);
    return found < 0 ? errno != ENOENT : !root_owns_mount(mount_id(found));
}

typedef struct {
    int bases[2];
    const char *paths[2];
} Places;

/* The argument that follows a call's last path. */
static const __u64 *arguments_after_paths(const Call *call) {
    bool at = !g_strv_contains(STRV("open", "creat", "mkdir", "mknod", "chown", "lchown", "fchown"), call->name);
    return call->notice.data.args + 1 + at;
}

/* Only a new file: the kernel opens one that exists for the caller itself. */
static int file_make(const Call *call, const Places *places) {
    const __u64 *args = arguments_after_paths(call);
    int flags = call_is(call, "creat") ? O_CREAT | O_WRONLY : (int)args[0];
    mode_t mode = (mode_t)args[!call_is(call, "creat")] & MODE_BITS;
    errno = EEXIST;
    if (flags & O_PATH)
        return -1;
    auto_fd int file = openat(places->bases[0], places->paths[0], flags | (flags & O_CREAT ? O_EXCL : 0), mode);
    return file < 0 ? -1 : call_give(call, file, flags & O_CLOEXEC);
}

static int owner_change(const Call *call, const Places *places) {
    const __u64 *args = arguments_after_paths(call);
    int flags = call_is(call, "fchown") ? AT_EMPTY_PATH : call_is(call, "lchown") ? AT_SYMLINK_NOFOLLOW : 0;
    if (call_is(call, "fchownat"))
        flags = (int)args[2];
    int result = fchownat(places->bases[0], places->paths[0], (uid_t)args[0], (gid_t)args[1], flags);
    return result < 0 && errno == EOVERFLOW ? 0 : result;
}

/* Returns what the call does, and sets errno. */
static int call_make(const Call *call, const Places *at) {
    const __u64 *args = arguments_after_paths(call);
    int last_argument = (int)call->notice.data.args[4];
    if (g_str_has_prefix(call->name, "mkdir"))
        return mkdirat(at->bases[0], at->paths[0], (mode_t)args[0] & MODE_BITS);
    if (g_str_has_prefix(call->name, "mknod"))
        return mknodat(at->bases[0], at->paths[0], (mode_t)args[0] & (S_IFMT | MODE_BITS), (dev_t)args[1]);
    if (g_str_has_prefix(call->name, "symlink"))
        return symlinkat(call->paths[0], at->bases[1], at->paths[1]);
    if (g_str_has_prefix(call->name, "link"))
        return linkat(at->bases[0], at->paths[0], at->bases[1], at->paths[1],
                      call_is(call, "link") ? 0 : last_argument);
    if (g_str_has_prefix(call->name, "rename"))
        return renameat2(at->bases[0], at->paths[0], at->bases[1], at->paths[1],
                         call_is(call, "renameat2") ? (unsigned)last_argument : 0);
    return call_changes_owner(call) ? owner_change(call, at) : file_make(call, at);
}

static bool places_open(const Call *call, Places *places) {
    for (unsigned i = 0; i < call->count; i++) {
        const char *rest = NULL;
        places->bases[i] = call_open_base(call, i, &rest);
        places->paths[i] = rest + strspn(rest, "/");
        if (places->bases[i] < 0)
            return false;
    }
    return true;
}

/* Whatever else goes wrong, the kernel finds out again for the caller. */
int making_repeat(const Call *call) {
    Places places = {{-1, -1}, {"", ""}};
    bool ready = !caller_may_be_landlocked(call) && image_join_root() && caller_file_uid(call) == 0 &&
                 places_open(call, &places) && caller_take_umask(call) && caller_impersonate(call);
    int result = ready ? call_make(call, &places) : -1;
    bool refused = ready && result < 0 && errno == EOVERFLOW;
    if (refused && caller_act_as_owner(call))
        result = call_make(call, &places);
    if (result >= 0 || refused)
        call_answer(call, result < 0 ? -errno : result);
    else
        call_continue(call);
    return 0;
}
