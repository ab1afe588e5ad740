#include "helpers/guard/disarm.h"

#include "common/trees/folder.h"
#include "common/trees/git-config.h"
#include "common/trees/git-settings.h"
#include "common/trees/hiding.h"
#include "common/trees/named.h"
#include "common/trees/private.h"
#include "helpers/guard/git-names.h"
#include "helpers/guard/watch.h"
#include "helpers/guard/written.h"

#define KEPT_ENDING ".disarmed"
#define WRITER_PATIENCE (1 * SECONDS)
#define HELD_LIMIT ((off_t)256 << 20)
#define FILTERED_FILES                                                                                                 \
    STRV("commondir", "rebase-merge/git-rebase-todo", "rebase-merge/strategy", "rebase-apply/apply-opt",               \
         "sequencer/opts", "sequencer/todo")
/* Through a link, these could be anywhere. */
#define GUARDED_FOLDERS STRV("hooks", "info", "modules", "worktrees", "rebase-merge", "rebase-apply", "sequencer")

/* What is known to be the host's. */
static struct {
    GHashTable *files;    /* identities */
    GHashTable *contents; /* of hooks and the like, by contents_name(): a checkout or an undo may write those again */
    GHashTable *settings; /* by setting_name() */
    GHashTable *doubted;  /* a deadline for each file that somebody had open for writing at the last look */
} trust;

void disarm_begin(void) {
    trust.files = g_hash_table_new(NULL, NULL);
    trust.contents = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    trust.settings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    trust.doubted = g_hash_table_new_full(NULL, NULL, NULL, g_free);
}

unsigned disarm_count_trusted(void) {
    return g_hash_table_size(trust.files) + g_hash_table_size(trust.contents) + g_hash_table_size(trust.settings);
}

static int thing_open(Disarm *disarm, const char *path, struct stat *st) {
    g_autofree char *whole = path_join(disarm->place, path);
    auto_fd int thing = disarm->mode == DISARM_RENEW ? tree_open(disarm->mounted, path, O_PATH | O_NOFOLLOW)
                                                     : path_open(whole, O_PATH | O_NOFOLLOW);
    if (thing < 0 || fstat(thing, st) < 0)
        return -1;
    if (S_ISREG(st->st_mode)) {
        g_autofree char *folder = g_path_get_dirname(whole);
        g_autoptr(GMutexLocker) locked = watch_lock();
        /* The sandbox can make a file of the user's unreadable for just this moment. */
        if (!watch_file(thing, folder) && st->st_uid == getuid())
            disarm->unsure = true;
        /* Counted after the watch is set, so that no new link falls between the two. */
        disarm->linked = fstat(thing, st) < 0 || st->st_nlink > 1 || disarm->linked;
    }
    return fd_steal(&thing);
}

static bool identity_is_written(guint64 identity) {
    g_autoptr(GMutexLocker) locked = watch_lock();
    return written_inside(identity);
}

static bool thing_has_writer(int thing, const struct stat *st) {
    auto_fd int file = S_ISREG(st->st_mode) && st->st_uid == getuid()
                           ? open(fd_path(thing).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC)
                           : -1;
    return file >= 0 && file_has_writer(file);
}

bool disarm_sees_writer(int file) {
    struct stat st;
    return fstat(file, &st) < 0 || thing_has_writer(file, &st);
}

static GString *thing_read(int thing) {
    return file_read(AT_FDCWD, fd_path(thing).text, CONFIG_LIMIT);
}

/* NULL for settings, whose paths mean something else in another repository, and for what a mirror lets through. */
static char *contents_name(const char *path, int thing, const struct stat *st) {
    char target[PATH_MAX] = "";
    if (git_file_kind(path) != GIT_PRIVATE)
        return NULL;
    if (S_ISLNK(st->st_mode) && readlinkat(thing, "", target, sizeof target - 1) > 0)
        return g_strv_contains(git_hook_names, path_name(path)) ? g_strconcat(path_name(path), "/link/", target, NULL)
                                                                : NULL;
    g_autoptr(GString) text = thing_read(thing);
    g_autofree char *hash =
        text ? g_compute_checksum_for_data(G_CHECKSUM_SHA256, (guchar *)text->str, text->len) : NULL;
    return hash ? g_strconcat(path_name(path), "/file/", hash, NULL) : NULL;
}

