/* Turns a user's paths into detached mounts. Each path is opened once, with that user's rights alone, and the mount
 * is made from the descriptor. */
#include "common/system/mount.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/protocol/gvisor.h"
#include "common/protocol/isolation.h"
#include "common/protocol/layout.h"
#include "common/protocol/vm.h"
#include "common/system/devices.h"
#include "common/system/mount-table.h"
#include "common/system/never.h"
#include "common/system/privilege.h"
#include "common/system/screen.h"
#include "common/system/userns.h"
#include "common/system/vm-parts.h"
#include "common/system/workspace.h"
#include "common/system/writable.h"
#include "common/trees/overlay.h"
#include "common/trees/survey.h"
#include "helpers/worker/jobs.h"
#include "helpers/worker/kernel.h"
#include "helpers/worker/system.h"

#include <linux/openat2.h>
#include <sys/stat.h>

/* With an image, the ID map for what others read too, so that no file there comes to belong to one of its users. */
static int id_map = -1;

/* For the automatic shares. */
static int screen_map = -1;

/* The mount ID of a reviewed workspace. */
static guint64 workspace_id;

typedef enum {
    MOUNT_SHARED,
    MOUNT_HOME,
    MOUNT_WITH_OWNERS, /* a volume in which an image's accounts can have files */
} MountKind;

/* Takes mount, and sinks about, which tells init more: see helpers/init/confine/mounts.h. */
static bool mount_pass(int mount, const char *path, GVariant *about, GError **error) {
    g_autoptr(GVariant) held = g_variant_ref_sink(about);
    g_auto(Fds) fds = {0};
    GVariant *body = dict_with(held, "path", value_bytes(path), "mount", fds_give(&fds, &mount), NULL);
    if (!wire_send(TASK_FD, "mount", 0, body, &fds))
        return error_errno(error, "cannot pass its mount on");
    return true;
}

static bool mount_send(int source, const char *path, MountKind kind, bool writable, GError **error) {
    auto_fd int mount = mount_clone(source, MOUNT_ATTR_NODEV | (writable ? 0 : MOUNT_ATTR_RDONLY));
    if (mount < 0)
        return error_errno(error, "cannot make a mount of it");
    if (!mount_map_ids(mount, writable && kind == MOUNT_SHARED ? id_map : -1, error))
        return false;
    return mount_pass(fd_steal(&mount), path, dict_new("own", value_flag(kind == MOUNT_HOME), NULL), error);
}

/* One that is optional is left out if it can't be screened. role is a flag for init, or NULL. */
static bool screened_send(int source, const char *path, bool optional, const char *role, GError **error) {
    ScreenKind kind = SCREEN_NONE;
    if (!privilege_raise(true, error))
        return false;
    auto_fd int mount = screen_mount(source, screen_map, &kind);
    if (mount < 0 && !optional)
        return error_errno(error, "cannot mount %s with an ID map or under an overlay", path);
    /* Only once, since a user can make many. */
    static unsigned left_out;
    if (mount < 0 && left_out++ == 0)
        g_message("a mount that takes neither an ID map nor an overlay is left out: %s", strerror(errno));
    if (!privilege_raise(false, error))
        return false;
    if (mount < 0)
        return true;
    return mount_pass(fd_steal(&mount), path,
                      dict_new("screen", value_number(kind), role, role ? value_flag(true) : NULL, NULL), error);
}

static bool blank_send(const char *path, const char *role, GError **error) {
    if (!privilege_raise(true, error))
        return false;
    auto_fd int context = fsopen("tmpfs", FSOPEN_CLOEXEC);
    bool made = context >= 0 && mount_set_option(context, "mode", "755") && mount_set_option(context, "size", "64k") &&
                mount_set_option(context, "nr_inodes", "4k") && mount_set_option(context, "uid", "0") &&
                fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0;
    auto_fd int mount = made ? fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV) : -1;
    if (mount < 0)
        return error_errno(error, "cannot make a cover for %s", path);
    if (!privilege_raise(false, error))
        return false;
    return mount_pass(fd_steal(&mount), path, dict_new("blank", value_flag(true), role, value_flag(true), NULL), error);
}

static bool system_send(GPtrArray *table, const Homes *homes, GPtrArray *taken, const char *role, GError **error) {
    g_auto(SystemView) view = system_view_new(table, homes, list_strv(taken));
    for (const char *const *path = list_strv(view.points); *path; path++) {
        auto_fd int source = open(*path, O_PATH | O_CLOEXEC);
        if (!screened_send(source, *path, !str_equal(*path, "/usr"), role, error))
            return false;
    }
    for (const char *const *path = list_strv(view.blanks); *path; path++)
        if (!blank_send(*path, role, error))
            return false;
    return true;
}

