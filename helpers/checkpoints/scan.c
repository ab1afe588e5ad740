/* Threads take folders from a queue. A folder's listing is stored once those of all the folders in it are. */
#include "helpers/checkpoints/scan.h"

#include "common/trees/folder.h"
#include "helpers/checkpoints/rebuildable.h"

#include <stdatomic.h>

#define IGNORED_LIMIT ((guint64)64 << 20)
#define HOLES_LIMIT ((guint64)1 << 30)
#define ENTRIES_LIMIT 5000000
#define UNCOVERED_LIMIT 100
#define THREADS_LIMIT 8
/* Up to these, a scan does without more threads, a scope, and a search for contents that are stored already. */
#define FEW_ENTRIES 256
#define SOME_ENTRIES 100000
#define FEW_BYTES ((guint64)256 << 10)
#define SOME_BYTES ((guint64)16 << 20)
#define NANOSECONDS ((guint64)1000000000)

typedef struct Folder {
    struct Folder *parent;
    const char *area;
    int top;      /* the area's descriptor */
    char *path;   /* in the area */
    Entry *entry; /* among its parent's */
    Entry earlier;
    bool gits;
    int unlocked; /* a descriptor, if its mode was changed in order to read it */
    Listing was;
    GArray *entries;
    GString *names;
    atomic_uint pending; /* itself, and the folders in it that are not finished */
} Folder;

typedef struct {
    Session *session;
    Scan *scan;
    guint64 began;
    atomic_ullong entries;
    atomic_ullong stored;
    atomic_ullong lost;
    atomic_bool changed;
    atomic_bool failed;
    GMutex project_lock;

    GMutex lock;
    GCond wake;
    GQueue waiting;
    GQueue objects; /* git writes these before it refers to them, so they are read after all the rest */
    unsigned busy;
    GError *error;
} Walk;

static void walk_fail(Walk *walk, GError *error) {
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&walk->lock);
    walk->failed = true;
    if (walk->error)
        g_error_free(error);
    else
        walk->error = error;
}

static void omission_note(Walk *walk, const char *area, const char *path, Omission omission) {
    bool unexpected = omission == OMITTED_NO_ROOM || omission == OMITTED_SPARSE;
    g_autofree char *shown = g_build_filename(str_equal(area, AREA_WORKSPACE) ? "" : area, path, NULL);
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&walk->lock);
    /* The ordinary ones must not crowd out the others. */
    unsigned limit = unexpected                        ? UNCOVERED_LIMIT
                     : omission == OMITTED_REBUILDABLE ? UNCOVERED_LIMIT / 4
                                                       : UNCOVERED_LIMIT / 2;
    if (walk->scan->uncovered->len < limit)
        dicts_add(walk->scan->uncovered,
                  dict_new("path", value_bytes(shown), "reason", value_text(omission_explain(omission)), "unexpected",
                           value_flag(unexpected), NULL));
}

static void file_omit(Walk *walk, const Folder *folder, const char *name, Entry *entry, Omission omission) {
    g_autofree char *path = path_join(folder->path, name);
    entry->omission = omission;
    omission_note(walk, folder->area, path, omission);
}

static bool entry_is_covered(const Entry *entry) {
    return !entry->omission && (!S_ISDIR(entry->mode) || entry->files > 0);
}

static bool entry_is_large_and_wanted(const Entry *entry) {
    return !entry->omission && entry->blob.size > IGNORED_LIMIT && !(entry->flags & ENTRY_OPTIONAL);
}

static bool path_is_tracked(Walk *walk, const char *path) {
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&walk->project_lock);
    return project_tracks(walk->session->project, path);
}

/* A sandbox can edit .gitignore, so a large file that was covered once stays covered. */
static bool large_file_is_optional(Walk *walk, const Folder *folder, const char *path) {
    if (folder->gits || path_is_tracked(walk, path))
        return false;
    g_mutex_lock(&walk->project_lock);
    bool ignored = path_is_ignored(walk->session->project, folder->top, path);
    g_mutex_unlock(&walk->project_lock);
    return ignored && !history_has(&walk->session->history, folder->area, path, entry_is_large_and_wanted);
}

/* One huge file must not cost all the others their cover, so it gets at most half of what is left. */
static bool room_take(Walk *walk, guint64 size) {
    guint64 left = walk->scan->room - MIN(walk->scan->room, walk->stored);
    if (size > (size > CHUNK_SIZE ? left / 2 : left))
        return false;
    walk->stored += size;
    if (walk->stored > SOME_BYTES)
        session_ask_for_scope(walk->session);
    return true;
}

