/* A saved guest goes on with whichever file then has the path of one that it knew. So the files' sizes and times are
 * saved with it. A file server holds a descriptor for each file that the guest knows, and another while it is open. */
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/protocol/vm.h"
#include "helpers/vm/launcher.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>

/* The path, the size, the time, and whether it is open. */
#define STAMP_TYPE "(ayttb)"
#define DELETED " (deleted)"

static guint64 time_of(const struct stat *st) {
    return (guint64)st->st_mtim.tv_sec * 1000000000 + (guint64)st->st_mtim.tv_nsec;
}

/* The link of a descriptor that was opened with O_PATH permits nothing. */
static bool descriptor_is_open(const char *link) {
    struct stat st;
    return lstat(link, &st) == 0 && (st.st_mode & (S_IRUSR | S_IWUSR));
}

/* What init generates is new at each start. What is writable, the guest reaches through the other server. */
static bool file_counts(const char *link, Export export) {
    struct statfs system;
    if (statfs(link, &system) < 0 || system.f_type == TMPFS_MAGIC)
        return false;
    return export == EXPORT_SHARES || (system.f_flags & ST_RDONLY);
}

static void stamp_add(GVariantBuilder *stamps, const char *link, Export export) {
    struct stat st;
    bool open = descriptor_is_open(link);
    g_autofree char *path = open || export == EXPORT_SYSTEM ? g_file_read_link(link, NULL) : NULL;
    if (!path || !path_within(path, VM_ROOT) || stat(link, &st) < 0 || !file_counts(link, export))
        return;
    if (g_str_has_suffix(path, DELETED))
        path[strlen(path) - strlen(DELETED)] = '\0';
    g_variant_builder_add(stamps, "(^ayttb)", path, (guint64)st.st_size, time_of(&st), open && S_ISREG(st.st_mode));
}

GVariant *stamps_take(const Machine *machine, Export export) {
    g_autofree char *folder = g_strdup_printf("/proc/%d/fd", machine->server_pids[export]);
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
    GVariantBuilder stamps;
    g_variant_builder_init(&stamps, G_VARIANT_TYPE("a" STAMP_TYPE));
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *link = g_build_filename(folder, name, NULL);
        stamp_add(&stamps, link, export);
    }
    return g_variant_builder_end(&stamps);
}

bool stamps_compare(GVariant *notes, const char *key, char **in_use) {
    g_autoptr(GVariant) stamps = dict_lookup(notes, key, "a" STAMP_TYPE);
    bool same = true;
    for (size_t i = 0; stamps && i < g_variant_n_children(stamps) && !*in_use; i++) {
        const char *path = NULL;
        guint64 size = 0;
        guint64 time = 0;
        gboolean open = false;
        struct stat st;
        g_variant_get_child(stamps, i, "(^&ayttb)", &path, &size, &time, &open);
        if (!same && !open)
            continue;
        if (lstat(path, &st) == 0 && (guint64)st.st_size == size && time_of(&st) == time)
            continue;
        same = false;
        if (open && path_within(path, VM_ROOT))
            *in_use = text_quote(path + strlen(VM_ROOT));
    }
    return same;
}

guint64 stamp_of_disk(int disk) {
    struct stat st = {0};
    fstat(disk, &st);
    return time_of(&st);
}
