/* The job that brings a sandbox's git work into the host's repositories, each piece under a name of its own. */
#include "common/base/text.h"
#include "common/patch/patch.h"
#include "common/trees/folder.h"
#include "common/trees/git-config.h"
#include "common/trees/git-settings.h"
#include "helpers/trees/git/forward.h"
#include "helpers/trees/git/transfer.h"
#include "helpers/trees/git/unapplied.h"
#include "helpers/trees/jobs.h"
#include "helpers/trees/steps.h"

typedef struct {
    Forward forward;
    bool only_commits;
    bool include_risky;
    GPtrArray *waiting;  /* as in Judge */
    GPtrArray *branches; /* dictionaries */
    GPtrArray *marks;    /* of the work that has arrived */
} Export;

/* One repository's part. */
typedef struct {
    Export *export;
    const Unapplied *unapplied;
    GitDir *real;
} Delivery;

static bool settings_are_applied(const Repository *repository) {
    g_autofree char *real = repository_real_path(repository);
    g_autofree char *path = g_build_filename(real, "config", NULL);
    return access(path, F_OK) == 0;
}

/* git's own choices for the new folder stand, apart from where a submodule's files are. */
static bool settings_copy(const GitDir *git, GPtrArray *settings, bool applied, GError **error) {
    g_autofree char *file = g_build_filename(git->path, "config", NULL);
    for (unsigned i = 0; settings && i < settings->len; i++) {
        const ConfigEntry *entry = settings->pdata[i];
        bool present = applied || g_str_has_prefix(entry->key, "extensions.") || g_str_has_prefix(entry->key, "core.");
        if ((present && !str_equal(entry->key, "core.worktree")) || !setting_is_safe(file, entry->key, entry->value))
            continue;
        if (!gitdir_run(git, STRV("config", "--add", "--", entry->key, entry->value ? entry->value : "true"), NULL,
                        error))
            return false;
    }
    return true;
}

/* The folder is made through no link, with the list of commits at which a shallow clone ends. */
static bool folder_make(const Repository *repository, GError **error) {
    auto_fd int top = real_open(repository->tree->real, error);
    g_autoptr(GPtrArray) steps = changes_new();
    g_autofree char *objects = path_join(repository->folder, "objects");
    g_autofree char *shallow = path_join(repository->folder, "shallow");
    g_auto(Node) ends = {0};
    changes_add(steps, objects, &(Node){0}, &(Node){S_IFDIR | 0755});
    if (top < 0 || !node_load(repository->tree->seen.fd, shallow, &ends, error))
        return false;
    if (S_ISREG(ends.mode)) {
        ends.mode = S_IFREG | 0644;
        changes_add(steps, shallow, &(Node){0}, &ends);
    }
    g_autoptr(GPtrArray) skipped = list_new();
    if (!steps_play(steps, top, 0, skipped, error))
        return false;
    if (skipped->len != 0)
        return error_set(error, ERROR_CONFLICT, "something else is in the place of its git folder");
    return true;
}

static GitDir *repository_create(const Unapplied *unapplied, GError **error) {
    const Repository *repository = unapplied->repository;
    const Shadow *shadow = unapplied->shadow;
    if (repository_place_is_taken(repository)) {
        error_format(error, ERROR_CONFLICT, "the project has another git folder in its place");
        return NULL;
    }
    g_autofree char *path = repository_real_path(repository);
    bool has_settings = settings_are_applied(repository);
    g_autoptr(GitDir) git = gitdir_new(path, NULL, false);
    const char *format = shadow->sha256 ? "--object-format=sha256" : "--object-format=sha1";
    if (!folder_make(repository, error) ||
        !gitdir_run(git, STRV("init", "--quiet", format, shadow->reftable ? "--ref-format=reftable" : NULL), NULL,
                    error))
        return NULL;
    /* init has noted the empty folder that it ran in. */
    const char *scratch = SCRATCH_EMPTY;
    gitdir_run(git, STRV("config", "--unset", "--fixed-value", "core.worktree", scratch), NULL, NULL);
    if (!settings_copy(git, shadow->settings, has_settings, error))
        return NULL;
    if (unapplied->branch && !gitdir_run(git, STRV("symbolic-ref", "HEAD", unapplied->branch), NULL, error))
        return NULL;
    GitDir *real = repository_open_real(repository);
    if (!real)
        error_format(error, ERROR_CONFLICT, "the project has no such work tree any more");
    return real;
}

static void branch_note(const Delivery *delivery, const char *name, const char *id, bool tag) {
    dicts_add(delivery->export->branches,
              dict_new("branch", value_text(name), "id", value_text(id), "tag", tag ? value_flag(true) : NULL,
                       "repository", value_bytes(delivery->unapplied->repository->name), NULL));
}

static bool user_has_commit(const GitDir *git, const char *id) {
    g_autofree char *others =
        gitdir_ask(git, STRV("rev-list", "-1", id, "--not", "--exclude=sandbox/*", "--branches", "--"), NULL);
    return str_equal(others, "");
}

