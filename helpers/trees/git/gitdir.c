#include "helpers/trees/git/gitdir.h"

#include "common/base/text.h"
#include "helpers/trees/views.h"

#include <sys/mman.h>
#include <sys/wait.h>

#define OUTPUT_LIMIT ((size_t)256 << 20)
#define COMPLAINT_LIMIT 300
/* A sandbox can put a FIFO in the place of an object. */
#define QUERY_SECONDS 120
#define WORK_SECONDS 3000
#define SAFE_SETTINGS                                                                                                  \
    STRV("core.hooksPath=/dev/null", "core.fsmonitor=false", "gc.auto=0", "maintenance.auto=false",                    \
         "submodule.recurse=false", "merge.autoStash=false", "core.splitIndex=false")

typedef struct {
    GPid pid;
    int complaints;
    const char *verb;
    bool lenient;
} Child;

static GStrv environment;

void gitdirs_prepare(GVariant *about) {
    g_autoptr(GVariant) git = dict_child(about, "git");
    g_autofree char *path = g_strconcat(dict_has(git, "programs") ? dict_string(git, "programs") : "",
                                        "/usr/local/bin:/usr/bin:/bin", NULL);
    environment = g_strdupv((char **)STRV("LC_ALL=C", "GIT_ALLOW_PROTOCOL=none", "GIT_NO_LAZY_FETCH=1",
                                          "GIT_NO_REPLACE_OBJECTS=1", "GIT_TERMINAL_PROMPT=0"));
    environment = g_environ_setenv(environment, "PATH", path, true);
    environment = g_environ_setenv(environment, "HOME", dict_string(about, "home"), true);
}

char *scratch_path(const char *kind) {
    static unsigned count;
    return g_strdup_printf(SCRATCH_FILES "/%s-%u", kind, count++);
}

GitDir *gitdir_new(const char *path, const char *work_tree, bool shadow) {
    return g_memdup2(&(GitDir){g_strdup(path), g_strdup(work_tree), .shadow = shadow}, sizeof(GitDir));
}

GitDir *gitdir_with_spare_index(const GitDir *git) {
    GitDir *other = gitdir_new(git->path, git->work_tree, git->shadow);
    other->index = scratch_path("index");
    return other;
}

void gitdir_free(GitDir *git) {
    g_free(git->path);
    g_free(git->work_tree);
    g_free(git->index);
    g_strfreev(git->variables);
    g_free(git);
}

static GPtrArray *environment_build(const GitDir *git) {
    GPtrArray *all = list_new();
    for (char **variable = environment; *variable; variable++)
        list_add(all, *variable);
    for (char **variable = git->variables; variable && *variable; variable++)
        list_add(all, *variable);
    g_ptr_array_add(all, g_strconcat("GIT_DIR=", git->path, NULL));
    g_ptr_array_add(all, g_strconcat("GIT_WORK_TREE=", git->work_tree ? git->work_tree : SCRATCH_EMPTY, NULL));
    if (git->index)
        g_ptr_array_add(all, g_strconcat("GIT_INDEX_FILE=", git->index, NULL));
    if (git->shadow) {
        list_add(all, "GIT_CONFIG_GLOBAL=/dev/null");
        list_add(all, "GIT_CONFIG_NOSYSTEM=1");
    }
    return all;
}

static void child_limit(void *seconds) {
    alarm(GPOINTER_TO_UINT(seconds));
}

static bool child_start(Child *child, const GitDir *git, const char *const *words, int input, int output,
                        GError **error) {
    g_autoptr(GPtrArray) argv = list_new();
    g_autoptr(GPtrArray) env = environment_build(git);
    g_autoptr(GError) failure = NULL;
    list_add(argv, "git");
    for (const char *const *setting = SAFE_SETTINGS; *setting; setting++) {
        list_add(argv, "-c");
        list_add(argv, *setting);
    }
    for (const char *const *word = words; *word; word++)
        list_add(argv, *word);
    bool long_running = !git->shadow || g_strv_contains(STRV("pack-objects", "index-pack", "update-index"), words[0]);
    *child = (Child){.complaints = memfd_create("stderr", MFD_CLOEXEC), .verb = words[0], .lenient = git->lenient};
    if (g_spawn_async_with_pipes_and_fds(git->work_tree ? git->work_tree : SCRATCH_EMPTY, list_strv(argv),
                                         list_strv(env), G_SPAWN_SEARCH_PATH_FROM_ENVP | G_SPAWN_DO_NOT_REAP_CHILD,
                                         child_limit, GUINT_TO_POINTER(long_running ? WORK_SECONDS : QUERY_SECONDS),
                                         input, output, child->complaints, NULL, NULL, 0, &child->pid, NULL, NULL, NULL,
                                         &failure))
        return true;
    fd_close(&child->complaints);
    if (g_error_matches(failure, G_SPAWN_ERROR, G_SPAWN_ERROR_NOENT))
        return error_set(error, ERROR_UNSUPPORTED, "git is not installed");
    g_autofree char *shown = text_escape(failure->message);
    return error_set(error, ERROR_FAILED, "cannot run git: %s", shown);
}