static bool thing_is_known(const Disarm *disarm, int thing, const struct stat *st, guint64 identity) {
    bool is_new = !g_hash_table_contains(trust.files, GSIZE_TO_POINTER(identity));
    bool accepts = disarm->mode == DISARM_TRUST || (disarm->mode == DISARM_RENEW && is_new);
    g_autoptr(GMutexLocker) locked = watch_lock();
    if (accepts)
        written_accept(identity);
    if (written_inside(identity))
        return false;
    return accepts || !is_new || (disarm->moved_in && predates_commands(st)) ||
           made_outside(thing, root_of(disarm->place));
}

static bool thing_is_hosts(Disarm *disarm, const char *path, int thing, const struct stat *st) {
    guint64 identity = file_identity(thing, "");
    void *key = GSIZE_TO_POINTER(identity);
    /* Read first, so that what follows vouches for these very contents. */
    g_autofree char *contents = contents_name(path, thing, st);
    /* A write is reported only when the file is closed. Whoever keeps it open for long is not the host's git. */
    if (disarm->mode >= DISARM_CHECK && thing_has_writer(thing, st)) {
        const gint64 *deadline = g_hash_table_lookup(trust.doubted, key);
        bool waits = !deadline || (disarm->patient && !deadline_passed(*deadline));
        if (!deadline)
            g_hash_table_insert(trust.doubted, key, g_memdup2(&(gint64){deadline_in(WRITER_PATIENCE)}, sizeof(gint64)));
        disarm->unsure = disarm->unsure || waits;
        return waits;
    }
    g_hash_table_remove(trust.doubted, key);
    if (identity == disarm->accepted && !identity_is_written(identity))
        return disarm->hosts = true;
    if (!thing_is_known(disarm, thing, st, identity))
        return contents && g_hash_table_contains(trust.contents, contents);
    g_hash_table_add(trust.files, key);
    if (contents)
        g_hash_table_add(trust.contents, g_steal_pointer(&contents));
    disarm->hosts = true;
    return true;
}

/* For changing what is in it, which the sandbox may have tried to prevent. */
static int parent_unlock(const Disarm *disarm, const char *path) {
    g_autofree char *whole = path_join(disarm->place, path);
    int folder = path_open_parent(whole);
    struct stat st;
    if (folder >= 0 && fstat(folder, &st) == 0 && (st.st_mode & S_IRWXU) != S_IRWXU)
        chmod(fd_path(folder).text, st.st_mode | S_IRWXU);
    return folder;
}

/* What the sandbox isn't known to have written may be the user's after all, so that stays under a harmless name. */
static void thing_hold(const Disarm *disarm, const char *path, int thing, const struct stat *st) {
    g_autofree char *kept = g_strconcat(path_name(path), KEPT_ENDING, NULL);
    auto_fd int folder = parent_unlock(disarm, path);
    if (renameat2(folder, path_name(path), folder, kept, RENAME_NOREPLACE) < 0) {
        g_free(kept);
        kept = g_strdup_printf("%s" KEPT_ENDING "-%08x", path_name(path), g_random_int());
        if (renameat(folder, path_name(path), folder, kept) < 0)
            unlinkat(folder, path_name(path), 0);
    }
    if (S_ISREG(st->st_mode) && !(st->st_mode & S_IRUSR))
        chmod(fd_path(thing).text, (st->st_mode & ACCESSPERMS) | S_IRUSR);
    auto_fd int private = private_open(disarm->store, disarm->place, true);
    auto_fd int target = private_parent(private, PRIVATE_FILES, path, true);
    bool copied =
        target >= 0 && st->st_size <= HELD_LIMIT && file_copy(folder, kept, target, path_name(path), ACCESSPERMS);
    if (copied && identity_is_written(file_identity(thing, "")))
        unlinkat(folder, kept, 0);
}

/* The open file, if it is there, is not the host's, and is to be dealt with by the caller. Anything but a file is dealt
 * with here. */
static int suspect_open(Disarm *disarm, const char *path, struct stat *st) {
    auto_fd int thing = thing_open(disarm, path, st);
    if (thing < 0 || S_ISDIR(st->st_mode) || thing_is_hosts(disarm, path, thing, st))
        return -1;
    if (S_ISREG(st->st_mode))
        return fd_steal(&thing);
    disarm->armed = true;
    if (disarm->mode == DISARM_ACT)
        thing_hold(disarm, path, thing, st);
    return -1;
}

