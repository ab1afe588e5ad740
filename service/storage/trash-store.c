#include "service/storage/trash-store.h"

#include "common/base/path.h"
#include "common/base/text.h"
#include "service/model/store.h"
#include "service/storage/layers.h"

#include <sys/stat.h>

/* Each number is a format's version. */
#define TRASH_FOLDER STATE_FOLDER "/trash-1"
#define NOTE_HEADER "sandboxd trash 1\n"
#define NOTE_NAME "trash-note"
#define NOTE_LIMIT ((size_t)1 << 20)
#define DRAFT_SUFFIX ".draft"

const char *const TRASH_KIND_NAMES[TRASH_KINDS] = {"rm", "run", "discard", "restore"};

/* Of all users, oldest first. */
static GPtrArray *entries;

TrashEntry *trash_entry_new(uid_t owner, const char *id, const char *name, TrashKind kind, const Record *record) {
    TrashEntry *entry = g_rc_box_new0(TrashEntry);
    entry->owner = owner;
    entry->id = g_strdup(id);
    entry->name = g_strdup(name);
    entry->folder = g_strdup_printf(TRASH_FOLDER "/%u/%s", owner, id);
    entry->kind = kind;
    entry->time = g_get_real_time();
    entry->holds = g_strdup("its files");
    entry->workspace = record ? g_strdup(record_project(record)) : NULL;
    entry->layers = record ? layers_named_by(record) : NULL;
    return entry;
}

static void entry_clear(void *data) {
    TrashEntry *entry = data;
    g_free(entry->id);
    g_free(entry->name);
    g_free(entry->folder);
    g_free(entry->holds);
    g_free(entry->workspace);
    g_strfreev(entry->layers);
}

TrashEntry *trash_entry_ref(TrashEntry *entry) {
    return g_rc_box_acquire(entry);
}

void trash_entry_unref(TrashEntry *entry) {
    g_rc_box_release_full(entry, entry_clear);
}

void trash_entry_set_holds(TrashEntry *entry, const char *holds) {
    g_free(entry->holds);
    entry->holds = g_strdup(holds);
}

static GPtrArray *entries_new(void) {
    return g_ptr_array_new_with_free_func((GDestroyNotify)trash_entry_unref);
}

static void note_read(TrashEntry *entry) {
    g_autofree char *path = g_build_filename(entry->folder, NOTE_NAME, NULL);
    g_autoptr(GString) text = file_read(AT_FDCWD, path, NOTE_LIMIT);
    if (!text || !g_str_has_prefix(text->str, NOTE_HEADER))
        return;
    g_autoptr(GVariant) note =
        g_variant_parse(G_VARIANT_TYPE_VARDICT, text->str + strlen(NOTE_HEADER), NULL, NULL, NULL);
    if (!dict_string(note, "holds") || dict_number(note, "time") > G_MAXINT64 / 2)
        return;
    entry->time = (gint64)dict_number(note, "time");
    entry->undone = (gint64)MIN(dict_number(note, "undone"), G_MAXINT64);
    trash_entry_set_holds(entry, dict_string(note, "holds"));
    for (TrashKind kind = 0; kind < TRASH_KINDS; kind++)
        if (str_equal(dict_string(note, "kind"), TRASH_KIND_NAMES[kind]))
            entry->kind = kind;
    if (dict_string(note, "name") && text_is_name(dict_string(note, "name"))) {
        g_free(entry->name);
        entry->name = g_strdup(dict_string(note, "name"));
    }
}

static void entry_load(uid_t owner, const char *id, const char *folder) {
    g_autoptr(Record) record = store_read_record(folder, NULL);
    g_autofree char *name = record ? g_strdup(record->name) : g_strconcat("damaged-", id, NULL);
    TrashEntry *entry = trash_entry_new(owner, id, name, TRASH_RM, record);
    struct stat st;
    /* Without a note, the rename tells the time. */
    if (stat(folder, &st) == 0)
        entry->time = st.st_ctim.tv_sec * SECONDS;
    note_read(entry);
    g_ptr_array_add(entries, entry);
}

static void owner_load(uid_t owner, const char *folder) {
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        if (id_is_valid(name))
            entry_load(owner, name, path);
        else if (g_str_has_suffix(name, DRAFT_SUFFIX))
            store_throw_away(path, NULL);
        else
            g_message("leaving %s alone: it is not an entry of the trash", path);
    }
}

static int entry_compare(const void *a, const void *b) {
    gint64 first = (*(TrashEntry *const *)a)->time;
    gint64 second = (*(TrashEntry *const *)b)->time;
    return (first > second) - (first < second);
}

