#include "service/backend/guard/guard.h"

#include "common/base/text.h"
#include "common/protocol/layout.h"
#include "common/system/mount.h"
#include "service/backend/backend.h"
#include "service/backend/guard/covers.h"
#include "service/backend/guard/roots.h"
#include "service/model/project.h"

#include <sys/stat.h>

/* It may have to walk a huge tree, and copy its hard links. */
#define PATIENCE (600 * SECONDS)
#define COVERS_REST (20 * MSEC)

typedef enum {
    SETTLE_MOUNTS = 0,
    SETTLE_ALL = 1,     /* every mount that is missing, and not only those that are urgent */
    SETTLE_COMMAND = 2, /* a command starts next */
    SETTLE_REPORT = 4,
    SETTLE_IDLE = 8,
} SettleFlags;

static char *run_path(const Sandbox *sandbox, const char *name) {
    return g_build_filename(sandbox->run_folder, name, NULL);
}

bool guard_is_needed(const Sandbox *sandbox) {
    g_autoptr(GPtrArray) roots = guard_roots(sandbox);
    return roots->len > 0;
}

static GVariant *guard_settle(Sandbox *sandbox, SettleFlags flags, GError **error);

static void covers_main(void *data) {
    g_autoptr(Sandbox) sandbox = data;
    g_autoptr(GError) error = NULL;
    /* A sandbox can make its guard ask as often as it likes. */
    if (!deadline_passed(sandbox->guard.rest_until))
        fiber_sleep(sandbox->guard.rest_until - g_get_monotonic_time());
    sandbox->guard.covers_pending = false;
    g_autoptr(GVariant) reply = sandbox_is_up(sandbox) ? guard_settle(sandbox, SETTLE_MOUNTS, &error) : NULL;
    sandbox->guard.rest_until = deadline_in(COVERS_REST);
    if (error && sandbox_is_up(sandbox))
        g_message("sandbox %s: %s", sandbox->id, error->message);
}

static void guard_handle(Sandbox *sandbox, Link *link, Wire *message) {
    if (link != sandbox->guard.link || !message || !wire_is(message, "covers") || sandbox->guard.covers_pending)
        return;
    sandbox->guard.covers_pending = true;
    fiber_spawn(covers_main, sandbox_ref(sandbox));
}

static void guard_disconnect(Sandbox *sandbox) {
    g_autoptr(Link) link = g_steal_pointer(&sandbox->guard.link);
    if (link)
        link_close(link);
}

static Link *guard_connect(Sandbox *sandbox, GError **error) {
    if (!sandbox->guard.link || !link_is_open(sandbox->guard.link)) {
        guard_disconnect(sandbox);
        sandbox->guard.link = link_open_helper(sandbox, "guard", PATIENCE, guard_handle, error);
    }
    return sandbox->guard.link ? link_ref(sandbox->guard.link) : NULL;
}

bool guard_prepare(Sandbox *sandbox, GError **error) {
    if (sandbox->guard.link && link_is_open(sandbox->guard.link))
        return true;
    g_autofree char *path = run_path(sandbox, "guard");
    auto_fd int listener = wire_listen(path);
    if (listener < 0)
        return error_errno(error, "cannot listen on %s", path);
    /* First, so that a guard whose daemon dies just now finds that connection closed, and leaves. */
    g_autoptr(Link) link = guard_connect(sandbox, error);
    if (link && units_start_guard(&sandbox->units, listener, error))
        return true;
    guard_disconnect(sandbox);
    return error_prefix(error, "cannot start the sandbox's guard: ");
}

void guard_dismiss(Sandbox *sandbox) {
    g_autofree char *path = run_path(sandbox, "guard");
    unlink(path);
    guard_disconnect(sandbox);
}

static const char *planned_ignores(GPtrArray *files) {
    for (unsigned i = 0; i < files->len; i++)
        if (str_equal(dict_string(files->pdata[i], "path"), GIT_IGNORE_INSIDE))
            return dict_string(files->pdata[i], "text");
    return "";
}

bool guard_add_ignore_file(Sandbox *sandbox, GPtrArray *files, GError **error) {
    g_autofree char *path = run_path(sandbox, "gitignore");
    g_autofree char *text = g_strconcat(planned_ignores(files), "\n", NULL);
    g_auto(Fds) fds = {0};
    if (!file_publish(path, text, strlen(text), error))
        return false;
    auto_fd int list = open(path, O_PATH | O_CLOEXEC);
    int mount = mount_clone(list, MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV);
    if (mount < 0)
        return error_errno(error, "cannot make a mount of git's list of hidden files");
    GVariant *about = dict_new("path", value_bytes(GIT_HIDDEN_INSIDE), "mount", fds_give(&fds, &mount), NULL);
    return backend_of(sandbox)->add_mount(sandbox, about, &fds, error);
}

