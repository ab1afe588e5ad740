#include "service/storage/writable-store.h"

#include "common/base/fiber.h"
#include "common/system/writable.h"

#include <sys/stat.h>

#define ENTRY_CHARACTERS G_CSET_DIGITS "abcdef-."

static char *folder_of(uid_t owner) {
    return g_strdup_printf(WRITABLE_FOLDER "/%u", owner);
}

int writable_store_open(uid_t owner) {
    g_autofree char *folder = folder_of(owner);
    return open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

/* A link must not outlast a power cut that its entry doesn't. */
static void folder_sync(void *folder) {
    auto_fd int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    fsync(fd);
}

static bool entry_add(char *folder, const char *entry) {
    g_autofree char *path = g_build_filename(folder, entry, NULL);
    if (access(path, F_OK) == 0)
        return true;
    if (g_mkdir_with_parents(folder, 0700) < 0 || chmod(folder, 0711) < 0 || mknod(path, S_IFREG | 0600, 0) < 0)
        return false;
    fiber_offload(folder_sync, folder);
    return true;
}

bool writable_store_add(uid_t owner, GVariant *reply, GError **error) {
    g_autofree char *folder = folder_of(owner);
    g_auto(GStrv) entries = dict_strings(reply, "writable");
    for (char **entry = entries; *entry; entry++) {
        if (!g_ascii_isxdigit(**entry) || (*entry)[strspn(*entry, ENTRY_CHARACTERS)])
            return error_set(error, ERROR_FAILED, "a worker named a folder wrongly");
        if (!entry_add(folder, *entry))
            return error_errno(error, "cannot note in %s that a folder is writable", folder);
    }
    return true;
}
