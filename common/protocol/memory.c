#include "common/protocol/memory.h"

#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

int memory_part_write(GVariant *dict) {
    g_autoptr(GVariant) held = g_variant_ref_sink(dict);
    auto_fd int file = memfd_create("saved", MFD_CLOEXEC);
    if (file < 0 || !fd_write_all(file, g_variant_get_data(held), g_variant_get_size(held)))
        return -1;
    return fd_steal(&file);
}

GVariant *memory_part_read(int fd, GError **error) {
    g_autoptr(GMappedFile) file = g_mapped_file_new_from_fd(fd, false, error);
    if (!file)
        return NULL;
    g_autoptr(GBytes) bytes = g_mapped_file_get_bytes(file);
    return g_variant_ref_sink(g_variant_new_from_bytes(G_VARIANT_TYPE_VARDICT, bytes, false));
}

static bool range_copy(int from, off_t at, off_t end, int to) {
    if (lseek(to, at, SEEK_SET) < 0)
        return false;
    while (at < end) {
        errno = ENODATA;
        if (sendfile(to, from, &at, (size_t)(end - at)) <= 0)
            return false;
    }
    return true;
}

bool memory_part_copy(int from, int to, guint64 room) {
    struct stat st;
    if (fstat(from, &st) < 0 || ftruncate(to, st.st_size) < 0)
        return false;
    for (off_t at, end = 0; (at = lseek(from, end, SEEK_DATA)) >= 0 && at < st.st_size;) {
        end = lseek(from, at, SEEK_HOLE);
        end = MIN(end, st.st_size);
        errno = EFBIG;
        if (end <= at || (guint64)(end - at) > room || !range_copy(from, at, end, to))
            return false;
        room -= (guint64)(end - at);
        errno = ENXIO;
    }
    return errno == ENXIO;
}

GVariant *memory_parts_pass(Fds *from, GVariant *handles, Fds *fds) {
    g_auto(GVariantDict) passed = G_VARIANT_DICT_INIT(NULL);
    for (const char *const *name = MEMORY_PARTS; *name; name++) {
        int part = fds_take(from, handles, *name);
        if (part >= 0)
            g_variant_dict_insert_value(&passed, *name, fds_give(fds, &part));
    }
    return g_variant_dict_end(&passed);
}