/* What the name has and the new commit lacks may be the user's own, or an earlier sandbox's. */
static bool name_set(const Delivery *delivery, const Work *work, const char *id, GError **error) {
    const GitDir *git = delivery->real;
    bool tag = work->kind == WORK_TAG;
    g_autofree char *name = work_name(delivery->export->forward.review, work);
    g_autofree char *ref = g_strconcat(tag ? "refs/tags/" : "refs/heads/", name, NULL);
    g_autofree char *user = gitdir_ask(git, STRV("for-each-ref", "--format=%(worktreepath)", ref), error);
    g_autofree char *tip = gitdir_ask(git, STRV("rev-parse", "--verify", "--quiet", ref), NULL);
    if (!user)
        return false;
    if (*user && !str_equal(tip, id))
        return error_set(error, ERROR_CONFLICT, "the branch %s is checked out: switch to another, and apply again",
                         name);
    bool keeps =
        tip && !str_equal(tip, id) && (tag || !(gitdir_is_ancestor(git, tip, id) || user_has_commit(git, tip)));
    g_autofree char *aside = keeps ? g_strdup_printf("%s+was.%.12s", ref, tip) : NULL;
    if (aside && !gitdir_run(git, STRV("update-ref", aside, tip), NULL, error))
        return false;
    if (!gitdir_run(git, STRV("update-ref", "--create-reflog", "-m", "sandboxctl apply", ref, id), NULL, error))
        return false;
    branch_note(delivery, name, id, tag);
    if (aside)
        branch_note(delivery, aside + strlen(ref) - strlen(name), tip, tag);
    return true;
}

/* How far the work may come; *safe stays NULL if not at all. */
static bool work_judge(const Delivery *delivery, const char *id, char **safe, GError **error) {
    const Export *export = delivery->export;
    const Repository *repository = delivery->unapplied->repository;
    Judge judge = {export->forward.review, delivery->real, repository->work_tree, export->waiting,
                   export->forward.held};
    if (!export->only_commits || export->include_risky) {
        *safe = g_strdup(id);
        return true;
    }
    g_autofree char *commit = gitdir_commit(delivery->real, id);
    g_autofree char *reached = NULL;
    if (commit && !commits_judge(&judge, commit, &reached, error))
        return false;
    bool whole = str_equal(reached, commit);
    *safe = g_strdup(whole ? id : reached);
    if (!whole && repository->name)
        list_add_unique(export->waiting, repository->name);
    return true;
}

static bool work_is_wanted(const Export *export, const Work *work) {
    return !export->only_commits || work->kind == WORK_COMMITS || work->kind == WORK_TAG;
}

static bool objects_deliver(const Delivery *delivery, GError **error) {
    const Unapplied *unapplied = delivery->unapplied;
    const Repository *repository = unapplied->repository;
    g_autoptr(GPtrArray) wanted = list_new();
    for (unsigned i = 0; i < unapplied->works->len; i++)
        if (work_is_wanted(delivery->export, unapplied->works->pdata[i]))
            list_add(wanted, ((Work *)unapplied->works->pdata[i])->id);
    if (wanted->len == 0)
        return true;
    if (unapplied->head && !repository_is_old(repository))
        list_add(wanted, unapplied->head);
    if (!objects_transfer(unapplied->shadow->git, delivery->real, wanted, unapplied->base_tips, error))
        return false;
    if (!repository_has_written(repository, "lfs"))
        return true;
    g_autofree char *path = repository_real_path(repository);
    auto_fd int from = tree_open(repository->tree->seen.fd, repository->folder, O_PATH | O_DIRECTORY);
    auto_fd int to = real_open(path, error);
    if (to < 0)
        return false;
    return large_files_transfer(from, to, error);
}

/* *tip becomes the commit that the user's branch may go to, if the sandbox's own is among the works. */
static bool works_deliver(const Delivery *delivery, char **tip, GError **error) {
    GPtrArray *works = delivery->unapplied->works;
    for (unsigned i = 0; i < works->len; i++) {
        const Work *work = works->pdata[i];
        g_autofree char *safe = NULL;
        if (!work_is_wanted(delivery->export, work))
            continue;
        if (!work_judge(delivery, work->id, &safe, error))
            return false;
        bool whole = str_equal(safe, work->id);
        if (safe && (whole || work->kind != WORK_TAG) && !name_set(delivery, work, safe, error))
            return false;
        if (whole)
            list_add(delivery->export->marks, work->mark);
        if (work->current) {
            g_free(*tip);
            *tip = g_steal_pointer(&safe);
        }
    }
    return true;
}

/* The files of a repository that was made inside have just been applied, so git is told what they are. */
static bool head_adopt(const Delivery *delivery, GError **error) {
    const char *head = delivery->unapplied->head;
    if (!head)
        return true;
    const char *const *attached = STRV("update-ref", "HEAD", head);
    const char *const *detached = STRV("update-ref", "--no-deref", "HEAD", head);
    if (!gitdir_run(delivery->real, delivery->unapplied->branch ? attached : detached, NULL, error))
        return false;
    return gitdir_run(delivery->real, STRV("read-tree", head), NULL, error);
}

