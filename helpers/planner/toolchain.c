/* Shares the tools that the user has on PATH under the home. It lists what a tool needs instead of masking what it
 * doesn't, because the user's own files usually sit right beside the tools. The screen keeps credentials out of it. */
#include "common/base/ini.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/system/writable.h"
#include "common/trees/named.h"
#include "common/trees/project.h"
#include "helpers/planner/planner.h"

#include <glob.h>
#include <sys/stat.h>

#define MANAGERS_PATH DATA_FOLDER "/toolchains.conf"
#define PROGRAMS_LIMIT 8192
#define UNFOLLOWED_TOLD 3

/* What an installation keeps beside its bin folder. etc is missing on purpose. */
#define PREFIX_PARTS                                                                                                   \
    STRV("bin", "lib", "lib64", "libexec", "include", "share", "pyvenv.cfg", "VERSION", "go.env", "release")
#define WORK_TREE_MARKS STRV(".git", ".hg", ".jj", ".svn")

/* Any project may have folders of these names, so they count only beside a file that marks such an installation. */
static const struct {
    const char *mark;
    const char *part;
} marked_parts[] = {
    {"pkg/tool", "pkg"}, {"pkg/tool", "src"}, {"conda-meta", "ssl"}, {"release", "conf"}, {"boot", "conf"}};

typedef struct {
    Planner *planner;
    GPtrArray *links;    /* on the way to something shared */
    GPtrArray *programs; /* to be followed */
    GPtrArray *unfollowed;
} Toolchain;

static bool is_in_home(const Planner *planner, const char *path) {
    return path_within(path, planner->home) && !str_equal(path, planner->home);
}

/* Shares where path leads, if that is in the home. Returns the real path. */
static char *toolchain_share(Toolchain *toolchain, const char *path) {
    char *real = planner_resolve(toolchain->planner, path, toolchain->links);
    if (real && is_in_home(toolchain->planner, real) && !planner_shows(toolchain->planner, real))
        planner_share(toolchain->planner, real, SHARE_OPTIONAL);
    return real;
}

static void toolchain_share_below(Toolchain *toolchain, const char *folder, const char *name) {
    g_autofree char *path = g_build_filename(folder, name, NULL);
    g_free(toolchain_share(toolchain, path));
}

static bool folder_has(const char *folder, const char *name) {
    g_autofree char *path = g_build_filename(folder, name, NULL);
    return faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

/* Whoever could write to the installation chose where such a link leads. */
static void part_share(Toolchain *toolchain, const char *prefix, const char *part) {
    g_autofree char *path = g_build_filename(prefix, part, NULL);
    g_autofree char *real = realpath(path, NULL);
    if (real && path_within(real, prefix) && !str_equal(real, prefix))
        g_free(toolchain_share(toolchain, path));
}

static bool index_has(const char *top, const char *path) {
    g_autofree char *folder = g_build_filename(top, ".git", NULL);
    g_autofree char *pointer = pointer_read(folder);
    g_autofree char *own = pointer ? g_canonicalize_filename(pointer, top) : g_strdup(folder);
    GVariant *git = dict_new("own", value_bytes(own), "common", value_bytes(own), NULL);
    g_autoptr(GVariant) about = g_variant_ref_sink(dict_new("workspace", value_bytes(top), "git", git, NULL));
    g_autoptr(Project) project = project_new(about);
    return project_tracks(project, path + strlen(top) + 1);
}

/* The work tree that a bin folder is a part of; NULL if it has only been installed in one, as a virtual environment or
 * a version of nvm is. */
static char *work_tree_of(const Planner *planner, const char *folder) {
    g_autofree char *prefix = g_path_get_dirname(folder);
    for (const char *const *mark = WORK_TREE_MARKS; is_in_home(planner, prefix) && *mark; mark++)
        if (folder_has(prefix, *mark))
            return g_steal_pointer(&prefix);
    for (char *top = prefix; is_in_home(planner, top); *strrchr(top, '/') = '\0')
        if (folder_has(top, ".git"))
            return index_has(top, folder) ? g_steal_pointer(&prefix) : NULL;
    return NULL;
}

static void programs_list(Toolchain *toolchain, const char *folder) {
    g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);
    for (const char *name; entries && (name = g_dir_read_name(entries));)
        g_ptr_array_add(toolchain->programs, g_build_filename(folder, name, NULL));
}

static void installation_share(Toolchain *toolchain, const char *prefix) {
    g_autofree char *local = g_build_filename(toolchain->planner->home, ".local", NULL);
    /* ~/.local/share holds every desktop program's data, keyrings included. */
    for (const char *const *part = str_equal(prefix, local) ? STRV("lib") : PREFIX_PARTS; *part; part++)
        part_share(toolchain, prefix, *part);
    for (size_t i = 0; i < G_N_ELEMENTS(marked_parts); i++)
        if (folder_has(prefix, marked_parts[i].mark))
            part_share(toolchain, prefix, marked_parts[i].part);
}

