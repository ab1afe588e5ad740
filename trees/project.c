#include "trees/project.h"

#include "trees/folder.h"
#include "trees/pattern.h"

#define IGNORE_LIMIT ((size_t)1 << 20)
#define INDEX_LIMIT ((size_t)512 << 20)
#define HIDDEN_BY_DEFAULT ".env\n.env.*\n!.env*.example\n!.env*.sample\n!.env*.template\n!.env*.dist\n"

struct Project {
    GVariant *git;
    char *prefix; /* the workspace, from the top of its repository */
    GPtrArray *hidden;
    GPtrArray *secrets;
    GPtrArray *tracked;  /* sorted; NULL until it is needed */
    GHashTable *ignores; /* patterns, by where they were read */
};

Project *project_new(GVariant *about) {
    g_auto(GStrv) patterns = dict_strings(about, "patterns");
    Project *project = g_new0(Project, 1);
    project->git = dict_child(about, "git");
    const char *top = dict_string(project->git, "top");
    const char *rest = top ? dict_string(about, "workspace") + strlen(top) : "";
    project->prefix = g_strdup(rest + (*rest == '/'));
    project->hidden = patterns_new();
    project->secrets = patterns_new();
    project->ignores = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref);
    patterns_add_text(project->secrets, HIDDEN_BY_DEFAULT);
    for (char **pattern = patterns; *pattern; pattern++)
        patterns_add(project->hidden, *pattern, NULL);
    return project;
}

void project_free(Project *project) {
    g_variant_unref(project->git);
    g_free(project->prefix);
    g_ptr_array_unref(project->hidden);
    g_ptr_array_unref(project->secrets);
    g_clear_pointer(&project->tracked, g_ptr_array_unref);
    g_hash_table_unref(project->ignores);
    g_free(project);
}

static GString *git_file_read(const Project *project, const char *folder, const char *name, size_t limit) {
    g_autofree char *path =
        dict_has(project->git, folder) ? g_build_filename(dict_string(project->git, folder), name, NULL) : NULL;
    return path ? file_read(AT_FDCWD, path, limit) : NULL;
}

static guint32 number_at(const GString *index, size_t at, size_t width) {
    guint32 number = 0;
    for (size_t i = 0; i < width; i++)
        number = number << 8 | (guint8)index->str[at + i];
    return number;
}

/* The names in gitformat-index(5), versions 2 to 4. It stops at the first thing that makes no sense. */
static void index_parse(const GString *index, size_t hash_size, GPtrArray *names) {
    enum {
        HEADER = 12,
        STAT_FIELDS = 40,
        EXTENDED = 0x4000
    };
    guint32 version = index->len >= HEADER && g_str_has_prefix(index->str, "DIRC") ? number_at(index, 4, 4) : 0;
    g_autoptr(GString) name = g_string_new(NULL);
    size_t at = HEADER;
    for (guint32 left = version ? number_at(index, 8, 4) : 0; left > 0 && at + STAT_FIELDS + hash_size + 4 < index->len;
         left--) {
        size_t start = at;
        at += STAT_FIELDS + hash_size;
        at += number_at(index, at, 2) & EXTENDED ? 4 : 2;
        /* Version 4 says how much of the previous name to drop. */
        size_t dropped = version == 4 ? index->str[at] & 0x7f : name->len;
        while (version == 4 && (index->str[at++] & 0x80) && at < index->len && dropped < PATH_MAX)
            dropped = (dropped + 1) << 7 | (index->str[at] & 0x7f);
        if (at >= index->len || dropped > name->len || name->len > PATH_MAX)
            return;
        g_string_append(g_string_truncate(name, name->len - dropped), index->str + at);
        at += strlen(index->str + at) + 1;
        at = version == 4 ? at : start + (at - start + 7) / 8 * 8;
        list_add(names, name->str);
    }
}

/* The first name that doesn't sort before text. */
static const char *tracked_from(const Project *project, const char *text) {
    unsigned low = 0;
    for (unsigned high = project->tracked->len; low < high;) {
        unsigned middle = (low + high) / 2;
        if (strcmp(project->tracked->pdata[middle], text) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < project->tracked->len ? project->tracked->pdata[low] : "";
}

bool project_tracks(Project *project, const char *path) {
    if (!project->tracked) {
        g_autoptr(GString) index = git_file_read(project, "own", "index", INDEX_LIMIT);
        g_autoptr(GString) config = git_file_read(project, "common", "config", IGNORE_LIMIT);
        project->tracked = list_new();
        if (index)
            index_parse(index, config && strcasestr(config->str, "objectformat = sha256") ? 32 : 20, project->tracked);
    }
    g_autofree char *whole = path_join(project->prefix, path);
    g_autofree char *inside = g_strconcat(whole, "/", NULL);
    return str_equal(tracked_from(project, whole), whole) || g_str_has_prefix(tracked_from(project, inside), inside);
}

bool project_hides(Project *project, const char *path, bool folder) {
    const Pattern *chosen = patterns_match(project->hidden, path, folder, false);
    if (chosen)
        return !chosen->negated;
    /* A folder of that name is a virtual environment. */
    const Pattern *secret = folder || !g_str_has_prefix(path_name(path), ".env")
                                ? NULL
                                : patterns_match(project->secrets, path, false, false);
    return secret && !secret->negated && !project_tracks(project, path);
}

bool project_has_patterns(const Project *project) {
    for (unsigned i = 0; i < project->hidden->len; i++)
        if (!((const Pattern *)project->hidden->pdata[i])->negated)
            return true;
    return false;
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
bool project_ignores(Project *project, int top, const char *path, bool folder) {
    g_autofree char *whole = path_join(project->prefix, path);
    size_t outside = strlen(whole) - strlen(path);
    const Pattern *found = NULL;
    for (size_t length = strlen(whole); !found && length-- > 0;) {
        if (length > 0 && whole[length - 1] != '/')
            continue;
        g_autofree char *file =
            length >= outside
                ? g_strdup_printf("%.*s.gitignore", (int)(length - outside), path)
                : g_strdup_printf("%s/%.*s.gitignore", dict_string(project->git, "top"), (int)length, whole);
        found = file_match(project, length >= outside ? top : AT_FDCWD, file, whole + length, folder);
    }
    g_auto(GStrv) others = dict_strings(project->git, "excludes");
    for (char **file = others; !found && *file; file++)
        found = file_match(project, AT_FDCWD, *file, whole, folder);
    return found && !found->negated;
}
