/* The care of a folder's store. A blob never moves: space is freed by punching holes, which no crash can get wrong. */
#include "common/trees/folder.h"
#include "helpers/checkpoints/jobs.h"
#include "helpers/checkpoints/session.h"

#define BLOCK_SIZE ((guint64)4096)

typedef struct {
    guint64 pack;
    guint64 start;
    guint64 end;
} Range;

typedef struct {
    GHashTable *listings; /* those that have been entered */
    GArray *ranges;
} Marks;

static bool entry_mark(const char *path, const Entry *entry, void *data) {
    Marks *marks = data;
    Range range = {entry->blob.pack, entry->blob.offset, entry->blob.offset + entry->blob.size};
    if (range.pack != 0)
        g_array_append_val(marks->ranges, range);
    /* Equal listings name the same places. */
    return entry_is_listed(entry) && blobs_add(marks->listings, &entry->blob);
}

static int range_compare(const void *a, const void *b) {
    const Range *first = a;
    const Range *second = b;
    if (first->pack != second->pack)
        return first->pack < second->pack ? -1 : 1;
    return (first->start > second->start) - (first->start < second->start);
}

/* On a file system without holes, a pack is freed only as a whole. */
static void gap_punch(int pack, guint64 start, guint64 end) {
    start = (start + BLOCK_SIZE - 1) / BLOCK_SIZE * BLOCK_SIZE;
    end = end / BLOCK_SIZE * BLOCK_SIZE;
    if (start < end)
        (void)fallocate(pack, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)start, (off_t)(end - start));
}

/* Takes the ranges of one pack from *at on, and returns the pack's size afterwards. */
static guint64 pack_trim(int store, const char *name, GArray *ranges, unsigned *at) {
    auto_fd int pack = openat(store, name, O_WRONLY | O_CLOEXEC);
    guint64 number = g_array_index(ranges, Range, *at).pack;
    guint64 used = strlen(PACK_HEADER);
    for (; *at < ranges->len && g_array_index(ranges, Range, *at).pack == number; ++*at) {
        const Range *range = &g_array_index(ranges, Range, *at);
        gap_punch(pack, used, range->start);
        used = MAX(used, range->end);
    }
    struct stat st;
    if (fstat(pack, &st) < 0)
        return 0;
    gap_punch(pack, used, (guint64)st.st_size);
    return fstat(pack, &st) == 0 ? (guint64)st.st_blocks * 512 : 0;
}

GVariant *job_collect(JobContext *job, GError **error) {
    g_auto(Session) session;
    session_begin(&session, job, false);
    g_autoptr(GHashTable) listings = blobs_new();
    g_autoptr(GArray) ranges = g_array_new(false, false, sizeof(Range));
    Marks marks = {listings, ranges};
    for (unsigned i = 0; i < session.history.states->len; i++) {
        const Entry *state = &g_array_index(session.history.states, Entry, i);
        /* What only a damaged listing names is out of reach anyway. */
        if (entry_mark("", state, &marks) && !tree_walk(session.packs, state, entry_mark, &marks) && errno != EBADMSG) {
            store_error(error);
            return NULL;
        }
    }
    g_array_sort(ranges, range_compare);
    g_autoptr(GHashTable) kept = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    guint64 size = 0;
    for (unsigned at = 0; at < ranges->len;) {
        char *name = pack_name(g_array_index(ranges, Range, at).pack);
        size += pack_trim(session.store, name, ranges, &at);
        g_hash_table_add(kept, name);
    }
    g_autoptr(GPtrArray) files = folder_list(session.store);
    for (unsigned i = 0; files && i < files->len; i++) {
        const char *name = ((const FolderEntry *)files->pdata[i])->name;
        if (g_str_has_suffix(name, PACK_SUFFIX) && !g_hash_table_contains(kept, name))
            unlinkat(session.store, name, 0);
    }
    return dict_new("size", value_number(size), NULL);
}

typedef struct {
    Packs *packs;
    guint64 unsynced;
    bool damaged;
} Check;

/* A listing names nothing in a later pack than its own. */
static bool entry_check(const char *path, const Entry *entry, void *data) {
    Check *check = data;
    if (entry->blob.pack < check->unsynced || check->damaged)
        return false;
    check->damaged = !packs_extract(check->packs, &entry->blob, -1);
    return !check->damaged;
}

GVariant *job_verify(JobContext *job, GError **error) {
    g_auto(Session) session;
    session_begin(&session, job, false);
    g_auto(GStrv) states = dict_strings(job->request, "states");
    g_autoptr(GPtrArray) damaged = list_new();
    for (char **text = states; *text; text++) {
        Entry state = state_parse(*text);
        Check check = {session.packs, dict_number(job->request, "unsynced"), false};
        if (entry_check("", &state, &check) && !tree_walk(session.packs, &state, entry_check, &check))
            check.damaged = true;
        if (check.damaged)
            list_add(damaged, *text);
    }
    return dict_new("damaged", value_texts(list_strv(damaged)), NULL);
}
