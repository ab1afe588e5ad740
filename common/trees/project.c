#include "common/trees/project.h"

#include "common/base/pattern.h"
#include "common/system/credentials.h"
#include "common/trees/folder.h"
#include "common/trees/git-index.h"
#include "common/trees/hiding.h"
#include "common/trees/redaction.h"

#define IGNORE_LIMIT ((size_t)1 << 20)
/* These many searches of git's index cost less than a list of its names. */
#define SEARCHES_LIMIT 4

struct Project {
    GVariant *git;
    char *prefix; /* the workspace, from the top of its repository */
    char *workspace;
    Hiding *hiding;
    GString *index; /* until tracked is made from it */
    size_t hash_size;
    unsigned searches;
    GPtrArray *tracked;  /* sorted; NULL until it is needed */
    GHashTable *ignores; /* patterns, by where they were read */
};

Project *project_new(GVariant *about) {
    Project *project = g_new0(Project, 1);
    project->git = dict_child(about, "git");
    const char *top = dict_string(project->git, "top");
    const char *rest = top ? dict_string(about, "workspace") + strlen(top) : "";
    project->prefix = g_strdup(rest + (*rest == '/'));
    project->workspace = g_strdup(dict_string(about, "workspace"));
    project->hiding = hiding_new(about);
    project->ignores = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref);
    return project;
}

void project_free(Project *project) {
    g_variant_unref(project->git);
    g_free(project->prefix);
    g_free(project->workspace);
    hiding_free(project->hiding);
    if (project->index)
        g_string_free(project->index, true);
    g_clear_pointer(&project->tracked, g_ptr_array_unref);
    g_hash_table_unref(project->ignores);
    g_free(project);
}

static GString *git_file_read(const Project *project, const char *folder, const char *name, size_t limit) {
    g_autofree char *path =
        dict_has(project->git, folder) ? g_build_filename(dict_string(project->git, folder), name, NULL) : NULL;
    return path ? file_read(AT_FDCWD, path, limit) : NULL;
}