/* Of a work tree, only a folder that is on PATH itself is shared. */
static void bin_share(Toolchain *toolchain, const char *folder, bool on_path) {
    Planner *planner = toolchain->planner;
    if (planner_shows(planner, folder))
        return;
    g_autofree char *prefix = g_path_get_dirname(folder);
    g_autofree char *work_tree = work_tree_of(planner, folder);
    /* Without a lib folder it is no installation: ~/go/src, beside ~/go/bin, holds the user's projects. */
    bool installed = g_str_has_suffix(folder, "/bin") && is_in_home(planner, prefix) && folder_has(prefix, "lib");
    if (on_path || !work_tree) {
        planner_share(planner, folder, SHARE_OPTIONAL);
        programs_list(toolchain, folder);
    }
    if (installed && !work_tree)
        installation_share(toolchain, prefix);
    g_autofree char *option = installed && work_tree ? text_command(STRV("--read-only", prefix)) : NULL;
    if (option)
        planner_notice(planner, "%s is a work tree, so its programs go without the rest of it; %s shares that", prefix,
                       option);
}

static char *interpreter_of(const char *program) {
    char line[512] = {0};
    auto_fd int fd = open(program, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 || read(fd, line, sizeof line - 1) < 3 || !g_str_has_prefix(line, "#!"))
        return NULL;
    const char *path = line + 2 + strspn(line + 2, " ");
    return g_strndup(path, strcspn(path, " \t\r\n"));
}

/* A virtual environment's python is a link to another one, and needs the folders around the link too. */
static void environment_share(Toolchain *toolchain, const char *program) {
    g_autofree char *folder = g_path_get_dirname(program);
    g_autofree char *marker = g_build_filename(folder, "..", "pyvenv.cfg", NULL);
    g_autofree char *real =
        access(marker, F_OK) == 0 ? planner_resolve(toolchain->planner, folder, toolchain->links) : NULL;
    if (real && is_in_home(toolchain->planner, real))
        bin_share(toolchain, real, false);
}

/* The link itself is shared, so it works if what it leads to is there anyway. */
static void unfollowed_tell(Planner *planner, const char *link) {
    g_autofree char *real = realpath(link, NULL);
    if (!real || planner_shows(planner, real) || !is_in_home(planner, real) ||
        !writable_link_leaves(planner->once_writable, link, real))
        return;
    planner_notice(planner,
                   "%s leads nowhere inside, since a sandbox may have made that link; check where it leads, and "
                   "share that with --read-only",
                   link);
}

static void program_follow(Toolchain *toolchain, const char *program) {
    Planner *planner = toolchain->planner;
    g_autofree char *real = planner_resolve(planner, program, NULL);
    struct stat st;
    if (!real)
        list_add(toolchain->unfollowed, program);
    /* A link to anything but a program stays dangling. */
    if (!real || stat(real, &st) < 0 || !S_ISREG(st.st_mode) || !(st.st_mode & S_IXUSR))
        return;
    environment_share(toolchain, program);
    g_autofree char *folder = g_path_get_dirname(real);
    const char *modules = strstr(real, "/node_modules/");
    if (modules) {
        g_autofree char *packages = g_strndup(real, (size_t)(modules - real));
        toolchain_share_below(toolchain, packages, "node_modules");
    } else if (g_str_has_suffix(folder, "/bin") && is_in_home(planner, folder)) {
        bin_share(toolchain, folder, false);
    }
    g_free(toolchain_share(toolchain, program));
    g_autofree char *interpreter = interpreter_of(real);
    /* A #! line is a link too. */
    g_autofree char *named =
        interpreter && is_in_home(planner, interpreter) ? g_canonicalize_filename(interpreter, "/") : NULL;
    if (named && !writable_link_leaves(planner->once_writable, real, named))
        list_add_unique(toolchain->programs, named);
}

static GPtrArray *patterns_expand(const char *root, const char *value) {
    g_autoptr(GPtrArray) patterns = ini_words(value, NULL);
    GPtrArray *paths = list_new();
    for (unsigned i = 0; patterns && i < patterns->len; i++) {
        g_autoptr(GString) pattern = g_string_new(root);
        for (const char *const *special = STRV("\\", "*", "?", "["); *special; special++) {
            g_autofree char *escaped = g_strconcat("\\", *special, NULL);
            g_string_replace(pattern, *special, escaped, 0);
        }
        g_string_append_printf(pattern, "/%s", (const char *)patterns->pdata[i]);
        glob_t found = {0};
        if (glob(pattern->str, 0, NULL, &found) == 0)
            for (size_t j = 0; j < found.gl_pathc; j++)
                list_add(paths, found.gl_pathv[j]);
        globfree(&found);
    }
    return paths;
}

