/* The guest's first root. It is made at each boot, so it always fits the kernel and the agent, and nothing is stored.
 */
#include "common/protocol/vm.h"
#include "helpers/vm/launcher.h"

#include <archive.h>
#include <archive_entry.h>
#include <sys/mman.h>

#define FILE_LIMIT ((size_t)64 << 20)

typedef struct archive Archive;
typedef struct archive_entry ArchiveEntry;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Archive, archive_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ArchiveEntry, archive_entry_free)

/* Without contents, it is a folder. */
static bool entry_write(Archive *cpio, const char *path, const GString *contents) {
    g_autoptr(ArchiveEntry) entry = archive_entry_new();
    archive_entry_set_pathname(entry, path + 1);
    archive_entry_set_mode(entry, (contents ? AE_IFREG : AE_IFDIR) | 0755);
    archive_entry_set_size(entry, contents ? (la_int64_t)contents->len : 0);
    archive_entry_set_nlink(entry, 1);
    if (archive_write_header(cpio, entry) != ARCHIVE_OK)
        return false;
    return !contents || archive_write_data(cpio, contents->str, contents->len) == (la_ssize_t)contents->len;
}

/* The kernel makes no folder by itself, and doesn't mind one that comes twice. */
static bool file_write(Archive *cpio, const char *path, const GString *contents, GError **error) {
    bool written = true;
    for (const char *end = path; written && (end = strchr(end + 1, '/'));) {
        g_autofree char *folder = g_strndup(path, (size_t)(end - path));
        written = entry_write(cpio, folder, NULL);
    }
    if (!written || !entry_write(cpio, path, contents))
        return error_set(error, ERROR_FAILED, "cannot write the guest's initramfs: %s", archive_error_string(cpio));
    return true;
}

static bool program_add(Archive *cpio, const char *source, const char *path, GError **error) {
    g_autoptr(GString) contents = file_read(AT_FDCWD, source, FILE_LIMIT);
    if (!contents)
        return error_errno(error, "cannot read %s", source);
    return file_write(cpio, path, contents, error);
}

/* The loader lists them, as it does for ldd. */
static bool libraries_add(Archive *cpio, GError **error) {
    g_autofree char *listing = NULL;
    if (!g_spawn_sync(NULL, (char **)STRV(VM_AGENT), (char **)STRV("LD_TRACE_LOADED_OBJECTS=1"),
                      G_SPAWN_STDIN_FROM_DEV_NULL, NULL, NULL, &listing, NULL, NULL, error))
        return false;
    g_auto(GStrv) words = g_strsplit_set(listing, " \t\n", -1);
    for (char **word = words; *word; word++)
        if (**word == '/' && !program_add(cpio, *word, *word, error))
            return false;
    return true;
}

/* It may be compressed, which not every kernel can undo. */
static GString *module_read(const char *path, GError **error) {
    g_autoptr(GString) packed = file_read(AT_FDCWD, path, FILE_LIMIT);
    GString *contents = packed ? bytes_unpack(packed->str, packed->len) : NULL;
    if (!contents)
        error_format(error, ERROR_FAILED, "cannot read the module %s", strrchr(path, '/') + 1);
    return contents;
}

static bool modules_add(Archive *cpio, GPtrArray *modules, GError **error) {
    for (unsigned i = 0; i < modules->len; i++) {
        g_autoptr(GString) contents = module_read(modules->pdata[i], error);
        g_autofree char *path = g_strdup_printf(VM_FIRST_MODULES "/%03u-%s", i, strrchr(modules->pdata[i], '/') + 1);
        if (!contents || !file_write(cpio, path, contents, error))
            return false;
    }
    return true;
}

int initramfs_make(GPtrArray *modules, GError **error) {
    auto_fd int file = memfd_create("initramfs", MFD_CLOEXEC);
    g_autoptr(Archive) cpio = archive_write_new();
    archive_write_set_format_cpio_newc(cpio);
    if (file < 0 || archive_write_open_fd(cpio, file) != ARCHIVE_OK) {
        error_format_errno(error, "cannot make the guest's initramfs");
        return -1;
    }
    if (!program_add(cpio, VM_AGENT, "/init", error) || !libraries_add(cpio, error) ||
        !modules_add(cpio, modules, error))
        return -1;
    if (archive_write_close(cpio) != ARCHIVE_OK) {
        error_format(error, ERROR_FAILED, "cannot write the guest's initramfs: %s", archive_error_string(cpio));
        return -1;
    }
    return fd_steal(&file);
}