static bool child_finish(Child *child, GError **error) {
    auto_fd int complaints = child->complaints;
    int status = 0;
    if (waitpid(child->pid, &status, 0) == child->pid &&
        (status == 0 || (child->lenient && status == W_EXITCODE(1, 0))))
        return true;
    char text[COMPLAINT_LIMIT + 1] = "";
    if (pread(complaints, text, COMPLAINT_LIMIT, 0) <= 0)
        return error_set(error, ERROR_FAILED, "`git %s` failed", child->verb);
    g_autofree char *shown = text_escape(g_strstrip(g_strdelimit(text, "\n\t", ' ')));
    return error_set(error, ERROR_FAILED, "`git %s` failed: %s", child->verb, shown);
}

static int buffer_new(const GString *text, GError **error) {
    auto_fd int buffer = memfd_create("git", MFD_CLOEXEC);
    if (buffer >= 0 && (!text || fd_write_all(buffer, text->str, text->len)) && lseek(buffer, 0, SEEK_SET) == 0)
        return fd_steal(&buffer);
    error_format_errno(error, "cannot hold git's input and output");
    return -1;
}

GString *gitdir_feed(const GitDir *git, const char *const *words, const GString *input, GError **error) {
    auto_fd int in = buffer_new(input, error);
    auto_fd int out = in >= 0 ? buffer_new(NULL, error) : -1;
    Child child;
    if (out < 0 || !child_start(&child, git, words, in, out, error) || !child_finish(&child, error))
        return NULL;
    lseek(out, 0, SEEK_SET);
    GString *output = fd_read_all(out, OUTPUT_LIMIT);
    if (!output)
        error_format_errno(error, "cannot read the output of `git %s`", words[0]);
    return output;
}

bool gitdir_run(const GitDir *git, const char *const *words, const GString *input, GError **error) {
    g_autoptr(GString) output = gitdir_feed(git, words, input, error);
    return output != NULL;
}

char *gitdir_ask(const GitDir *git, const char *const *words, GError **error) {
    GString *output = gitdir_feed(git, words, NULL, error);
    return output ? g_strchomp(g_string_free(output, false)) : NULL;
}

GPtrArray *gitdir_list(const GitDir *git, const char *const *words, const GString *input, char separator,
                       GError **error) {
    g_autoptr(GString) output = gitdir_feed(git, words, input, error);
    if (!output)
        return NULL;
    GPtrArray *parts = list_new();
    const char *end = NULL;
    for (const char *at = output->str; (end = memchr(at, separator, (size_t)(output->str + output->len - at)));
         at = end + 1)
        g_ptr_array_add(parts, g_strndup(at, (size_t)(end - at)));
    return parts;
}

bool gitdir_pipe(const GitDir *from, const char *const *writer, const GString *input, const GitDir *to,
                 const char *const *reader, GError **error) {
    auto_fd int in = buffer_new(input, error);
    auto_fd int out = in >= 0 ? buffer_new(NULL, error) : -1;
    int ends[2];
    if (out < 0)
        return false;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(error, "cannot open a pipe");
    Child first;
    Child second;
    bool writing = child_start(&first, from, writer, in, ends[1], error);
    bool reading = writing && child_start(&second, to, reader, ends[0], out, error);
    fd_close(&ends[0]);
    fd_close(&ends[1]);
    bool wrote = writing && child_finish(&first, reading ? error : NULL);
    return reading && child_finish(&second, wrote ? error : NULL) && wrote;
}

char *gitdir_commit(const GitDir *git, const char *name) {
    g_autofree char *peeled = g_strconcat(name, "^{commit}", NULL);
    return gitdir_ask(git, STRV("rev-parse", "--verify", "--quiet", "--end-of-options", peeled), NULL);
}

char *gitdir_branch(const GitDir *git) {
    return gitdir_ask(git, STRV("symbolic-ref", "--quiet", "HEAD"), NULL);
}