/* QEMU's own view of the system. A project that lies in there would show with its hidden files, so it is blanked. */
static bool outer_system_send(GPtrArray *table, const Homes *homes, GPtrArray *chosen, GError **error) {
    g_autoptr(GPtrArray) none = list_new();
    if (!system_send(table, homes, none, "outer", error))
        return false;
    for (const char *const *path = list_strv(chosen); *path; path++) {
        bool needed = false;
        for (const char *const *own = STRV("/usr/bin", "/usr/sbin", "/usr/lib", "/usr/share"); *own; own++)
            needed = needed || path_within(*own, *path);
        bool shown = path_within_any(*path, LAYOUT_SYSTEM) && g_file_test(*path, G_FILE_TEST_IS_DIR);
        if (shown && !needed && !blank_send(*path, "outer", error))
            return false;
    }
    return true;
}

static bool source_check(int source, GError **error) {
    struct stat st;
    if (source < 0 && errno == ELOOP)
        return error_set(error, ERROR_DENIED,
                         "a part of that path has become a symbolic link since it was chosen; "
                         "put the real folder back, or make a new sandbox");
    if (source < 0 || fstat(source, &st) < 0)
        return error_set(error, errno == EACCES ? ERROR_DENIED : ERROR_NOT_FOUND, "%s", strerror(errno));
    if (!S_ISDIR(st.st_mode) && !S_ISREG(st.st_mode))
        return error_set(error, ERROR_INVALID, "it is neither a folder nor a regular file");
    if (mount_is_kernel(source))
        return error_set(error, ERROR_DENIED, "it shows kernel objects of the host");
    /* O_PATH checks no access to the file itself. */
    if (faccessat(source, "", S_ISDIR(st.st_mode) ? R_OK | X_OK : R_OK, AT_EMPTY_PATH | AT_EACCESS) < 0)
        return error_set(error, ERROR_DENIED, "%s", strerror(errno));
    return true;
}

static bool share_send(GVariant *share, GPtrArray *never, GError **error) {
    const char *path = dict_string(share, "path");
    if (!path_is_clean(path) || path_within_any(path, LAYOUT_KERNEL))
        return error_set(error, ERROR_DENIED, "a sandbox has its own /proc, /sys and /dev");
    /* The path had no links when the user chose it. One that is there now may be a sandbox's doing. */
    auto_fd int source = file_open(AT_FDCWD, path, O_PATH, RESOLVE_NO_SYMLINKS);
    bool optional = dict_flag(share, "optional");
    if (!source_check(source, optional ? NULL : error) || !never_check(never, path, optional ? NULL : error))
        return optional;
    if (share_is_automatic(share))
        return screened_send(source, dict_has(share, "place") ? dict_string(share, "place") : path, optional, NULL,
                             error);
    if (!privilege_raise(true, error))
        return false;
    if (!mount_send(source, path, MOUNT_SHARED, dict_flag(share, "writable"), error))
        return false;
    return privilege_raise(false, error);
}

/* One that is unplugged must not keep the owner from their work, so it is left out. Returns the numbers of the rest. */
static GPtrArray *devices_send(GVariant *wanted, GPtrArray *never, GError **error) {
    g_autoptr(GPtrArray) paths = dict_flag(wanted, "gpu") ? gpus_find() : list_new();
    g_autoptr(GPtrArray) numbers = list_new();
    g_auto(GStrv) named = dict_strings(wanted, "device");
    for (char **path = named; *path; path++)
        list_add_unique(paths, *path);
    for (const char *const *path = list_strv(paths); *path; path++) {
        auto_fd int device = device_open(*path, NULL);
        if (device < 0 || !never_check(never, *path, NULL))
            continue;
        if (!privilege_raise(true, error))
            return NULL;
        /* A read-only mount of a device can still be written to, but not given another mode. */
        int mount = mount_clone(device, MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOEXEC);
        if (mount < 0) {
            error_format_errno(error, "cannot make a mount of %s", *path);
            return NULL;
        }
        if (!mount_pass(mount, *path, dict_new("outer", value_flag(dict_has(wanted, "vm")), NULL), error))
            return NULL;
        if (!privilege_raise(false, error))
            return NULL;
        g_ptr_array_add(numbers, device_number_path(device));
    }
    return g_steal_pointer(&numbers);
}

