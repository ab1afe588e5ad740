#include "service/storage/checkpoint-store.h"

#include "common/base/path.h"
#include "common/base/text.h"
#include "service/model/store.h"

#include <sys/stat.h>

#define STORES_FOLDER STATE_FOLDER "/checkpoints-1"
#define LIST_HEADER "sandboxd checkpoints 1 "
#define LIST_LIMIT ((size_t)32 << 20)

const char *const REASON_NAMES[] = {"start",        "run",         "agent",      "command",
                                    "periodic",     "before-undo", "after-undo", "interrupted-undo",
                                    "before-apply", NULL};

static GQueue stores;

static const char *boot_id(void) {
    static char *id;
    if (!id && !g_file_get_contents("/proc/sys/kernel/random/boot_id", &id, NULL, NULL))
        id = id_generate();
    return g_strchomp(id);
}

static void checkpoint_free(void *data) {
    Checkpoint *checkpoint = data;
    g_free(checkpoint->state);
    g_free(checkpoint->sandbox_id);
    g_free(checkpoint->sandbox_name);
    g_free(checkpoint);
}

static CheckpointStore *store_new(uid_t owner, const char *name, const char *workspace) {
    CheckpointStore *store = g_new0(CheckpointStore, 1);
    store->owner = owner;
    store->folder = g_strdup_printf(STORES_FOLDER "/%u/%s", owner, name);
    store->workspace = g_strdup(workspace);
    store->user = g_variant_ref_sink(dict_new(NULL));
    store->project = g_variant_ref(store->user);
    store->checkpoints = g_ptr_array_new_with_free_func(checkpoint_free);
    store->uncovered = dicts_new();
    store->next_id = store->next_pack = store->first_unsynced = 1;
    g_queue_push_tail(&stores, store);
    return checkpoint_store_ref(store);
}

CheckpointStore *checkpoint_store_ref(CheckpointStore *store) {
    store->users++;
    return store;
}

void checkpoint_store_unref(CheckpointStore *store) {
    if (--store->users > 0 || store->checkpoints->len > 0)
        return;
    g_queue_remove(&stores, store);
    g_free(store->folder);
    g_free(store->workspace);
    g_variant_unref(store->user);
    g_variant_unref(store->project);
    g_ptr_array_unref(store->checkpoints);
    g_ptr_array_unref(store->uncovered);
    g_strfreev(store->undo.paths);
    g_free(store);
}

static void store_forget(CheckpointStore *store) {
    g_ptr_array_set_size(store->checkpoints, 0);
    g_ptr_array_set_size(store->uncovered, 0);
    store->undo.from = 0;
    store->size = 0;
    store->scanned_at = 0;
    store->next_id = store->next_pack = store->first_unsynced = 1;
    store->synced_serial = store->serial;
    store->doubtful = store->has_garbage = false;
}

/* An administrator may free space by deleting a store's folder. */
static CheckpointStore *store_check(CheckpointStore *store) {
    checkpoint_store_ref(store);
    if (!store->lock.held && access(store->folder, F_OK) < 0 && errno == ENOENT)
        store_forget(store);
    return store;
}

CheckpointStore *checkpoint_store_find(uid_t owner, const char *workspace) {
    for (GList *link = stores.head; link; link = link->next) {
        CheckpointStore *store = link->data;
        if (store->owner == owner && str_equal(store->workspace, workspace))
            return store_check(store);
    }
    return NULL;
}

CheckpointStore *checkpoint_store_obtain(uid_t owner, const char *workspace) {
    CheckpointStore *store = checkpoint_store_find(owner, workspace);
    if (store)
        return store;
    g_autofree char *name = id_generate();
    return store_new(owner, name, workspace);
}

GPtrArray *checkpoint_stores_of(uid_t owner) {
    GPtrArray *found = g_ptr_array_new_with_free_func((GDestroyNotify)checkpoint_store_unref);
    for (GList *link = stores.head; link; link = link->next)
        if (owner == ANY_OWNER || ((CheckpointStore *)link->data)->owner == owner)
            g_ptr_array_add(found, store_check(link->data));
    return found;
}

guint64 checkpoint_stores_size(uid_t owner) {
    g_autoptr(GPtrArray) own = checkpoint_stores_of(owner);
    guint64 size = 0;
    for (unsigned i = 0; i < own->len; i++)
        size += ((CheckpointStore *)own->pdata[i])->size;
    return size;
}

