#include "helpers/trees/git/unapplied.h"

#include "common/trees/folder.h"
#include "common/trees/git-config.h"
#include "helpers/trees/git/uncommitted.h"

#define WORKS_LIMIT 100
#define REFLOG_LIMIT "--max-count=1000"
#define FETCHED_LIMIT ((size_t)16 << 20)

static const char *const KIND_NAMES[] = {"commits", "tag", "staged", "uncommitted", "unreadable"};

static void work_free(void *data) {
    Work *work = data;
    g_free(work->ref);
    g_free(work->id);
    g_free(work->mark);
    g_free(work);
}

static void work_add(GPtrArray *works, WorkKind kind, const char *ref, const char *id, bool current) {
    g_autofree char *both = g_strconcat(ref, " ", id, NULL);
    /* A tag is new by its name, even on an old commit. */
    char *mark = kind == WORK_TAG ? g_compute_checksum_for_string(G_CHECKSUM_SHA256, both, -1) : g_strdup(id);
    g_ptr_array_add(works, g_memdup2(&(Work){kind, g_strdup(ref), g_strdup(id), mark, current}, sizeof(Work)));
}

typedef struct {
    const Review *review;
    Unapplied *unapplied;
    Shadow *base; /* NULL if the repository is new */
    GTree *base_refs;
    bool cloned;     /* made inside, from a repository elsewhere */
    GPtrArray *made; /* if so, the commits that were made in it since */
} Search;

