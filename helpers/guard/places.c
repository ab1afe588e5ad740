#include "helpers/guard/places.h"

#include "common/base/path.h"
#include "common/system/trace.h"
#include "common/trees/folder.h"
#include "common/trees/git-config.h"
#include "common/trees/hiding.h"
#include "common/trees/private.h"
#include "common/trees/risk.h"
#include "helpers/guard/disarm.h"
#include "helpers/guard/git-names.h"
#include "helpers/guard/roots.h"
#include "helpers/guard/written.h"

/* With its mount first, the sandbox never sees its own hook or setting missing. */
#define MOUNT_PATIENCE (100 * MSEC)
#define SECOND_LOOK (100 * MSEC)

static GPtrArray *fresh_folders; /* shared since the last look, so all in them is the host's */
static GVariant *project;
static Named users_own; /* while the project has no repository */
static bool users_own_due;
static int private_store = -1;
static bool commands_run;
static bool touched;
static bool read_in_doubt; /* hosts_read() has given settings that may be the sandbox's */

void places_begin(GVariant *about, int store) {
    fresh_folders = list_new();
    project = g_variant_ref(about);
    private_store = store;
    disarm_begin();
}

/* No event tells of a change in the user's own settings. */
static void settings_read_again(void) {
    g_autoptr(GList) all = place_list();
    for (GList *link = all; link; link = link->next)
        if (((Place *)link->data)->kind <= PLACE_POINTER)
            ((Place *)link->data)->due_at = 0;
    users_own_due = true;
}

void places_trust_next(const char *folder) {
    g_autoptr(GList) all = place_list();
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
    g_autoptr(GList) all = place_list();
    for (GList *link = all; link; link = link->next) {
        Place *place = link->data;
        if (place->kind == PLACE_GIT && place->identity == identity)
            return place;
    }
    return NULL;
}

