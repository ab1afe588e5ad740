/* Shares the folders on the caller's PATH, and what their programs need. It lists what a tool needs instead of masking
 * what it doesn't, because the user's own files usually sit right beside the tools. The screen keeps credentials out of
 * it. */
#include "helpers/planner/toolchain.h"

#include "common/base/path.h"
#include "common/base/text.h"
#include "common/protocol/layout.h"
#include "common/system/public.h"
#include "common/system/writable.h"
#include "common/trees/named.h"
#include "common/trees/project.h"

#include <dirent.h>
#include <sys/stat.h>

#define PROGRAMS_LIMIT 8192
#define FOLDERS_LIMIT 256

/* Thousands of programs, which the distribution keeps within /usr. */
#define PACKAGED_FOLDERS STRV("/usr/bin", "/usr/sbin", "/bin", "/sbin")
/* Outside the home, a folder of another name may hold anything. */
#define PROGRAM_FOLDER_NAMES STRV("bin", "sbin", "shims", "condabin")
#define VOLATILE_PLACES STRV("/run", "/tmp", "/var/tmp", "/etc", "/proc", "/sys", "/dev")
/* Those of the workspace's own virtual environment, which people also run without activating it. */
#define WORKSPACE_INTERPRETERS STRV(".venv/bin/python", "venv/bin/python")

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

static bool is_in_home(const Planner *planner, const char *path) {
    return path_within(path, planner->home) && !str_equal(path, planner->home);
}

const char *toolchain_objection(const Toolchain *toolchain, const char *real) {
    const Planner *planner = toolchain->planner;
    struct stat st;
    if (is_in_home(planner, real))
        return NULL;
    if (path_is_snap(real))
        return "snaps cannot run in a sandbox";
    if (homes_exposed(toolchain->homes, real) ||
        (path_within_any(real, list_strv(toolchain->homes->homes)) && !managers_vouch(toolchain, real)))
        return "it belongs to a home";
    if (path_within_any(real, VOLATILE_PLACES) || share_is_unsafe(real, planner->home) || str_equal(real, "/var/lib"))
        return "it lies among the host's settings, services or temporary files";
    if (!path_is_public(real) || stat(real, &st) < 0)
        return "it lies outside your home, and not every user can read it";
    return st.st_mode & S_IWOTH ? "every user can write to it" : NULL;
}

const char *toolchain_folder_objection(const Toolchain *toolchain, const char *real) {
    const char *objection = toolchain_objection(toolchain, real);
    if (objection)
        return objection;
    if (strchr(real, ':'))
        return "its real path has a colon";
    if (is_in_home(toolchain->planner, real) || g_strv_contains(PROGRAM_FOLDER_NAMES, strrchr(real, '/') + 1))
        return NULL;
    return "it lies outside your home, and is no bin folder";
}

void toolchain_share(Toolchain *toolchain, const char *path) {
    g_autofree char *real = planner_resolve(toolchain->planner, path, toolchain->links);
    if (real && !planner_shows(toolchain->planner, real) && !toolchain_objection(toolchain, real))
        planner_share(toolchain->planner, real, SHARE_OPTIONAL);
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
        toolchain_share(toolchain, path);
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

static bool can_be_prefix(const Planner *planner, const char *folder) {
    return !path_within(planner->home, folder);
}

/* The work tree that a bin folder is a part of; NULL if it has only been installed in one, as a virtual environment or
 * a version of nvm is. */
static char *work_tree_of(const Planner *planner, const char *folder) {
    g_autofree char *prefix = g_path_get_dirname(folder);
    for (const char *const *mark = WORK_TREE_MARKS; can_be_prefix(planner, prefix) && *mark; mark++)
        if (folder_has(prefix, *mark))
            return g_steal_pointer(&prefix);
    for (char *top = prefix; *top && can_be_prefix(planner, top); *strrchr(top, '/') = '\0')
        if (folder_has(top, ".git"))
            return index_has(top, folder) ? g_steal_pointer(&prefix) : NULL;
    return NULL;
}

static void programs_list(Toolchain *toolchain, const char *folder) {
    g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);
    for (const char *name; entries && (name = g_dir_read_name(entries));)
        g_ptr_array_add(toolchain->programs, g_build_filename(folder, name, NULL));
}

