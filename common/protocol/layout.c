#include "common/protocol/layout.h"

#include "common/base/text.h"

#include "common/base/path.h"

#define SYSTEM_NAMES STRV("/usr", "/opt", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32")

/* Whether a folder holds, or is a part of, something that a sandbox must not get from the host unasked. */
static bool folder_is_reserved(const char *folder) {
    for (const char *const *place = STRV("/etc", "/var/tmp", "/home", "/root", STATE_FOLDER); *place; place++)
        if (path_within(*place, folder))
            return true;
    return path_within_any(folder, LAYOUT_KERNEL) ||
           path_within_any(folder, STRV("/etc", "/run", "/tmp", STATE_FOLDER));
}

static void link_target_add(GPtrArray *folders, const char *path) {
    g_autofree char *real = g_file_test(path, G_FILE_TEST_IS_SYMLINK) ? realpath(path, NULL) : NULL;
    if (real && !path_within_any(real, list_strv(folders)) && !folder_is_reserved(real))
        list_add(folders, real);
}

static void *system_folders_find(void *unused) {
    g_autoptr(GPtrArray) folders = list_new();
    for (const char *const *name = SYSTEM_NAMES; *name; name++)
        list_add(folders, *name);
    for (const char *const *name = SYSTEM_NAMES; *name; name++)
        link_target_add(folders, *name);
    link_target_add(folders, "/usr/local");
    return g_strdupv((char **)list_strv(folders));
}

const char *const *layout_system(void) {
    static GOnce once = G_ONCE_INIT;
    return g_once(&once, system_folders_find, NULL);
}

const char *certificate_bundle_find(void) {
    for (const char *const *path = CERTIFICATE_BUNDLES; *path; path++)
        if (access(*path, R_OK) == 0)
            return *path;
    return NULL;
}

bool service_check(const char *name, const char *line, GError **error) {
    if (!name_check("service", name, error))
        return false;
    if (!name[strspn(name, G_CSET_DIGITS)] || str_equal(name, ON_START))
        return error_set(error, ERROR_INVALID, "a service cannot be called '%s': choose a name such as db", name);
    if (!line || !line[strspn(line, " \t\n")])
        return error_set(error, ERROR_INVALID, "the service '%s' needs a command after its name", name);
    if (strlen(line) > SERVICE_LINE_LIMIT)
        return error_set(error, ERROR_LIMIT, "a service's command can have at most %d bytes: put it in a script",
                         SERVICE_LINE_LIMIT);
    return true;
}