static bool manager_is_used(const Planner *planner, GPtrArray *programs, GPtrArray *folders) {
    for (unsigned i = 0; i < programs->len; i++) {
        for (unsigned j = 0; j < folders->len; j++) {
            g_autofree char *path = g_build_filename(folders->pdata[j], programs->pdata[i], NULL);
            if (access(path, F_OK) == 0)
                return true;
        }
    }
    return false;
}

static void manager_apply(Toolchain *toolchain, const IniEntry *entry, const char *root) {
    g_autoptr(GPtrArray) paths = patterns_expand(root, entry->value);
    for (unsigned i = 0; i < paths->len; i++) {
        if (str_equal(entry->key, "Share"))
            g_free(toolchain_share(toolchain, paths->pdata[i]));
        g_autofree char *real = planner_resolve(toolchain->planner, paths->pdata[i], NULL);
        if (real && str_equal(entry->key, "Hide"))
            list_add_unique(toolchain->planner->hide, real);
    }
}

/* Version managers keep their tools far from the folder that is on PATH. */
static bool managers_share(Toolchain *toolchain, GPtrArray *folders, GError **error) {
    Planner *planner = toolchain->planner;
    g_autoptr(GPtrArray) entries = ini_read(MANAGERS_PATH, error);
    g_autofree char *root = NULL;
    bool used = false;
    for (unsigned i = 0; entries && i < entries->len; i++) {
        const IniEntry *entry = entries->pdata[i];
        g_autoptr(GPtrArray) words = ini_words(entry->key ? entry->value : "", NULL);
        if (!entry->key || !words) {
            used = false;
            g_clear_pointer(&root, g_free);
        } else if (str_equal(entry->key, "Programs")) {
            used = manager_is_used(planner, words, folders);
        } else if (used && str_equal(entry->key, "Root") && words->len == 2) {
            g_free(root);
            root = planner_user_path(planner, words->pdata[0], words->pdata[1], NULL);
            if (planner_getenv(planner, words->pdata[0]))
                g_ptr_array_insert(planner->env, 0, g_strconcat(words->pdata[0], "=", root, NULL));
        } else if (root) {
            manager_apply(toolchain, entry, root);
        }
    }
    return entries != NULL;
}

/* Links in the home that nothing shared contains are made again in the private home. */
static void links_seed(Toolchain *toolchain) {
    Planner *planner = toolchain->planner;
    for (const char *const *link = list_strv(toolchain->links); *link; link++) {
        g_autofree char *target =
            is_in_home(planner, *link) && !planner_shows(planner, *link) ? g_file_read_link(*link, NULL) : NULL;
        if (target)
            dicts_add(planner->seeds, dict_new("path", value_bytes(*link), "link", value_bytes(target), NULL));
    }
}

/* Where a template moves Python's user folder, what the user installed on the host is found after the sandbox's own. */
static void user_packages_seed(Planner *planner) {
    const char *base = g_environ_getenv((char **)list_strv(planner->env), "PYTHONUSERBASE");
    g_autofree char *local = g_build_filename(planner->home, ".local", NULL);
    g_autoptr(GPtrArray) folders = patterns_expand(local, "lib/python*/site-packages");
    for (const char *const *folder = list_strv(folders); base && *folder; folder++) {
        g_autofree char *path = g_strconcat(base, *folder + strlen(local), "/host.pth", NULL);
        if (planner_shows(planner, *folder))
            dicts_add(planner->seeds, dict_new("path", value_bytes(path), "text", value_bytes(*folder), NULL));
    }
}

bool toolchain_add(Planner *planner, GError **error) {
    g_autoptr(GPtrArray) links = list_new();
    g_autoptr(GPtrArray) programs = list_new();
    g_autoptr(GPtrArray) in_home = list_new();
    g_autoptr(GPtrArray) unfollowed = list_new();
    Toolchain toolchain = {planner, links, programs, unfollowed};
    g_auto(GStrv) folders =
        g_strsplit(planner_getenv(planner, "PATH") ? planner_getenv(planner, "PATH") : "", ":", 256);
    for (char **folder = folders; *folder; folder++) {
        g_autofree char *real = planner_resolve(planner, *folder, links);
        if (real && is_in_home(planner, real))
            list_add_unique(in_home, real);
    }
    if (!managers_share(&toolchain, in_home, error))
        return false;
    for (unsigned i = 0; i < in_home->len; i++)
        bin_share(&toolchain, in_home->pdata[i], true);
    for (unsigned i = 0; i < programs->len && i < PROGRAMS_LIMIT; i++)
        program_follow(&toolchain, programs->pdata[i]);
    for (unsigned i = 0; i < MIN(unfollowed->len, UNFOLLOWED_TOLD); i++)
        unfollowed_tell(planner, unfollowed->pdata[i]);
    links_seed(&toolchain);
    user_packages_seed(planner);

    for (char **folder = folders; *folder; folder++) {
        g_autofree char *real = **folder == '/' ? realpath(*folder, NULL) : NULL;
        if (real && planner_shows(planner, real) && !strchr(real, ':'))
            list_add_unique(planner->search_path, real);
    }
    return true;
}