static bool data_store(Walk *walk, const void *data, size_t size, const Entry *earlier, Blob *blob, GError **error) {
    *blob = blob_measure(data, size);
    if (blob_equal(blob, &earlier->blob)) {
        *blob = earlier->blob;
        return true;
    }
    if (size == 0 || !walk->session->stores)
        return true;
    if (walk->stored + size > FEW_BYTES && history_locate(&walk->session->history, blob))
        return true;
    if (!room_take(walk, size))
        return error_set(error, ERROR_LIMIT, "there is no room for it");
    if (packs_add(walk->session->packs, data, blob))
        return true;
    return store_error(error);
}

/* Holes cost a sandbox nothing, and reading terabytes of them would stall every undo. */
static bool file_is_sparse(int file, guint64 size) {
    guint64 holes = 0;
    for (off_t at = 0; size > HOLES_LIMIT && (at = lseek(file, at, SEEK_HOLE)) >= 0 && (guint64)at < size;) {
        off_t data = lseek(file, at, SEEK_DATA);
        holes += (data < 0 ? size : (guint64)data) - (guint64)at;
        at = data < 0 ? (off_t)size : data;
    }
    lseek(file, 0, SEEK_SET);
    return holes > HOLES_LIMIT;
}

static bool large_file_store(Walk *walk, const Folder *folder, const char *name, int file, guint64 size, Entry *entry,
                             GError **error) {
    Session *session = walk->session;
    if (file_is_sparse(file, size)) {
        file_omit(walk, folder, name, entry, OMITTED_SPARSE);
        return true;
    }
    /* It is read twice only if it may be one that has been stored: that is cheaper than a second copy. */
    bool measures = !session->stores || session->history.states->len > 0;
    if (size > SOME_BYTES)
        session_ask_for_scope(session);
    if (measures && !blob_measure_file(file, size, &entry->blob))
        return path_error("read", name, error);
    if (measures && (!session->stores || history_locate(&session->history, &entry->blob)))
        return true;
    if (room_take(walk, size)) {
        if (packs_add_file(session->packs, file, size, &entry->blob))
            return true;
        return store_error(error);
    }
    entry->blob = (Blob){0};
    file_omit(walk, folder, name, entry, OMITTED_NO_ROOM);
    return true;
}

/* A file of the user's that denies them reading is opened up for a moment. */
static int file_open_anyway(int folder, const char *name) {
    int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    int file = openat(folder, name, flags | O_NOATIME);
    /* Only a file's owner may keep its access time. */
    if (file < 0 && errno == EPERM)
        file = openat(folder, name, flags);
    if (file >= 0 || errno != EACCES)
        return file;
    auto_fd int thing = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat st;
    if (fstat(thing, &st) < 0 || !S_ISREG(st.st_mode) || !thing_chmod(thing, st.st_mode | S_IRUSR))
        return -1;
    file = openat(folder, name, flags);
    thing_chmod(thing, st.st_mode);
    return file;
}

static bool file_scan(Walk *walk, const Folder *folder, int fd, const char *name, guint64 size, const Entry *earlier,
                      Entry *entry, GError **error) {
    auto_fd int file = file_open_anyway(fd, name);
    if (file < 0 && errno == ENOENT) {
        entry->mode = 0;
        return true;
    }
    if (file >= 0 && size > CHUNK_SIZE)
        return large_file_store(walk, folder, name, file, size, entry, error);
    g_autofree char *data = file < 0 ? NULL : g_malloc(size + 1);
    size_t done = 0;
    ssize_t n = file < 0 ? -1 : 1;
    while (n > 0 && done < size && (n = read(file, data + done, size - done)) > 0)
        done += (size_t)n;
    if (n >= 0)
        return data_store(walk, data, done, earlier, &entry->blob, error);
    file_omit(walk, folder, name, entry, OMITTED_UNREADABLE);
    return true;
}

/* A file changed just now could change again with no new time. */
static bool stamp_is_fresh(const Walk *walk, const Stamp *stamp) {
    guint64 tick = stamp->changed % NANOSECONDS == 0 ? 2 * NANOSECONDS : NANOSECONDS / 50;
    return stamp->changed + tick >= walk->began;
}

