#include "common/patch/change.h"

#include "common/patch/digest.h"
#include "common/trees/folder.h"
#include "common/trees/risk.h"
#include "common/trees/swap.h"

static void change_free(void *data) {
    Change *change = data;
    g_free(change->path);
    node_clear(&change->old);
    node_clear(&change->new);
    g_free(change);
}

GPtrArray *changes_new(void) {
    return g_ptr_array_new_with_free_func(change_free);
}

void changes_add(GPtrArray *changes, const char *path, Node *old, Node *new) {
    g_ptr_array_add(changes, g_memdup2(&(Change){g_strdup(path), *old, *new}, sizeof(Change)));
    old->data = new->data = NULL;
    old->large = new->large = NULL;
}

bool change_is_leaf(const Change *change) {
    return node_is_leaf(&change->old) || node_is_leaf(&change->new);
}

/* A new file that its group can write is what a common umask makes. */
static bool change_opens_up(const Change *change) {
    mode_t before = change->old.mode;
    mode_t after = change->new.mode;
    bool fresh = (before & S_IFMT) != (after & S_IFMT);
    mode_t gained = fresh ? after & S_IWOTH : after & ~before & (S_IWGRP | S_IWOTH);
    return gained && !S_ISLNK(after);
}

bool change_is_listed(const Change *change) {
    return change_is_leaf(change) || change_opens_up(change);
}

static const char *contents_judge(const Change *change) {
    const char *reason = NULL;
    g_auto(Node) old = node_copy(&change->old);
    g_auto(Node) new = node_copy(&change->new);
    if (MAX(node_size(&old), node_size(&new)) > RISK_CONTENTS_LIMIT || !node_read_whole(&old) || !node_read_whole(&new))
        return node_has_same_data(&old, &new) ? NULL : "the host may run or trust it, and it is too large to check";
    size_t sizes[2];
    const char *data[] = {node_data(&old, &sizes[0]), node_data(&new, &sizes[1])};
    g_autofree char *before = risk_in_contents(change->path, data[0], sizes[0], &reason);
    g_autofree char *after = risk_in_contents(change->path, data[1], sizes[1], &reason);
    return str_equal(before, after) ? NULL : reason;
}

static const char *change_judge(const Change *change) {
    const char *reason = risk_of_path(change->path, true);
    bool like_swap = g_ascii_strncasecmp(path_name(change->path), SWAP_PREFIX, strlen(SWAP_PREFIX)) == 0;
    if (!reason && like_swap && change->new.mode)
        return "apply would take it for a file that it was replacing";
    if (!reason && node_is_leaf(&change->new))
        reason = risk_of_leaf(change->path);
    if (reason || !node_is_leaf(&change->new))
        return reason;
    if (!S_ISLNK(change->new.mode))
        return risk_needs_contents(change->path) ? contents_judge(change) : NULL;
    if (risk_needs_contents(change->path))
        return "the link puts another file in the place of one that the host runs";
    size_t size = 0;
    const char *data = node_data(&change->new, &size);
    g_autofree char *target = g_strndup(data, size);
    return risk_of_link(change->path, target);
}

const char *change_assess_unread(const Change *change) {
    if (path_is_gits(change->path))
        return "it is part of git's own folder";
    return change_opens_up(change) ? "it becomes writable for other users" : NULL;
}

const char *change_assess(const Change *change) {
    const char *reason = change_judge(change);
    return reason ? reason : change_assess_unread(change);
}

char *changes_hash(GPtrArray *changes, const char *more) {
    g_autoptr(Digest) digest = digest_new();
    digest_add(digest, more, strlen(more));
    for (unsigned i = 0; i < changes->len; i++) {
        const Change *change = changes->pdata[i];
        const Node *node = &change->new;
        g_autofree char *head = g_strdup_printf("%o %zu %s", node->mode, node_size(node), change->path);
        digest_add(digest, head, strlen(head) + 1);
        if (node->large)
            digest_add(digest, contents_digest(node->large), strlen(contents_digest(node->large)));
        else if (node->data)
            digest_add(digest, g_bytes_get_data(node->data, NULL), node_size(node));
    }
    return digest_finish(digest);
}