Checkpoint *checkpoint_find(const CheckpointStore *store, guint64 id) {
    for (unsigned i = 0; i < store->checkpoints->len; i++)
        if (((Checkpoint *)store->checkpoints->pdata[i])->id == id)
            return store->checkpoints->pdata[i];
    return NULL;
}

Checkpoint *checkpoint_latest(const CheckpointStore *store) {
    return store->checkpoints->len > 0 ? store->checkpoints->pdata[store->checkpoints->len - 1] : NULL;
}

bool checkpoint_opens_run(const Checkpoint *checkpoint) {
    return checkpoint->reason == REASON_START || checkpoint->reason == REASON_RUN || checkpoint->reason == REASON_AGENT;
}

/* If the beginning has expired, the oldest that is left comes nearest. */
Checkpoint *checkpoint_baseline(const CheckpointStore *store, const char *sandbox_id) {
    Checkpoint *oldest = NULL;
    for (unsigned i = store->checkpoints->len; i-- > 0;) {
        Checkpoint *checkpoint = store->checkpoints->pdata[i];
        if (sandbox_id && !str_equal(checkpoint->sandbox_id, sandbox_id))
            continue;
        if (checkpoint_opens_run(checkpoint))
            return checkpoint;
        oldest = checkpoint;
    }
    return oldest;
}

GVariant *checkpoint_states(const CheckpointStore *store) {
    g_autoptr(GPtrArray) states = list_new();
    for (unsigned i = store->checkpoints->len; i-- > 0;) {
        const char *state = ((Checkpoint *)store->checkpoints->pdata[i])->state;
        if (!list_has(states, state))
            g_ptr_array_insert(states, 0, g_strdup(state));
    }
    return value_texts(list_strv(states));
}

Checkpoint *checkpoint_add(CheckpointStore *store, CheckpointReason reason, const char *state) {
    Checkpoint added = {store->next_id++, g_get_real_time(), reason, g_strdup(state)};
    g_ptr_array_add(store->checkpoints, g_memdup2(&added, sizeof added));
    return checkpoint_latest(store);
}

void checkpoint_remove(CheckpointStore *store, unsigned index) {
    Checkpoint *removed = g_ptr_array_steal_index(store->checkpoints, index);
    Checkpoint *next = index < store->checkpoints->len ? store->checkpoints->pdata[index] : NULL;
    if (next && str_equal(next->state, removed->state))
        next->size += removed->size;
    else
        store->has_garbage = true;
    if (!next)
        store->scanned_at = 0;
    if (removed->id == store->undo.from || removed->id == store->undo.to)
        store->undo.from = 0;
    checkpoint_free(removed);
}

static char *store_print(const CheckpointStore *store, guint64 first_unsynced) {
    g_autoptr(GPtrArray) rows = dicts_new();
    for (unsigned i = 0; i < store->checkpoints->len; i++) {
        const Checkpoint *checkpoint = store->checkpoints->pdata[i];
        dicts_add(rows, dict_new("id", value_number(checkpoint->id), "time", value_number((guint64)checkpoint->time),
                                 "reason", value_text(REASON_NAMES[checkpoint->reason]), "state",
                                 value_text(checkpoint->state), "size", value_number(checkpoint->size), "lost",
                                 value_number(checkpoint->lost), "sandbox-id", value_text(checkpoint->sandbox_id),
                                 "sandbox", value_text(checkpoint->sandbox_name), NULL));
    }
    g_autoptr(GVariant) all = g_variant_ref_sink(
        dict_new("workspace", value_bytes(store->workspace), "user", store->user, "project", store->project, //
                 "checkpoints", dicts_pack(rows), "uncovered", dicts_pack(store->uncovered),                 //
                 "undo-from", value_number(store->undo.from), "undo-to", value_number(store->undo.to),       //
                 "undo-paths", value_bytes_list((const char *const *)store->undo.paths),                     //
                 "next-id", value_number(store->next_id), "next-pack", value_number(store->next_pack),       //
                 "first-unsynced", value_number(first_unsynced), "size", value_number(store->size),          //
                 "serial", value_number(store->serial), "has-garbage", value_flag(store->has_garbage),       //
                 "boot", value_text(store->doubtful ? "" : boot_id()), NULL));
    g_autofree char *body = g_variant_print(all, true);
    g_autofree char *checksum = g_compute_checksum_for_string(G_CHECKSUM_SHA256, body, -1);
    return g_strconcat(LIST_HEADER, checksum, "\n", body, NULL);
}

