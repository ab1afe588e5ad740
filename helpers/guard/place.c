#include "helpers/guard/place.h"

#include "common/base/path.h"
#include "common/trees/folder.h"
#include "common/trees/risk.h"
#include "helpers/guard/roots.h"

void place_unserve(Place *place) {
    place->server = NULL;
    place->mounted = false;
    place->exposed = true;
}

static void place_free(void *data) {
    Place *place = data;
    named_clear(&place->named);
    g_free(place->path);
    g_free(place->key);
    g_free(place->real);
    g_ptr_array_unref(place->way);
    g_free(place);
}

GHashTable *place_table(void) {
    static GHashTable *places;
    places = places ? places : g_hash_table_new_full(g_str_hash, g_str_equal, NULL, place_free);
    return places;
}

GList *place_list(void) {
    return g_hash_table_get_values(place_table());
}

/* The sandbox can make a git folder at a path that a setting names, and that must not take the other's place. */
static char *place_key(PlaceKind kind, const char *path) {
    return g_strconcat(path, kind == PLACE_HOOKS ? "/" : kind == PLACE_FILE ? "//" : "", NULL);
}

Place *place_find(PlaceKind kind, const char *path) {
    g_autofree char *key = place_key(kind, path);
    return g_hash_table_lookup(place_table(), key);
}

Place *place_add(PlaceKind kind, const char *path, bool is_new) {
    Place *place = g_new(Place, 1);
    *place = (Place){kind, g_strdup(path), place_key(kind, path), .way = list_new(), .is_new = is_new, .exposed = true};
    g_hash_table_insert(place_table(), place->key, place);
    return place;
}

Place *git_place_around(const char *path) {
    g_autofree char *folder = g_strdup(path);
    for (char *end = folder + strlen(folder); end && end > folder; end = strrchr(folder, '/')) {
        *end = '\0';
        Place *place = place_find(PLACE_GIT, folder);
        if (place && place->kind == PLACE_GIT)
            return place;
    }
    return NULL;
}

/* In a folder of any other name, such as a test's data, the sandbox's work would turn private. */
static bool name_takes_mount(const char *git_folder) {
    return g_str_has_suffix(git_folder, ".git") || g_str_has_suffix(git_folder, "/.bare");
}

static bool work_tree_begins_between(const char *outer, const char *path) {
    g_autofree char *folder = g_strdup(path);
    for (char *end; (end = strrchr(folder, '/')) && end >= folder + strlen(outer);) {
        *end = '\0';
        g_autofree char *marker = path_join(folder, ".git");
        if (place_find(PLACE_GIT, marker))
            return true;
    }
    return false;
}

const Place *mirrored_around(const char *path) {
    const Place *around = git_place_around(path);
    const Root *root = root_of(path);
    if (!around || !root || !name_takes_mount(around->path))
        return NULL;
    return path_within(around->path, root->path) && !work_tree_begins_between(around->path, path) ? around : NULL;
}

bool place_takes_mount(const Place *place) {
    if (!place->real || place->kind == PLACE_POINTER || !path_is_writable(place->real))
        return false;
    bool is_root = str_equal(root_of(place->real)->path, place->real);
    if (place->kind == PLACE_GIT)
        return name_takes_mount(place->path) || (is_root && path_is_gits(place->path));
    if (mirrored_around(place->real))
        return false;
    g_autofree char *marker = path_join(place->real, ".git");
    return place->kind == PLACE_FILE || (!is_root && !place_find(PLACE_GIT, marker));
}
