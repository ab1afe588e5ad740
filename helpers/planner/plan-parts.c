/* What the parts of a plan use to add to it, and to look at the user's files. */
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/protocol/layout.h"
#include "common/system/trace.h"
#include "common/system/writable.h"
#include "helpers/planner/plan.h"
#include "helpers/worker/worker.h"

#include <sys/wait.h>

#define ANSWER_LIMIT ((size_t)1024 * 1024)

void plan_share(Plan *plan, const char *path, ShareFlags flags) {
    for (unsigned i = 0; i < plan->shares->len; i++) {
        GVariant *share = plan->shares->pdata[i];
        if (!str_equal(dict_string(share, "path"), path))
            continue;
        /* The workspace is writable only for want of another word. */
        if ((flags & SHARE_WRITABLE) || !str_equal(dict_string(share, "origin"), ORIGIN_WORKSPACE))
            return;
        g_ptr_array_remove_index(plan->shares, i--);
        flags = 0;
    }
    dicts_add(plan->shares,
              dict_new("path", value_bytes(path), "writable", value_flag((flags & SHARE_WRITABLE) != 0), "optional",
                       value_flag((flags & SHARE_OPTIONAL) != 0), "origin", value_text(plan->origin), NULL));
}

void plan_add_rule(Plan *plan, const char *kind, const char *rule) {
    /* The user chose their registries, which may therefore be private. An image's author is a stranger. */
    bool registry = plan->alias && !str_equal(plan->alias, "@apt");
    g_autoptr(GVariant) added = g_variant_ref_sink(
        dict_new("kind", value_text(kind), "rule", value_text(rule), "origin", value_text(plan->origin), "alias",
                 value_text(plan->alias), "base-path", value_text(plan->base_path), "token-path",
                 value_text(plan->token_path), "registry", registry ? value_flag(true) : NULL, NULL));
    if (!g_ptr_array_find_with_equal_func(plan->rules, added, g_variant_equal, NULL))
        dicts_add(plan->rules, added);
}

bool plan_has_rule(const Plan *plan, const char *kind, const char *rule) {
    for (unsigned i = 0; i < plan->rules->len; i++) {
        GVariant *entry = plan->rules->pdata[i];
        if (str_equal(dict_string(entry, "kind"), kind) && (!rule || str_equal(dict_string(entry, "rule"), rule)))
            return true;
    }
    return false;
}

bool plan_shows(const Plan *plan, const char *path) {
    for (unsigned i = 0; i < plan->shares->len; i++) {
        const char *shared = dict_string(plan->shares->pdata[i], "path");
        /* The private home covers what a share above it has there. */
        if (path_within(path, shared) && (!path_within(path, plan->home) || path_within(shared, plan->home)))
            return true;
    }
    return !plan->image && path_within_any(path, LAYOUT_SYSTEM) && !path_within(path, plan->home);
}

void plan_add_file(Plan *plan, const char *path, const char *text) {
    dicts_add(plan->files, dict_new("path", value_bytes(path), "text", value_bytes(text), NULL));
}

void plan_notice(Plan *plan, const char *format, ...) {
    va_list args;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    g_autofree char *shown = text_escape(text);
    list_add_unique(plan->notices, shown);
}

const char *plan_getenv(const Plan *plan, const char *name) {
    const char *value = g_environ_getenv(plan->caller_env, name);
    return value && *value ? value : NULL;
}

char *plan_user_path(const Plan *plan, const char *variable, const char *fallback, const char *rest) {
    const char *base = plan_getenv(plan, variable);
    return base && base[0] == '/' ? g_build_filename(base, rest, NULL)
                                  : g_build_filename(plan->home, fallback, rest, NULL);
}

char *plan_resolve(const Plan *plan, const char *path, GPtrArray *links) {
    return path_trace_outside(path, plan->once_writable, list_strv(plan->untrusted), links);
}

static bool link_may_be_planted(const Plan *plan, const char *link, const char *real) {
    for (const char *const *folder = list_strv(plan->untrusted); *folder; folder++)
        if (path_within(link, *folder) && !path_within(real, *folder))
            return true;
    return writable_link_leaves(plan->once_writable, link, real);
}

char *plan_resolve_chosen(const Plan *plan, const char *path, const char *base, GError **error) {
    g_autofree char *shown = text_quote(path);
    g_autoptr(GPtrArray) links = list_new();
    bool in_home = path[0] == '~' && (path[1] == '/' || path[1] == '\0');
    if (!in_home && path[0] != '/' && (!base || base[0] != '/' || path[0] == '\0')) {
        error_format(error, ERROR_INVALID, "%s is not an absolute path", shown);
        return NULL;
    }
    g_autofree char *full = g_strconcat(in_home ? plan->home : path[0] == '/' ? "" : base, "/", path + in_home, NULL);
    g_autofree char *real = path_trace(full, links);
    if (!real) {
        error_format(error, errno == EACCES ? ERROR_DENIED : ERROR_NOT_FOUND, "cannot share %s: %s", shown,
                     strerror(errno));
        return NULL;
    }
    for (unsigned i = 0; i < links->len; i++) {
        if (!link_may_be_planted(plan, links->pdata[i], real))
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

GString *plan_ask(const char *const *argv, const char *const *env) {
    GPid pid = 0;
    auto_fd int out = -1;
    int status = 0;
    /* The user can trace it, so it must not run in the daemon's control group. */
    if (!worker_enter_scope() || !g_spawn_async_with_pipes("/", (char **)argv, (char **)env,
                                                           G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_STDERR_TO_DEV_NULL, NULL,
                                                           NULL, &pid, NULL, &out, NULL, NULL))
        return NULL;
    g_autoptr(GString) answer = fd_read_all(out, ANSWER_LIMIT);
    fd_close(&out);
    return waitpid(pid, &status, 0) == pid && status == 0 ? g_steal_pointer(&answer) : NULL;
}
