#include "helpers/planner/planner.h"

#include "common/base/path.h"
#include "common/base/text.h"
#include "common/protocol/layout.h"
#include "common/system/trace.h"
#include "common/system/workspace.h"
#include "common/system/writable.h"

#include <glob.h>
#include <sys/stat.h>

/* An image's root gets these anew at each start because the name has "sandboxd" in it. */
#define HOME_FILES_INSIDE "/etc/sandboxd-home"

void planner_clear(Planner *planner) {
    GVariant *values[] = {planner->user, planner->settings, planner->policy, planner->origins, planner->project,
                          planner->git,  planner->image,    planner->known,  planner->learned};
    GPtrArray *lists[] = {planner->untrusted,   planner->shares,   planner->rules,        planner->env,
                          planner->search_path, planner->hide,     planner->files,        planner->seeds,
                          planner->volumes,     planner->notices,  planner->patterns,     planner->caches,
                          planner->setup,       planner->passed,   planner->certificates, planner->on_create,
                          planner->on_start,    planner->services, planner->copies,       planner->top_patterns};
    for (size_t i = 0; i < G_N_ELEMENTS(values); i++)
        g_clear_pointer(&values[i], g_variant_unref);
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        g_ptr_array_unref(lists[i]);
    g_free(planner->workspace);
    g_free(planner->top);
    g_free(planner->repository);
    g_free(planner->template);
    g_free(planner->saved_home);
    g_free(planner->image_name);
    g_free(planner->maven_repository);
    g_strfreev(planner->caller_env);
    fd_close(&planner->trusted_projects);
    fd_close(&planner->once_writable);
}

void planner_distrust(Planner *planner, const char *folder) {
    if (!path_within(planner->home, folder))
        list_add_unique(planner->untrusted, folder);
}

void planner_init(Planner *planner, JobContext *job) {
    GVariant *request = job->request;
    *planner = (Planner){.user = g_variant_ref(job->owner),
                         .home = dict_string(job->owner, "home"),
                         .caller_env = dict_strings(request, "caller-env"),
                         .untrusted = list_new(),
                         .shares = dicts_new(),
                         .policy = dict_child(request, "policy"),
                         .known = dict_child(request, "known"),
                         .trusted_projects = wire_take_fd(job->message, "trusted-projects"),
                         .once_writable = wire_take_fd(job->message, "once-writable"),
                         .origin = ORIGIN_COMMAND,
                         .rules = dicts_new(),
                         .sandbox = dict_string(request, "sandbox"),
                         .patterns = list_new(),
                         .top_patterns = list_new(),
                         .caches = list_new(),
                         .setup = list_new(),
                         .on_create = list_new(),
                         .on_start = list_new(),
                         .services = dicts_new(),
                         .copies = list_new(),
                         .passed = list_new(),
                         .env = list_new(),
                         .search_path = list_new(),
                         .hide = list_new(),
                         .files = dicts_new(),
                         .seeds = dicts_new(),
                         .volumes = list_new(),
                         .certificates = list_new(),
                         .notices = list_new()};
    g_autoptr(GVariant) options = dict_child(request, "options");
    g_autoptr(GVariant) image = dict_child(options, "image-facts");
    planner->image = dict_has(image, "digest") ? g_steal_pointer(&image) : NULL;
    g_auto(GStrv) writable = dict_strings(request, "untrusted");
    for (char **folder = writable; *folder; folder++)
        planner_distrust(planner, *folder);
}

static bool own_workspace_set(Planner *planner, GError **error) {
    planner->no_workspace = true;
    planner->workspace = g_strdup(OWN_WORKSPACE);
    bool below_alias = path_within(planner->home, HOME_ALIAS) && !str_equal(planner->home, HOME_ALIAS);
    if (below_alias || path_within(planner->home, OWN_WORKSPACE))
        return error_set(error, ERROR_UNSUPPORTED,
                         "--no-workspace would cover your home with %s: give an empty folder as the workspace instead",
                         below_alias ? HOME_ALIAS : OWN_WORKSPACE);
    return true;
}

