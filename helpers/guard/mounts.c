#include "helpers/guard/mounts.h"

#include "common/base/path.h"
#include "common/protocol/cover.h"
#include "common/trees/folder.h"
#include "common/trees/hiding.h"
#include "common/trees/private.h"
#include "helpers/guard/places.h"
#include "helpers/guard/roots.h"

#define SERVED_LIMIT 1024

static GPtrArray *served; /* of Server */
static int private_store = -1;
static void (*index_check)(void);
static bool prune_due;

void mounts_begin(int store, void (*before_index)(void)) {
    served = g_ptr_array_new_with_free_func((GDestroyNotify)server_free);
    private_store = store;
    index_check = before_index;
}

bool mounts_take_touched(void) {
    bool was = places_take_touched();
    for (unsigned i = 0; i < served->len; i++) {
        Mirror *mirror = server_mirror(served->pdata[i]);
        was = was || mirror->touched;
        mirror->touched = false;
    }
    prune_due = prune_due || was;
    if (prune_due && !servers_have_open_files()) {
        private_prune(private_store);
        prune_due = false;
    }
    return was;
}

bool mounts_are_wanted(void) {
    g_autoptr(GList) all = place_list();
    for (GList *link = all; link; link = link->next)
        if (((Place *)link->data)->wanted)
            return true;
    return false;
}

/* The one whose mirror belongs there. */
static Place *place_at(const char *real) {
    Place *git = place_find(PLACE_GIT, real);
    if (git && place_takes_mount(git))
        return git;
    Place *named = place_find(PLACE_HOOKS, real);
    g_autoptr(GList) all = named ? NULL : place_list();
    for (GList *link = all; link; link = link->next) {
        Place *place = link->data;
        if (place->kind == PLACE_HOOKS && str_equal(place->real, real))
            return place;
    }
    return named;
}

bool mounts_have_mirror(const char *path) {
    const Place *place = place_at(path);
    return place && place->mounted;
}

/* A mirror puts a new mount in the place of each root below it, which must be watched anew, unless it gets a
 * mirror itself. */
static void roots_watch_again(GPtrArray *covers, const char *mirrored) {
    for (unsigned i = 0; i < roots_all()->len; i++) {
        Root *root = roots_all()->pdata[i];
        if (!root->writable || !path_within(root->path, mirrored))
            continue;
        const Place *own = place_at(root->path);
        if (own && place_takes_mount(own))
            continue;
        root->watched_since = 0;
        cover_add(covers, COVER_WATCH, root->path, root->st.st_ino);
    }
}

void mounts_add_covers(GPtrArray *covers, bool all) {
    g_autoptr(GList) keys = g_list_sort(g_hash_table_get_keys(place_table()), (GCompareFunc)strcmp);
    unsigned count = served->len;
    for (GList *link = keys; link; link = link->next) {
        Place *place = g_hash_table_lookup(place_table(), link->data);
        bool needed = ((all && !place->made_inside) || place->wanted) && !place->mounted && place_takes_mount(place);
        place->wanted = false;
        if (needed && place->kind == PLACE_FILE)
            cover_add(covers, COVER_PIN, place->real, place->inode);
        if (!needed || place->kind == PLACE_FILE || count++ >= SERVED_LIMIT)
            continue;
        cover_add(covers, COVER_MIRROR, place->real, place->inode);
        roots_watch_again(covers, place->real);
    }
}

void mounts_serve(const char *path, int fuse) {
    Place *place = place_at(path);
    auto_fd int folder = place ? path_open(path, O_PATH | O_DIRECTORY) : -1;
    if (folder < 0 || place->mounted || file_identity(folder, "") != place->identity) {
        fd_close(&fuse);
        return;
    }
    place_unserve(place);
    Mirror *mirror = mirror_new(folder, path, place->kind == PLACE_GIT, private_store);
    mirror->before_index = index_check;
    place->server = server_new(mirror, fuse);
    if (place->server)
        g_ptr_array_add(served, place->server);
}

/* Through links, several places can have one file. */
void mounts_confirm(const char *path, bool commands_run) {
    g_autoptr(GList) all = place_list();
    for (GList *link = all; link; link = link->next) {
        Place *place = link->data;
        if (!str_equal(place->real, path) || (!place->server && place->kind != PLACE_FILE))
            continue;
        place->mounted = true;
        place->exposed = commands_run || place->is_linked;
        place->due_at = place->due_at == DEADLINE_NEVER ? place->due_at : 0;
    }
}

GPtrArray *mounts_pinned_below(const char *folder) {
    g_autoptr(GList) all = place_list();
    GPtrArray *names = list_new();
    for (GList *link = all; link; link = link->next) {
        const Place *place = link->data;
        if (place->kind == PLACE_FILE && place->mounted && path_within(place->real, folder) &&
            !path_within(folder, place->real))
            list_add(names, place->real + strlen(folder) + 1);
    }
    return names;
}

void mounts_release(const char *folder, GPtrArray *covers) {
    g_autoptr(GList) all = place_list();
    for (GList *link = all; link; link = link->next) {
        Place *place = link->data;
        if (!place->mounted || !path_within(place->real, folder))
            continue;
        cover_add(covers, COVER_NONE, place->real, place->inode);
        place_look_last(place);
        place->exposed = true;
        place->mounted = false;
    }
}

void mounts_prepare(GArray *fds) {
    for (unsigned i = 0; i < served->len; i++) {
        struct pollfd entry = {server_fd(served->pdata[i]), POLLIN};
        g_array_append_val(fds, entry);
    }
}

static void server_end(unsigned index) {
    g_autoptr(GList) all = place_list();
    for (GList *link = all; link; link = link->next)
        if (((Place *)link->data)->server == served->pdata[index])
            place_unserve(link->data);
    g_ptr_array_remove_index(served, index);
}

void mounts_dispatch(const struct pollfd *fds, unsigned count) {
    for (unsigned i = count; i-- > 0;)
        if (fds[i].revents && !server_step(served->pdata[i]))
            server_end(i);
}