void trash_load(void) {
    g_autoptr(GDir) users = g_dir_open(TRASH_FOLDER, 0, NULL);
    entries = entries_new();
    for (const char *user; users && (user = g_dir_read_name(users));) {
        g_autofree char *folder = g_build_filename(TRASH_FOLDER, user, NULL);
        guint64 uid = 0;
        if (text_to_number(user, G_MAXUINT32 - 1, &uid))
            owner_load((uid_t)uid, folder);
    }
    g_ptr_array_sort(entries, entry_compare);
}

GPtrArray *trash_entries_of(uid_t owner) {
    GPtrArray *found = entries_new();
    for (unsigned i = 0; i < entries->len; i++) {
        TrashEntry *entry = entries->pdata[i];
        if (owner == ANY_OWNER || entry->owner == owner)
            g_ptr_array_add(found, trash_entry_ref(entry));
    }
    return found;
}

TrashEntry *trash_find(uid_t owner, const char *id) {
    for (unsigned i = 0; i < entries->len; i++) {
        TrashEntry *entry = entries->pdata[i];
        if (entry->owner == owner && str_equal(entry->id, id))
            return entry;
    }
    return NULL;
}

bool trash_has(const TrashEntry *entry) {
    return g_ptr_array_find(entries, entry, NULL);
}

bool trash_is_empty(void) {
    return entries->len == 0;
}

char *trash_draft_make(const TrashEntry *entry, GError **error) {
    g_autofree char *draft = g_strconcat(entry->folder, DRAFT_SUFFIX, NULL);
    if (g_mkdir_with_parents(draft, 0700) == 0)
        return g_steal_pointer(&draft);
    error_format_errno(error, "cannot make %s", draft);
    return NULL;
}

typedef struct {
    const char *folder;
    const char *text;
    GError **error;
    bool written;
} Write;

static void write_run(void *data) {
    Write *write = data;
    write->written = file_replace(write->folder, NOTE_NAME, write->text, strlen(write->text), write->error);
}

static bool note_write(const TrashEntry *entry, const char *folder, GError **error) {
    g_autoptr(GVariant) note =
        g_variant_ref_sink(dict_new("name", value_text(entry->name), "kind", value_text(TRASH_KIND_NAMES[entry->kind]),
                                    "time", value_number((guint64)entry->time), "holds", value_text(entry->holds),
                                    "undone", value_number((guint64)entry->undone), NULL));
    g_autofree char *printed = g_variant_print(note, true);
    g_autofree char *text = g_strconcat(NOTE_HEADER, printed, "\n", NULL);
    Write write = {folder, text, error, false};
    fiber_offload(write_run, &write);
    return write.written;
}

static void note_remove(const char *folder) {
    g_autofree char *path = g_build_filename(folder, NOTE_NAME, NULL);
    unlink(path);
}

bool trash_save_note(const TrashEntry *entry, GError **error) {
    return note_write(entry, entry->folder, error);
}

void trash_note_undo(uid_t owner, const char *folder, gint64 time) {
    g_autoptr(GPtrArray) own = trash_entries_of(owner);
    for (unsigned i = 0; i < own->len; i++) {
        TrashEntry *entry = own->pdata[i];
        bool concerned = entry->workspace && path_within(entry->workspace, folder) && entry->time > time;
        if (!concerned || !trash_has(entry) || (entry->undone > 0 && entry->undone <= time))
            continue;
        entry->undone = time;
        if (!entry->restoring)
            trash_save_note(entry, NULL);
    }
}

bool trash_add(TrashEntry *entry, const char *folder, GError **error) {
    g_autofree char *parent = g_path_get_dirname(entry->folder);
    /* A crash may have left an older one, whose time would count. */
    if (!note_write(entry, folder, NULL))
        note_remove(folder);
    if (g_mkdir_with_parents(parent, 0700) < 0 || rename(folder, entry->folder) < 0)
        return error_errno(error, "cannot move '%s' to the trash", entry->name);
    g_ptr_array_add(entries, trash_entry_ref(entry));
    return true;
}

bool trash_take(TrashEntry *entry, const char *folder, GError **error) {
    g_autofree char *parent = g_path_get_dirname(folder);
    if (g_mkdir_with_parents(parent, 0700) < 0 || rename(entry->folder, folder) < 0)
        return error_errno(error, "cannot move '%s' out of the trash", entry->name);
    note_remove(folder);
    g_ptr_array_remove(entries, entry);
    return true;
}

bool trash_forget(TrashEntry *entry, GError **error) {
    if (!store_throw_away(entry->folder, error))
        return false;
    layers_give_up(entry->owner, (const char *const *)entry->layers);
    g_ptr_array_remove(entries, entry);
    return true;
}
