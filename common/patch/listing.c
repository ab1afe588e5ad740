#include "common/patch/listing.h"

#include "common/trees/crew.h"
#include "common/trees/folder.h"
#include "common/trees/stamp.h"

#include <sys/xattr.h>

#define HEADER "sandboxd listing 1\n"
/* The file is written once this many names had to be read. */
#define WORTH_STORING 4096
/* Of the folders in one folder, for one thread at a time. */
#define SHARE 16

typedef struct {
    gint64 began;
    int names_read; /* atomic */
    int left_out;   /* atomic */
} Refresh;

/* The folders in one folder. */
typedef struct {
    Refresh *refresh;
    Listed *parent;
    int folder;
    int within;
    unsigned depth;
    bool shared; /* among threads, here or further up */
} Round;

/* NOLINTNEXTLINE(misc-no-recursion): bounded by DEPTH_LIMIT */
static void listed_clear(Listed *listed) {
    for (unsigned i = 0; listed->folders && i < listed->head.folders; i++)
        listed_clear(&listed->folders[i]);
    g_free(listed->folders);
    g_free(listed->own_names);
    *listed = (Listed){.name = listed->name};
}

static void listed_sum(Listed *listed) {
    listed->files_below = listed->head.files;
    listed->may_hold_git = listed->head.marks & MARK_MOVED;
    for (unsigned i = 0; i < listed->head.folders; i++) {
        const Listed *below = &listed->folders[i];
        listed->files_below += below->files_below;
        listed->may_hold_git = listed->may_hold_git || below->may_hold_git || strcmp(below->name, ".git") == 0;
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by DEPTH_LIMIT */
static bool listed_parse(Listed *listed, const char **at, const char *end, unsigned depth) {
    FolderHead *head = &listed->head;
    if (depth > DEPTH_LIMIT || (size_t)(end - *at) < sizeof *head)
        return false;
    memcpy(head, *at, sizeof *head);
    const char *name = listed->names = *at + sizeof *head;
    if (head->size > (size_t)(end - name) || head->folders > head->size || (head->size > 0 && name[head->size - 1]))
        return false;
    *at = name + head->size;
    listed->folders = g_new0(Listed, head->folders);
    for (unsigned i = 0; i < head->folders; i++, name += strlen(name) + 1) {
        listed->folders[i].name = name;
        if (name >= listed->names + head->size || !listed_parse(&listed->folders[i], at, end, depth + 1))
            return false;
    }
    listed_sum(listed);
    return true;
}

/* A mapping is safe here: only root can reach the file, which is never written again. */
static void listing_load(Listing *listing, const char *path) {
    listing->stored = g_mapped_file_new(path, false, NULL);
    size_t size = listing->stored ? g_mapped_file_get_length(listing->stored) : 0;
    const char *start = size > strlen(HEADER) ? g_mapped_file_get_contents(listing->stored) : NULL;
    if (!start || memcmp(start, HEADER, strlen(HEADER)) != 0)
        return;
    const char *at = start + strlen(HEADER);
    if (!listed_parse(&listing->top, &at, start + size, 0) || at != start + size)
        listed_clear(&listing->top);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by DEPTH_LIMIT */
static void listed_format(const Listed *listed, GByteArray *bytes) {
    g_byte_array_append(bytes, (const guint8 *)&listed->head, sizeof listed->head);
    g_byte_array_append(bytes, (const guint8 *)listed->names, listed->head.size);
    for (unsigned i = 0; i < listed->head.folders; i++)
        listed_format(&listed->folders[i], bytes);
}

/* The file gets its name once it is whole and on the disk. If this fails, the next listing only takes longer. */
static void listing_store(const Listing *listing, const char *path) {
    g_autofree char *folder = g_path_get_dirname(path);
    g_autoptr(GByteArray) bytes = g_byte_array_append(g_byte_array_new(), (const guint8 *)HEADER, strlen(HEADER));
    listed_format(&listing->top, bytes);
    auto_fd int file = open(folder, O_WRONLY | O_TMPFILE | O_CLOEXEC, 0600);
    if (file < 0 || !fd_write_all(file, bytes->data, bytes->len) || fdatasync(file) < 0)
        return;
    g_autofree char *draft = g_strdup_printf("/proc/self/fd/%d", file);
    unlink(path);
    (void)!linkat(AT_FDCWD, draft, AT_FDCWD, path, AT_SYMLINK_FOLLOW);
}

static guint32 names_append(GString *names, GPtrArray *entries, bool folders) {
    guint32 count = 0;
    for (unsigned i = 0; i < entries->len; i++) {
        const FolderEntry *entry = entries->pdata[i];
        if ((entry->type == DT_DIR) != folders)
            continue;
        g_string_append_len(names, entry->name, (gssize)strlen(entry->name) + 1);
        count++;
    }
    return count;
}

static guint32 marks_read(int folder) {
    if (flistxattr(folder, NULL, 0) == 0)
        return 0;
    return (fgetxattr(folder, "trusted.overlay.opaque", NULL, 0) >= 0 ? MARK_OPAQUE : 0) |
           (fgetxattr(folder, "trusted.overlay.redirect", NULL, 0) >= 0 ? MARK_MOVED : 0);
}

/* What is known of the folders that are still there is kept. Both lists are sorted, so they are walked in step. */
static void folders_adopt(Listed *listed, Listed *old) {
    const char *name = listed->names;
    listed->folders = g_new0(Listed, listed->head.folders);
    for (unsigned i = 0, at = 0; i < listed->head.folders; i++, name += strlen(name) + 1) {
        while (at < old->head.folders && strcmp(old->folders[at].name, name) < 0)
            at++;
        if (at < old->head.folders && strcmp(old->folders[at].name, name) == 0) {
            listed->folders[i] = old->folders[at];
            old->folders[at++] = (Listed){0};
        }
        listed->folders[i].name = name;
    }
}

static bool listed_read(Refresh *refresh, Listed *listed, int folder, const struct stat *st) {
    g_autoptr(GPtrArray) entries = folder_list(folder);
    if (!entries)
        return false;
    Listed old = *listed;
    GString *names = g_string_new(NULL);
    FolderHead head = {st->st_ino, change_time_trusted(st->st_ctim, refresh->began), marks_read(folder)};
    head.folders = names_append(names, entries, true);
    head.files = names_append(names, entries, false);
    head.size = (guint32)names->len;
    *listed = (Listed){head, old.name, .own_names = g_string_free(names, false)};
    listed->names = listed->own_names;
    folders_adopt(listed, &old);
    listed_clear(&old);
    g_atomic_int_add(&refresh->names_read, (int)entries->len);
    return true;
}

static bool listed_is_current(const Listed *listed, const struct stat *st) {
    return listed->head.changed != 0 && listed->head.changed == time_in_nanoseconds(st->st_ctim) &&
           listed->head.inode == st->st_ino;
}

static void listed_refresh(Listed *listed, const Round *round);

static void round_step(unsigned number, void *data) {
    const Round *round = data;
    listed_refresh(&round->parent->folders[number], round);
}

/* A descriptor for the folders in it, or -1 if it can't be read. Most are current, and need not be opened for reading.
 */
static int listed_open(Listed *listed, const Round *round) {
    struct stat st;
    int flags = O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC | (listed->head.changed != 0 ? O_PATH : O_RDONLY);
    auto_fd int folder = round->depth < DEPTH_LIMIT ? openat(round->folder, listed->name, flags) : -1;
    if (folder < 0 || fstat(folder, &st) < 0)
        return -1;
    if (listed_is_current(listed, &st))
        return fd_steal(&folder);
    auto_fd int readable = flags & O_PATH ? folder_open(folder, ".") : fd_steal(&folder);
    return readable >= 0 && listed_read(round->refresh, listed, readable, &st) ? fd_steal(&readable) : -1;
}

static void listed_refresh(Listed *listed, const Round *round) {
    struct stat st;
    bool is_last = listed->head.changed != 0 && listed->head.folders == 0;
    if (is_last && fstatat(round->folder, listed->name, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
        listed_is_current(listed, &st))
        return;
    bool may_be_left_out = round->within >= 0 && listed->files_below >= WORTH_STORING;
    auto_fd int within = may_be_left_out ? folder_open(round->within, listed->name) : -1;
    if (may_be_left_out && within < 0 && errno == ENOENT) {
        listed_clear(listed);
        g_atomic_int_inc(&round->refresh->left_out);
        return;
    }
    auto_fd int folder = listed_open(listed, round);
    if (folder < 0) {
        listed_clear(listed);
        listed->head.marks = MARK_OPAQUE;
        return;
    }
    unsigned count = listed->head.folders;
    Round below = {round->refresh, listed, folder, within, round->depth + 1, round->shared || count > SHARE};
    crew_run(count, round->shared ? MAX(count, 1) : SHARE, round_step, &below);
    listed_sum(listed);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by DEPTH_LIMIT */
static bool listed_is_settled(const Listed *listed) {
    for (unsigned i = 0; i < listed->head.folders; i++)
        if (!listed_is_settled(&listed->folders[i]))
            return false;
    return listed->head.changed != 0;
}

Listing *listing_read(int layer, const char *stored, bool frozen, int within) {
    Listing *listing = g_memdup2(&(Listing){.top.name = "."}, sizeof(Listing));
    Refresh refresh = {.began = g_get_real_time()};
    struct stat st;
    listing_load(listing, stored);
    if (frozen && fstat(layer, &st) == 0 && listed_is_current(&listing->top, &st) && listed_is_settled(&listing->top))
        return listing;
    listed_refresh(&listing->top, &(Round){.refresh = &refresh, .folder = layer, .within = within});
    if (refresh.names_read >= WORTH_STORING && refresh.left_out == 0)
        listing_store(listing, stored);
    return listing;
}

void listing_free(Listing *listing) {
    listed_clear(&listing->top);
    g_clear_pointer(&listing->stored, g_mapped_file_unref);
    g_free(listing);
}
