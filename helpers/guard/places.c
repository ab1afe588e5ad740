#include "helpers/guard/places.h"

#include "common/base/path.h"
#include "common/protocol/cover.h"
#include "common/system/trace.h"
#include "common/trees/folder.h"
#include "common/trees/git-config.h"
#include "common/trees/hiding.h"
#include "common/trees/named.h"
#include "common/trees/private.h"
#include "common/trees/risk.h"
#include "helpers/guard/disarm.h"
#include "helpers/guard/git-names.h"
#include "helpers/guard/roots.h"
#include "helpers/guard/serve.h"
#include "helpers/guard/written.h"

/* With its mount first, the sandbox never sees its own hook or setting missing. */
#define MOUNT_PATIENCE (100 * MSEC)
#define SECOND_LOOK (100 * MSEC)
#define SERVED_LIMIT 1024

typedef enum {
    PLACE_GIT,     /* a git folder */
    PLACE_POINTER, /* a ".git" that leads to one */
    PLACE_HOOKS,   /* a folder of hooks elsewhere */
    PLACE_FILE,    /* a program or a file of settings */
} PlaceKind;

typedef struct {
    PlaceKind kind;
    char *path;
    char *key;        /* see place_key() */
    char *real;       /* without links; NULL while nothing is there */
    GPtrArray *way;   /* for hooks and files: the links that path leads through, and its end */
    guint64 identity; /* of what is there */
    guint64 accepted; /* the identity that it had while is_late */
    ino_t inode;
    Named named;
    Server *server;
    bool is_new;      /* the host has only just named or shared it */
    bool is_late;     /* a file that the host has named during a command: it stays, but vouches for no other */
    bool made_inside; /* it gets its mount only once it needs one, since a mount point is hard to remove */
    bool was_seen_idle;
    bool moved_in;  /* by the host, just now */
    bool is_linked; /* a file of it has another name, so it stays exposed */
    bool exposed;
    bool mounted;
    bool wanted; /* it needs its mount now */
    gint64 due_at;
    gint64 patient_until; /* for its mount; 0 if it hasn't waited yet */
} Place;

static GHashTable *places;       /* by key */
static GPtrArray *served;        /* of Server */
static GPtrArray *fresh_folders; /* shared since the last look, so all in them is the host's */
static GVariant *project;
static Named users_own; /* while the project has no repository */
static bool users_own_due;
static int private_store = -1;
static void (*index_check)(void);
static bool commands_run;
static bool touched;
static bool prune_due;

/* Its server goes on for as long as anything inside still uses the mount. */
static void place_unserve(Place *place) {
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

void places_begin(GVariant *about, int store, void (*before_index)(void)) {
    places = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, place_free);
    served = g_ptr_array_new_with_free_func((GDestroyNotify)server_free);
    fresh_folders = list_new();
    project = g_variant_ref(about);
    private_store = store;
    index_check = before_index;
    disarm_begin();
}

/* No event tells of a change in the user's own settings. */
static void settings_read_again(void) {
    g_autoptr(GList) all = g_hash_table_get_values(places);
    for (GList *link = all; link; link = link->next)
        if (((Place *)link->data)->kind <= PLACE_POINTER)
            ((Place *)link->data)->due_at = 0;
    users_own_due = true;
}

void places_trust_next(const char *folder) {
    g_autoptr(GList) all = g_hash_table_get_values(places);
    list_add(fresh_folders, folder);
    users_own_due = true;
    for (GList *link = all; link; link = link->next) {
        Place *place = link->data;
        place->is_new = place->is_new || (place->kind <= PLACE_POINTER && path_within(place->path, folder));
        place->due_at = 0;
    }
}

/* Whether what is at path now, at a place or on the way to it, can only be the host's. */
static bool path_is_trusted(const Place *place, const char *path) {
    return !commands_run || place->is_new || path_within_any(path, list_strv(fresh_folders));
}

/* The sandbox can make a git folder at a path that a setting names, and that must not take the other's place. */
static char *place_key(PlaceKind kind, const char *path) {
    return g_strconcat(path, kind == PLACE_HOOKS ? "/" : kind == PLACE_FILE ? "//" : "", NULL);
}

/* PLACE_GIT finds a pointer too. */
static Place *place_find(PlaceKind kind, const char *path) {
    g_autofree char *key = place_key(kind, path);
    return g_hash_table_lookup(places, key);
}

