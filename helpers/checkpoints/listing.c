#include "helpers/checkpoints/listing.h"

#include "common/trees/folder.h"

G_STATIC_ASSERT(sizeof(Entry) == 104);

const char *omission_explain(Omission omission) {
    static const char *const reasons[OMISSIONS] = {
        [OMITTED_REBUILDABLE] = "it can be rebuilt",     [OMITTED_LARGE] = "git ignores it, and it is over 64 MiB",
        [OMITTED_UNREADABLE] = "you cannot read it",     [OMITTED_MOUNT] = "it is another mount",
        [OMITTED_DEEP] = "its path is too long",         [OMITTED_NO_ROOM] = "there is no room for it",
        [OMITTED_SPARSE] = "it has over 1 GiB of holes",
    };
    return omission < OMISSIONS ? reasons[omission] : "a newer release left it out";
}

bool entry_is_listed(const Entry *entry) {
    return S_ISDIR(entry->mode) && !entry->omission;
}

bool entry_equal(const Entry *a, const Entry *b) {
    return a->mode == b->mode && a->omission == b->omission && (S_ISDIR(a->mode) || blob_equal(&a->blob, &b->blob));
}

bool stamp_is_same_thing(const Stamp *a, const Stamp *b) {
    return a->inode == b->inode && a->born == b->born;
}

static guint64 nanoseconds_of(struct statx_timestamp time) {
    return (guint64)time.tv_sec * 1000000000 + time.tv_nsec;
}

bool entry_examine(int folder, const char *name, Entry *entry, guint64 *size) {
    struct statx st;
    int flags = AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | (*name ? 0 : AT_EMPTY_PATH);
    if (statx(folder, name, flags, STATX_BASIC_STATS | STATX_BTIME, &st) < 0)
        return false;
    bool is_folder = S_ISDIR(st.stx_mode);
    /* A file comes back as the user's, so it must not come back with somebody else's set-id bits. */
    entry->mode = st.stx_mode & (S_IFMT | (is_folder ? 03777 : 0777));
    entry->stamp = (Stamp){.inode = st.stx_ino,
                           .born = st.stx_mask & STATX_BTIME ? nanoseconds_of(st.stx_btime) : 0,
                           .modified = is_folder ? 0 : nanoseconds_of(st.stx_mtime),
                           .changed = is_folder ? 0 : nanoseconds_of(st.stx_ctime)};
    *size = st.stx_size;
    return true;
}

bool listing_load(Packs *packs, const Entry *folder, Listing *listing) {
    *listing = (Listing){0};
    if (!entry_is_listed(folder))
        return true;
    g_autofree char *data = packs_read(packs, &folder->blob);
    if (!data)
        return false;
    guint64 count = 0;
    errno = EBADMSG;
    if (folder->blob.size < sizeof count)
        return false;
    memcpy(&count, data, sizeof count);
    size_t rest = folder->blob.size - sizeof count;
    if (count > rest / sizeof(Entry))
        return false;
    const Entry *entries = (const Entry *)(data + sizeof count);
    for (size_t i = 0; i < count; i++)
        if (entries[i].name >= rest - count * sizeof(Entry))
            return false;
    *listing = (Listing){g_steal_pointer(&data), count, entries, (const char *)(entries + count)};
    return true;
}

void listing_clear(Listing *listing) {
    g_free(listing->data);
    *listing = (Listing){0};
}

const char *listing_name(const Listing *listing, size_t index) {
    return listing->names + listing->entries[index].name;
}

const Entry *listing_find(const Listing *listing, const char *name) {
    static const Entry nothing;
    for (size_t low = 0, high = listing->count; low < high;) {
        size_t middle = (low + high) / 2;
        int order = strcmp(listing_name(listing, middle), name);
        if (order == 0)
            return &listing->entries[middle];
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return &nothing;
}

GBytes *listing_encode(GArray *entries, const GString *names) {
    guint64 count = entries->len;
    GString *data = g_string_sized_new(sizeof count + count * sizeof(Entry) + names->len);
    g_string_append_len(data, (const char *)&count, sizeof count);
    g_string_append_len(data, entries->data, (gssize)(count * sizeof(Entry)));
    g_string_append_len(data, names->str, (gssize)names->len);
    return g_string_free_to_bytes(data);
}

Entry tree_lookup(Packs *packs, const Entry *top, const char *path) {
    g_auto(GStrv) names = g_strsplit(path, "/", -1);
    Entry found = *top;
    for (char **name = names; *name; name++) {
        g_auto(Listing) listing;
        if (!listing_load(packs, &found, &listing))
            return (Entry){0};
        found = *listing_find(&listing, *name);
    }
    return found;
}

/* NOLINTNEXTLINE(misc-no-recursion): a scan stores no path longer than PATH_MAX */
static int folder_walk(Packs *packs, const char *path, const Entry *folder, TreeVisitor visit, void *data) {
    g_auto(Listing) listing;
    if (!listing_load(packs, folder, &listing))
        return errno;
    int failure = 0;
    for (size_t i = 0; i < listing.count; i++) {
        g_autofree char *below = path_join(path, listing_name(&listing, i));
        if (!visit(below, &listing.entries[i], data))
            continue;
        int result = folder_walk(packs, below, &listing.entries[i], visit, data);
        failure = failure ? failure : result;
    }
    return failure;
}

bool tree_walk(Packs *packs, const Entry *top, TreeVisitor visit, void *data) {
    errno = folder_walk(packs, "", top, visit, data);
    return errno == 0;
}