void disarm_file(Disarm *disarm, const char *path) {
    struct stat st;
    auto_fd int file = suspect_open(disarm, path, &st);
    disarm->armed = disarm->armed || file >= 0;
    if (file >= 0 && disarm->mode == DISARM_ACT)
        thing_hold(disarm, path, file, &st);
}

/* Its identity counts for nothing: the sandbox can move a link of the host's, such as one to a shell, anywhere. */
void disarm_way(Disarm *disarm, const char *name, bool accept) {
    struct stat st;
    auto_fd int link = thing_open(disarm, name, &st);
    char target[PATH_MAX] = "";
    if (link < 0 || readlinkat(link, "", target, sizeof target - 1) < 0)
        return;
    g_autofree char *contents = g_strconcat(name, "/way/", target, NULL);
    g_autofree char *only_here = g_strjoin("\n", disarm->place, contents, NULL);
    if (g_hash_table_contains(trust.contents, only_here))
        return;
    if (disarm->mode == DISARM_TRUST || (disarm->moved_in && predates_commands(&st))) {
        g_hash_table_add(trust.contents, g_steal_pointer(&contents));
    } else if (accept) {
        g_hash_table_add(trust.contents, g_steal_pointer(&only_here));
    } else if (!g_hash_table_contains(trust.contents, contents)) {
        disarm->armed = true;
        thing_hold(disarm, name, link, &st);
    }
}

void disarm_hooks(Disarm *disarm, const char *folder) {
    for (const char *const *name = git_hook_names; *name; name++) {
        g_autofree char *path = path_join(folder, *name);
        disarm_file(disarm, path);
    }
}

static void filtered_disarm(Disarm *disarm, const char *path) {
    struct stat st;
    auto_fd int file = suspect_open(disarm, path, &st);
    g_autoptr(GString) text = file < 0 ? NULL : thing_read(file);
    g_autoptr(GString) harmless = text ? git_filter(path, text) : NULL;
    if (file < 0 || (harmless && g_string_equal(harmless, text)))
        return;
    disarm->armed = true;
    if (disarm->mode != DISARM_ACT)
        return;
    thing_hold(disarm, path, file, &st);
    auto_fd int folder = harmless ? parent_unlock(disarm, path) : -1;
    if (folder >= 0)
        file_put(folder, path_name(path), harmless, 0644);
}

static char *setting_name(const Disarm *disarm, const char *path, const ConfigEntry *entry) {
    return g_strjoin("\n", disarm->place, path, entry->key, entry->value, NULL);
}

static void settings_trust(Disarm *disarm, const char *path) {
    struct stat st;
    auto_fd int file = thing_open(disarm, path, &st);
    bool trusted = file >= 0 && g_hash_table_contains(trust.files, GSIZE_TO_POINTER(file_identity(file, "")));
    g_autoptr(GString) text = trusted ? thing_read(file) : NULL;
    g_autoptr(GPtrArray) entries = text ? config_parse(text) : NULL;
    /* Checked again after the reading, in case the sandbox has written to it in between. */
    if (!entries ||
        (disarm->mode != DISARM_TRUST && (thing_has_writer(file, &st) || identity_is_written(file_identity(file, "")))))
        return;
    for (unsigned i = 0; i < entries->len; i++)
        g_hash_table_add(trust.settings, setting_name(disarm, path, entries->pdata[i]));
}

/* Writes the entries that the host may have to kept, and the keys of the others to risky. */
static void settings_sort(const Disarm *disarm, const char *path, GPtrArray *entries, GString *kept, GPtrArray *risky) {
    g_autofree char *file = path_join(disarm->place, path);
    for (unsigned i = 0; i < entries->len; i++) {
        const ConfigEntry *entry = entries->pdata[i];
        g_autofree char *name = setting_name(disarm, path, entry);
        if (setting_is_safe(file, entry->key, entry->value) || g_hash_table_contains(trust.settings, name))
            config_append(kept, entry);
        else if (risky->len < CONFIG_CHANGES_LIMIT)
            list_add_unique(risky, entry->key);
    }
}

bool disarm_vouches_for_config(const char *place, const char *path, int file, const GString *text) {
    g_autoptr(GPtrArray) entries = config_parse(text);
    g_autoptr(GString) kept = g_string_new(NULL);
    g_autoptr(GPtrArray) risky = list_new();
    if (entries)
        settings_sort(&(Disarm){.place = place}, path, entries, kept, risky);
    g_autoptr(GMutexLocker) locked = watch_lock();
    return (entries && risky->len == 0) || made_outside(file, root_of(place));
}

