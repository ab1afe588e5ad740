#include "common/patch/patch.h"

#include "common/patch/renames.h"
#include "common/trees/risk.h"

#include <git2.h>
#include <sys/stat.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(git_patch, git_patch_free)
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(git_buf, git_buf_dispose)

/* The patch is in memory, of which a job has 2 GiB, and making a file's part takes several times the file's size. */
#define WORKING_FACTOR 6
#define MEMORY_LIMIT ((size_t)FILE_LIMIT * WORKING_FACTOR)
#define TOO_LARGE "it is too large for a patch"

static const Node nothing;

/* As git quotes a name, so it has nothing but printable ASCII. */
static char *name_quote(const char *prefix, const char *path) {
    g_autoptr(GString) quoted = g_string_new(prefix);
    for (const guchar *at = (const guchar *)path; *at; at++)
        g_string_append_printf(quoted, *at < ' ' || *at > '~' ? "\\%03o" : strchr("\"\\", *at) ? "\\%c" : "%c", *at);
    bool plain = !strpbrk(quoted->str, "\\ ");
    return g_strconcat(plain ? "" : "\"", quoted->str, plain ? "" : "\"", NULL);
}

static unsigned mode_for_git(const Node *node) {
    return !node_is_leaf(node) ? 0 : S_ISLNK(node->mode) ? 0120000 : node->mode & S_IXUSR ? 0100755 : 0100644;
}

static char *blob_name(const Node *node) {
    size_t size = 0;
    const char *data = node_data(node, &size);
    git_oid id = {0};
    if (node_is_leaf(node))
        git_odb_hash(&id, data, size, GIT_OBJECT_BLOB);
    return g_strdup(git_oid_tostr_s(&id));
}

typedef struct {
    size_t added;
    size_t deleted;
    size_t room;   /* for both sides of a large file */
    bool left_out; /* its contents, for their size */
} Lines;

static bool body_append(GString *text, const char *path, const Node *old, const Node *new, Lines *lines,
                        GError **error) {
    git_diff_options options = GIT_DIFF_OPTIONS_INIT;
    bool binary = node_is_binary(old) || node_is_binary(new);
    options.flags =
        GIT_DIFF_SHOW_BINARY | GIT_DIFF_INDENT_HEURISTIC | (binary ? GIT_DIFF_FORCE_BINARY : GIT_DIFF_FORCE_TEXT);
    size_t sizes[2];
    const char *data[] = {node_data(old, &sizes[0]), node_data(new, &sizes[1])};
    g_autoptr(git_patch) patch = NULL;
    g_auto(git_buf) printed = {0};
    Lines own = {0};
    if (sizes[0] + sizes[1] == 0)
        return true;
    /* The library's header is left out, because it knows nothing of modes and links. */
    if (git_patch_from_buffers(&patch, data[0], sizes[0], "x", data[1], sizes[1], "x", &options) < 0 ||
        git_patch_line_stats(NULL, &own.added, &own.deleted, patch) < 0 ||
        (text && git_patch_to_buf(&printed, patch) < 0))
        return error_set(error, ERROR_FAILED, "cannot compare %s: %s", path,
                         git_error_last() ? git_error_last()->message : "");
    lines->added += own.added;
    lines->deleted += own.deleted;
    const char *body = text && printed.ptr ? strstr(printed.ptr, binary ? "\nGIT binary patch" : "\n@@ ") : NULL;
    g_autofree char *from = node_is_leaf(old) ? name_quote("a/", path) : g_strdup("/dev/null");
    g_autofree char *to = node_is_leaf(new) ? name_quote("b/", path) : g_strdup("/dev/null");
    if (body && !binary)
        g_string_append_printf(text, "--- %s\n+++ %s\n", from, to);
    if (body)
        g_string_append_len(text, body + 1, printed.ptr + printed.size - body - 1);
    return true;
}

static void title_append(GString *text, const char *from, const char *to) {
    g_autofree char *a = name_quote("a/", from);
    g_autofree char *b = name_quote("b/", to);
    g_string_append_printf(text, "diff --git %s %s\n", a, b);
}

static void modes_append(GString *text, const char *path, unsigned old, unsigned new) {
    title_append(text, path, path);
    if (!old || !new)
        g_string_append_printf(text, "%s file mode %o\n", old ? "deleted" : "new", old | new);
    else if (old != new)
        g_string_append_printf(text, "old mode %o\nnew mode %o\n", old, new);
}

static void index_append(GString *text, const Node *old, const Node *new) {
    g_autofree char *from = blob_name(old);
    g_autofree char *to = blob_name(new);
    g_string_append_printf(text, mode_for_git(old) == mode_for_git(new) ? "index %s..%s %o\n" : "index %s..%s\n", from,
                           to, mode_for_git(old));
}

/* As git writes it without --binary, but for the blobs' names, so that `git apply` refuses the patch instead of passing
 * over the file. */
static void omission_append(GString *text, const char *path, const Node *old, const Node *new) {
    g_autofree char *name = name_quote("", path);
    g_autofree char *from = node_is_leaf(old) ? name_quote("a/", path) : g_strdup("/dev/null");
    g_autofree char *to = node_is_leaf(new) ? name_quote("b/", path) : g_strdup("/dev/null");
    g_string_append(text, "index 0000000..0000000\n");
    g_string_append_printf(text, "Binary files %s and %s differ\n# %s has changed, and is not shown: %s\n", from, to,
                           name, TOO_LARGE);
}

