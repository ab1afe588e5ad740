#include "cli/acp/folders.h"

#include "cli/agent/inside.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/client/daemon.h"
#include "common/client/print.h"
#include "common/protocol/layout.h"

bool workspace_holds(const char *workspace, const char *path) {
    if (!workspace || strlen(path) >= PATH_MAX || !path_is_clean(path) || !path_within(path, workspace))
        return false;
    g_autofree char *present = g_strdup(path);
    while (*present && faccessat(AT_FDCWD, present, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
        *strrchr(present, '/') = '\0';
    g_autofree char *real = realpath(present, NULL);
    return real && path_within(real, workspace);
}

bool sandbox_has_project(GVariant *sandbox) {
    return !str_equal(dict_string(sandbox, "workspace-mode"), "none");
}

static char *folder_resolve(const char *path, GError **error) {
    g_autofree char *shown = text_quote(path);
    g_autofree char *real = path[0] == '/' ? realpath(path, NULL) : NULL;
    if (real && g_file_test(real, G_FILE_TEST_IS_DIR))
        return g_steal_pointer(&real);
    error_format(error, ERROR_NOT_FOUND, "%s is not the absolute path of a folder: open a project in the editor",
                 shown);
    return NULL;
}

bool project_enter(const char *cwd, GError **error) {
    g_autofree char *real = folder_resolve(cwd, error);
    if (!real)
        return false;
    g_autoptr(GVariant) checked = manager_call("CheckLinks", value_bytes(cwd), NULL, NULL, error);
    if (!checked)
        return false;
    if (chdir(real) < 0)
        return error_errno(error, "cannot enter %s", real);
    return true;
}

static bool cwd_settle(json_object *params, GVariant *sandbox, GError **error) {
    const char *cwd = member_string(params, "cwd");
    const char *workspace = dict_string(sandbox, "workspace");
    if (!sandbox_has_project(sandbox)) {
        member_set_string(params, "cwd", OWN_WORKSPACE);
        return true;
    }
    g_autofree char *real = folder_resolve(cwd ? cwd : "", error);
    if (!real)
        return false;
    g_autofree char *shown = text_quote(cwd);
    g_autofree char *own = value_show(sandbox, "workspace");
    if (!path_within(real, workspace))
        return error_set(error, ERROR_DENIED,
                         "%s lies outside %s, the workspace of the sandbox '%s': start another agent for that project, "
                         "without a sandbox's name or --workspace",
                         shown, own, dict_string(sandbox, "name"));
    member_set_string(params, "cwd", real);
    return true;
}

static json_object *shared_select(json_object *folders, GVariant *sandbox) {
    g_autoptr(GPtrArray) shared = inside_list_shared(sandbox);
    json_object *kept = json_object_new_array();
    if (sandbox_has_project(sandbox))
        list_add(shared, dict_string(sandbox, "workspace"));
    for (size_t i = 0; i < array_length(folders); i++) {
        const char *path = json_object_get_string(json_object_array_get_idx(folders, i));
        g_autofree char *real = realpath(path, NULL);
        g_autofree char *mount = text_command(STRV("sandboxctl", "mount", dict_string(sandbox, "name"), path));
        if (real && path_within_any(real, list_strv(shared)))
            json_object_array_add(kept, json_object_new_string(real));
        else
            print_message("the session goes without a folder that is not shared: run `%s`", mount);
    }
    return kept;
}

bool folders_settle(json_object *params, GVariant *sandbox, GError **error) {
    json_object *further = json_object_object_get(params, "additionalDirectories");
    if (json_object_object_get(params, "cwd") && !cwd_settle(params, sandbox, error))
        return false;
    if (further)
        json_object_object_add(params, "additionalDirectories", shared_select(further, sandbox));
    return true;
}

void sessions_keep_within(json_object *result, GPtrArray *folders) {
    json_object *sessions = json_object_object_get(result, "sessions");
    json_object *kept = json_object_new_array();
    for (size_t i = 0; i < array_length(sessions); i++) {
        json_object *session = json_object_array_get_idx(sessions, i);
        if (member_string(session, "cwd") && list_has(folders, member_string(session, "cwd")))
            json_object_array_add(kept, json_object_get(session));
    }
    json_object_object_add(result, "sessions", kept);
}