/* Leaves a mode of 0 for what has gone meanwhile. A folder is only examined. */
static bool entry_scan(Walk *walk, const Folder *folder, int fd, const char *name, const Entry *earlier, Entry *entry,
                       GError **error) {
    guint64 size = 0;
    if (!entry_examine(fd, name, entry, &size)) {
        if (errno == ENOENT)
            return true;
        entry->mode = S_IFREG;
        file_omit(walk, folder, name, entry, OMITTED_UNREADABLE);
        return true;
    }
    if (!S_ISREG(entry->mode) && !S_ISLNK(entry->mode))
        return true;
    entry->files = 1;
    if (stamp_is_fresh(walk, &entry->stamp))
        entry->stamp.changed = 0;
    g_autofree char *large = size > IGNORED_LIMIT ? path_join(folder->path, name) : NULL;
    if (large && large_file_is_optional(walk, folder, large)) {
        if (!walk->scan->thorough || !history_has(&walk->session->history, folder->area, large, entry_is_covered)) {
            file_omit(walk, folder, name, entry, OMITTED_LARGE);
            return true;
        }
        entry->flags |= ENTRY_OPTIONAL;
    }
    if (entry->stamp.changed != 0 && !earlier->omission && earlier->mode == entry->mode && earlier->blob.size == size &&
        memcmp(&earlier->stamp, &entry->stamp, sizeof(Stamp)) == 0) {
        entry->blob = earlier->blob;
        return true;
    }
    if (S_ISREG(entry->mode))
        return file_scan(walk, folder, fd, name, size, earlier, entry, error);
    char target[PATH_MAX];
    ssize_t length = readlinkat(fd, name, target, sizeof target);
    if (length >= 0)
        return data_store(walk, target, (size_t)length, earlier, &entry->blob, error);
    file_omit(walk, folder, name, entry, OMITTED_UNREADABLE);
    return true;
}

static void hidden_mark(Walk *walk, Folder *folder) {
    g_autoptr(GString) path = g_string_new(folder->path);
    g_string_append(path, path->len ? "/" : "");
    size_t length = path->len;
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&walk->project_lock);
    for (unsigned i = 0; i < folder->entries->len; i++) {
        Entry *entry = &g_array_index(folder->entries, Entry, i);
        g_string_append(g_string_truncate(path, length), folder->names->str + entry->name);
        if (folder->entry->flags & ENTRY_HIDDEN ||
            project_hides(walk->session->project, path->str, S_ISDIR(entry->mode)))
            entry->flags |= ENTRY_HIDDEN;
    }
}

static void folder_omit(Walk *walk, Folder *folder, Omission omission) {
    folder->entry->omission = omission;
    omission_note(walk, folder->area, folder->path, omission);
}

/* A sandbox can make any folder look rebuildable, so one that was covered once stays covered. */
static bool folder_omit_if_rebuildable(Walk *walk, Folder *folder, int fd) {
    Rebuildable looks =
        *folder->path && !folder->gits ? folder_is_rebuildable(fd, path_name(folder->path)) : REBUILDABLE_NOT;
    if (!looks || path_is_tracked(walk, folder->path))
        return false;
    bool settled = folder->earlier.omission == OMITTED_REBUILDABLE;
    if (!settled && history_has(&walk->session->history, folder->area, folder->path, entry_is_covered))
        return false;
    folder->entry->omission = OMITTED_REBUILDABLE;
    if (looks == REBUILDABLE_BY_MARKER)
        omission_note(walk, folder->area, folder->path, OMITTED_REBUILDABLE);
    return true;
}

/* A folder of the user's that keeps them out is opened up until all that is in it has been read. */
static int folder_open_anyway(Folder *folder) {
    mode_t needed = S_IRUSR | S_IXUSR;
    if ((folder->entry->mode & needed) != needed) {
        auto_fd int thing = *folder->path ? tree_open(folder->top, folder->path, O_PATH | O_DIRECTORY)
                                          : fcntl(folder->top, F_DUPFD_CLOEXEC, 3);
        if (thing >= 0 && thing_chmod(thing, folder->entry->mode | needed))
            folder->unlocked = fd_steal(&thing);
    }
    return tree_open(folder->top, folder->path, O_RDONLY | O_DIRECTORY);
}