static GVariant *roots_describe(const Sandbox *sandbox) {
    g_autoptr(GPtrArray) roots = guard_roots(sandbox);
    return dicts_pack(roots);
}

Wire *guard_begin(Sandbox *sandbox, GVariant *user, GError **error) {
    if (!guard_prepare(sandbox, error))
        return NULL;
    g_autoptr(Link) link = link_ref(sandbox->guard.link);

    g_autofree char *store = g_build_filename(sandbox->folder, PRIVATE_STORE, NULL);
    g_autofree char *path = run_path(sandbox, "gitignore");
    g_auto(Fds) fds = {0};
    int ignored = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    g_clear_pointer(&sandbox->guard.user, g_variant_unref);
    sandbox->guard.user = g_variant_ref(user);
    GVariant *request =
        dict_new("user", user, "project", project_about(sandbox), "roots", roots_describe(sandbox), "store",
                 value_bytes(store), "slice", value_text(sandbox->units.slice), "base",
                 value_bytes(served_place(sandbox)), "nested", value_flag(plan_nests_on_host(sandbox->record->plan)),
                 "standby", value_flag(sandbox->is_standby), "ignored", fds_give(&fds, &ignored), NULL);
    return link_call(link, "begin", request, &fds, error);
}

static void hidden_record(Sandbox *sandbox, GVariant *reply) {
    /* A reviewed copy has a list of its own. */
    if (sandbox_is_reviewed(sandbox))
        return;
    g_auto(GStrv) paths = dict_strings(reply, "hidden");
    GPtrArray *hidden = list_new();
    for (char **path = paths; *path; path++)
        list_add(hidden, path_from_workspace(sandbox, *path));
    list_take(&sandbox->record->hidden, hidden);
}

static GVariant *guard_settle(Sandbox *sandbox, SettleFlags flags, GError **error) {
    g_autoptr(FiberLock) held = fiber_lock(&sandbox->guard.lock);
    if (!sandbox->guard.user)
        return g_variant_ref_sink(dict_new(NULL));
    g_autoptr(Link) link = guard_connect(sandbox, error);
    if (!link)
        return NULL;
    /* Only the holder of the sandbox's lock can start a command. */
    bool idle = (flags & SETTLE_IDLE) || ((flags & SETTLE_REPORT) && !sandbox->lock.held);
    idle = idle && sandbox_has_runtime(sandbox) && !sandbox_may_act(sandbox);
    GVariant *request = dict_new("roots", roots_describe(sandbox), "all", value_flag((flags & SETTLE_ALL) != 0), "idle",
                                 value_flag(idle), "report", value_flag((flags & SETTLE_REPORT) != 0), "starting",
                                 value_flag((flags & SETTLE_COMMAND) != 0), NULL);
    g_autoptr(Wire) reply = link_call(link, "settle", request, NULL, error);
    g_autoptr(GPtrArray) made = dicts_new();
    if (!reply)
        return NULL;
    bool covered = covers_make(sandbox, link, reply, made, error);
    bool starting = covered && (flags & SETTLE_COMMAND);
    if (made->len > 0 || (starting && !dict_flag(reply->body, "started"))) {
        GVariant *body = dict_new("covers", dicts_pack(made), "starting", value_flag(starting), NULL);
        g_autoptr(Wire) confirmed = link_call(link, "confirm", body, NULL, covered ? error : NULL);
        covered = covered && confirmed;
    }
    hidden_record(sandbox, reply->body);
    if (!sandbox->guard.login_notice)
        sandbox->guard.login_notice = logins_notice(sandbox, reply->body);
    sandbox->guard.copied_files += dict_number(reply->body, "copied-files");
    sandbox->guard.pinned_files += dict_number(reply->body, "pinned-files");
    sandbox->guard.copied_bytes += dict_number(reply->body, "copied-bytes");
    return covered ? g_variant_ref(reply->body) : NULL;
}

bool guard_finish(Sandbox *sandbox, Wire *begun, GError **error) {
    g_autoptr(GVariant) settled = guard_settle(sandbox, SETTLE_ALL, error);
    if (!settled)
        return false;
    return backend_of(sandbox)->tie_to_guard(sandbox, begun, error);
}

