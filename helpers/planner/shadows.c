/* A program that is missing inside may have a namesake further down PATH, which would run in its place without a word.
 * This finds such programs, and tells the user. One that is merely missing is explained when it is run, by sandboxctl.
 */
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/protocol/layout.h"
#include "common/system/public.h"
#include "common/system/trace.h"
#include "common/system/writable.h"
#include "helpers/planner/toolchain.h"

#include <sys/stat.h>

#define ENTRIES_LIMIT 8192
#define PROGRAMS_TOLD 3

/* The screen refuses what is private in /usr and /opt. */
bool shadows_folder_is_usable(const Planner *planner, const char *real) {
    if (!planner_shows(planner, real))
        return false;
    if (path_within(real, planner->home) || planner_shows_by_choice(planner, real))
        return true;
    g_autofree char *folder = g_strdup(real);
    for (struct stat st; *folder; *strrchr(folder, '/') = '\0')
        if (stat(folder, &st) < 0 || !(st.st_mode & S_IXOTH))
            return false;
    return true;
}

static bool path_is_public_setting(const char *path) {
    g_autoptr(GPtrArray) shown = path_within(path, "/etc") ? public_files_list(NULL) : NULL;
    return shown && path_within_any(path, list_strv(shown));
}

static bool link_is_inside(const Toolchain *toolchain, const char *link) {
    const Planner *planner = toolchain->planner;
    bool seeded = path_within(link, planner->home) && list_has(toolchain->links, link);
    return seeded || planner_shows(planner, link) || path_within(link, "/etc/alternatives") ||
           path_is_public_setting(link);
}

bool shadows_path_works(const Toolchain *toolchain, const char *path) {
    g_autoptr(GPtrArray) links = list_new();
    g_autofree char *real = path_trace(path, links);
    for (const char *const *link = list_strv(links); *link; link++)
        if (!link_is_inside(toolchain, *link))
            return false;
    return real && (planner_shows(toolchain->planner, real) || path_is_public_setting(real));
}

static bool is_program(const char *path) {
    return access(path, X_OK) == 0 && g_file_test(path, G_FILE_TEST_IS_REGULAR);
}

/* The program itself or its interpreter, whichever is missing inside; NULL if it works. */
static char *missing_part(const Toolchain *toolchain, const char *program) {
    if (!shadows_path_works(toolchain, program))
        return g_strdup(program);
    g_autofree char *interpreter = interpreter_of(program);
    if (interpreter && interpreter[0] == '/' && is_program(interpreter) && !shadows_path_works(toolchain, interpreter))
        return g_steal_pointer(&interpreter);
    return NULL;
}

static bool is_found_outside(const Toolchain *toolchain, const char *program, const char *name) {
    for (const char *const *folder = list_strv(toolchain->folders); *folder; folder++) {
        g_autofree char *path = g_build_filename(*folder, name, NULL);
        if (**folder != '/' || !is_program(path))
            continue;
        g_autofree char *real_folder = realpath(*folder, NULL);
        g_autofree char *found = g_build_filename(real_folder ? real_folder : *folder, name, NULL);
        return str_equal(found, program);
    }
    return false;
}

/* The other program that runs inside for the name that runs this one outside; NULL if there is none. */
static char *substitute_find(const Toolchain *toolchain, const char *program) {
    const char *name = strrchr(program, '/') + 1;
    for (const char *const *folder = list_strv(toolchain->planner->search_path); *folder; folder++) {
        g_autofree char *path = g_build_filename(*folder, name, NULL);
        if (**folder != '/' || !is_program(path))
            continue;
        g_autofree char *missing = missing_part(toolchain, path);
        if (missing)
            continue;
        g_autofree char *inside = realpath(path, NULL);
        g_autofree char *outside = realpath(program, NULL);
        return !str_equal(inside, outside) && is_found_outside(toolchain, program, name) ? g_steal_pointer(&path)
                                                                                         : NULL;
    }
    return NULL;
}

static void substitution_tell(const Toolchain *toolchain, const char *program, const char *substitute,
                              const char *missing, const char *objection) {
    g_autofree char *option = text_command(STRV("--read-only", missing));
    g_autofree char *advice = path_is_snap(missing) ? g_strdup("") : g_strdup_printf("; %s shares it", option);
    planner_notice(toolchain->planner, "%s is %s inside, not %s: %s is not shared, since %s%s",
                   strrchr(program, '/') + 1, substitute, program, missing, objection, advice);
}

static void folder_tell(const Toolchain *toolchain, const char *folder) {
    Planner *planner = toolchain->planner;
    g_autofree char *real = folder[0] == '/' ? realpath(folder, NULL) : NULL;
    g_autoptr(GDir) entries = real && !list_has(planner->search_path, real) ? g_dir_open(real, 0, NULL) : NULL;
    const char *name = NULL;
    for (unsigned i = 0; entries && i < ENTRIES_LIMIT && (name = g_dir_read_name(entries)); i++) {
        g_autofree char *program = g_build_filename(real, name, NULL);
        g_autofree char *substitute = substitute_find(toolchain, program);
        if (!substitute)
            continue;
        g_autofree char *trusted = planner_resolve(planner, folder, NULL);
        const char *objection = trusted ? toolchain_folder_objection(toolchain, real) : NULL;
        if (objection)
            substitution_tell(toolchain, program, substitute, real, objection);
        else
            planner_notice(planner, "%s is %s inside: %s is not shared, since a sandbox may have changed it", name,
                           substitute, folder);
        return;
    }
}

/* The first link on the way that is missing inside, or else where the path leads. */
static char *gap_find(const Toolchain *toolchain, const char *path) {
    g_autoptr(GPtrArray) links = list_new();
    g_autofree char *real = path_trace(path, links);
    for (const char *const *link = list_strv(links); *link; link++)
        if (!link_is_inside(toolchain, *link))
            return g_path_get_dirname(*link);
    return g_steal_pointer(&real);
}

/* Returns whether there was anything to tell. */
static bool program_tell(const Toolchain *toolchain, const char *program) {
    Planner *planner = toolchain->planner;
    g_autofree char *missing = is_program(program) ? missing_part(toolchain, program) : NULL;
    if (!missing)
        return false;
    g_autofree char *real = planner_resolve(planner, program, NULL);
    g_autofree char *target = planner_resolve(planner, missing, NULL);
    if (!real || !target ||
        (!str_equal(missing, program) && writable_link_leaves(planner->once_writable, real, target))) {
        planner_notice(planner,
                       "%s leads nowhere inside, since a sandbox or another user may have made that link; check where "
                       "it leads, and "
                       "share that with --read-only",
                       program);
        return true;
    }
    g_autofree char *substitute = substitute_find(toolchain, program);
    g_autofree char *gap = substitute ? gap_find(toolchain, missing) : NULL;
    if (!gap)
        return false;
    const char *objection = toolchain_objection(toolchain, gap);
    substitution_tell(toolchain, program, substitute, gap, objection ? objection : "it only holds a link on the way");
    return true;
}

void shadows_tell(const Toolchain *toolchain) {
    unsigned told = 0;
    for (const char *const *folder = list_strv(toolchain->folders); *folder; folder++)
        folder_tell(toolchain, *folder);
    for (const char *const *program = list_strv(toolchain->doubtful); *program && told < PROGRAMS_TOLD; program++)
        told += program_tell(toolchain, *program);
}