bool planner_set_workspace(Planner *planner, GVariant *options, GError **error) {
    if (dict_flag(options, "no-workspace"))
        return own_workspace_set(planner, error);
    const char *workspace = dict_string(options, "workspace");
    if (!workspace_check_present(workspace, planner->sandbox, error))
        return false;
    planner->workspace =
        planner_resolve_chosen(planner, workspace ? workspace : "", dict_string(options, "directory"), error);
    if (!planner->workspace)
        return false;
    g_autofree char *shown = text_quote(planner->workspace);
    planner_distrust(planner, planner->workspace);
    if (!g_file_test(planner->workspace, G_FILE_TEST_IS_DIR))
        return error_set(error, ERROR_INVALID, "the workspace %s is not a folder", shown);
    return true;
}

void planner_share(Planner *planner, const char *path, ShareFlags flags) {
    for (unsigned i = 0; i < planner->shares->len; i++) {
        GVariant *share = planner->shares->pdata[i];
        if (!str_equal(dict_string(share, "path"), path))
            continue;
        /* The workspace is writable only for want of another word. */
        if ((flags & SHARE_WRITABLE) || !str_equal(dict_string(share, "origin"), ORIGIN_WORKSPACE))
            return;
        g_ptr_array_remove_index(planner->shares, i--);
        flags = 0;
    }
    dicts_add(planner->shares,
              dict_new("path", value_bytes(path), "writable", value_flag((flags & SHARE_WRITABLE) != 0), "optional",
                       value_flag((flags & SHARE_OPTIONAL) != 0), "origin", value_text(planner->origin), NULL));
}

void planner_add_rule(Planner *planner, const char *kind, const char *rule) {
    /* The user chose their registries, which may therefore be private. An image's author is a stranger, and the
     * registries of containers are public. */
    bool registry = planner->alias && !g_strv_contains(STRV("@apt", "@dockerhub", "@ghcr"), planner->alias);
    g_autoptr(GVariant) added = g_variant_ref_sink(
        dict_new("kind", value_text(kind), "rule", value_text(rule), "origin", value_text(planner->origin), "alias",
                 value_text(planner->alias), "base-path", value_text(planner->base_path), "token-path",
                 value_text(planner->token_path), "registry", registry ? value_flag(true) : NULL, NULL));
    if (!g_ptr_array_find_with_equal_func(planner->rules, added, g_variant_equal, NULL))
        dicts_add(planner->rules, added);
}

bool planner_has_rule(const Planner *planner, const char *kind, const char *rule) {
    for (unsigned i = 0; i < planner->rules->len; i++) {
        GVariant *entry = planner->rules->pdata[i];
        if (str_equal(dict_string(entry, "kind"), kind) && (!rule || str_equal(dict_string(entry, "rule"), rule)))
            return true;
    }
    return false;
}

/* The private home covers what a share above it has there. */
static bool share_covers(const Planner *planner, GVariant *share, const char *path) {
    const char *shared = dict_string(share, "path");
    return path_within(path, shared) && (!path_within(path, planner->home) || path_within(shared, planner->home));
}

bool planner_shows(const Planner *planner, const char *path) {
    for (unsigned i = 0; i < planner->shares->len; i++)
        if (share_covers(planner, planner->shares->pdata[i], path))
            return true;
    return !planner->image && path_within_any(path, LAYOUT_SYSTEM) && !path_within(path, planner->home);
}

bool planner_shows_by_choice(const Planner *planner, const char *path) {
    for (unsigned i = 0; i < planner->shares->len; i++) {
        GVariant *share = planner->shares->pdata[i];
        if (!share_is_automatic(share) && share_covers(planner, share, path))
            return true;
    }
    return false;
}

void planner_add_file(Planner *planner, const char *path, const char *text) {
    dicts_add(planner->files, dict_new("path", value_bytes(path), "text", value_bytes(text), NULL));
}

void planner_add_home_file(Planner *planner, const char *path, const char *text) {
    g_autofree char *generated = path_rebase(path, planner->home, HOME_FILES_INSIDE);
    for (unsigned i = 0; i < planner->files->len; i++)
        if (str_equal(dict_string(planner->files->pdata[i], "path"), generated))
            return;
    planner_add_file(planner, generated, text);
    dicts_add(planner->seeds, dict_new("path", value_bytes(path), "link", value_bytes(generated), NULL));
}

void planner_notice(Planner *planner, const char *format, ...) {
    va_list args;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    g_autofree char *shown = text_escape(text);
    list_add_unique(planner->notices, shown);
}