/* A manager's own links stay within its root, of which all that they need is shared. */
static bool link_stays_within(const char *link, const char *folder, const char *root) {
    g_autofree char *target = root ? g_file_read_link(link, NULL) : NULL;
    g_autofree char *whole = target ? g_canonicalize_filename(target, folder) : NULL;
    return whole && path_within(whole, root);
}

/* For a folder that is inside already. root is its manager's, or NULL. */
static void links_list(Toolchain *toolchain, const char *folder, const char *root) {
    DIR *entries = g_strv_contains(PACKAGED_FOLDERS, folder) ? NULL : opendir(folder);
    if (!entries)
        return;
    for (const struct dirent *entry; toolchain->programs->len < PROGRAMS_LIMIT && (entry = readdir(entries));) {
        if (entry->d_type != DT_LNK && entry->d_type != DT_UNKNOWN)
            continue;
        g_autofree char *link = g_build_filename(folder, entry->d_name, NULL);
        if (!link_stays_within(link, folder, root))
            list_add(toolchain->programs, link);
    }
    closedir(entries);
}

static void installation_share(Toolchain *toolchain, const char *prefix) {
    g_autofree char *local = g_build_filename(toolchain->planner->home, ".local", NULL);
    /* ~/.local/share holds every desktop program's data, keyrings included, and /srv/share is no better. */
    bool mixed = str_equal(prefix, local) || !strchr(prefix + 1, '/');
    for (const char *const *part = mixed ? STRV("lib") : PREFIX_PARTS; *part; part++)
        part_share(toolchain, prefix, *part);
    for (size_t i = 0; i < G_N_ELEMENTS(marked_parts); i++)
        if (folder_has(prefix, marked_parts[i].mark))
            part_share(toolchain, prefix, marked_parts[i].part);
}