/* NULL unless it is whole. */
static GVariant *list_read(const char *folder, const char *name) {
    g_autofree char *path = g_build_filename(folder, name, NULL);
    g_autoptr(GString) text = file_read(AT_FDCWD, path, LIST_LIMIT);
    char *end = text && g_str_has_prefix(text->str, LIST_HEADER) ? strchr(text->str, '\n') : NULL;
    if (!end)
        return NULL;
    *end = '\0';
    g_autofree char *checksum = g_compute_checksum_for_string(G_CHECKSUM_SHA256, end + 1, -1);
    if (!str_equal(text->str + strlen(LIST_HEADER), checksum))
        return NULL;
    return g_variant_parse(G_VARIANT_TYPE_VARDICT, end + 1, NULL, NULL, NULL);
}

static void store_fill(CheckpointStore *store, GVariant *all) {
    g_autoptr(GPtrArray) rows = dict_children(all, "checkpoints");
    for (unsigned i = 0; i < rows->len; i++) {
        GVariant *row = rows->pdata[i];
        CheckpointReason reason = REASON_COMMAND;
        for (CheckpointReason known = 0; known < REASONS; known++)
            reason = str_equal(REASON_NAMES[known], dict_string(row, "reason")) ? known : reason;
        Checkpoint *checkpoint = checkpoint_add(store, reason, dict_string(row, "state"));
        checkpoint->id = dict_number(row, "id");
        checkpoint->time = (gint64)dict_number(row, "time");
        checkpoint->size = dict_number(row, "size");
        checkpoint->lost = dict_number(row, "lost");
        checkpoint->sandbox_id = g_strdup(dict_string(row, "sandbox-id"));
        checkpoint->sandbox_name = g_strdup(dict_string(row, "sandbox"));
    }
    g_variant_unref(store->user);
    g_variant_unref(store->project);
    g_ptr_array_unref(store->uncovered);
    store->user = dict_child(all, "user");
    store->project = dict_child(all, "project");
    store->uncovered = dict_children(all, "uncovered");
    store->undo =
        (PendingUndo){dict_number(all, "undo-from"), dict_number(all, "undo-to"), dict_strings(all, "undo-paths")};
    store->next_id = dict_number(all, "next-id");
    store->next_pack = dict_number(all, "next-pack");
    store->first_unsynced = dict_number(all, "first-unsynced");
    store->size = dict_number(all, "size");
    store->serial = dict_number(all, "serial");
    store->has_garbage = dict_flag(all, "has-garbage");
    store->doubtful = store->first_unsynced < store->next_pack && !str_equal(dict_string(all, "boot"), boot_id());
}

static void folder_load(uid_t owner, const char *name) {
    g_autofree char *folder = g_strdup_printf(STORES_FOLDER "/%u/%s", owner, name);
    g_autoptr(GVariant) synced = list_read(folder, "list");
    g_autoptr(GVariant) recent = list_read(folder, "recent");
    GVariant *newest = dict_number(recent, "serial") > dict_number(synced, "serial") ? recent : synced;
    g_autoptr(GPtrArray) rows = dict_children(newest, "checkpoints");
    struct stat st;
    if (rows->len > 0 && path_is_clean(dict_string(newest, "workspace"))) {
        g_autoptr(CheckpointStore) store = store_new(owner, name, dict_string(newest, "workspace"));
        store_fill(store, newest);
        store->synced_serial = dict_number(synced, "serial");
    } else if (newest || (stat(folder, &st) == 0 && st.st_mtime * SECONDS + CHECKPOINT_LIFETIME < g_get_real_time())) {
        store_throw_away(folder, NULL);
    } else {
        g_message("leaving %s alone for a week: it has no list of checkpoints that can be read", folder);
    }
}

void checkpoint_stores_load(void) {
    g_autoptr(GDir) users = g_dir_open(STORES_FOLDER, 0, NULL);
    for (const char *user; users && (user = g_dir_read_name(users));) {
        g_autofree char *path = g_build_filename(STORES_FOLDER, user, NULL);
        guint64 owner = 0;
        g_autoptr(GDir) names = text_to_number(user, G_MAXUINT32 - 1, &owner) ? g_dir_open(path, 0, NULL) : NULL;
        for (const char *name; names && (name = g_dir_read_name(names));)
            folder_load((uid_t)owner, name);
    }
}