bool guard_claim(Sandbox *sandbox, bool *changed) {
    g_autoptr(Link) link = sandbox->guard.link ? link_ref(sandbox->guard.link) : NULL;
    g_autoptr(Wire) reply = link ? link_call(link, "claim", NULL, NULL, NULL) : NULL;
    if (!reply)
        return false;
    hidden_record(sandbox, reply->body);
    *changed = dict_flag(reply->body, "changed");
    return true;
}

void guard_adopt(Sandbox *sandbox) {
    g_autofree char *path = run_path(sandbox, "guard");
    if (sandbox->guard.user || access(path, F_OK) < 0)
        return;
    sandbox->guard.user = g_variant_ref_sink(owner_identity(sandbox, NULL));
    g_autoptr(Link) link = guard_connect(sandbox, NULL);
}

void guard_leave(Sandbox *sandbox) {
    guard_disconnect(sandbox);
    g_clear_pointer(&sandbox->guard.user, g_variant_unref);
    g_clear_pointer(&sandbox->guard.login_notice, g_free);
}

bool guard_catch_up(Sandbox *sandbox, bool command, GuardNews *news, GError **error) {
    g_autoptr(GVariant) reply = guard_settle(sandbox, SETTLE_ALL | SETTLE_IDLE | (command ? SETTLE_COMMAND : 0), error);
    *news = (GuardNews){.moved = dict_flag(reply, "moved"), .risky = dict_flag(reply, "risky")};
    return reply != NULL;
}

bool guard_follow_shares(Sandbox *sandbox, GVariant *user, GError **error) {
    if (!sandbox->guard.user && user && guard_is_needed(sandbox)) {
        g_autoptr(Wire) begun = guard_begin(sandbox, user, error);
        if (!begun || !guard_finish(sandbox, begun, error)) {
            guard_dismiss(sandbox);
            guard_leave(sandbox);
            units_stop_guard(&sandbox->units);
            return false;
        }
    }
    g_autoptr(GVariant) reply =
        guard_settle(sandbox, SETTLE_ALL | (sandbox_may_act(sandbox) ? SETTLE_COMMAND : 0), error);
    return reply != NULL;
}

bool guard_release(Sandbox *sandbox, const char *path, GError **error) {
    g_autoptr(FiberLock) held = fiber_lock(&sandbox->guard.lock);
    if (!sandbox->guard.user)
        return true;
    g_autoptr(Link) link = guard_connect(sandbox, error);
    g_autoptr(Wire) reply =
        link ? link_call(link, "release", dict_new("path", value_bytes(path), NULL), NULL, error) : NULL;
    g_autoptr(GPtrArray) made = dicts_new();
    if (!reply)
        return false;
    return covers_make(sandbox, link, reply, made, error);
}

GuardNews guard_note_exit(Sandbox *sandbox, GString *notes) {
    g_autoptr(GVariant) reply = guard_settle(sandbox, SETTLE_REPORT, NULL);
    g_autoptr(GVariant) noted = dict_child(reply, "notes");
    for (const char *const *kind = STRV("hidden", "stale", "unshared"); *kind; kind++) {
        g_auto(GStrv) paths = dict_strings(noted, *kind);
        for (char **path = paths; *path; path++) {
            g_autofree char *shown = text_escape(path_from_workspace(sandbox, *path));
            g_string_append_printf(notes, "%s %.1024s\n", *kind, shown);
        }
    }
    return (GuardNews){.risky = dict_flag(reply, "risky")};
}

void guard_tell(Sandbox *sandbox, GPtrArray *notices) {
    g_autofree char *size = size_format(sandbox->guard.copied_bytes);
    g_autofree char *copied = text_count(sandbox->guard.copied_files, "file");
    g_autofree char *pinned = text_count(sandbox->guard.pinned_files, "file");
    if (sandbox->guard.login_notice && !sandbox->guard.login_told)
        list_add(notices, sandbox->guard.login_notice);
    sandbox->guard.login_told |= sandbox->guard.login_notice != NULL;
    if (sandbox->guard.copied_files > 0)
        g_ptr_array_add(notices, g_strdup_printf("copied %s (%s) with hard links outside, such as in a "
                                                 "package cache, so that a write inside changes only the project",
                                                 copied, size));
    if (sandbox->guard.pinned_files > 0)
        g_ptr_array_add(notices,
                        g_strdup_printf("read-only inside: %s with hard links outside, "
                                        "since a file that is in use or another user's cannot be replaced by a copy",
                                        pinned));
    sandbox->guard.pinned_files = sandbox->guard.copied_files = sandbox->guard.copied_bytes = 0;
}