/* Of a work tree, only a folder that is on PATH itself is shared. */
static void bin_share(Toolchain *toolchain, const char *folder, bool on_path) {
    Planner *planner = toolchain->planner;
    if (planner_shows(planner, folder) || toolchain_folder_objection(toolchain, folder))
        return;
    g_autofree char *prefix = g_path_get_dirname(folder);
    g_autofree char *work_tree = work_tree_of(planner, folder);
    /* Without a lib folder it is no installation: ~/go/src, beside ~/go/bin, holds the user's projects. */
    bool installed = g_str_has_suffix(folder, "/bin") && can_be_prefix(planner, prefix) && folder_has(prefix, "lib");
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

char *interpreter_of(const char *program) {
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
    if (real)
        bin_share(toolchain, real, false);
}

/* A #! line is a link too. */
static void interpreter_follow(Toolchain *toolchain, const char *program, const char *real) {
    g_autofree char *interpreter = interpreter_of(real);
    g_autofree char *named = interpreter && interpreter[0] == '/' ? g_canonicalize_filename(interpreter, "/") : NULL;
    if (!named || path_within_any(named, PACKAGED_FOLDERS))
        return;
    list_add(toolchain->doubtful, program);
    g_autofree char *target = realpath(named, NULL);
    if (target && planner_may_follow(toolchain->planner, real, target) &&
        !writable_link_leaves(toolchain->planner->once_writable, real, named))
        list_add_unique(toolchain->programs, named);
}

static void program_follow(Toolchain *toolchain, const char *program) {
    Planner *planner = toolchain->planner;
    g_autofree char *real = planner_resolve(planner, program, NULL);
    struct stat st;
    if (!str_equal(real, program))
        list_add(toolchain->doubtful, program);
    /* A link to anything but a program stays dangling. */
    if (!real || stat(real, &st) < 0 || !S_ISREG(st.st_mode) || !(st.st_mode & S_IXUSR))
        return;
    managers_claim(toolchain, real);
    environment_share(toolchain, program);
    g_autofree char *folder = g_path_get_dirname(real);
    const char *modules = strstr(real, "/node_modules/");
    if (modules) {
        g_autofree char *packages = g_strndup(real, (size_t)(modules - real) + strlen("/node_modules"));
        toolchain_share(toolchain, packages);
    } else if (g_str_has_suffix(folder, "/bin")) {
        bin_share(toolchain, folder, false);
    }
    toolchain_share(toolchain, program);
    interpreter_follow(toolchain, program, real);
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
    g_autoptr(GPtrArray) folders = list_new();
    paths_glob(folders, local, "lib/python*/site-packages");
    for (const char *const *folder = list_strv(folders); base && *folder; folder++) {
        g_autofree char *path = g_strconcat(base, *folder + strlen(local), "/host.pth", NULL);
        if (planner_shows(planner, *folder))
            dicts_add(planner->seeds, dict_new("path", value_bytes(path), "text", value_bytes(*folder), NULL));
    }
}

static void folders_share(Toolchain *toolchain) {
    Planner *planner = toolchain->planner;
    g_autoptr(GPtrArray) trusted = list_new();
    for (const char *const *folder = list_strv(toolchain->folders); *folder; folder++) {
        g_autofree char *real = planner_resolve(planner, *folder, toolchain->links);
        g_autofree char *written = !real && **folder == '/' ? realpath(*folder, NULL) : NULL;
        if (real)
            list_add_unique(trusted, real);
        /* These are never followed, but the user is told of those that dangle. */
        if (written && path_within_any(written, list_strv(planner->untrusted)) && planner_shows(planner, written))
            links_list(toolchain, written, NULL);
    }
    managers_detect(toolchain, trusted);
    for (const char *const *folder = list_strv(trusted); *folder; folder++) {
        const char *root = managers_claim(toolchain, *folder);
        if (planner_shows(planner, *folder))
            links_list(toolchain, *folder, root);
        else
            bin_share(toolchain, *folder, true);
    }
}

/* A relative folder means the same inside, where commands start in the same folder. */
static void search_path_build(const Toolchain *toolchain) {
    Planner *planner = toolchain->planner;
    g_auto(GStrv) defaults = g_strsplit(DEFAULT_PATH, ":", -1);
    for (const char *const *folder = list_strv(toolchain->folders); *folder; folder++) {
        g_autofree char *real = **folder == '/' ? realpath(*folder, NULL) : NULL;
        if (**folder != '/')
            list_add_unique(planner->search_path, **folder ? *folder : ".");
        else if (real && shadows_folder_is_usable(planner, real) && !strchr(real, ':'))
            list_add_unique(planner->search_path, real);
    }
    for (char **folder = defaults; *folder; folder++)
        list_add_unique(planner->search_path, *folder);
}

/* bash also searches a folder whose ~ was quoted when PATH was set. */
static GPtrArray *folders_list(const Planner *planner) {
    const char *path = planner_getenv(planner, "PATH");
    g_auto(GStrv) spelled = g_strsplit(path ? path : "", ":", FOLDERS_LIMIT);
    GPtrArray *folders = list_new();
    for (char **folder = spelled; *folder; folder++) {
        g_autofree char *whole = g_str_has_prefix(*folder, "~/") ? g_strconcat(planner->home, *folder + 1, NULL) : NULL;
        list_add_unique(folders, whole ? whole : *folder);
    }
    return folders;
}

bool toolchain_add(Planner *planner, const Homes *homes, GError **error) {
    g_autoptr(GPtrArray) folders = folders_list(planner);
    g_autoptr(GPtrArray) links = list_new();
    g_autoptr(GPtrArray) programs = list_new();
    g_autoptr(GPtrArray) doubtful = list_new();
    g_autoptr(GPtrArray) managers = managers_load(planner, error);
    if (!managers)
        return false;
    Toolchain toolchain = {planner, homes, managers, folders, links, programs, doubtful};
    for (const char *const *name = WORKSPACE_INTERPRETERS; !planner->no_workspace && *name; name++)
        g_ptr_array_add(doubtful, g_build_filename(planner->workspace, *name, NULL));
    folders_share(&toolchain);
    for (unsigned i = 0; i < programs->len && i < PROGRAMS_LIMIT; i++)
        program_follow(&toolchain, programs->pdata[i]);
    links_seed(&toolchain);
    user_packages_seed(planner);
    search_path_build(&toolchain);
    shadows_tell(&toolchain);
    return true;
}