/* What a thread does to a store's files. */
typedef struct {
    const char *folder;
    uid_t owner;
    const char *text;
    guint64 first_pack;
    guint64 end_pack;
    GError *error;
} Writing;

static bool writing_run(FiberFunc func, Writing *writing, GError **error) {
    fiber_offload(func, writing);
    if (writing->error)
        return error_move(error, &writing->error);
    return true;
}

static char *pack_path(const char *folder, guint64 number) {
    return g_strdup_printf("%s/%" G_GUINT64_FORMAT ".pack", folder, number);
}

/* The folders above keep the owner, and their sandboxes, away from it. */
static void prepare_main(void *data) {
    Writing *writing = data;
    if (g_mkdir_with_parents(writing->folder, 0700) < 0 || chown(writing->folder, writing->owner, 0) < 0)
        error_format_errno(&writing->error, "cannot make %s", writing->folder);
}

bool checkpoint_store_prepare(CheckpointStore *store, GError **error) {
    if (store->checkpoints->len > 0)
        return true;
    return writing_run(prepare_main, &(Writing){store->folder, store->owner}, error);
}

static void drop_main(void *data) {
    const Writing *writing = data;
    g_autofree char *path = pack_path(writing->folder, writing->first_pack);
    unlink(path);
    rmdir(writing->folder);
}

void checkpoint_store_drop_draft(const CheckpointStore *store) {
    writing_run(drop_main, &(Writing){store->folder, .first_pack = store->next_pack}, NULL);
}

/* A plain rename over the old file would make ext4 write the new one out first. */
static void save_main(void *data) {
    Writing *writing = data;
    auto_fd int folder = open(writing->folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    unlinkat(folder, "recent.new", 0);
    auto_fd int file = openat(folder, "recent.new", O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0 || !fd_write_all(file, writing->text, strlen(writing->text)) ||
        (renameat2(folder, "recent.new", folder, "recent", RENAME_EXCHANGE) < 0 &&
         renameat(folder, "recent.new", folder, "recent") < 0))
        error_format_errno(&writing->error, "cannot write %s/recent", writing->folder);
    unlinkat(folder, "recent.new", 0);
}

bool checkpoint_store_save(CheckpointStore *store, GError **error) {
    store->serial++;
    g_autofree char *text = store_print(store, store->first_unsynced);
    return writing_run(save_main, &(Writing){store->folder, .text = text}, error);
}

static bool path_sync(const char *path, GError **error) {
    auto_fd int fd = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 ? errno != ENOENT : fsync(fd) < 0)
        return error_errno(error, "cannot write %s to the disk", path);
    return true;
}

static void sync_main(void *data) {
    Writing *writing = data;
    for (guint64 number = writing->first_pack; number < writing->end_pack; number++) {
        g_autofree char *path = pack_path(writing->folder, number);
        if (!path_sync(path, &writing->error))
            return;
    }
    g_autofree char *parent = g_path_get_dirname(writing->folder);
    for (const char *const *folder = STRV(writing->folder, parent, (STORES_FOLDER), STATE_FOLDER); *folder; folder++)
        if (!path_sync(*folder, &writing->error))
            return;
    file_replace(writing->folder, "list", writing->text, strlen(writing->text), &writing->error);
}

bool checkpoint_store_sync(CheckpointStore *store, GError **error) {
    g_autoptr(FiberLock) held = fiber_lock(&store->syncing);
    if (store->synced_serial == store->serial)
        return true;
    guint64 serial = store->serial;
    guint64 end = store->doubtful ? store->first_unsynced : store->next_pack;
    g_autofree char *text = store_print(store, end);
    if (!writing_run(sync_main, &(Writing){store->folder, store->owner, text, store->first_unsynced, end}, error))
        return false;
    store->synced_serial = serial;
    store->first_unsynced = end;
    return true;
}

bool checkpoint_store_empty(CheckpointStore *store, GError **error) {
    g_autoptr(FiberLock) held = fiber_lock(&store->syncing);
    if (!store_throw_away(store->folder, error))
        return false;
    store_forget(store);
    store_delete_queued();
    return true;
}
