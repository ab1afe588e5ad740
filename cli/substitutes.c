#include "cli/substitutes.h"

#include "cli/missing.h"
#include "common/base/text.h"
#include "common/client/print.h"

#define PROGRAMS_LIMIT 256

static char *program_find(char **folders, const char *name) {
    for (; *folders; folders++) {
        g_autofree char *path = g_build_filename(*folders, name, NULL);
        if (**folders == '/' && access(path, X_OK) == 0 && g_file_test(path, G_FILE_TEST_IS_REGULAR))
            return g_steal_pointer(&path);
    }
    return NULL;
}

/* A virtual environment's python is a link to the system's, and yet another program. */
static char *program_identify(const char *path) {
    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *marker = g_build_filename(folder, "..", "pyvenv.cfg", NULL);
    return realpath(access(marker, F_OK) == 0 ? marker : path, NULL);
}

/* Returns whether there was anything to tell. */
static bool name_tell(char **outside, char **inside, const char *name) {
    g_autofree char *meant = strchr(name, '/') ? NULL : program_find(outside, name);
    g_autofree char *run = meant ? program_find(inside, name) : NULL;
    if (!run || str_equal(meant, run))
        return false;
    g_autofree char *first = program_identify(meant);
    g_autofree char *second = program_identify(run);
    if (str_equal(first, second))
        return false;
    print_message(
        "%s is %s inside, not %s: the sandbox keeps the PATH that it was made with; `sandboxctl run` or a new "
        "sandbox takes your present one",
        name, run, meant);
    return true;
}

/* Tells of the first only. */
static void new_folders_tell(char **outside, char **inside) {
    for (char **folder = outside; *folder; folder++) {
        g_autofree char *real = **folder == '/' ? realpath(*folder, NULL) : NULL;
        if (!real || g_strv_contains((const char *const *)inside, real))
            continue;
        g_autoptr(GDir) entries = g_dir_open(real, 0, NULL);
        const char *name = NULL;
        for (unsigned i = 0; entries && i < PROGRAMS_LIMIT && (name = g_dir_read_name(entries)); i++)
            if (name_tell(outside, inside, name))
                return;
    }
}

void substitutes_tell(GVariant *sandbox, char **command) {
    const char *kept = dict_string(sandbox, "search-path");
    if (!kept || !getenv("PATH"))
        return;
    g_auto(GStrv) inside = g_strsplit(kept, ":", -1);
    g_auto(GStrv) outside = g_strsplit(getenv("PATH"), ":", -1);
    if (!command || !command[0]) {
        new_folders_tell(outside, inside);
        return;
    }
    g_autoptr(GPtrArray) names = command_list_names(command);
    for (const char *const *name = list_strv(names); *name; name++)
        name_tell(outside, inside, *name);
}