static bool folder_scan(Walk *walk, Folder *folder, GError **error) {
    auto_fd int fd = folder_open_anyway(folder);
    if (fd >= 0 && folder_omit_if_rebuildable(walk, folder, fd))
        return true;
    g_autoptr(GPtrArray) found = fd < 0 ? NULL : folder_list(fd);
    if (!found && !*folder->path)
        return path_error("read", session_area_path(walk->session, folder->area), error);
    if (!found) {
        folder_omit(walk, folder,
                    errno == EXDEV          ? OMITTED_MOUNT
                    : errno == ENAMETOOLONG ? OMITTED_DEEP
                                            : OMITTED_UNREADABLE);
        return true;
    }
    walk->entries += found->len;
    if (walk->entries > SOME_ENTRIES)
        session_ask_for_scope(walk->session);
    if (walk->entries > ENTRIES_LIMIT)
        return error_set(error, ERROR_LIMIT, "the workspace has more than %d files", ENTRIES_LIMIT);
    /* If the earlier listing is damaged, the folder is stored afresh. */
    listing_load(walk->session->packs, &folder->earlier, &folder->was);
    for (unsigned i = 0; i < found->len; i++) {
        const char *name = ((const FolderEntry *)found->pdata[i])->name;
        bool in_step = i < folder->was.count && strcmp(listing_name(&folder->was, i), name) == 0;
        const Entry *earlier = in_step ? &folder->was.entries[i] : listing_find(&folder->was, name);
        Entry entry = {.name = (guint32)folder->names->len};
        if (!entry_scan(walk, folder, fd, name, earlier, &entry, error))
            return false;
        if (!entry.mode)
            continue;
        g_array_append_val(folder->entries, entry);
        g_string_append_len(folder->names, name, (gssize)strlen(name) + 1);
    }
    if (!folder->gits)
        hidden_mark(walk, folder);
    return true;
}

static Folder *folder_new(Folder *parent, Entry *entry) {
    Folder *folder = g_new0(Folder, 1);
    folder->parent = parent;
    folder->entry = entry;
    folder->unlocked = -1;
    folder->entries = g_array_new(false, false, sizeof(Entry));
    folder->names = g_string_new(NULL);
    folder->pending = 1;
    if (parent) {
        folder->earlier = *listing_find(&parent->was, parent->names->str + entry->name);
        parent->pending++;
    }
    return folder;
}

static void folder_free(Folder *folder) {
    if (folder->unlocked >= 0)
        thing_chmod(folder->unlocked, folder->entry->mode);
    fd_close(&folder->unlocked);
    listing_clear(&folder->was);
    g_array_unref(folder->entries);
    g_string_free(folder->names, true);
    g_free(folder->path);
    g_free(folder);
}

static void changes_count(Walk *walk, const Folder *folder) {
    guint64 lost = folder->was.data ? folder->earlier.files : 0;
    if (!folder->was.data || folder->was.count != folder->entries->len)
        walk->changed = true;
    for (unsigned i = 0; i < folder->entries->len; i++) {
        const Entry *entry = &g_array_index(folder->entries, Entry, i);
        const Entry *earlier = listing_find(&folder->was, folder->names->str + entry->name);
        if (!entry_equal(entry, earlier))
            walk->changed = true;
        /* A folder that is in both counts its own losses. */
        if (entry_equal(entry, earlier) || (entry_is_listed(entry) && entry_is_listed(earlier)))
            lost -= MIN(lost, earlier->files);
    }
    walk->lost += lost;
}

static bool folder_store(Walk *walk, Folder *folder, GError **error) {
    for (unsigned i = 0; i < folder->entries->len; i++)
        folder->entry->files += g_array_index(folder->entries, Entry, i).files;
    g_autoptr(GBytes) encoded = listing_encode(folder->entries, folder->names);
    size_t size = 0;
    const void *data = g_bytes_get_data(encoded, &size);
    if (folder->was.data && size == folder->earlier.blob.size && memcmp(data, folder->was.data, size) == 0) {
        folder->entry->blob = folder->earlier.blob;
        return true;
    }
    changes_count(walk, folder);
    folder->entry->blob = blob_measure(data, size);
    walk->stored += size;
    if (walk->session->stores && walk->stored > walk->scan->room)
        return error_set(error, ERROR_LIMIT, "there is no room for it");
    if (packs_add(walk->session->packs, data, &folder->entry->blob))
        return true;
    return store_error(error);
}

static void folder_release(Walk *walk, Folder *folder) {
    while (folder && --folder->pending == 0) {
        Folder *parent = folder->parent;
        GError *error = NULL;
        if (!walk->failed && !folder->entry->omission && !folder_store(walk, folder, &error))
            walk_fail(walk, error);
        folder_free(folder);
        folder = parent;
    }
}

static void children_queue(Walk *walk, Folder *folder) {
    for (unsigned i = folder->entries->len; i-- > 0;) {
        Entry *entry = &g_array_index(folder->entries, Entry, i);
        if (!S_ISDIR(entry->mode))
            continue;
        const char *name = folder->names->str + entry->name;
        Folder *child = folder_new(folder, entry);
        child->area = folder->area;
        child->top = folder->top;
        child->path = path_join(folder->path, name);
        child->gits = folder->gits || str_equal(name, ".git");
        g_autoptr(GMutexLocker) held = g_mutex_locker_new(&walk->lock);
        g_queue_push_head(folder->gits && str_equal(name, "objects") ? &walk->objects : &walk->waiting, child);
        g_cond_signal(&walk->wake);
    }
}

