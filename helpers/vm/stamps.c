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

#define STAMP_TYPE "(ayttu)"
#define DELETED " (deleted)"

typedef struct {
    const char *path;
    guint64 size;
    guint64 time;
    guint32 access; /* S_IRUSR and S_IWUSR, if it is open for that */
} Stamp;

static guint64 time_of(const struct stat *st) {
    return (guint64)st->st_mtim.tv_sec * 1000000000 + (guint64)st->st_mtim.tv_nsec;
}

/* The link of a descriptor that was opened with O_PATH permits nothing. */
static guint32 descriptor_access(const char *link) {
    struct stat st;
    return lstat(link, &st) == 0 ? st.st_mode & (S_IRUSR | S_IWUSR) : 0;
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
    guint32 access = descriptor_access(link);
    g_autofree char *path = access || export == EXPORT_SYSTEM ? g_file_read_link(link, NULL) : NULL;
    if (!path || !path_within(path, VM_ROOT) || stat(link, &st) < 0 || !file_counts(link, export))
        return;
    /* Such a file is not opened again. */
    if (g_str_has_suffix(path, DELETED)) {
        path[strlen(path) - strlen(DELETED)] = '\0';
        access = access ? S_IRUSR : 0;
    }
    g_variant_builder_add(stamps, "(^ayttu)", path, (guint64)st.st_size, time_of(&st),
                          S_ISREG(st.st_mode) ? access : 0);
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

static Stamp stamp_at(GVariant *stamps, size_t index) {
    Stamp stamp;
    g_variant_get_child(stamps, index, "(^&ayttu)", &stamp.path, &stamp.size, &stamp.time, &stamp.access);
    return stamp;
}

static bool stamp_matches(const Stamp *stamp, const struct stat *st) {
    return (guint64)st->st_size == stamp->size && time_of(st) == stamp->time;
}

bool stamps_compare(GVariant *notes, const char *key, char **in_use) {
    g_autoptr(GVariant) stamps = dict_lookup(notes, key, "a" STAMP_TYPE);
    bool same = true;
    for (size_t i = 0; stamps && i < g_variant_n_children(stamps) && !*in_use; i++) {
        Stamp stamp = stamp_at(stamps, i);
        struct stat st;
        if ((!same && !stamp.access) || (lstat(stamp.path, &st) == 0 && stamp_matches(&stamp, &st)))
            continue;
        same = false;
        if (stamp.access && path_within(stamp.path, VM_ROOT))
            *in_use = text_quote(stamp.path + strlen(VM_ROOT));
    }
    return same;
}

char *stamps_find_written(GVariant *notes, const char *const *folders, bool only_changed) {
    g_autoptr(GVariant) stamps = dict_lookup(notes, "shares", "a" STAMP_TYPE);
    for (size_t i = 0; stamps && i < g_variant_n_children(stamps); i++) {
        Stamp stamp = stamp_at(stamps, i);
        struct stat st;
        if (!(stamp.access & S_IWUSR) || !path_within(stamp.path, VM_ROOT) || lstat(stamp.path, &st) < 0 ||
            (only_changed && stamp_matches(&stamp, &st)))
            continue;
        if (path_within_any(stamp.path + strlen(VM_ROOT), folders))
            return text_quote(stamp.path + strlen(VM_ROOT));
    }
    return NULL;
}

guint64 stamp_of_disk(int disk) {
    struct stat st = {0};
    fstat(disk, &st);
    return time_of(&st);
}