static void settings_hold(const Disarm *disarm, const char *path, GPtrArray *entries, GPtrArray *risky) {
    auto_fd int private = private_open(disarm->store, disarm->place, true);
    g_autoptr(GVariant) earlier = private_overrides(private, path);
    g_auto(GVariantDict) overrides = G_VARIANT_DICT_INIT(earlier);
    for (const char *const *key = list_strv(risky); *key; key++) {
        g_autoptr(GPtrArray) values = config_values(entries, *key);
        if (g_utf8_validate(*key, -1, NULL))
            g_variant_dict_insert_value(&overrides, *key, value_bytes_list(list_strv(values)));
    }
    g_autoptr(GVariant) all = g_variant_ref_sink(g_variant_dict_end(&overrides));
    private_set_overrides(private, path, all);
}

static void config_disarm(Disarm *disarm, const char *path) {
    struct stat st;
    auto_fd int file = suspect_open(disarm, path, &st);
    if (file < 0) {
        settings_trust(disarm, path);
        return;
    }
    g_autoptr(GString) text = thing_read(file);
    g_autoptr(GPtrArray) entries = text ? config_parse(text) : NULL;
    g_autoptr(GString) kept = g_string_new(NULL);
    g_autoptr(GPtrArray) risky = list_new();
    if (entries)
        settings_sort(disarm, path, entries, kept, risky);
    if (entries ? risky->len == 0 : text && strlen(text->str) == text->len && !strchr(text->str, '['))
        return;
    disarm->armed = true;
    if (disarm->mode != DISARM_ACT)
        return;
    auto_fd int folder = parent_unlock(disarm, path);
    g_autofree char *copy = g_strconcat(path_name(path), KEPT_ENDING, NULL);
    if (entries && !identity_is_written(file_identity(file, "")))
        file_put(folder, copy, text, 0600);
    if (entries && file_put(folder, path_name(path), kept, st.st_mode & 0664))
        settings_hold(disarm, path, entries, risky);
    else
        thing_hold(disarm, path, file, &st);
}

static void names_disarm(Disarm *disarm, const char *folder, const char *const *names,
                         void (*method)(Disarm *, const char *)) {
    for (; *names; names++) {
        g_autofree char *path = path_join(folder, *names);
        method(disarm, path);
    }
}

static void link_disarm(Disarm *disarm, const char *path) {
    struct stat st;
    auto_fd int file = suspect_open(disarm, path, &st);
}

/* Git opens these by name, so they count even in a folder that can't be listed. */
static void folder_disarm(Disarm *disarm, const char *folder) {
    g_autofree char *hooks = path_join(folder, "hooks");
    names_disarm(disarm, folder, GUARDED_FOLDERS, link_disarm);
    names_disarm(disarm, folder, STRV("config", "config.worktree"), config_disarm);
    names_disarm(disarm, folder, FILTERED_FILES, filtered_disarm);
    names_disarm(disarm, folder, STRV("info/attributes"), disarm_file);
    disarm_hooks(disarm, hooks);
}

/* Below these, any folder can be a submodule's or a worktree's. */
static void nested_disarm(Disarm *disarm, const char *folder, GQueue *next) {
    g_autofree char *whole = path_join(disarm->place, folder);
    g_autoptr(GPtrArray) entries = NULL;
    auto_fd int fd = path_open_folder(whole, &entries);
    if (fd >= 0 && (faccessat(fd, "HEAD", F_OK, AT_SYMLINK_NOFOLLOW) == 0 ||
                    faccessat(fd, "objects", F_OK, AT_SYMLINK_NOFOLLOW) == 0))
        folder_disarm(disarm, folder);
    for (unsigned i = 0; fd >= 0 && i < entries->len; i++) {
        const FolderEntry *entry = entries->pdata[i];
        g_autofree char *path = path_join(folder, entry->name);
        if (entry->type == DT_LNK)
            link_disarm(disarm, path);
        if (entry->type == DT_DIR)
            g_queue_push_tail(next, g_steal_pointer(&path));
    }
}

void disarm_git_folder(Disarm *disarm) {
    GQueue next = G_QUEUE_INIT;
    folder_disarm(disarm, "");
    g_queue_push_tail(&next, g_strdup("modules"));
    g_queue_push_tail(&next, g_strdup("worktrees"));
    while (next.length > 0) {
        g_autofree char *folder = g_queue_pop_head(&next);
        nested_disarm(disarm, folder, &next);
    }
}
