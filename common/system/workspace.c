#include "common/system/workspace.h"

#include "common/base/text.h"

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