static Place *place_add(PlaceKind kind, const char *path, bool is_new) {
    Place *place = g_new(Place, 1);
    *place = (Place){kind, g_strdup(path), place_key(kind, path), .way = list_new(), .is_new = is_new, .exposed = true};
    g_hash_table_insert(places, place->key, place);
    return place;
}

/* The git folder at or above path, if any is. */
static Place *git_place_around(const char *path) {
    g_autofree char *folder = g_strdup(path);
    for (char *end = folder + strlen(folder); end && end > folder; end = strrchr(folder, '/')) {
        *end = '\0';
        Place *place = place_find(PLACE_GIT, folder);
        if (place && place->kind == PLACE_GIT)
            return place;
    }
    return NULL;
}

/* Whether a git folder there is guarded along with the one that it lies in. */
static bool path_is_in_git_folder(const char *path) {
    g_autofree char *parent = g_path_get_dirname(path);
    const Place *place = git_place_around(parent);
    const char *rest = place ? path + strlen(place->path) + 1 : "";
    return g_str_has_prefix(rest, "modules/") ||
           (g_str_has_prefix(rest, "worktrees/") && path_name(rest) == rest + strlen("worktrees/"));
}

static bool folder_has(int folder, const char *name) {
    return faccessat(folder, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool name_is_marker(const char *path) {
    return g_ascii_strcasecmp(path_name(path), ".git") == 0;
}

/* Git also takes a folder of any name for a repository, when it is run there. */
static bool folder_is_gits(const char *path, int folder) {
    if (name_is_marker(path))
        return true;
    if (path_is_in_git_folder(path))
        return false;
    return folder_has(folder, "HEAD") &&
           (folder_has(folder, "commondir") || (folder_has(folder, "objects") && folder_has(folder, "refs")));
}

static Place *place_moved_find(guint64 identity) {
    g_autoptr(GList) all = g_hash_table_get_values(places);
    for (GList *link = all; link; link = link->next) {
        Place *place = link->data;
        if (place->kind == PLACE_GIT && place->identity == identity)
            return place;
    }
    return NULL;
}

static void place_move(Place *place, const char *path) {
    private_move(private_store, place->path, path);
    g_hash_table_steal(places, place->key);
    string_set(&place->path, path);
    string_set(&place->key, path);
    string_set(&place->real, path);
    g_hash_table_replace(places, place->key, place);
    named_clear(&place->named);
    if (place->server)
        string_set(&server_mirror(place->server)->path, path);
    place->due_at = 0;
}

static void candidate_hear(const News *news, const char *path) {
    auto_fd int thing = path_open(path, O_PATH | O_NOFOLLOW);
    struct stat st;
    if (thing < 0 || fstat(thing, &st) < 0 || (S_ISDIR(st.st_mode) && !folder_is_gits(path, thing)))
        return;
    PlaceKind kind = S_ISDIR(st.st_mode) ? PLACE_GIT : PLACE_POINTER;
    guint64 identity = file_identity(thing, "");
    Place *place = place_find(PLACE_GIT, path);
    Place *moved = place && place->identity == identity ? NULL : place_moved_find(identity);
    if (moved) {
        place_move(moved, path);
        return;
    }
    if (!place || place->kind != kind) {
        g_hash_table_remove(places, path);
        place = place_add(kind, path, path_within_any(path, list_strv(fresh_folders)));
        place->moved_in = path_within_any(path, list_strv(news->arrivals));
    }
    place->due_at = 0;
}

static bool news_has_above(const News *news, const char *path, bool only_parent) {
    g_autofree char *folder = g_strdup(path);
    for (char *end; folder && (end = strrchr(folder, '/'));) {
        *end = '\0';
        if (g_hash_table_contains(news->folders, folder) || only_parent)
            return g_hash_table_contains(news->folders, folder);
    }
    return false;
}

static bool news_concerns(const News *news, const Place *place) {
    if (news->files && place->is_linked)
        return true;
    for (const char *const *folder = STRV(place->named.own, place->named.common); *folder; folder++)
        if (g_hash_table_contains(news->folders, *folder) ||
            (place->kind == PLACE_POINTER && news_has_above(news, *folder, false)))
            return true;
    if (place->kind <= PLACE_POINTER)
        return news_has_above(news, place->path, true);
    for (const char *const *step = list_strv(place->way); *step; step++)
        if (news_has_above(news, *step, false))
            return true;
    return place->real && g_hash_table_contains(news->folders, place->real);
}

static void folder_hear(const char *path) {
    g_autofree char *folder = g_strdup(path);
    for (char *end = folder + strlen(folder); end && end > folder; end = strrchr(folder, '/')) {
        *end = '\0';
        Place *found[] = {place_find(PLACE_GIT, folder), place_find(PLACE_HOOKS, folder)};
        for (size_t i = 0; i < G_N_ELEMENTS(found); i++)
            if (found[i])
                found[i]->due_at = 0;
    }
}

void places_hear(const News *news) {
    /* Sorted, so that a git folder is known before those that lie in it. */
    g_autoptr(GList) candidates = g_list_sort(g_hash_table_get_keys(news->candidates), (GCompareFunc)strcmp);
    for (GList *link = candidates; link; link = link->next)
        candidate_hear(news, link->data);
    g_autoptr(GList) folders = g_hash_table_get_keys(news->folders);
    for (GList *link = folders; link; link = link->next)
        folder_hear(link->data);
    g_autoptr(GList) all = folders ? g_hash_table_get_values(places) : NULL;
    for (GList *link = all; link; link = link->next)
        if (news_concerns(news, link->data))
            ((Place *)link->data)->due_at = 0;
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

/* The git folder at or above path, if it is one that can get a mount. A work tree or a shared folder that lies in a git
 * folder is no part of it. */
static const Place *mirrored_around(const char *path) {
    const Place *around = git_place_around(path);
    const Root *root = root_of(path);
    if (!around || !root || !name_takes_mount(around->path))
        return NULL;
    return path_within(around->path, root->path) && !work_tree_begins_between(around->path, path) ? around : NULL;
}

static bool place_takes_mount(const Place *place) {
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

/* It must lead, by its very words, to a git folder that is guarded, or that the sandbox can't write to. */
static bool pointer_is_sound(const char *marker) {
    g_autofree char *text = pointer_read(marker);
    g_autofree char *tree = g_path_get_dirname(marker);
    struct stat st;
    /* Git makes it empty, and so does uv, to keep git out of a folder. */
    if (!text)
        return stat(marker, &st) < 0 || st.st_size == 0;
    g_autofree char *given = g_path_is_absolute(text) ? g_strdup(text) : path_join(tree, text);
    g_autofree char *target = g_canonicalize_filename(text, tree);
    g_autofree char *real = realpath(given, NULL);
    const char *rest = text;
    while (g_str_has_prefix(rest, "../"))
        rest += strlen("../");
    if (!str_equal(real, target) || strstr(rest, "../") || g_str_has_suffix(rest, "/.."))
        return false;
    const Place *place = place_find(PLACE_GIT, target);
    return !path_is_writable(target) || (place && place->kind == PLACE_GIT) || path_is_in_git_folder(target);
}

static Disarm place_disarm(Place *place, DisarmMode mode) {
    g_autofree char *parent = g_path_get_dirname(place->real);
    bool folder = place->kind == PLACE_GIT || place->kind == PLACE_HOOKS;
    Disarm disarm = {mode, place->moved_in, private_store, folder ? place->real : parent, place->accepted};
    if (place->kind == PLACE_GIT) {
        disarm_git_folder(&disarm);
    } else if (place->kind == PLACE_HOOKS) {
        disarm_hooks(&disarm, "");
        disarm_hooks(&disarm, "_");
        for (const char *const *path = STRV("_", "_/h", "_/husky.sh"); *path; path++)
            disarm_file(&disarm, *path);
    } else if (place->kind == PLACE_FILE || mode == DISARM_TRUST || !pointer_is_sound(place->real)) {
        disarm_file(&disarm, path_name(place->real));
    }
    place->is_linked = disarm.linked;
    disarm.place = NULL;
    return disarm;
}

/* False if it is left armed for the moment. */
static bool place_secure(Place *place, bool at_once) {
    Disarm found = place_disarm(place, path_is_trusted(place, place->real) ? DISARM_TRUST : DISARM_CHECK);
    bool needs_mount = commands_run && !place->mounted && place_takes_mount(place) &&
                       (found.armed || (found.hosts && !place->was_seen_idle));
    if (needs_mount && place->patient_until == 0) {
        place->made_inside = false;
        place->wanted = true;
        place->patient_until = deadline_in(MOUNT_PATIENCE);
    }
    place->was_seen_idle = place->was_seen_idle || (!commands_run && place->made_inside);
    if (found.unsure)
        place->due_at = deadline_in(SECOND_LOOK);
    if (!found.armed)
        return true;
    if (needs_mount && place->kind != PLACE_FILE && !at_once && !deadline_passed(place->patient_until)) {
        place->due_at = place->patient_until;
        return false;
    }
    place_disarm(place, DISARM_ACT);
    touched = true;
    Mirror *mirror = place->server ? server_mirror(place->server) : NULL;
    if (mirror && mirror->private < 0)
        mirror->private = private_open(private_store, mirror->path, false);
    return true;
}

static bool path_is_gits_own(const Place *around, const char *path) {
    const char *rest = around ? path + strlen(around->path) : "";
    return *rest && git_file_kind(rest + 1) != GIT_PRIVATE;
}

/* Git's own files are guarded along with their folder. */
static bool path_needs_own_guard(const char *path) {
    return path_is_writable(path) && !name_is_marker(path) && !path_is_gits_own(mirrored_around(path), path);
}

/* Whether the mount over a git folder keeps running commands from path. */
static bool path_is_shielded(const char *path) {
    const Place *around = commands_run ? mirrored_around(path) : NULL;
    bool shields = around && !around->exposed && !path_is_gits_own(around, path);
    auto_fd int folder = shields ? path_open(around->path, O_PATH | O_NOFOLLOW) : -1;
    return folder >= 0 && file_identity(folder, "") == around->identity;
}

static bool way_needs_guard(const char *path, const char *guarded_end) {
    g_autoptr(GPtrArray) links = list_new();
    g_autofree char *end = path_trace_for_writing(path, links);
    for (const char *const *link = list_strv(links); *link; link++)
        if (path_needs_own_guard(*link))
            return true;
    return end && !str_equal(end, guarded_end) && path_needs_own_guard(end);
}

/* Whether the hook leads to target, in a folder that no running command can write to. */
static bool hook_is_hosts(const char *hook, const char *target) {
    g_autofree char *folder = g_path_get_dirname(hook);
    g_autoptr(GList) all = g_hash_table_get_values(places);
    for (GList *link = all; link; link = link->next) {
        const Place *place = link->data;
        if (!place->server || place->exposed || !path_within(folder, place->real))
            continue;
        /* Read through the folder that is mounted, since the sandbox can swap another in at its path. */
        g_autofree char *found =
            hook_target(server_mirror(place->server)->host, hook + strlen(place->real) + 1, folder);
        if (str_equal(found, target))
            return true;
    }
    return !path_is_writable(hook);
}

/* With is_new, the host has only just shared what names them. With is_known, that was there before. In a work tree that
 * has only just appeared or been pointed elsewhere, neither holds, and the named files may be the sandbox's. */
static void named_add(const Named *named, bool is_new, bool is_known, bool moved_in) {
    /* Any git folder's own hooks are disarmed along with it. */
    g_autofree char *own_hooks =
        named->common && git_place_around(named->common) ? path_join(named->common, "hooks") : NULL;
    for (const char *const *path = list_strv(named->hooks); *path; path++)
        if (!place_find(PLACE_HOOKS, *path) && way_needs_guard(*path, own_hooks))
            place_add(PLACE_HOOKS, *path, is_new || is_known)->moved_in = moved_in;
    for (const char *const *path = list_strv(named->files); *path; path++) {
        if (place_find(PLACE_FILE, *path) || !way_needs_guard(*path, NULL))
            continue;
        Place *place = place_add(PLACE_FILE, *path, is_new);
        const char *hook = g_hash_table_lookup(named->links, *path);
        place->is_late = is_known && (!hook || hook_is_hosts(hook, *path));
        place->moved_in = moved_in;
    }
}

/* What the sandbox has written names nothing, or it could have its own work taken for the host's hooks. */
static GString *hosts_read(const char *path) {
    auto_fd int file = open(path, O_PATH | O_CLOEXEC);
    g_autoptr(GString) text = file < 0 ? NULL : file_read(AT_FDCWD, fd_path(file).text, CONFIG_LIMIT);
    g_autoptr(GMutexLocker) locked = watch_lock();
    return text && !written_inside(file_identity(file, "")) ? g_steal_pointer(&text) : NULL;
}

static void place_follow(Place *place) {
    g_autoptr(GVariant) git = dict_child(project, "git");
    g_autofree char *earlier = g_strdup(place->named.own);
    named_clear(&place->named);
    place->named = named_find(place->path, git, dict_string(project, "home"), hosts_read);
    bool is_known = earlier && str_equal(earlier, place->named.own);
    named_add(&place->named, !commands_run || place->is_new, is_known, place->moved_in);
}

/* The user's git obeys the user's settings everywhere. A repository brings them along with its own. */
static void users_own_follow(void) {
    g_autoptr(GVariant) git = dict_child(project, "git");
    const char *top = dict_has(git, "top") ? dict_string(git, "top") : dict_string(project, "workspace");
    g_autofree char *marker = path_join(top, ".git");
    users_own_due = false;
    named_clear(&users_own);
    if (place_find(PLACE_GIT, marker))
        return;
    users_own = named_by_user(top, git, dict_string(project, "home"), hosts_read);
    named_add(&users_own, !commands_run, true, false);
}

/* No mount holds a link in place, and one of the sandbox's own could lead to any program of the host. */
static void way_secure(Place *place) {
    g_ptr_array_set_size(place->way, 0);
    g_autofree char *end = path_trace_for_writing(place->path, place->way);
    for (const char *const *link = list_strv(place->way); *link; link++) {
        g_autofree char *parent = g_path_get_dirname(*link);
        DisarmMode mode = path_is_trusted(place, *link) ? DISARM_TRUST : DISARM_ACT;
        Disarm disarm = {mode, place->moved_in, private_store, parent};
        if (path_needs_own_guard(*link) && (mode == DISARM_TRUST || !path_is_shielded(*link)))
            disarm_way(&disarm, path_name(*link), place->is_late);
        touched = touched || disarm.armed;
        /* The links behind it are no longer on the way. Its removal brings another look. */
        if (disarm.armed)
            break;
    }
    if (end)
        list_add(place->way, end);
}

static void place_accept(Place *place) {
    g_autoptr(GMutexLocker) locked = watch_lock();
    place->accepted = place->identity;
    written_accept(place->identity);
}

/* Finds what is at its path now. False if nothing is, of its kind. */
static bool place_locate(Place *place) {
    g_autofree char *real = place->kind > PLACE_POINTER ? realpath(place->path, NULL) : NULL;
    auto_fd int thing = path_open(real ? real : place->path, O_PATH | O_NOFOLLOW);
    struct stat st;
    bool folder = place->kind == PLACE_GIT || place->kind == PLACE_HOOKS;
    bool present = thing >= 0 && fstat(thing, &st) == 0 && S_ISDIR(st.st_mode) == folder;
    /* A link that leads nowhere is only a part of the way. */
    present = present && (place->kind != PLACE_FILE || !S_ISLNK(st.st_mode));
    guint64 identity = present ? file_identity(thing, "") : 0;
    string_set(&place->real, !present ? NULL : real ? real : place->path);
    if (identity != place->identity) {
        place_unserve(place);
        place->identity = identity;
        place->inode = present ? st.st_ino : 0;
        place->patient_until = 0;
        bool trusted = path_is_trusted(place, present ? place->real : place->path);
        if (place->is_late && present && !trusted)
            place_accept(place);
        place->made_inside = !trusted && !place->is_late;
        named_clear(&place->named);
    }
    return present && (place->kind != PLACE_GIT || place->mounted || folder_is_gits(place->path, thing));
}

static bool place_needs_securing(const Place *place) {
    if (!place->exposed || !path_is_writable(place->real))
        return false;
    return place->kind <= PLACE_POINTER || path_is_trusted(place, place->real) || !path_is_shielded(place->real);
}

static void place_look(Place *place, bool at_once) {
    place->due_at = DEADLINE_NEVER;
    if (place->kind > PLACE_POINTER)
        way_secure(place);
    bool present = place_locate(place);
    if (!present && place->kind <= PLACE_POINTER) {
        g_hash_table_remove(places, place->path);
        return;
    }
    bool secure = !present || !place_needs_securing(place) || place_secure(place, at_once);
    if (present && secure && place->kind <= PLACE_POINTER)
        place_follow(place);
    place->is_new = place->is_late = false;
    place->moved_in = place->moved_in && !secure;
}

gint64 places_tend(bool at_once) {
    gint64 next = DEADLINE_NEVER;
    if (users_own_due)
        users_own_follow();
    /* The first round can name further places. */
    for (int round = 0; round < 2; round++) {
        g_autoptr(GList) all = g_hash_table_get_values(places);
        for (GList *link = all; link; link = link->next) {
            Place *place = link->data;
            if (place->due_at != DEADLINE_NEVER && ((at_once && round == 0) || deadline_passed(place->due_at)))
                place_look(place, at_once);
        }
    }
    g_ptr_array_set_size(fresh_folders, 0);
    g_autoptr(GList) all = g_hash_table_get_values(places);
    for (GList *link = all; link; link = link->next)
        next = MIN(next, ((Place *)link->data)->due_at);
    return next;
}

static bool named_has(const Named *named, const Place *place) {
    return named->files && list_has(place->kind == PLACE_HOOKS ? named->hooks : named->files, place->path);
}

static bool place_is_named(const Place *place, const GList *all) {
    for (; all; all = all->next)
        if (named_has(&((const Place *)all->data)->named, place))
            return true;
    return named_has(&users_own, place);
}

bool places_are_all_named(void) {
    settings_read_again();
    places_tend(true);
    g_autoptr(GList) all = g_hash_table_get_values(places);
    for (GList *link = all; link; link = link->next)
        if (((Place *)link->data)->kind > PLACE_POINTER && !place_is_named(link->data, all))
            return false;
    return true;
}

void places_set_busy(bool busy) {
    g_autoptr(GList) all = g_hash_table_get_values(places);
    commands_run = busy;
    for (GList *link = all; !busy && link; link = link->next) {
        Place *place = link->data;
        place->exposed = !place->mounted || place->is_linked;
    }
}

bool places_take_touched(void) {
    bool was = touched;
    touched = false;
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

bool places_want_covers(void) {
    g_autoptr(GList) all = g_hash_table_get_values(places);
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
    g_autoptr(GList) all = named ? NULL : g_hash_table_get_values(places);
    for (GList *link = all; link; link = link->next) {
        Place *place = link->data;
        if (place->kind == PLACE_HOOKS && str_equal(place->real, real))
            return place;
    }
    return named;
}

/* A mirror puts a new mount in the place of each root below it, which must be watched anew. A watch on a mirror itself
 * would have us wait for our own answer. */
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

void places_add_covers(GPtrArray *covers, bool all) {
    g_autoptr(GList) keys = g_list_sort(g_hash_table_get_keys(places), (GCompareFunc)strcmp);
    unsigned count = served->len;
    for (GList *link = keys; link; link = link->next) {
        Place *place = g_hash_table_lookup(places, link->data);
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

void places_serve(const char *path, int fuse) {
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
void places_confirm(const char *path) {
    g_autoptr(GList) all = g_hash_table_get_values(places);
    for (GList *link = all; link; link = link->next) {
        Place *place = link->data;
        if (!str_equal(place->real, path) || (!place->server && place->kind != PLACE_FILE))
            continue;
        place->mounted = true;
        place->exposed = commands_run || place->is_linked;
        place->due_at = place->due_at == DEADLINE_NEVER ? place->due_at : 0;
    }
}

void places_release(const char *folder, GPtrArray *covers) {
    g_autoptr(GList) all = g_hash_table_get_values(places);
    for (GList *link = all; link; link = link->next) {
        Place *place = link->data;
        if (!place->mounted || !path_within(place->real, folder))
            continue;
        cover_add(covers, COVER_NONE, place->real, place->inode);
        place_disarm(place, place->exposed ? DISARM_ACT : DISARM_TRUST);
        place->exposed = true;
        place->mounted = false;
    }
}

void places_prepare(GArray *fds) {
    for (unsigned i = 0; i < served->len; i++) {
        struct pollfd entry = {server_fd(served->pdata[i]), POLLIN};
        g_array_append_val(fds, entry);
    }
}

static void server_end(unsigned index) {
    g_autoptr(GList) all = g_hash_table_get_values(places);
    for (GList *link = all; link; link = link->next)
        if (((Place *)link->data)->server == served->pdata[index])
            place_unserve(link->data);
    g_ptr_array_remove_index(served, index);
}

void places_dispatch(const struct pollfd *fds, unsigned count) {
    for (unsigned i = count; i-- > 0;)
        if (fds[i].revents && !server_step(served->pdata[i]))
            server_end(i);
}