static bool part_append(GString *text, const char *path, const Node *old, const Node *new, Lines *lines,
                        GError **error) {
    bool same = node_has_same_data(old, new);
    if (text && !(same && mode_for_git(old) == mode_for_git(new)))
        modes_append(text, path, mode_for_git(old), mode_for_git(new));
    if (same)
        return true;
    if ((old->large || new->large) && node_size(old) + node_size(new) > lines->room) {
        lines->left_out = true;
        if (text)
            omission_append(text, path, old, new);
        return true;
    }
    if (!text && (node_is_binary(old) || node_is_binary(new)))
        return true;
    g_auto(Node) whole_old = node_copy(old);
    g_auto(Node) whole_new = node_copy(new);
    if (!node_read_whole(&whole_old) || !node_read_whole(&whole_new))
        return node_error("read", path, error);
    if (text)
        index_append(text, &whole_old, &whole_new);
    return body_append(text, path, &whole_old, &whole_new, lines, error);
}

GVariant *change_describe(const Change *change) {
    const char *status = !change_is_leaf(change) && change->old.mode ? "modified"
                         : !node_is_leaf(&change->old)               ? "added"
                         : !node_is_leaf(&change->new)               ? "deleted"
                                                                     : "modified";
    return dict_new("path", value_bytes(change->path), "status", value_text(status), "risky",
                    value_flag(change->risk != NULL), "reason", value_text(change->risk), "withheld",
                    value_text(change->withheld), NULL);
}

static bool change_append(GString *text, const Change *change, const Change *source, Lines *lines, GError **error) {
    g_autofree char *name = name_quote("", change->path);
    g_autofree char *earlier = source ? name_quote("", source->path) : NULL;
    const Node *old = node_is_leaf(&change->old) ? &change->old : &nothing;
    const Node *new = node_is_leaf(&change->new) ? &change->new : &nothing;
    if (text && change->risk)
        g_string_append_printf(text, "# RISKY %s: %s\n", name, change->risk);
    if (text && change->withheld)
        g_string_append_printf(text, "# %s has changed, and is not shown: %s\n", name, change->withheld);
    if (change->withheld)
        return true;
    if (text && source) {
        title_append(text, source->path, change->path);
        g_string_append_printf(text, "similarity index 100%%\nrename from %s\nrename to %s\n", earlier, name);
    }
    size_t start = text ? text->len : 0;
    bool retyped = old->mode && new->mode && (S_IFMT & old->mode) != (S_IFMT & new->mode);
    if (!source && !(retyped ? part_append(text, change->path, old, &nothing, lines, error) &&
                                   part_append(text, change->path, &nothing, new, lines, error)
                             : part_append(text, change->path, old, new, lines, error)))
        return false;
    /* Git takes no patch to its own folder, so that is shown as a comment. */
    g_autoptr(GString) plain =
        text && path_is_gits(change->path) ? g_string_new_len(text->str + start, (gssize)(text->len - start)) : NULL;
    if (plain)
        g_string_truncate(text, start);
    for (size_t i = 0; plain && i < plain->len; i++)
        g_string_append_c(g_string_append(text, i == 0 || plain->str[i - 1] == '\n' ? "# " : ""), plain->str[i]);
    return true;
}

bool patch_write(GPtrArray *changes, int out, GPtrArray *files, GError **error) {
    g_autoptr(GHashTable) partners = renames_find(changes);
    size_t written = 0;
    for (unsigned i = 0; i < changes->len; i++) {
        const Change *change = changes->pdata[i];
        const Change *partner = g_hash_table_lookup(partners, change);
        g_autoptr(GString) text = out >= 0 ? g_string_new(NULL) : NULL;
        Lines lines = {.room = (MEMORY_LIMIT - MIN(written, MEMORY_LIMIT)) / WORKING_FACTOR};
        if (!change_is_listed(change) || (partner && change->new.mode == 0))
            continue;
        if (!change_append(text, change, partner, &lines, error) ||
            (text && !fd_write_all(out, text->str, text->len) && !error_errno(error, "cannot write the patch")))
            return false;
        written += text ? text->len : 0;
        g_autoptr(GVariant) described = g_variant_ref_sink(change_describe(change));
        dicts_add(files,
                  dict_with(described, "status", value_text(partner ? "renamed" : NULL), "from",
                            value_bytes(partner ? partner->path : NULL), "added", value_number(lines.added), "deleted",
                            value_number(lines.deleted), "withheld", value_text(lines.left_out ? TOO_LARGE : NULL),
                            "binary", value_flag(node_is_binary(&change->old) || node_is_binary(&change->new)), NULL));
    }
    return true;
}

GVariant *files_pack(GPtrArray *dicts) {
    /* The risky ones must not be what is cut off. */
    for (unsigned i = dicts->len; dicts->len > LISTED_LIMIT && i-- > 0;)
        if (!dict_flag(dicts->pdata[i], "risky"))
            g_ptr_array_remove_index(dicts, i);
    g_ptr_array_set_size(dicts, (int)MIN(dicts->len, LISTED_LIMIT));
    return dicts_pack(dicts);
}