bool gitdir_is_ancestor(const GitDir *git, const char *older, const char *newer) {
    if (!older || !newer)
        return false;
    return str_equal(older, newer) || gitdir_run(git, STRV("merge-base", "--is-ancestor", older, newer), NULL, NULL);
}

static int name_compare(const void *a, const void *b, void *unused) {
    return strcmp(a, b);
}

GTree *gitdir_refs(const GitDir *git, GError **error) {
    g_autoptr(GPtrArray) lines =
        gitdir_list(git, STRV("for-each-ref", "--format=%(objectname) %(refname)"), NULL, '\n', error);
    if (!lines)
        return NULL;
    GTree *refs = g_tree_new_full(name_compare, NULL, g_free, g_free);
    for (const char *const *line = list_strv(lines); *line; line++) {
        const char *space = strchr(*line, ' ');
        if (space)
            g_tree_insert(refs, g_strdup(space + 1), g_strndup(*line, (size_t)(space - *line)));
    }
    return refs;
}

GPtrArray *gitdir_filter(const GitDir *git, GPtrArray *ids, GError **error) {
    g_autoptr(GString) input = g_string_new(NULL);
    for (const char *const *id = list_strv(ids); *id; id++)
        g_string_append_printf(input, "%s\n", *id);
    g_autoptr(GPtrArray) answers =
        gitdir_list(git, STRV("cat-file", "--batch-check=%(objectname)"), input, '\n', error);
    if (!answers)
        return NULL;
    GPtrArray *present = list_new();
    for (const char *const *answer = list_strv(answers); *answer; answer++)
        if (!strchr(*answer, ' '))
            list_add(present, *answer);
    return present;
}

char *gitdir_tree(const GitDir *git, const char *commit) {
    char *tree = commit ? g_strdup(commit) : gitdir_ask(git, STRV("hash-object", "-t", "tree", "--stdin"), NULL);
    return tree ? tree : g_strdup("HEAD");
}

static void entry_free(void *data) {
    TreeEntry *entry = data;
    g_free(entry->path);
    g_free(entry->id[0]);
    g_free(entry->id[1]);
    g_free(entry);
}

/* A colon for each parent; a mode, and then an ID, for each parent and for the result; a status. */
static TreeEntry *entry_parse(const char *line, const char *path) {
    size_t parents = strspn(line, ":");
    g_auto(GStrv) words = g_strsplit(line + parents, " ", -1);
    if (parents == 0 || g_strv_length(words) != 2 * parents + 3)
        return NULL;
    TreeEntry entry = {g_strdup(path),
                       {(mode_t)g_ascii_strtoull(words[0], NULL, 8), (mode_t)g_ascii_strtoull(words[parents], NULL, 8)},
                       {g_strdup(words[parents + 1]), g_strdup(words[2 * parents + 1])}};
    return g_memdup2(&entry, sizeof entry);
}

GPtrArray *gitdir_compare(const GitDir *git, const char *command, const char *const *arguments, GError **error) {
    g_autoptr(GPtrArray) words = list_new();
    for (const char *const *word = STRV(command, "-r", "-z", "--raw", "--no-renames", "--ignore-submodules=dirty");
         *word; word++)
        list_add(words, *word);
    for (; *arguments; arguments++)
        list_add(words, *arguments);
    list_add(words, "--");
    g_autoptr(GPtrArray) parts = gitdir_list(git, list_strv(words), NULL, '\0', error);
    if (!parts)
        return NULL;
    g_autoptr(GPtrArray) entries = g_ptr_array_new_with_free_func(entry_free);
    for (unsigned i = 0; i < parts->len; i += 2) {
        TreeEntry *entry = i + 1 < parts->len ? entry_parse(parts->pdata[i], parts->pdata[i + 1]) : NULL;
        if (!entry) {
            error_format(error, ERROR_FAILED, "`git %s` gave output of an unknown form", command);
            return NULL;
        }
        g_ptr_array_add(entries, entry);
    }
    return g_steal_pointer(&entries);
}

bool entry_has_submodule(const TreeEntry *entry) {
    return entry->mode[0] == MODE_GITLINK || entry->mode[1] == MODE_GITLINK;
}

bool gitdir_stage(const GitDir *git, GPtrArray *entries, int side, GError **error) {
    g_autoptr(GString) input = g_string_new(NULL);
    for (unsigned i = 0; i < entries->len; i++) {
        const TreeEntry *entry = entries->pdata[i];
        g_string_append_printf(input, "%o %s\t%s", entry->mode[side], entry->id[side], entry->path);
        g_string_append_c(input, '\0');
    }
    return gitdir_run(git, STRV("update-index", "-z", "--index-info"), input, error);
}
