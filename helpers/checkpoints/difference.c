#include "helpers/checkpoints/difference.h"

#include "common/trees/folder.h"

#define LOST_LIMIT 100

typedef struct {
    Packs *packs;
    const char *const *paths;
    const Entry *top;
    GArray *omitted; /* the stamps of what the checkpoint leaves out; NULL until they are needed */
    GPtrArray *found;
    GPtrArray *gone; /* of Difference: what the checkpoint leaves out, and is no longer in its place */
} Search;

static void difference_free(void *data) {
    Difference *difference = data;
    g_free(difference->path);
    g_free(difference);
}

static bool omitted_note(const char *path, const Entry *entry, void *omitted) {
    /* Without a time of birth, a new file could be taken for a deleted one whose inode it got. */
    if (entry->omission && entry->stamp.born != 0)
        g_array_append_val(omitted, entry->stamp);
    return true;
}

/* Under another name it looks like something new, which an undo would delete. */
static bool entry_was_omitted(Search *search, const Entry *entry) {
    if (!search->omitted) {
        search->omitted = g_array_new(false, false, sizeof(Stamp));
        tree_walk(search->packs, search->top, omitted_note, search->omitted);
    }
    for (unsigned i = 0; i < search->omitted->len; i++)
        if (stamp_is_same_thing(&g_array_index(search->omitted, Stamp, i), &entry->stamp))
            return true;
    return false;
}

/* A socket or a device can't be made again. */
static bool entry_can_return(const Entry *entry) {
    return S_ISREG(entry->mode) || S_ISDIR(entry->mode) || S_ISLNK(entry->mode) || S_ISFIFO(entry->mode);
}

static void gone_note(Search *search, const char *path, const Entry *was, const Entry *is) {
    if (is->mode || was->omission == OMITTED_REBUILDABLE || was->omission == OMITTED_MOUNT ||
        search->gone->len >= LOST_LIMIT)
        return;
    g_ptr_array_add(search->gone, g_memdup2(&(Difference){g_strdup(path), *was}, sizeof(Difference)));
}

static bool gone_drop_renamed(const char *path, const Entry *entry, void *data) {
    GPtrArray *gone = data;
    for (unsigned i = gone->len; entry->stamp.born != 0 && i-- > 0;)
        if (stamp_is_same_thing(&((Difference *)gone->pdata[i])->was.stamp, &entry->stamp))
            g_ptr_array_remove_index(gone, i);
    return gone->len > 0;
}

static bool children_compare(Search *search, const char *path, const Entry *was, const Entry *is, bool *stays);

/* Sets *stays if something at or below the path is to stay, although the checkpoint doesn't have it. */
/* NOLINTNEXTLINE(misc-no-recursion): a scan stores no path longer than PATH_MAX */
static bool pair_compare(Search *search, const char *path, const Entry *was, const Entry *is, bool *stays) {
    static const Entry nothing;
    bool whole = false;
    if (!paths_lead_to(search->paths, path, &whole))
        return true;
    if (was->omission) {
        gone_note(search, path, was, is);
        return true;
    }
    if (entry_equal(was, is) && blob_equal(&was->blob, &is->blob))
        return true;
    was = entry_can_return(was) ? was : &nothing;
    bool moved = is->mode && !stamp_is_same_thing(&was->stamp, &is->stamp) && entry_was_omitted(search, is);
    /* A file that has outgrown its cover makes way for the one that was covered. */
    bool outgrown = was->mode && (is->omission == OMITTED_NO_ROOM || is->omission == OMITTED_SPARSE);
    moved = moved || outgrown;
    if ((is->omission && !outgrown) || (moved && !was->mode)) {
        *stays = true;
        if (was->mode && whole)
            g_ptr_array_add(search->found,
                            g_memdup2(&(Difference){g_strdup(path), *was, *is, true, omission_explain(is->omission)},
                                      sizeof(Difference)));
        return true;
    }
    unsigned place = search->found->len;
    bool holds = false;
    if (!children_compare(search, path, was, moved ? &nothing : is, &holds))
        return false;
    *stays = *stays || holds;
    bool needed = search->found->len > place && S_ISDIR(was->mode) && !S_ISDIR(is->mode);
    if ((!whole && !needed) || (entry_equal(was, is) && !moved) || (holds && !was->mode))
        return true;
    Difference difference = {g_strdup(path), *was, *is, moved || (holds && !S_ISDIR(was->mode)), NULL};
    g_ptr_array_insert(search->found, (int)place, g_memdup2(&difference, sizeof difference));
    return true;
}

/* NOLINTNEXTLINE(misc-no-recursion): a scan stores no path longer than PATH_MAX */
static bool children_compare(Search *search, const char *path, const Entry *was, const Entry *is, bool *stays) {
    static const Entry nothing;
    g_auto(Listing) old = {0};
    g_auto(Listing) new = {0};
    if (!listing_load(search->packs, was, &old) || !listing_load(search->packs, is, &new))
        return false;
    for (size_t i = 0, j = 0; i < old.count || j < new.count;) {
        int order = i == old.count ? 1 : j == new.count ? -1 : strcmp(listing_name(&old, i), listing_name(&new, j));
        g_autofree char *below = path_join(path, order <= 0 ? listing_name(&old, i) : listing_name(&new, j));
        const Entry *before = order <= 0 ? &old.entries[i++] : &nothing;
        const Entry *after = order >= 0 ? &new.entries[j++] : &nothing;
        /* A socket belongs to a running program, and goes only with its folder or to make way. */
        if (after->mode && !entry_can_return(after) && !entry_can_return(before) && S_ISDIR(was->mode))
            continue;
        if (!after->mode && !entry_can_return(before))
            continue;
        if (!pair_compare(search, below, before, after, stays))
            return false;
    }
    return true;
}

GPtrArray *differences_find(Packs *packs, const Entry *was, const Entry *is, const char *const *paths,
                            GPtrArray *lost) {
    g_autoptr(GPtrArray) gone = g_ptr_array_new_with_free_func(difference_free);
    g_autoptr(GPtrArray) found = g_ptr_array_new_with_free_func(difference_free);
    Search search = {packs, paths, was, NULL, found, gone};
    bool stays = false;
    bool compared = pair_compare(&search, "", was, is, &stays);
    g_clear_pointer(&search.omitted, g_array_unref);
    if (!compared)
        return NULL;
    if (gone->len > 0)
        tree_walk(packs, is, gone_drop_renamed, gone);
    for (unsigned i = 0; i < gone->len; i++) {
        const Difference *difference = gone->pdata[i];
        dicts_add(lost, dict_new("path", value_bytes(difference->path), "reason",
                                 value_text(omission_explain(difference->was.omission)), NULL));
    }
    return g_steal_pointer(&found);
}

void differences_spare_parents(GPtrArray *differences) {
    const Difference *next = NULL; /* the first of the later ones that is there after the undo */
    for (unsigned i = differences->len; i-- > 0;) {
        Difference *difference = differences->pdata[i];
        if (next && !difference->was.mode && path_below(next->path, difference->path))
            difference->spare = next->spare ? next->spare : "something in it stays";
        if (difference->spare || difference->was.mode)
            next = difference;
    }
}