/* NULL once every folder has been read. */
static Folder *queue_take(Walk *walk) {
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&walk->lock);
    while (walk->waiting.length == 0 && walk->busy > 0)
        g_cond_wait(&walk->wake, &walk->lock);
    Folder *folder = g_queue_pop_head(walk->waiting.length > 0 ? &walk->waiting : &walk->objects);
    if (folder)
        walk->busy++;
    else
        g_cond_broadcast(&walk->wake);
    return folder;
}

static bool walk_step(Walk *walk) {
    Folder *folder = queue_take(walk);
    if (!folder)
        return false;
    GError *error = NULL;
    if (!walk->failed && !folder_scan(walk, folder, &error))
        walk_fail(walk, error);
    if (!walk->failed)
        children_queue(walk, folder);
    folder_release(walk, folder);
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&walk->lock);
    walk->busy--;
    return true;
}

static void *walk_main(void *walk) {
    while (walk_step(walk))
        continue;
    return NULL;
}

static void walk_run(Walk *walk) {
    while (walk->entries < FEW_ENTRIES)
        if (!walk_step(walk))
            return;
    GThread *threads[THREADS_LIMIT] = {0};
    for (unsigned i = 1; i < MIN(g_get_num_processors(), THREADS_LIMIT); i++)
        threads[i] = g_thread_try_new("scan", walk_main, walk, NULL);
    walk_main(walk);
    for (unsigned i = 1; i < THREADS_LIMIT; i++)
        if (threads[i])
            g_thread_join(threads[i]);
}

static GPtrArray *areas_name(const Session *session, bool thorough) {
    GPtrArray *names = list_new();
    list_add(names, AREA_WORKSPACE);
    if (dict_has(session->request, "repository"))
        list_add(names, dict_string(session->request, "repository"));
    for (unsigned i = 0; thorough && i < session->history.states->len; i++) {
        g_auto(Listing) areas;
        listing_load(session->packs, &g_array_index(session->history.states, Entry, i), &areas);
        for (size_t j = 0; j < areas.count; j++)
            list_add_unique(names, listing_name(&areas, j));
    }
    list_sort(names);
    return names;
}

static void descriptor_clear(void *fd) {
    fd_close(fd);
}

/* Gives root an entry for each area that is there, and tops its descriptor. */
static bool areas_open(Walk *walk, Folder *root, GArray *tops, GError **error) {
    g_autoptr(GPtrArray) names = areas_name(walk->session, walk->scan->thorough);
    for (const char *const *name = list_strv(names); *name; name++) {
        Entry entry = {.name = (guint32)root->names->len};
        guint64 size = 0;
        int top = session_open_area(walk->session, *name);
        if (top < 0 && errno == ENOENT && walk->scan->thorough)
            continue;
        g_array_append_val(tops, top);
        if (top < 0 || !entry_examine(top, "", &entry, &size))
            return path_error("open", session_area_path(walk->session, *name), error);
        g_array_append_val(root->entries, entry);
        g_string_append_len(root->names, *name, (gssize)strlen(*name) + 1);
    }
    return true;
}

bool scan_run(Session *session, Scan *scan, GError **error) {
    Walk walk = {.session = session, .scan = scan, .began = (guint64)g_get_real_time() * 1000};
    g_autoptr(GArray) tops = g_array_new(false, false, sizeof(int));
    g_array_set_clear_func(tops, descriptor_clear);
    scan->state = (Entry){.mode = S_IFDIR};
    Folder *root = folder_new(NULL, &scan->state);
    root->earlier = history_latest(&session->history);
    listing_load(session->packs, &root->earlier, &root->was);
    if (!areas_open(&walk, root, tops, error)) {
        folder_free(root);
        return false;
    }
    for (unsigned i = 0; i < root->entries->len; i++) {
        Folder *area = folder_new(root, &g_array_index(root->entries, Entry, i));
        area->area = root->names->str + area->entry->name;
        area->top = g_array_index(tops, int, i);
        area->path = g_strdup("");
        area->gits = !str_equal(area->area, AREA_WORKSPACE);
        g_queue_push_tail(&walk.waiting, area);
    }
    folder_release(&walk, root);
    walk_run(&walk);
    if (walk.error)
        return error_move(error, &walk.error);
    scan->changed = walk.changed;
    scan->lost = walk.lost;
    if (packs_flush(session->packs))
        return true;
    return store_error(error);
}