/* The home and volumes are the daemon's own folders, which the owner can reach only through a sandbox. */
static bool storage_send(GPtrArray *stored, GVariant *user, GError **error) {
    for (unsigned i = 0; i < stored->len; i++) {
        GVariant *item = stored->pdata[i];
        auto_fd int folder = open(dict_string(item, "source"), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        MountKind kind = dict_flag(item, "own")            ? MOUNT_HOME
                         : dict_flag(item, "keeps-owners") ? MOUNT_WITH_OWNERS
                                                           : MOUNT_SHARED;
        struct stat st;
        if (folder < 0 || fstat(folder, &st) < 0)
            return error_errno(error, "cannot open %s", dict_string(item, "source"));
        bool is_taken = kind == MOUNT_WITH_OWNERS && st.st_uid != 0;
        if (!is_taken && fchown(folder, (uid_t)dict_number(user, "uid"), (gid_t)dict_number(user, "gid")) < 0)
            return error_errno(error, "cannot give %s to its owner", dict_string(item, "source"));
        if (!mount_send(folder, dict_string(item, "path"), kind, dict_flag(item, "writable"), error))
            return error_prefix(error, "%s: ", dict_string(item, "source"));
    }
    return true;
}

static bool trees_send(GPtrArray *trees, GError **error) {
    for (unsigned i = 0; i < trees->len; i++) {
        GVariant *tree = trees->pdata[i];
        int mount = id_map >= 0 && tree_is_project(tree) ? overlay_open_mapped(tree, id_map, error)
                                                         : overlay_open(tree, true, error);
        if (mount < 0)
            return false;
        if (str_equal(dict_string(tree, "name"), "work"))
            workspace_id = mount_id(mount);
        bool home = str_equal(dict_string(tree, "name"), "home");
        if (!mount_pass(mount, dict_string(tree, "path"), dict_new("own", value_flag(home), NULL), error))
            return false;
    }
    return true;
}

/* An overlay works with the rights of whoever mounts it, so that takes root, and the folder is opened with the user's.
 * A cache is a convenience: one that fails is left out. */
static void caches_send(GPtrArray *caches, GVariant *user, GVariant *policy, const char *home) {
    g_autoptr(GPtrArray) never = NULL;
    for (unsigned i = 0; i < caches->len; i++) {
        GVariant *cache = caches->pdata[i];
        if (!privilege_borrow(user))
            return;
        never = never ? never : never_expand(policy, home);
        auto_fd int source =
            file_open(AT_FDCWD, dict_string(cache, "source"), O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
        struct stat st;
        bool usable = source_check(source, NULL) && never_check(never, dict_string(cache, "source"), NULL) &&
                      fstat(source, &st) == 0 && st.st_uid == dict_number(user, "uid");
        privilege_return();
        int mount =
            usable ? overlay_cover(source, dict_string(cache, "upper"), dict_flag(cache, "disposable"), NULL) : -1;
        if (mount >= 0)
            mount_pass(mount, dict_string(cache, "path"), dict_new("screen", value_number(SCREEN_OVERLAY), NULL), NULL);
    }
}

/* The paths of the mounts that the owner chose. */
static GPtrArray *chosen_list(GPtrArray *const *lists) {
    GPtrArray *paths = list_new();
    for (; *lists; lists++)
        for (unsigned i = 0; i < (*lists)->len; i++)
            if (!share_is_automatic((*lists)->pdata[i]))
                list_add(paths, dict_string((*lists)->pdata[i], "path"));
    return paths;
}

static bool place_is_shown_unasked(const char *place, GPtrArray *shares, const char *home) {
    bool shown = path_within_any(place, LAYOUT_SYSTEM) && !path_within(place, home);
    for (unsigned i = 0; i < shares->len; i++) {
        const char *path = dict_string(shares->pdata[i], "path");
        if (share_is_automatic(shares->pdata[i]))
            shown = shown || path_within(place, path);
        else if (path_within(place, path) || path_within(path, place))
            return false;
    }
    return shown;
}

/* The screen knows the places of credentials only by their usual paths. */
static GVariant *hidden_list(GPtrArray *never, const Homes *homes, GPtrArray *shares, const char *home) {
    g_autoptr(GPtrArray) paths = never_to_hide(never);
    for (const char *const *place = list_strv(homes->places); *place; place++)
        if (place_is_shown_unasked(*place, shares, home))
            list_add(paths, *place);
    return value_bytes_list(list_strv(paths));
}

/* A sandbox that is given the whole home has been trusted with the user's tools and settings already. */
static GVariant *writable_list(GPtrArray *shares, const char *home) {
    g_autoptr(GPtrArray) entries = list_new();
    for (unsigned i = 0; i < shares->len; i++) {
        const char *path = dict_string(shares->pdata[i], "path");
        if (dict_flag(shares->pdata[i], "writable") && !path_within(home, path))
            g_ptr_array_add(entries, writable_entry(path));
    }
    return value_texts(list_strv(entries));
}

static bool kernel_send(GVariant *extras, GError **error) {
    g_autoptr(GVariant) vm = dict_child(extras, "vm");
    auto_fd int image = -1;
    auto_fd int modules = -1;
    if (!kernel_mounts_make(dict_string(vm, "kernel"), &image, &modules, error))
        return false;
    if (!mount_pass(fd_steal(&image), VM_KERNEL_FOLDER, dict_new("outer", value_flag(true), NULL), error))
        return false;
    return mount_pass(fd_steal(&modules), VM_MODULES, dict_new("system", value_flag(true), NULL), error);
}

static bool runsc_send(GVariant *extras, GError **error) {
    g_autoptr(GVariant) gvisor = dict_child(extras, "gvisor");
    g_autofree char *path = runsc_find(dict_string(gvisor, "runsc"), error);
    if (!path)
        return false;
    auto_fd int program = open(path, O_PATH | O_CLOEXEC);
    int mount = program < 0 ? -1 : mount_clone(program, MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV);
    if (mount < 0)
        return error_errno(error, "cannot make a mount of runsc");
    return mount_pass(mount, GVISOR_RUNSC, dict_new("outer", value_flag(true), NULL), error);
}

/* Sends the mounts that come from the daemon's own folders: the home, volumes, layers and caches. A virtual
 * machine's kernel and runsc are the administrator's choice, so they are among them. */
bool root_mount_storage(JobContext *job, GError **error) {
    g_autoptr(GPtrArray) stored = dict_children(job->request, "stored");
    g_autoptr(GPtrArray) trees = dict_children(job->request, "trees");
    g_autoptr(GPtrArray) caches = dict_children(job->request, "caches");
    g_autoptr(GVariant) policy = dict_child(job->request, "policy");
    g_autoptr(GVariant) extras = dict_child(job->request, "extras");
    if (!root_open_private_store(job, error))
        return false;
    if (dict_has(job->owner, "block")) {
        id_map = userns_without_blocks(error);
        if (id_map < 0)
            return false;
    }
    screen_map = screen_prepare(dict_flag(extras, "nested") || dict_has(extras, "gvisor"));
    if (dict_has(extras, "gvisor") && !runsc_send(extras, error))
        return false;
    if (dict_has(extras, "vm") && !kernel_send(extras, error))
        return false;
    if (!storage_send(stored, job->owner, error))
        return false;
    if (!trees_send(trees, error))
        return false;
    caches_send(caches, job->owner, policy, dict_string(job->owner, "home"));
    return true;
}

/* Sends the mounts that come from the host's folders: shares, the system and devices. */
GVariant *job_mount(JobContext *job, GError **error) {
    g_autoptr(GPtrArray) shares = dict_children(job->request, "shares");
    g_autoptr(GPtrArray) stored = dict_children(job->request, "stored");
    g_autoptr(GPtrArray) trees = dict_children(job->request, "trees");
    g_autoptr(GVariant) policy = dict_child(job->request, "policy");
    g_autoptr(GVariant) about = dict_child(job->request, "survey");
    g_autoptr(GVariant) extras = dict_child(job->request, "extras");
    const char *home = dict_string(job->owner, "home");
    if (!workspace_check_present(dict_string(about, "workspace"), dict_string(about, "sandbox"), error))
        return NULL;
    g_autoptr(GPtrArray) never = never_expand(policy, home);
    for (unsigned i = 0; i < trees->len; i++)
        if (tree_is_project(trees->pdata[i]) && !never_check(never, dict_string(trees->pdata[i], "path"), error))
            return NULL;
    for (unsigned i = 0; i < shares->len; i++) {
        if (!share_send(shares->pdata[i], never, error)) {
            g_autofree char *shown = text_quote(dict_string(shares->pdata[i], "path"));
            g_prefix_error(error, "cannot share %s: ", shown);
            return NULL;
        }
    }
    g_autoptr(GPtrArray) table = mount_table_read(error);
    if (!table)
        return NULL;
    g_auto(Homes) homes = homes_find(table, home);
    g_autoptr(GPtrArray) chosen = chosen_list((GPtrArray *[]){shares, stored, trees, NULL});
    if (dict_flag(job->request, "system") && !system_send(table, &homes, chosen, "system", error))
        return NULL;
    if (isolation_of_extras(extras) != ISOLATION_NAMESPACES && !outer_system_send(table, &homes, chosen, error))
        return NULL;
    g_autoptr(GPtrArray) devices = devices_send(extras, never, error);
    if (!devices)
        return NULL;
    /* The survey reads what a sandbox has written. */
    if (!privilege_renounce(error))
        return NULL;
    GVariant *survey = NULL;
    if (dict_flag(about, "writable")) {
        survey = survey_run(about, job->folder, error);
        if (!survey)
            return NULL;
    }
    return dict_new("user", job->owner, "writable", writable_list(shares, home), "hide",
                    hidden_list(never, &homes, shares, home), "survey", survey, "workspace-mount",
                    value_number(workspace_id), "device-numbers", value_texts(list_strv(devices)), NULL);
}