static bool head_forward(const Delivery *delivery, const char *tip, GError **error) {
    const Repository *repository = delivery->unapplied->repository;
    g_autofree char *commit = tip ? gitdir_commit(delivery->real, tip) : NULL;
    if (!commit || !repository_is_independent(repository) || !delivery->real->work_tree)
        return true;
    return branch_forward(&delivery->export->forward, delivery->real, repository->name ? repository->name : "", commit,
                          error);
}

static bool repository_waits(const Export *export, const Unapplied *unapplied) {
    const Repository *repository = unapplied->repository;
    if (export->include_risky || repository_is_old(repository) || settings_are_applied(repository) ||
        repository_is_harmless(repository->tree, repository->folder))
        return false;
    g_autofree char *shown = text_quote(repository->name ? repository->name : ".");
    g_ptr_array_add(
        export->forward.notices,
        g_strdup_printf("the new repository in %s has risky settings, so its commits wait for --include-risky", shown));
    return true;
}

/* git doesn't wait for the disk, and a mark would outlast a power cut that the ref doesn't. */
static bool real_flush(const GitDir *real, GError **error) {
    for (const char *const *path = STRV(real->path, real->work_tree); *path; path++) {
        auto_fd int folder = real_open(*path, error);
        if (folder < 0)
            return false;
        if (syncfs(folder) < 0)
            return error_errno(error, "cannot write the repository to the disk");
    }
    return true;
}

static bool delivery_run(const Delivery *delivery, bool creates, GError **error) {
    const Unapplied *unapplied = delivery->unapplied;
    /* A commit that an earlier apply has put on a branch can still be fast-forwarded to. */
    g_autofree char *tip =
        g_strdup(list_has(unapplied->base_tips, unapplied->head ? unapplied->head : "") ? NULL : unapplied->head);
    if (!objects_deliver(delivery, error) || !works_deliver(delivery, &tip, error))
        return false;
    if (delivery->export->only_commits)
        return head_forward(delivery, tip, error);
    if (!creates)
        return true;
    return head_adopt(delivery, error);
}

static bool repository_deliver(Export *export, const Unapplied *unapplied, GError **error) {
    if (!unapplied->shadow && unapplied->works->len > 0)
        return error_set(error, ERROR_FAILED, "%s", unapplied->problem);
    g_autoptr(GitDir) real = repository_open_real(unapplied->repository);
    bool creates = !real;
    if (!unapplied->shadow || (creates && (unapplied->works->len == 0 || repository_waits(export, unapplied))))
        return true;
    if (creates && !(real = repository_create(unapplied, error)))
        return false;
    unsigned marked = export->marks->len;
    unsigned moved = export->forward.moved->len;
    bool delivered = delivery_run(&(Delivery){export, unapplied, real}, creates, error);
    bool wrote = export->marks->len > marked || export->forward.moved->len > moved;
    if (!wrote || real_flush(real, delivered ? error : NULL))
        return delivered;
    g_ptr_array_set_size(export->marks, (int)marked);
    return false;
}

/* git makes files as the user's own would, judging by the project's folder. */
static void umask_adopt(const Review *review) {
    struct stat st;
    umask(stat(review->views.work.real, &st) == 0 ? (~st.st_mode & 077) | S_IWOTH : 022);
}

GVariant *job_export(JobContext *job, GError **error) {
    g_auto(Review) review;
    if (!review_begin(&review, job, error))
        return NULL;
    review.exports = true;
    g_autoptr(GPtrArray) histories = dict_children(review.request, "histories");
    g_autoptr(GPtrArray) held = dicts_new();
    g_autoptr(GPtrArray) moved = dicts_new();
    g_autoptr(GPtrArray) notices = list_new();
    g_autoptr(GPtrArray) waiting = list_new();
    g_autoptr(GPtrArray) branches = dicts_new();
    g_autoptr(GPtrArray) marks = list_new();
    Export export = {{&review, histories, held, moved, notices},
                     dict_flag(review.request, "only-commits"),
                     dict_flag(review.request, "include-risky"),
                     waiting,
                     branches,
                     marks};
    g_autoptr(GPtrArray) all = unapplied_find(&review);
    g_autoptr(GError) failure = NULL;
    for (unsigned i = 0; i < all->len; i++) {
        const Unapplied *unapplied = all->pdata[i];
        g_autoptr(GError) own = NULL;
        umask_adopt(&review);
        if (repository_deliver(&export, unapplied, &own) || failure)
            continue;
        g_autofree char *shown = unapplied->repository->name ? text_quote(unapplied->repository->name) : NULL;
        failure = g_steal_pointer(&own);
        if (shown)
            g_prefix_error(&failure, "in %s: ", shown);
    }
    return dict_new("branches", dicts_pack(branches),                         //
                    "forwarded", dicts_pack(moved),                           //
                    "held", files_pack(held),                                 //
                    "notices", value_texts(list_strv(notices)),               //
                    "marks", value_texts(list_strv(marks)),                   //
                    "histories", dicts_pack(histories),                       //
                    "failure", value_text(failure ? failure->message : NULL), //
                    "failure-code", value_number(failure ? (guint64)failure->code : 0), NULL);
}