static void search_clear(Search *search) {
    g_clear_pointer(&search->base, shadow_free);
    g_clear_pointer(&search->base_refs, g_tree_unref);
    g_clear_pointer(&search->made, g_ptr_array_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Search, search_clear)

/* Where a HEAD has been, other than by going to a commit that was there. */
static GPtrArray *made_list(const Shadow *shadow) {
    g_autoptr(GPtrArray) worktrees = shadow_worktrees(shadow);
    GPtrArray *made = list_new();
    for (const char *const *worktree = list_strv(worktrees); *worktree; worktree++) {
        g_autoptr(GitDir) git = shadow_enter(shadow, *worktree);
        g_autoptr(GPtrArray) moves = gitdir_list(
            git, STRV("log", "--walk-reflogs", REFLOG_LIMIT, "--format=%H %gs", "HEAD", "--"), NULL, '\n', NULL);
        for (unsigned i = 0; moves && i < moves->len; i++) {
            g_auto(GStrv) words = g_strsplit(moves->pdata[i], " ", 3);
            if (words[0] && words[1] && !g_strv_contains(STRV("", "clone:", "checkout:", "reset:"), words[1]))
                list_add_unique(made, words[0]);
        }
    }
    return made;
}

/* A clone's tags came with it, apart from those on commits that were made in it. */
static bool made_tags_search(const Search *search, GError **error) {
    if (!search->cloned || search->made->len == 0)
        return true;
    g_autoptr(GPtrArray) lines = gitdir_list(
        search->unapplied->shadow->git,
        STRV("for-each-ref", "--format=%(refname) %(if)%(*objectname)%(then)%(*objectname)%(else)%(objectname)%(end)",
             "refs/tags"),
        NULL, '\n', error);
    for (unsigned i = 0; lines && i < lines->len; i++) {
        g_auto(GStrv) words = g_strsplit(lines->pdata[i], " ", 2);
        if (words[0] && words[1] && list_has(search->made, words[1]))
            work_add(search->unapplied->works, WORK_COMMITS, words[0], words[1], false);
    }
    return lines != NULL;
}

static bool base_read(Search *search, GError **error) {
    Unapplied *unapplied = search->unapplied;
    const Repository *repository = unapplied->repository;
    g_auto(GStrv) known = dict_strings(search->review->request, "known-commits");
    for (char **mark = known; *mark; mark++) {
        const char *id = *mark + (g_str_has_prefix(*mark, MARK_FETCHED) ? strlen(MARK_FETCHED) : 0);
        if (strlen(id) == (unapplied->shadow->sha256 ? 64 : 40) && strspn(id, "0123456789abcdef") == strlen(id))
            g_string_append_printf(unapplied->elsewhere, "^%s\n", id);
    }
    if (!repository_is_old(repository)) {
        GPtrArray *settings = unapplied->shadow->settings;
        search->cloned = settings && config_get(settings, "remote.origin.url");
        search->made = search->cloned ? made_list(unapplied->shadow) : NULL;
        return true;
    }
    search->base = shadow_open(repository, &repository->tree->base, error);
    if (!search->base || !shadow_collect_tips(search->base, unapplied->base_tips, error))
        return false;
    for (const char *const *id = list_strv(unapplied->base_tips); *id; id++)
        g_string_append_printf(unapplied->elsewhere, "^%s\n", *id);
    search->base_refs = gitdir_refs(search->base->git, error);
    return search->base_refs != NULL;
}

static bool refs_search(Search *search, GError **error) {
    Unapplied *unapplied = search->unapplied;
    const Repository *repository = unapplied->repository;
    g_autofree char *own = g_build_path("/", ".", repository->folder, repository->own, "FETCH_HEAD", NULL);
    g_autoptr(GString) fetched = tree_read(repository->tree->seen.fd, own, FETCHED_LIMIT);
    g_autoptr(GTree) refs = gitdir_refs(unapplied->shadow->git, error);
    if (!refs)
        return false;
    for (GTreeNode *node = g_tree_node_first(refs); node; node = g_tree_node_next(node)) {
        const char *ref = g_tree_node_key(node);
        const char *id = g_tree_node_value(node);
        bool tag = g_str_has_prefix(ref, "refs/tags/");
        bool remote = g_str_has_prefix(ref, "refs/remotes/") || g_str_has_prefix(ref, "refs/prefetch/");
        if (search->cloned && remote)
            g_string_append_printf(unapplied->elsewhere, "^%s\n", id);
        if (remote || (search->base_refs && str_equal(g_tree_lookup(search->base_refs, ref), id)))
            continue;
        if (!tag)
            work_add(unapplied->works, WORK_COMMITS, ref, id, str_equal(ref, unapplied->branch));
        else if (!search->cloned && !(fetched && strstr(fetched->str, id)))
            work_add(unapplied->works, WORK_TAG, ref, id, false);
    }
    g_autoptr(GPtrArray) stashes =
        g_tree_lookup(refs, "refs/stash") ? shadow_stashes(unapplied->shadow, error) : list_new();
    for (unsigned i = 1; stashes && i < stashes->len; i++) {
        g_autofree char *name = g_strdup_printf("refs/stash-%.12s", (char *)stashes->pdata[i]);
        work_add(unapplied->works, WORK_COMMITS, name, stashes->pdata[i], false);
    }
    return stashes != NULL;
}

/* A clone of one tag has no branch, so its HEAD is work only if it has moved on. */
static bool head_is_cloned(const Search *search, const GitDir *git, const char *head) {
    if (!search->cloned || list_has(search->made, head))
        return false;
    g_autofree char *tags = gitdir_ask(git, STRV("tag", "--points-at", "HEAD"), NULL);
    return tags && *tags;
}

static bool worktree_search(Search *search, const char *worktree, GError **error) {
    Unapplied *unapplied = search->unapplied;
    g_autoptr(GitDir) git = shadow_enter(unapplied->shadow, worktree);
    bool own = str_equal(worktree, unapplied->repository->own);
    g_autofree char *branch = own ? g_strdup(unapplied->branch) : gitdir_branch(git);
    g_autofree char *head = own ? g_strdup(unapplied->head) : gitdir_commit(git, "HEAD");
    g_autofree char *prefix = own ? g_strdup("") : g_strconcat(*worktree ? worktree : "main-worktree", "/", NULL);
    g_autofree char *detached = g_strconcat(prefix, "HEAD", NULL);
    if (head && !branch && !head_is_cloned(search, git, head))
        work_add(unapplied->works, WORK_COMMITS, detached, head, own);

    Worktree files = {
        search->review, unapplied->repository, worktree, git, search->base ? search->base->git : NULL, head};
    bool whole = false;
    g_autofree char *id = NULL;
    if (!uncommitted_save(&files, &id, &whole, error))
        return false;
    g_autofree char *name = g_strconcat(prefix, whole ? "uncommitted" : "staged", NULL);
    if (id)
        work_add(unapplied->works, whole ? WORK_UNCOMMITTED : WORK_STAGED, name, id, false);
    return true;
}

static bool works_sift(const Search *search, GError **error) {
    Unapplied *unapplied = search->unapplied;
    g_autoptr(GString) input = g_string_new(unapplied->elsewhere->str);
    for (unsigned i = 0; i < unapplied->works->len; i++)
        g_string_append_printf(input, "%s\n", ((Work *)unapplied->works->pdata[i])->id);
    g_autoptr(GPtrArray) commits =
        gitdir_list(unapplied->shadow->git, STRV("rev-list", "--ignore-missing", "--stdin"), input, '\n', error);
    if (!commits)
        return false;
    g_autoptr(GHashTable) inside = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned i = 0; i < commits->len; i++)
        g_hash_table_add(inside, commits->pdata[i]);
    for (unsigned i = unapplied->works->len; i-- > 0;) {
        const Work *work = unapplied->works->pdata[i];
        if (work->kind == WORK_COMMITS && !g_hash_table_contains(inside, work->id))
            g_ptr_array_remove_index(unapplied->works, i);
    }
    return true;
}

