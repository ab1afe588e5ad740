#include "common/system/mount-table.h"

#include "common/base/path.h"

#define TABLE_LIMIT ((size_t)64 << 20)

enum {
    FIELD_ID,
    FIELD_PARENT,
    FIELD_DEVICE,
    FIELD_ROOT,
    FIELD_POINT,
    FIELD_REST,
    FIELDS
};

static void entry_free(void *data) {
    MountEntry *entry = data;
    g_free(entry->device);
    g_free(entry->root);
    g_free(entry->point);
    g_free(entry->type);
    g_free(entry);
}

static int entry_compare(const void *a, const void *b) {
    return strcmp((*(MountEntry *const *)a)->point, (*(MountEntry *const *)b)->point);
}

static GPtrArray *table_read(const char *path, GError **error) {
    g_autoptr(GString) text = file_read(AT_FDCWD, path, TABLE_LIMIT);
    if (!text) {
        error_format_errno(error, "cannot read the mount table");
        return NULL;
    }
    g_auto(GStrv) lines = g_strsplit(text->str, "\n", -1);
    GPtrArray *table = g_ptr_array_new_with_free_func(entry_free);
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) fields = g_strsplit(*line, " ", FIELDS);
        const char *separator = g_strv_length(fields) == FIELDS ? strstr(fields[FIELD_REST], " - ") : NULL;
        if (!separator)
            continue;
        const char *type = separator + strlen(" - ");
        MountEntry entry = {g_ascii_strtoull(fields[FIELD_ID], NULL, 10),
                            g_strdup(fields[FIELD_DEVICE]),
                            g_strcompress(fields[FIELD_ROOT]),
                            g_strcompress(fields[FIELD_POINT]),
                            g_strndup(type, strcspn(type, " ")),
                            g_str_has_prefix(fields[FIELD_REST], "rw")};
        g_ptr_array_add(table, g_memdup2(&entry, sizeof entry));
    }
    g_ptr_array_sort(table, entry_compare);
    return table;
}

GPtrArray *mount_table_read(GError **error) {
    return table_read("/proc/self/mountinfo", error);
}

GPtrArray *mount_table_read_of(pid_t process, GError **error) {
    g_autofree char *path = g_strdup_printf("/proc/%d/mountinfo", process);
    return table_read(path, error);
}

const MountEntry *mount_table_find(GPtrArray *table, guint64 id) {
    for (unsigned i = 0; i < table->len; i++)
        if (((const MountEntry *)table->pdata[i])->id == id)
            return table->pdata[i];
    return NULL;
}

/* The sort is stable, so of two mounts on one path, the later is on top. */
static const MountEntry *entry_above(GPtrArray *table, const char *path) {
    for (unsigned i = table->len; i-- > 0;)
        if (path_within(path, ((const MountEntry *)table->pdata[i])->point))
            return table->pdata[i];
    return NULL;
}

GPtrArray *mount_table_aliases(GPtrArray *table, const char *path, GPtrArray *parts) {
    const MountEntry *own = entry_above(table, path);
    g_autofree char *inner = own ? path_rebase(path, own->point, own->root) : NULL;
    GPtrArray *aliases = list_new();
    list_add(aliases, path);
    for (unsigned i = 0; own && i < table->len; i++) {
        const MountEntry *other = table->pdata[i];
        if (other == own || !str_equal(other->device, own->device))
            continue;
        g_autofree char *alias = path_within(inner, other->root) ? path_rebase(inner, other->root, other->point) : NULL;
        if (alias && entry_above(table, alias) == other)
            list_add_unique(aliases, alias);
        else if (!alias && parts && path_within(other->root, inner))
            list_add_unique(parts, other->point);
    }
    return aliases;
}