static void place_move(Place *place, const char *path) {
    private_move(private_store, place->path, path);
    g_hash_table_steal(place_table(), place->key);
    string_set(&place->path, path);
    string_set(&place->key, path);
    string_set(&place->real, path);
    g_hash_table_replace(place_table(), place->key, place);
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
        g_hash_table_remove(place_table(), path);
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
    g_autoptr(GList) all = folders ? place_list() : NULL;
    for (GList *link = all; link; link = link->next) {
        Place *place = link->data;
        if (news_concerns(news, place))
            place->due_at = 0;
        place->links_due = place->links_due || (news->files && place->due_at == 0);
    }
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

static Disarm place_disarm(Place *place, DisarmMode mode, bool at_once) {
    g_autofree char *parent = g_path_get_dirname(place->real);
    bool folder = place->kind == PLACE_GIT || place->kind == PLACE_HOOKS;
    Disarm disarm = {mode, place->moved_in, private_store, folder ? place->real : parent, place->accepted, !at_once};
    if (mode == DISARM_RENEW)
        disarm.mounted = server_mirror(place->server)->host;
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
    Disarm found = place_disarm(place, path_is_trusted(place, place->real) ? DISARM_TRUST : DISARM_CHECK, at_once);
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
    place_disarm(place, DISARM_ACT, at_once);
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

/* Whether the hook leads to target, in a folder that the host has just named, or that no running command can write to.
 */
static bool hook_is_hosts(const char *hook, const char *target) {
    g_autofree char *folder = g_path_get_dirname(hook);
    g_autoptr(GList) all = place_list();
    for (GList *link = all; link; link = link->next) {
        const Place *place = link->data;
        g_autofree char *named = place->kind == PLACE_HOOKS && place->is_new ? realpath(place->path, NULL) : NULL;
        if (named && path_within(folder, named))
            return true;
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

static bool hook_will_be_disarmed(const char *hook, bool moved_in) {
    g_autofree char *folder = g_path_get_dirname(hook);
    Disarm disarm = {DISARM_CHECK, moved_in, private_store, folder};
    disarm_file(&disarm, path_name(hook));
    return disarm.armed;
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
        const char *hook = g_hash_table_lookup(named->links, *path);
        bool by_host = !hook || is_new || hook_is_hosts(hook, *path);
        if (!by_host && hook_will_be_disarmed(hook, moved_in))
            continue;
        Place *place = place_add(PLACE_FILE, *path, is_new);
        place->is_late = is_known && by_host;
        place->moved_in = moved_in;
    }
}

/* The git folder that has path as its settings, if running commands can write to that. */
static const Place *config_exposed_in(const char *path) {
    if (!commands_run || strstr(path, "/../") || git_file_kind(path_name(path)) != GIT_CONFIG ||
        !path_is_writable(path))
        return NULL;
    const Place *around = git_place_around(path);
    return around && around->exposed && !str_equal(around->path, path) ? around : NULL;
}

/* What the sandbox has written names nothing, or it could have its own work taken for the host's hooks. */
static GString *hosts_read(const char *path) {
    auto_fd int file = open(path, O_PATH | O_CLOEXEC);
    g_autoptr(GString) text = file < 0 ? NULL : file_read(AT_FDCWD, fd_path(file).text, CONFIG_LIMIT);
    const Place *exposed = text ? config_exposed_in(path) : NULL;
    if (exposed && disarm_sees_writer(file))
        return NULL;
    /* It may have been swapped in since its folder was disarmed. */
    if (exposed && !disarm_vouches_for_config(exposed->path, path + strlen(exposed->path) + 1, file, text))
        read_in_doubt = true;
    g_autoptr(GMutexLocker) locked = watch_lock();
    return text && !written_inside(file_identity(file, "")) ? g_steal_pointer(&text) : NULL;
}

static void place_follow(Place *place) {
    g_autoptr(GVariant) git = dict_child(project, "git");
    g_auto(Named) earlier = place->named;
    read_in_doubt = false;
    place->named = named_find(place->path, git, dict_string(project, "home"), hosts_read);
    bool is_known =
        !read_in_doubt && str_equal(earlier.own, place->named.own) && str_equal(earlier.common, place->named.common);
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

/* No mount guards the other name of a file that the host has hard-linked since. */
static void place_recount_links(Place *place) {
    Disarm found = place_disarm(place, place->server ? DISARM_RENEW : DISARM_CHECK, false);
    place->exposed = found.linked || (place->server && found.armed);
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
        g_hash_table_remove(place_table(), place->path);
        return;
    }
    if (present && place->links_due && !place->exposed)
        place_recount_links(place);
    bool secure = !present || !place_needs_securing(place) || place_secure(place, at_once);
    if (present && secure && place->kind <= PLACE_POINTER)
        place_follow(place);
    place->is_new = place->is_late = place->links_due = false;
    place->moved_in = place->moved_in && !secure;
}

gint64 places_tend(bool at_once) {
    gint64 next = DEADLINE_NEVER;
    if (users_own_due)
        users_own_follow();
    /* The first round can name further places. */
    for (int round = 0; round < 2; round++) {
        g_autoptr(GList) all = place_list();
        for (GList *link = all; link; link = link->next) {
            Place *place = link->data;
            if (place->due_at != DEADLINE_NEVER && ((at_once && round == 0) || deadline_passed(place->due_at)))
                place_look(place, at_once);
        }
    }
    g_ptr_array_set_size(fresh_folders, 0);
    g_autoptr(GList) all = place_list();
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
    g_autoptr(GList) all = place_list();
    for (GList *link = all; link; link = link->next)
        if (((Place *)link->data)->kind > PLACE_POINTER && !place_is_named(link->data, all))
            return false;
    return true;
}

void places_set_busy(bool busy) {
    g_autoptr(GList) all = place_list();
    commands_run = busy;
    for (GList *link = all; !busy && link; link = link->next) {
        Place *place = link->data;
        place->exposed = !place->mounted || place->is_linked;
    }
}

bool places_take_touched(void) {
    bool was = touched;
    touched = false;
    return was;
}

void place_look_last(Place *place) {
    DisarmMode shielded = place->server ? DISARM_RENEW : DISARM_TRUST;
    place_disarm(place, place->exposed ? DISARM_ACT : shielded, true);
}
