#include "common/system/screen.h"

#include "common/base/path.h"
#include "common/system/credentials.h"
#include "common/system/mount.h"
#include "common/system/userns.h"

#include <sys/fanotify.h>
#include <sys/fsuid.h>
#include <sys/stat.h>

#define EMPTY_LAYER RUN_FOLDER "-empty"
#define ATTRIBUTES (MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)

int screen_prepare(bool nested) {
    if (mkdir(EMPTY_LAYER, 0555) == 0)
        chmod(EMPTY_LAYER, 0555);
    return nested ? -1 : userns_without_groups();
}

/* The kernel refuses to connect to a socket, or to write to a FIFO, whose group has no mapping. */
static int clone_make(int source, int id_map) {
    auto_fd int mount = open_tree(source, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH);
    struct mount_attr attr = {.attr_set = ATTRIBUTES | (id_map < 0 ? 0 : MOUNT_ATTR_IDMAP),
                              .propagation = MS_PRIVATE,
                              .userns_fd = id_map < 0 ? 0 : (__u64)id_map};
    if (mount < 0 || mount_setattr(mount, "", AT_EMPTY_PATH, &attr, sizeof attr) < 0)
        return -1;
    return fd_steal(&mount);
}

/* An overlay has inodes of its own, to which no socket is bound. Without an upper layer it needs two lower ones. */
static int overlay_make(int source) {
    g_autofree char *layers = g_strdup_printf("/proc/self/fd/%d:" EMPTY_LAYER, source);
    auto_fd int context = fsopen("overlay", FSOPEN_CLOEXEC);
    if (context < 0 || !mount_set_option(context, "source", "sandboxd") ||
        !mount_set_option(context, "lowerdir", layers) || !mount_set_option(context, "redirect_dir", "nofollow") ||
        !mount_set_option(context, "metacopy", "off") || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -1;
    return fsmount(context, FSMOUNT_CLOEXEC, ATTRIBUTES);
}

/* An ID map comes first, since an overlay is slower, and can miss what the host installs while it is mounted. */
int screen_mount(int source, int id_map, ScreenKind *kind) {
    struct stat st;
    *kind = SCREEN_MOUNT;
    if (fstat(source, &st) < 0)
        return -1;
    if (!S_ISDIR(st.st_mode))
        return S_ISREG(st.st_mode) ? clone_make(source, -1) : -1;
    int mount = id_map < 0 ? -1 : clone_make(source, id_map);
    if (mount >= 0)
        return mount;
    *kind = SCREEN_OVERLAY;
    return overlay_make(source);
}

/* Root has no power over a file whose group has no mapping, so it acts as the owner. */
bool screen_mark(int queue, int mount, ScreenKind kind, uid_t owner) {
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", mount);
    unsigned scope = kind == SCREEN_OVERLAY ? FAN_MARK_FILESYSTEM : FAN_MARK_MOUNT;
    uid_t before = (uid_t)setfsuid(owner);
    bool marked = fanotify_mark(queue, FAN_MARK_ADD | scope, FAN_OPEN_PERM, AT_FDCWD, path) == 0;
    setfsuid(before);
    return marked;
}

ScreenView screen_view_new(GVariant *plan, const char *home) {
    ScreenView view = {"", g_strdup(home), list_new(), list_new()};
    g_auto(GStrv) env = dict_strings(plan, "env");
    const char *search_path = g_environ_getenv(env, "PATH");
    g_auto(GStrv) folders = g_strsplit(search_path ? search_path : "", ":", -1);
    g_autoptr(GPtrArray) caches = dict_children(plan, "caches");
    for (char **folder = folders; *folder; folder++)
        if (path_within(*folder, home) && !str_equal(*folder, home))
            list_add(view.search_path, *folder);
    for (unsigned i = 0; i < caches->len; i++)
        list_add(view.caches, dict_string(caches->pdata[i], "path"));
    return view;
}

void screen_view_clear(ScreenView *view) {
    g_clear_pointer(&view->home, g_free);
    g_clear_pointer(&view->search_path, g_ptr_array_unref);
    g_clear_pointer(&view->caches, g_ptr_array_unref);
}

static bool folder_is_public(const ScreenView *view, const char *path) {
    g_autofree char *whole = g_strconcat(view->base, path, NULL);
    struct stat st;
    return stat(whole, &st) == 0 && (st.st_mode & S_IXOTH);
}

/* In the system's folders, only what every user can read or run is shared. */
static bool system_file_is_private(const ScreenView *view, const char *path, mode_t mode) {
    g_autofree char *above = g_strdup(path);
    if (!(mode & (S_IROTH | S_IXOTH)))
        return true;
    for (char *end; (end = strrchr(above, '/')) > above;) {
        *end = '\0';
        if (!folder_is_public(view, above))
            return true;
    }
    return false;
}

/* In a folder that is private too, the mode says only what the user's umask is. */
static bool own_file_is_private(const ScreenView *view, const char *path, mode_t mode) {
    g_autofree char *above = g_path_get_dirname(path);
    return !(mode & (S_IROTH | S_IXUSR)) && !path_is_in_package(path) && folder_is_public(view, above);
}

/* People keep notes and tokens among their scripts. */
static bool lies_among_programs(const char *path, mode_t mode, const char *const *search_path) {
    for (; *search_path && !(mode & S_IXUSR); search_path++) {
        if (!path_within(path, *search_path) || str_equal(path, *search_path))
            continue;
        const char *below = path + strlen(*search_path) + 1;
        g_autofree char *first = g_strndup(below, strcspn(below, "/"));
        if (first[0] == '.' || name_suggests_credential(first))
            return true;
    }
    return false;
}

static bool lies_in_place(const char *from_home) {
    for (const char *const *place = credential_places(); *place; place++)
        if (path_within(from_home, *place))
            return true;
    return false;
}

bool screen_refuses(int file, const char *path, const ScreenView *view, bool *final) {
    struct stat st;
    const char *name = strrchr(path, '/') + 1;
    bool in_home = path_within(path, view->home);
    const char *relative = path + (in_home ? strlen(view->home) : 0) + 1;
    CredentialKind kind = credential_kind(relative);
    *final = kind == CREDENTIAL_NONE;
    if (fstat(file, &st) < 0 || !S_ISREG(st.st_mode) || (in_home && lies_in_place(relative)))
        return true;
    /* Download caches keep their files private as a matter of course. */
    bool cached = path_within_any(path, list_strv(view->caches));
    if (!cached &&
        (in_home ? own_file_is_private(view, path, st.st_mode) : system_file_is_private(view, path, st.st_mode)))
        return true;
    if (lies_among_programs(path, st.st_mode, list_strv(view->search_path)))
        return true;

    if (kind == CREDENTIAL_NONE || (path_is_in_package(path) && (cached || name[0] != '.')))
        return false;
    if (kind == CREDENTIAL_KEY)
        return file_is_private_key(file, name);
    return kind == CREDENTIAL_FILE || file_has_login(file);
}