const char *planner_getenv(const Planner *planner, const char *name) {
    const char *value = g_environ_getenv(planner->caller_env, name);
    return value && *value ? value : NULL;
}

char *planner_user_path(const Planner *planner, const char *variable, const char *fallback, const char *rest) {
    const char *base = planner_getenv(planner, variable);
    return base && base[0] == '/' ? g_build_filename(base, rest, NULL)
                                  : g_build_filename(planner->home, fallback, rest, NULL);
}

GPtrArray *planner_folders_above(const Planner *planner) {
    GPtrArray *folders = list_new();
    for (const char *folder = planner->workspace; !str_equal(folder, "/"); folder = folders->pdata[folders->len - 1])
        g_ptr_array_add(folders, g_path_get_dirname(folder));
    return folders;
}

void paths_glob(GPtrArray *paths, const char *folder, const char *pattern) {
    g_autoptr(GString) escaped = g_string_new(NULL);
    for (; *folder; folder++)
        g_string_append_printf(escaped, "%s%c", strchr("*?[{\\", *folder) ? "\\" : "", *folder);
    g_autofree char *whole = g_build_filename(escaped->str, pattern, NULL);
    glob_t found = {0};
    if (glob(whole, GLOB_BRACE, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            list_add(paths, found.gl_pathv[i]);
    globfree(&found);
}

bool planner_may_follow(const Planner *planner, const char *pointer, const char *target) {
    struct stat st;
    if (!path_within(target, planner->home) || path_within(pointer, planner->home))
        return true;
    return lstat(pointer, &st) == 0 && (st.st_uid == 0 || st.st_uid == getuid());
}

char *planner_resolve(const Planner *planner, const char *path, GPtrArray *links) {
    g_autoptr(GPtrArray) passed = list_new();
    g_autofree char *real = path_trace_outside(path, planner->once_writable, list_strv(planner->untrusted), passed);
    for (unsigned i = 0; real && i < passed->len; i++)
        if (!planner_may_follow(planner, passed->pdata[i], real))
            return NULL;
    for (unsigned i = 0; links && i < passed->len; i++)
        list_add_unique(links, passed->pdata[i]);
    return g_steal_pointer(&real);
}

char *planner_resolve_settings(Planner *planner, const char *path) {
    g_autofree char *real = planner_resolve(planner, path, NULL);
    g_autofree char *written = real ? writable_find(planner->once_writable, real) : NULL;
    if (!written)
        return g_steal_pointer(&real);
    planner_notice(planner, "%s is ignored, since a sandbox could write to %s; copy it to a folder that none could",
                   path, written);
    return NULL;
}

static bool link_may_be_planted(const Planner *planner, const char *link, const char *real) {
    for (const char *const *folder = list_strv(planner->untrusted); *folder; folder++)
        if (path_within(link, *folder) && !path_within(real, *folder))
            return true;
    return writable_link_leaves(planner->once_writable, link, real);
}

char *planner_resolve_chosen(const Planner *planner, const char *path, const char *base, GError **error) {
    g_autofree char *shown = text_quote(path);
    g_autoptr(GPtrArray) links = list_new();
    bool in_home = path[0] == '~' && (path[1] == '/' || path[1] == '\0');
    if (!in_home && path[0] != '/' && (!base || base[0] != '/' || path[0] == '\0')) {
        error_format(error, ERROR_INVALID, "%s is not an absolute path", shown);
        return NULL;
    }
    g_autofree char *full = g_strconcat(in_home          ? planner->home
                                        : path[0] == '/' ? ""
                                                         : base,
                                        "/", path + in_home, NULL);
    g_autofree char *real = path_trace(full, links);
    if (!real) {
        error_format(error, errno == EACCES ? ERROR_DENIED : ERROR_NOT_FOUND, "cannot share %s: %s", shown,
                     strerror(errno));
        return NULL;
    }
    for (unsigned i = 0; i < links->len; i++) {
        if (!link_may_be_planted(planner, links->pdata[i], real))
            continue;
        g_autofree char *target = text_quote(real);
        error_format(error, ERROR_DENIED,
                     "%s leads to %s through a link that a sandbox may have made: if that is "
                     "what you want to share, name it directly",
                     shown, target);
        return NULL;
    }
    return g_steal_pointer(&real);
}
