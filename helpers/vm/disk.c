/* The guest's disk is a sparse file with ext4 in it. The guest is hostile, so nothing on the host ever reads that. */
#include "common/protocol/vm.h"
#include "helpers/vm/launcher.h"

#include <sys/stat.h>

#define DISK_SIZE ((off_t)256 << 30)
#define DRAFT (VM_DISK ".new")
/* Nothing needs zeroing in a sparse file, and copies of the superblock would only take room. The tables lie together,
 * since a fork's overlay copies a whole MiB around each block that is in use. */
#define FORMAT_OPTIONS                                                                                                 \
    "-q", "-F", "-m", "0", "-J", "size=64", "-G", "2048", "-O", "sparse_super2,^resize_inode", "-E",                   \
        "assume_storage_prezeroed=1,num_backup_sb=0,nodiscard"

static bool disk_make(GError **error) {
    unlink(DRAFT);
    auto_fd int draft = open(DRAFT, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (draft < 0 || ftruncate(draft, DISK_SIZE) < 0)
        return error_errno(error, "cannot make the virtual machine's disk");
    int status = 0;
    if (!g_spawn_sync(NULL, (char **)STRV(VM_MKFS, FORMAT_OPTIONS, DRAFT), NULL, G_SPAWN_STDIN_FROM_DEV_NULL, NULL,
                      NULL, NULL, NULL, &status, error) ||
        !g_spawn_check_wait_status(status, error))
        return error_prefix(error, "cannot format the virtual machine's disk: ");
    if (rename(DRAFT, VM_DISK) < 0)
        return error_errno(error, "cannot name the virtual machine's disk");
    return true;
}

/* Says whether a file of that name is there for us to use. A sandbox that was no virtual machine may have left
 * anything. */
static bool name_reclaim(const char *path) {
    struct stat st;
    if (lstat(path, &st) < 0)
        return false;
    if (S_ISREG(st.st_mode) && ((st.st_mode & ALLPERMS) == 0600 || chmod(path, 0600) == 0))
        return true;
    g_autofree char *aside = g_strdup_printf("%s.moved-%08x", path, g_random_int());
    (void)rename(path, aside);
    return false;
}

int disk_open(GError **error) {
    chmod(VM_DISK_FOLDER, 0700);
    name_reclaim(DRAFT);
    if (!name_reclaim(VM_DISK) && !disk_make(error))
        return -1;
    int disk = open(VM_DISK, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    if (disk < 0)
        error_format_errno(error, "cannot open the virtual machine's disk");
    return disk;
}
