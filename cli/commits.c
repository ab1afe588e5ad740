#include "cli/commits.h"

#include "cli/daemon.h"
#include "cli/job.h"

#include <signal.h>
#include <sys/wait.h>

#define OUTPUT_LIMIT ((size_t)16 << 20)
/* It reads the commits to pack, and those to leave out, on stdin. */
#define PACK_SCRIPT "git rev-list --objects --ignore-missing --stdin | git pack-objects --quiet --stdout"

/* Runs git in the real project, with nothing that could run a program or fetch. Files that were just applied may be
 * shaped like a bare repository. Returns its output. */
static char *git_run(const char *workspace, const char *const *words, int input, GError **error) {
    g_autoptr(GPtrArray) argv = list_new();
    for (const char *const *word = STRV("git", "-C", workspace, "-c", "core.hooksPath=/dev/null", "-c",
                                        "core.fsmonitor=false", "-c", "safe.bareRepository=explicit");
         *word; word++)
        list_add(argv, *word);
    for (const char *const *word = words; *word; word++)
        list_add(argv, *word);
    g_auto(GStrv) env = g_environ_setenv(g_get_environ(), "GIT_ALLOW_PROTOCOL", "none", true);
    auto_fd int none = open("/dev/null", O_RDONLY | O_CLOEXEC);
    auto_fd int out = -1;
    GPid pid = 0;
    int status = 0;
    if (!g_spawn_async_with_pipes_and_fds(NULL, list_strv(argv), (const char *const *)env,
                                          G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_CLOEXEC_PIPES |
                                              (error ? 0 : G_SPAWN_STDERR_TO_DEV_NULL),
                                          NULL, NULL, input >= 0 ? input : none, -1, -1, NULL, NULL, 0, &pid, NULL,
                                          &out, NULL, error))
        return NULL;
    g_autoptr(GString) output = fd_read_all(out, OUTPUT_LIMIT);
    fd_close(&out);
    if (waitpid(pid, &status, 0) == pid && status == 0 && output)
        return g_strchomp(g_string_free(g_steal_pointer(&output), false));
    error_format(error, ERROR_FAILED, "`git %s` failed in the real project", words[0]);
    return NULL;
}

static bool git_succeeds(const char *workspace, const char *const *words, GError **error) {
    g_autofree char *output = git_run(workspace, words, -1, error);
    return output != NULL;
}

static bool pack_receive(GVariant *sandbox, GPtrArray *commits, GError **error) {
    const char *workspace = dict_string(sandbox, "workspace");
    g_autofree char *tips = git_run(workspace, STRV("for-each-ref", "--format=^%(objectname)"), -1, error);
    g_auto(Fds) fds = {0};
    g_autoptr(GVariant) process =
        tips && job_restore(sandbox, error)
            ? sandbox_call(sandbox, "Exec", value_bytes_list(STRV("/bin/sh", "-c", "exec 2>/dev/null; " PACK_SCRIPT)),
                           NULL, &fds, error)
            : NULL;
    if (!process)
        return false;
    auto_fd int input = fds_take(&fds, process, "stdin");
    auto_fd int pack = fds_take(&fds, process, "stdout");
    g_autoptr(GString) wanted = g_string_new(NULL);
    for (unsigned i = 0; i < commits->len; i++)
        g_string_append_printf(wanted, "%s\n", dict_string(commits->pdata[i], "id"));
    g_string_append_printf(wanted, "%s\n", tips);
    (void)signal(SIGPIPE, SIG_IGN);
    fd_write_all(input, wanted->str, wanted->len);
    fd_close(&input);
    /* From a folder below the top, index-pack doesn't find the repository's objects. */
    g_autofree char *top = git_run(workspace, STRV("rev-parse", "--show-toplevel"), -1, error);
    g_autofree char *stored = top ? git_run(top, STRV("index-pack", "--strict", "--stdin"), pack, error) : NULL;
    return stored != NULL;
}

char *commit_branch(GVariant *sandbox, GVariant *commit) {
    const char *ref = dict_string(commit, "ref");
    const char *name = ref + (g_str_has_prefix(ref, "refs/heads/") ? strlen("refs/heads/")
                              : g_str_has_prefix(ref, "refs/")     ? strlen("refs/")
                                                                   : 0);
    g_autofree char *plain = g_strcanon(g_strdup(name), G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-", '-');
    /* No sandbox has a + in its name, so this is never another one's branch. */
    return g_strconcat("sandbox/", dict_string(sandbox, "name"), dict_flag(commit, "current") ? NULL : "+", plain,
                       NULL);
}

/* What the branch has and the new commit lacks may be the user's own, or an earlier sandbox's. */
static bool branch_preserve(const char *workspace, const char *ref, const char *commit, GPtrArray *branches,
                            GError **error) {
    g_autofree char *tip = git_run(workspace, STRV("rev-parse", "--verify", "--quiet", ref), -1, NULL);
    if (!tip || git_succeeds(workspace, STRV("merge-base", "--is-ancestor", tip, commit), NULL))
        return true;
    g_autofree char *aside = g_strdup_printf("%s+was.%.12s", ref, tip);
    dicts_add(branches, dict_new("branch", value_text(aside + strlen("refs/heads/")), "id", value_text(tip), NULL));
    return git_succeeds(workspace, STRV("update-ref", aside, tip), error);
}

static bool branch_move(const char *workspace, const char *branch, const char *id, GPtrArray *branches,
                        GError **error) {
    g_autofree char *ref = g_strconcat("refs/heads/", branch, NULL);
    g_autofree char *commit = g_strconcat(id, "^{commit}", NULL);
    g_autofree char *tree = git_run(workspace, STRV("for-each-ref", "--format=%(worktreepath)", ref), -1, error);
    if (tree && *tree)
        return error_set(error, ERROR_CONFLICT, "the branch %s is checked out: switch to another, and apply again",
                         branch);
    return tree && git_succeeds(workspace, STRV("rev-list", "--quiet", "--objects", commit, "--not", "--all"), error) &&
           branch_preserve(workspace, ref, commit, branches, error) &&
           git_succeeds(workspace, STRV("update-ref", "--create-reflog", "-m", "sandboxctl apply", ref, commit), error);
}

bool commits_import(GVariant *sandbox, GPtrArray *commits, GPtrArray *branches, GError **error) {
    const char *workspace = dict_string(sandbox, "workspace");
    g_autoptr(GPtrArray) ids = list_new();
    if (!git_succeeds(workspace, STRV("rev-parse", "--git-dir"), NULL))
        return error_set(error, ERROR_CONFLICT,
                         "the project is no git repository: run `git init` in it, and apply again");
    bool ok = pack_receive(sandbox, commits, error);
    for (unsigned i = 0; ok && i < commits->len; i++) {
        const char *id = dict_string(commits->pdata[i], "id");
        g_autofree char *branch = commit_branch(sandbox, commits->pdata[i]);
        ok = branch_move(workspace, branch, id, branches, error);
        if (ok)
            dicts_add(branches, dict_new("branch", value_text(branch), "id", value_text(id), NULL));
        list_add(ids, id);
    }
    g_autoptr(GVariant) noted = ok ? sandbox_call(sandbox, "AcknowledgeCommits", NULL,
                                                  dict_new("commits", value_texts(list_strv(ids)), NULL), NULL, error)
                                   : NULL;
    return noted != NULL;
}
