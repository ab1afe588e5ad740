#include "common/system/workspace.h"

#include "common/base/path.h"
#include "common/base/text.h"
#include "common/protocol/layout.h"

#include <sys/stat.h>

bool workspace_check_present(const char *workspace, const char *sandbox, GError **error) {
    struct stat st;
    if (!workspace || !sandbox || lstat(workspace, &st) == 0 || (errno != ENOENT && errno != ENOTDIR))
        return true;
    g_autofree char *shown = text_quote(workspace);
    return error_set(error, ERROR_NOT_FOUND,
                     "the workspace %s no longer exists: if it has moved, follow it with `sandboxctl set %s "
                     "--workspace DIR`",
                     shown, sandbox);
}

bool own_folders_check(const char *path, const char *home, GError **error) {
    bool meets_workspace = path_within(path, OWN_WORKSPACE) || path_within(OWN_WORKSPACE, path);
    bool meets_alias = !str_equal(home, HOME_ALIAS) && (path_within(path, HOME_ALIAS) || path_within(HOME_ALIAS, path));
    if (!meets_workspace && !meets_alias)
        return true;
    g_autofree char *shown = text_quote(path);
    return error_set(error, ERROR_CONFLICT,
                     "%s cannot be shared, since with --no-workspace %s is the sandbox's own: copy the files in with "
                     "`sandboxctl cp`",
                     shown, meets_workspace ? OWN_WORKSPACE : HOME_ALIAS);
}
