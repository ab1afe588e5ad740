/* virtiofsd opens whatever name the guest's kernel sends, and relies on a chroot to stay in its folder. That takes a
 * privilege, so Landlock keeps it there instead, and away from /proc/PID/mem. */
#include "common/protocol/vm.h"
#include "common/system/vm-parts.h"
#include "helpers/vm/launcher.h"

#include <linux/landlock.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

/* The first that can give all of the guest's accounts the owner's ID. */
#define VERSION_NEEDED "virtiofsd 1.13"
/* The first that can map a file which it doesn't cache, as SQLite needs. */
#define KERNEL_NEEDED "6.6"
/* The first that governs truncation, which is the right after this one and is missing from older headers. */
#define LANDLOCK_NEEDED 3
#define ALL_RIGHTS (4 * LANDLOCK_ACCESS_FS_REFER - 1)
#define READING (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
#define LISTENER_FD 3

static bool version_is_enough(const char *program) {
    g_autofree char *version = NULL;
    if (!g_spawn_sync(NULL, (char **)STRV(program, "--version"), NULL, G_SPAWN_STDIN_FROM_DEV_NULL, NULL, NULL,
                      &version, NULL, NULL, NULL))
        return false;
    /* QEMU's old server of that name says "virtiofsd version". */
    return g_regex_match_simple("^virtiofsd [0-9]", version, 0, 0) && strverscmp(version, VERSION_NEEDED) >= 0;
}

const char *virtiofsd_find(void) {
    static const char *const places[] = {"/usr/libexec/virtiofsd", "/usr/lib/virtiofsd"};
    g_autofree char *kernel = vm_kernel_version(VM_KERNEL);
    if (!kernel || strverscmp(kernel, KERNEL_NEEDED) < 0 || !module_exists("virtiofs"))
        return NULL;
    if (syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION) < LANDLOCK_NEEDED)
        return NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(places); i++)
        if (version_is_enough(places[i]))
            return places[i];
    return NULL;
}

/* What is missing gets no rule, which only denies more. */
static void place_allow(int ruleset, const char *path, guint64 rights) {
    auto_fd int place = open(path, O_PATH | O_CLOEXEC);
    struct landlock_path_beneath_attr rule = {.allowed_access = rights, .parent_fd = place};
    syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
}

/* In the child. */
static void server_confine(void *read_only) {
    struct landlock_ruleset_attr handled = {.handled_access_fs = ALL_RIGHTS};
    auto_fd int ruleset = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    place_allow(ruleset, VM_ROOT, read_only ? READING : ALL_RIGHTS);
    for (const char *const *path = STRV("/usr", "/lib", "/lib64"); *path; path++)
        place_allow(ruleset, *path, READING | LANDLOCK_ACCESS_FS_EXECUTE);
    place_allow(ruleset, "/proc/sys/fs", READING);
    place_allow(ruleset, "/proc/self/mountinfo", LANDLOCK_ACCESS_FS_READ_FILE);
    if (syscall(SYS_landlock_restrict_self, ruleset, 0) < 0) {
        perror("cannot confine virtiofsd");
        _exit(EXIT_FAILURE);
    }
}

static GPtrArray *arguments_build(const char *program, bool read_only) {
    GPtrArray *argv =
        list_from(STRV(program, "--fd", G_STRINGIFY(LISTENER_FD), "--shared-dir", VM_ROOT, "--sandbox", "none",
                       "--inode-file-handles=never", "--log-level", "error", "--migration-on-error=guest-error"));
    /* The first lies under an overlay, which can't cross mounts. The second caches nothing, so it is never stale. */
    g_ptr_array_extend_and_steal(argv, read_only
                                           ? list_from(STRV("--readonly", "--cache=always", "--no-announce-submounts"))
                                           : list_from(STRV("--cache=never", "--allow-mmap", "--xattr")));
    g_ptr_array_add(argv, g_strdup_printf("--translate-uid=squash-guest:0:%u:%u", getuid(), G_MAXUINT32));
    g_ptr_array_add(argv, g_strdup_printf("--translate-gid=squash-guest:0:%u:%u", getgid(), G_MAXUINT32));
    return argv;
}

int virtiofsd_start(const char *program, bool read_only, GPid *pid, GError **error) {
    struct sockaddr_un address = {AF_UNIX, "/run/virtiofsd"};
    auto_fd int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    auto_fd int client = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (bind(listener, (struct sockaddr *)&address, sizeof address) < 0 || listen(listener, 1) < 0 ||
        connect(client, (struct sockaddr *)&address, sizeof address) < 0 || unlink(address.sun_path) < 0) {
        error_format_errno(error, "cannot make virtiofsd's socket");
        return -1;
    }
    g_autoptr(GPtrArray) argv = arguments_build(program, read_only);
    if (!g_spawn_async_with_pipes_and_fds(
            NULL, list_strv(argv), NULL, G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_STDIN_FROM_DEV_NULL, server_confine,
            GINT_TO_POINTER(read_only), -1, -1, -1, &listener, &(int){LISTENER_FD}, 1, pid, NULL, NULL, NULL, error))
        return -1;
    return fd_steal(&client);
}