static bool repository_search(const Review *review, Unapplied *unapplied, GError **error) {
    const Repository *repository = unapplied->repository;
    g_auto(Search) search = {review, unapplied};
    unapplied->shadow = shadow_open(repository, &repository->tree->seen, error);
    if (!unapplied->shadow)
        return false;
    unapplied->head = gitdir_commit(unapplied->shadow->git, "HEAD");
    unapplied->branch = gitdir_branch(unapplied->shadow->git);
    if (!base_read(&search, error) || !refs_search(&search, error) || !made_tags_search(&search, error))
        return false;
    g_autoptr(GPtrArray) worktrees = shadow_worktrees(unapplied->shadow);
    for (const char *const *worktree = list_strv(worktrees); *worktree; worktree++) {
        bool touched = !**worktree || repository_has_written(repository, *worktree);
        if (touched && !worktree_search(&search, *worktree, error))
            return false;
    }
    if (unapplied->works->len == 0)
        return true;
    return works_sift(&search, error);
}

/* It changes with each object that is written, so that a discard doesn't cover later work. */
static char *problem_mark(const Repository *repository) {
    g_autofree char *text =
        g_strdup_printf("%s %" G_GUINT64_FORMAT, repository->folder, repository_written(repository));
    return g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);
}

Unapplied *unapplied_new(const Review *review, Repository *repository) {
    Unapplied *unapplied = g_new0(Unapplied, 1);
    g_autoptr(GError) failure = NULL;
    g_auto(GStrv) known = dict_strings(review->request, "known-commits");
    *unapplied = (Unapplied){repository, .base_tips = list_new(), .elsewhere = g_string_new(NULL),
                             .works = g_ptr_array_new_with_free_func(work_free)};
    if (!repository_search(review, unapplied, &failure)) {
        g_autofree char *mark = problem_mark(repository);
        g_clear_pointer(&unapplied->shadow, shadow_free);
        unapplied->problem = g_strdup(failure->message);
        g_ptr_array_set_size(unapplied->works, 0);
        work_add(unapplied->works, WORK_UNREADABLE, "HEAD", mark, false);
    }
    for (unsigned i = unapplied->works->len; i-- > 0;) {
        const Work *work = unapplied->works->pdata[i];
        g_autofree char *discarded = work_discard_mark(work);
        if (g_strv_contains((const char *const *)known, work->mark) ||
            g_strv_contains((const char *const *)known, discarded))
            g_ptr_array_remove_index(unapplied->works, i);
    }
    return unapplied;
}

void unapplied_free(Unapplied *unapplied) {
    repository_free(unapplied->repository);
    g_clear_pointer(&unapplied->shadow, shadow_free);
    g_free(unapplied->problem);
    g_ptr_array_unref(unapplied->base_tips);
    g_string_free(unapplied->elsewhere, true);
    g_ptr_array_unref(unapplied->works);
    g_free(unapplied->head);
    g_free(unapplied->branch);
    g_free(unapplied);
}