/* The first name that doesn't sort before text. */
static const char *name_from(GPtrArray *names, const char *text) {
    unsigned low = 0;
    for (unsigned high = names->len; low < high;) {
        unsigned middle = (low + high) / 2;
        if (strcmp(names->pdata[middle], text) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < names->len ? names->pdata[low] : "";
}

bool names_reach(GPtrArray *names, const char *path) {
    g_autofree char *inside = g_strconcat(path, "/", NULL);
    return str_equal(name_from(names, path), path) || g_str_has_prefix(name_from(names, inside), inside);
}

/* Those of its names that begin with prefix. */
static GPtrArray *tracked_list(const Project *project, const char *prefix) {
    GPtrArray *names = list_new();
    size_t length = strlen(prefix);
    g_auto(IndexReader) reader = index_reader_new(project->index, project->hash_size);
    while (index_read(&reader))
        if (strncmp(reader.name->str, prefix, length) == 0)
            list_add(names, reader.name->str);
    return names;
}

bool project_tracks(Project *project, const char *path) {
    g_autofree char *whole = path_join(project->prefix, path);
    if (project->tracked)
        return names_reach(project->tracked, whole);
    if (project->searches == 0) {
        g_autoptr(GString) config = git_file_read(project, "common", "config", IGNORE_LIMIT);
        project->index = git_file_read(project, "own", "index", INDEX_LIMIT);
        project->hash_size = index_hash_size(config);
    }
    if (project->searches++ < SEARCHES_LIMIT) {
        g_autoptr(GPtrArray) some = tracked_list(project, whole);
        return names_reach(some, whole);
    }
    project->tracked = tracked_list(project, "");
    if (project->index)
        g_string_free(g_steal_pointer(&project->index), true);
    return names_reach(project->tracked, whole);
}

static bool file_holds_key(const char *file, const char *name) {
    auto_fd int fd = open(file, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);
    return fd >= 0 && file_is_private_key(fd, name);
}

bool project_hides(Project *project, const char *path, bool folder) {
    g_autofree char *whole = g_strconcat(project->workspace, "/", path, NULL);
    NameVerdict verdict = hiding_judge(project->hiding, whole, folder);
    if (verdict == NAME_SECRET || (verdict == NAME_KEY && file_holds_key(whole, path)))
        return hiding_knows_path(project->hiding, whole) || !project_tracks(project, path);
    return verdict == NAME_HIDDEN;
}

bool project_hides_below(Project *project, const char *path) {
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
        g_autofree char *folder = g_strndup(path, (size_t)(slash - path));
        if (project_hides(project, folder, true))
            return true;
    }
    return project_hides(project, path, false);
}

bool project_hides_file(Project *project, int folder, const char *path, const struct stat *st) {
    g_autofree char *whole = g_strconcat(project->workspace, "/", path, NULL);
    /* git's own store of logins, in a git folder of any name. */
    if (S_ISREG(st->st_mode) && str_equal(path, "credentials") && faccessat(folder, "HEAD", F_OK, 0) == 0)
        return true;
    if (project_hides(project, path, S_ISDIR(st->st_mode)))
        return true;
    const char *earlier = hiding_recall(project->hiding, folder, whole, st->st_ino);
    NameVerdict verdict = earlier ? hiding_judge(project->hiding, earlier, S_ISDIR(st->st_mode)) : NAME_PLAIN;
    /* Settings that no longer look like any are left out whole. */
    if (verdict == NAME_SETTINGS)
        return !str_equal(earlier, whole) && !project_redacts(project, folder, path);
    return earlier && (verdict != NAME_KEY || file_holds_key(whole, earlier));
}

bool project_redacts(Project *project, int folder, const char *path) {
    g_autofree char *whole = g_strconcat(project->workspace, "/", path, NULL);
    NameVerdict verdict = hiding_judge(project->hiding, whole, false);
    /* A git folder can have any name. */
    if (verdict == NAME_PLAIN && path_is_git_settings(path))
        return faccessat(folder, "HEAD", F_OK, AT_SYMLINK_NOFOLLOW) == 0;
    return verdict == NAME_SETTINGS;
}

static bool name_is_redacted(const Project *project, const char *name) {
    g_autofree char *whole = g_strconcat(project->workspace, "/", name, NULL);
    if (hiding_judge(project->hiding, whole, false) != NAME_SETTINGS)
        return false;
    auto_fd int file = open(whole, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);
    return file >= 0 && file_has_login(file);
}

GString *project_index_for_copy(const Project *project, int file) {
    g_autoptr(GString) index = settings_read(file, INDEX_LIMIT);
    g_autoptr(GString) config = git_file_read(project, "common", "config", IGNORE_LIMIT);
    g_autoptr(GHashTable) names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_auto(IndexReader) reader = index_reader_new(index, index_hash_size(config));
    while (index_read(&reader))
        if (name_is_redacted(project, reader.name->str))
            g_hash_table_add(names, g_strdup(reader.name->str));
    if (g_hash_table_size(names) == 0)
        return NULL;
    return index_set_skipped(index, index_hash_size(config), names, true);
}

/* top is AT_FDCWD for a file of the host's. */
static const Pattern *file_match(Project *project, int top, const char *file, const char *path, bool folder) {
    g_autofree char *key = g_strdup_printf("%d %s", top, file);
    GPtrArray *patterns = g_hash_table_lookup(project->ignores, key);
    if (!patterns) {
        g_autoptr(GString) text =
            top == AT_FDCWD ? file_read(top, file, IGNORE_LIMIT) : tree_read(top, file, IGNORE_LIMIT);
        patterns = patterns_new();
        patterns_add_text(patterns, text ? text->str : "");
        g_hash_table_insert(project->ignores, g_steal_pointer(&key), patterns);
    }
    return patterns_match(patterns, path, folder, false);
}

/* The nearest file that has an opinion decides. */
bool project_ignores(Project *project, int top, const char *nested, const char *path, bool folder) {
    g_autofree char *whole = path_join(project->prefix, path);
    size_t outside = strlen(whole) - strlen(path);
    size_t start = *nested ? outside + strlen(nested) + 1 : 0;
    const Pattern *found = NULL;
    for (size_t length = strlen(whole); !found && length-- > start;) {
        if (length > 0 && whole[length - 1] != '/')
            continue;
        g_autofree char *file =
            length >= outside
                ? g_strdup_printf("%.*s.gitignore", (int)(length - outside), path)
                : g_strdup_printf("%s/%.*s.gitignore", dict_string(project->git, "top"), (int)length, whole);
        found = file_match(project, length >= outside ? top : AT_FDCWD, file, whole + length, folder);
    }
    g_auto(GStrv) others = dict_strings(project->git, "excludes");
    /* The first is the project's own repository's. */
    for (char **file = others + (*nested && others[0]); !found && *file; file++)
        found = file_match(project, AT_FDCWD, *file, whole + start, folder);
    return found && !found->negated;
}
