#include "helpers/guard/mirror-write.h"

#include "common/trees/folder.h"
#include "common/trees/git-config.h"
#include "common/trees/git-index.h"
#include "common/trees/git-settings.h"
#include "common/trees/private.h"
#include "helpers/guard/git-index.h"
#include "helpers/guard/written.h"

static int private_put(Mirror *mirror, const char *path, const GString *text) {
    auto_fd int folder = mirror_private_parent(mirror, path, true);
    return folder >= 0 && file_put(folder, path_name(path), text, 0644) ? 0 : errno;
}

static mode_t mode_of(int folder, const char *name) {
    struct stat st;
    return fstatat(folder, name, &st, 0) == 0 ? st.st_mode & 0666 : 0644;
}

static int config_change(Mirror *mirror, const char *path, const GString *text, int folder) {
    g_autofree char *file = path_join(mirror->path, path);
    g_autoptr(GString) before = tree_read(folder, path_name(path), CONFIG_LIMIT);
    if (!before && errno != ENOENT)
        return EIO;
    g_autoptr(GString) host = g_string_new(before ? before->str : "");
    g_autoptr(GVariant) overrides = private_overrides(mirror->private, path);
    if (!settings_absorb(file, text, host, &overrides))
        return private_put(mirror, path, text);
    auto_fd int made = g_variant_n_children(overrides) > 0 ? mirror_private_parent(mirror, ".", true) : -1;
    if (!private_set_overrides(mirror->private, path, overrides))
        return errno;
    private_discard(mirror->private, PRIVATE_FILES, path);
    if (before && g_string_equal(before, host))
        return 0;
    return file_put(folder, path_name(path), host, mode_of(folder, path_name(path))) ? 0 : errno;
}

int config_lock_take(Mirror *mirror, const char *path) {
    g_autofree char *locked = g_str_has_suffix(path, ".lock") ? g_strndup(path, strlen(path) - strlen(".lock")) : NULL;
    if (!locked || mirror_kind(mirror, locked) != GIT_CONFIG)
        return 0;
    auto_fd int folder = parent_open(mirror->host, path);
    if (folder < 0)
        return errno == ENOENT ? 0 : errno;
    if (mknodat(folder, path_name(path), S_IFREG | 0600, 0) < 0)
        return errno;
    g_hash_table_add(mirror->locks, g_strdup(path));
    return 0;
}

bool config_lock_release(Mirror *mirror, const char *path) {
    if (!g_hash_table_remove(mirror->locks, path))
        return false;
    auto_fd int folder = parent_open(mirror->host, path);
    unlinkat(folder, path_name(path), 0);
    return true;
}

static int config_write(Mirror *mirror, const char *path, const GString *text) {
    g_autofree char *lock = g_strconcat(path, ".lock", NULL);
    bool held = g_hash_table_contains(mirror->locks, lock);
    auto_fd int folder = parent_open(mirror->host, path);
    int failure = folder < 0 ? errno : held ? 0 : config_lock_take(mirror, lock);
    if (failure)
        return failure == EEXIST ? EBUSY : failure;
    failure = config_change(mirror, path, text, folder);
    if (!held)
        config_lock_release(mirror, lock);
    return failure;
}

static int filtered_write(Mirror *mirror, const char *path, const GString *text) {
    g_autoptr(GString) harmless = git_filter(path, text);
    auto_fd int folder = harmless ? parent_open(mirror->host, path) : -1;
    if (harmless && (folder < 0 || !file_put(folder, path_name(path), harmless, mode_of(folder, path_name(path)))))
        return errno;
    if (!harmless || !g_string_equal(harmless, text))
        return private_put(mirror, path, text);
    private_discard(mirror->private, PRIVATE_FILES, path);
    return 0;
}

int guarded_write(Mirror *mirror, const char *path, const GString *text) {
    if (mirror_kind(mirror, path) == GIT_CONFIG)
        return config_write(mirror, path, text);
    return filtered_write(mirror, path, text);
}

int index_replace(Mirror *mirror, const Found *source, const char *path) {
    mirror->before_index();
    g_auto(IndexRules) rules = index_rules_new(mirror->host, mirror->path, path);
    auto_fd int folder = parent_open(mirror->host, path);
    auto_fd int file = folder >= 0 && index_rules_apply(&rules) ? found_open(source) : -1;
    if (folder < 0 || (index_rules_apply(&rules) && file < 0))
        return errno;
    /* What is still open, or has another name, could be changed after the check. */
    bool changed = file >= 0 && (file_has_writer(file) || source->st.st_nlink > 1);
    g_autoptr(GString) index = file >= 0 ? fd_read_all(file, INDEX_LIMIT) : NULL;
    if (file >= 0 && !(index && index_admit(&rules, &index, &changed)))
        return EPERM;
    if (!changed)
        return renameat(source->folder, source->name, folder, path_name(path)) < 0 ? errno : 0;
    if (!file_put(folder, path_name(path), index, source->st.st_mode & 0666))
        return errno;
    return unlinkat(source->folder, source->name, 0) < 0 ? errno : 0;
}