GPtrArray *unapplied_find(const Review *review) {
    g_autoptr(GPtrArray) repositories = repositories_changed(&review->views, review->about);
    GPtrArray *all = g_ptr_array_new_with_free_func((GDestroyNotify)unapplied_free);
    for (unsigned room = WORKS_LIMIT; room > 0 && repositories->len > 0;) {
        Unapplied *unapplied = unapplied_new(review, g_ptr_array_steal_index(repositories, 0));
        g_ptr_array_set_size(unapplied->works, (int)MIN(unapplied->works->len, room));
        room -= unapplied->works->len;
        g_ptr_array_add(all, unapplied);
    }
    return all;
}

char *work_name(const Review *review, const Work *work) {
    const char *name = work->ref;
    for (const char *const *prefix = STRV("refs/", "heads/", "tags/"); *prefix; prefix++)
        name += g_str_has_prefix(name, *prefix) ? strlen(*prefix) : 0;
    g_autofree char *plain = g_strcanon(g_strndup(name, 150), G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-", '-');
    /* No sandbox has a + in its name, so this is never another one's branch. */
    return g_strconcat("sandbox/", dict_string(review->request, "name"), work->current ? NULL : "+", plain, NULL);
}

char *work_discard_mark(const Work *work) {
    return g_strconcat(work->current ? MARK_DISCARDED_CURRENT : MARK_DISCARDED, work->mark, NULL);
}

GVariant *unapplied_describe(const Review *review, GPtrArray *all) {
    g_autoptr(GPtrArray) rows = dicts_new();
    for (unsigned i = 0; i < all->len; i++) {
        const Unapplied *unapplied = all->pdata[i];
        for (unsigned j = 0; j < unapplied->works->len; j++) {
            const Work *work = unapplied->works->pdata[j];
            g_autofree char *name = unapplied->problem ? NULL : work_name(review, work);
            dicts_add(rows, dict_new("ref", value_text(work->ref),                           //
                                     "id", value_text(work->id),                             //
                                     "current", value_flag(work->current),                   //
                                     "kind", value_text(KIND_NAMES[work->kind]),             //
                                     "branch", value_text(name),                             //
                                     "repository", value_bytes(unapplied->repository->name), //
                                     "reason", value_text(unapplied->problem),               //
                                     NULL));
        }
    }
    return dicts_pack(rows);
}

/* From each path of the workspace to what a commit that is in the project has there. */
static void committed_collect(const Review *review, const Unapplied *unapplied, GHashTable *committed,
                              GPtrArray *kept) {
    g_autofree char *empty = gitdir_tree(unapplied->shadow->git, NULL);
    GPtrArray *entries = gitdir_compare(unapplied->shadow->git, "diff-tree", STRV(empty, unapplied->head), NULL);
    for (unsigned i = 0; entries && i < entries->len; i++) {
        TreeEntry *entry = entries->pdata[i];
        char *place = repository_place(unapplied->repository, &review->views, entry->path);
        if (place)
            g_hash_table_insert(committed, place, entry);
    }
    if (entries)
        g_ptr_array_add(kept, entries);
}

static bool change_is_entry(const Review *review, const Change *change, const TreeEntry *entry) {
    if (!node_is_leaf(&change->new))
        return !entry || entry->mode[1] == MODE_GITLINK;
    mode_t kept = S_ISLNK(change->new.mode) ? S_IFMT : S_IFMT | S_IXUSR;
    return entry && (entry->mode[1] & kept) == (change->new.mode &kept) &&
           file_is_blob(review->views.work.seen.fd, change->path, entry->id[1]);
}

bool changes_are_committed(const Review *review, GPtrArray *all) {
    g_auto(GStrv) known = dict_strings(review->request, "known-commits");
    g_autoptr(GPtrArray) kept = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    g_autoptr(GHashTable) committed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (unsigned i = 0; i < all->len; i++) {
        const Unapplied *unapplied = all->pdata[i];
        if (unapplied->shadow && unapplied->head && g_strv_contains((const char *const *)known, unapplied->head))
            committed_collect(review, unapplied, committed, kept);
    }
    for (unsigned i = 0; kept->len > 0 && i < review->found.changes->len; i++) {
        const Change *change = review->found.changes->pdata[i];
        if (change_is_listed(change) && !change_is_entry(review, change, g_hash_table_lookup(committed, change->path)))
            return false;
    }
    return kept->len > 0;
}
