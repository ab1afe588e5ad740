#include "service/storage/volume.h"

#include "common/base/text.h"
#include "service/model/store.h"
#include "service/storage/disk.h"

#include <sys/stat.h>

/* The number is the format's version: each volume is a plain folder. */
#define VOLUMES_FOLDER STATE_FOLDER "/volumes-1"
#define VOLUMES_PER_USER 1024

char *volume_path(uid_t owner, const char *name) {
    return g_strdup_printf(VOLUMES_FOLDER "/%u/%s", owner, name);
}

static GPtrArray *volume_names(uid_t owner) {
    g_autofree char *path = volume_path(owner, "");
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    GPtrArray *names = list_new();
    for (const char *name; folder && (name = g_dir_read_name(folder));)
        list_add(names, name);
    list_sort(names);
    return names;
}

static GPtrArray *volume_users(GPtrArray *sandboxes, const char *name) {
    g_autofree char *prefix = g_strconcat(name, ":", NULL);
    GPtrArray *users = list_new();
    for (unsigned i = 0; i < sandboxes->len; i++) {
        const Sandbox *sandbox = sandboxes->pdata[i];
        const Plan *plans[] = {sandbox->record->plan, sandbox->record->pending, NULL};
        for (const Plan **plan = plans; *plan; plan++)
            for (const char *const *use = list_strv((*plan)->volumes); *use; use++)
                if (g_str_has_prefix(*use, prefix))
                    list_add_unique(users, sandbox->name);
    }
    return users;
}

static bool volume_check(uid_t owner, const char *name, GError **error) {
    g_autofree char *path = volume_path(owner, name);
    if (!name_check("volume", name, error))
        return false;
    if (access(path, F_OK) != 0)
        return error_set(error, ERROR_NOT_FOUND,
                         "you have no volume named '%s'; `sandboxctl volume create %s` makes it", name, name);
    return true;
}

bool volume_create(uid_t owner, const char *name, GError **error) {
    g_autoptr(GPtrArray) names = volume_names(owner);
    g_autofree char *path = volume_path(owner, name);
    if (!name_check("volume", name, error))
        return false;
    if (list_has(names, name))
        return error_set(error, ERROR_CONFLICT, "you already have a volume named '%s'", name);
    if (names->len >= VOLUMES_PER_USER)
        return error_set(error, ERROR_LIMIT, "you have %d volumes, which is the limit: remove some", VOLUMES_PER_USER);
    if (g_mkdir_with_parents(path, 0700) != 0)
        return error_errno(error, "cannot make %s", path);
    return true;
}

bool volume_remove(uid_t owner, const char *name, GError **error) {
    g_autoptr(GPtrArray) sandboxes = sandboxes_of(owner);
    g_autoptr(GPtrArray) users = volume_users(sandboxes, name);
    g_autofree char *path = volume_path(owner, name);
    if (!volume_check(owner, name, error))
        return false;
    if (users->len > 0)
        return error_set(error, ERROR_BUSY,
                         "the volume '%s' belongs to the sandbox '%s': take it away with `sandboxctl set %s --unset "
                         "volume=%s`",
                         name, list_strv(users)[0], list_strv(users)[0], name);
    for (unsigned i = 0; i < sandboxes->len; i++) {
        const Sandbox *sandbox = sandboxes->pdata[i];
        if (sandbox->state == STATE_DAMAGED && access(sandbox->run_folder, F_OK) == 0)
            return error_set(error, ERROR_BUSY, "'%s' still runs, and may be using the volume: stop it first",
                             sandbox->name);
    }
    if (!store_throw_away(path, error))
        return false;
    disk_volumes_changed(owner);
    store_delete_queued();
    return true;
}

GVariant *volumes_describe(uid_t owner) {
    g_autoptr(GPtrArray) names = volume_names(owner);
    g_autoptr(GPtrArray) sandboxes = sandboxes_of(owner);
    g_autoptr(GPtrArray) volumes = dicts_new();
    for (unsigned i = 0; i < names->len; i++) {
        g_autoptr(GPtrArray) users = volume_users(sandboxes, names->pdata[i]);
        dicts_add(volumes,
                  dict_new("name", value_text(names->pdata[i]), "sandboxes", value_texts(list_strv(users)), NULL));
    }
    return dicts_pack(volumes);
}

static bool plan_owns_files_in(const Plan *plan, const char *name) {
    VolumeUse use;
    for (const char *const *text = list_strv(plan->volumes); *text; text++)
        if (volume_use_parse(*text, NULL, &use, NULL) && use.keeps_owners && str_equal(use.name, name))
            return true;
    return false;
}

static bool sandbox_starts_programs(const Sandbox *sandbox) {
    const Plan *plan = sandbox->record->plan;
    return plan->services->len > 0 || plan->on_start->len > 0 ||
           (sandbox->state == STATE_NEW && plan->on_create->len > 0);
}

/* Forks of one saved memory would otherwise keep each other from ever starting. */
static bool sandbox_may_have_files_open(const Sandbox *sandbox) {
    return sandbox_is_up(sandbox) || sandbox->services.has_volumes ||
           (sandbox_is_suspended(sandbox) && !sandbox->record->memory->forked);
}

bool volumes_check_free(const Sandbox *sandbox, GError **error) {
    if (!sandbox_starts_programs(sandbox))
        return true;
    g_autoptr(GPtrArray) all = sandboxes_of(sandbox->owner);
    VolumeUse use;
    for (const char *const *text = list_strv(sandbox->record->plan->volumes); *text; text++) {
        bool has_owners = volume_use_parse(*text, NULL, &use, NULL) && use.keeps_owners;
        for (unsigned i = 0; has_owners && i < all->len; i++) {
            const Sandbox *other = all->pdata[i];
            if (other != sandbox && sandbox_may_have_files_open(other) &&
                plan_owns_files_in(other->record->plan, use.name))
                return error_set(error, ERROR_BUSY,
                                 "'%s' is using the volume '%s', and a second server on the same files would lose "
                                 "data: run `sandboxctl stop %s` first",
                                 other->name, use.name, other->name);
        }
    }
    return true;
}

bool volumes_take(Sandbox *sandbox, GError **error) {
    if (!sandbox->services.has_volumes && !volumes_check_free(sandbox, error))
        return false;
    sandbox->services.has_volumes = sandbox_starts_programs(sandbox);
    return true;
}

static bool place_is_taken(const Plan *plan, GPtrArray *stored, const char *path) {
    for (unsigned i = 0; i < stored->len; i++)
        if (str_equal(dict_string(stored->pdata[i], "path"), path))
            return true;
    return share_find(plan->shares, path) != NULL;
}

bool volumes_collect(uid_t owner, const Plan *plan, GPtrArray *stored, GError **error) {
    for (const char *const *text = list_strv(plan->volumes); *text; text++) {
        VolumeUse use;
        if (!volume_use_parse(*text, NULL, &use, error) || !volume_check(owner, use.name, error))
            return false;
        if (place_is_taken(plan, stored, use.path))
            return error_set(error, ERROR_CONFLICT, "something else is mounted where the volume '%s' would go",
                             use.name);
        g_autofree char *source = volume_path(owner, use.name);
        dicts_add(stored, dict_new("source", value_bytes(source), "path", value_bytes(use.path), "writable",
                                   value_flag(!use.read_only), "keeps-owners", value_flag(use.keeps_owners), NULL));
    }
    return true;
}
