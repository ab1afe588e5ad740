#include "trees/node.h"

#include "common/text.h"
#include "trees/folder.h"

/* Larger files are mapped, and a process can have only so many mappings. */
#define READ_LIMIT ((off_t)1 << 20)
/* As git has it. */
#define BINARY_PROBE 8000

void node_clear(Node *node) {
    g_clear_pointer(&node->data, g_bytes_unref);
}

Node node_copy(const Node *node) {
    return (Node){node->mode, node->data ? g_bytes_ref(node->data) : NULL};
}

static GBytes *contents_read(int thing, const struct stat *st) {
    char target[PATH_MAX];
    if (S_ISLNK(st->st_mode)) {
        ssize_t length = readlinkat(thing, "", target, sizeof target);
        return length < 0 ? NULL : g_bytes_new(target, (size_t)length);
    }
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", thing);
    auto_fd int file = open(path, O_RDONLY | O_CLOEXEC);
    g_autoptr(GMappedFile) mapped =
        file >= 0 && st->st_size > READ_LIMIT ? g_mapped_file_new_from_fd(file, false, NULL) : NULL;
    GString *text = file >= 0 && !mapped ? fd_read_all(file, FILE_LIMIT) : NULL;
    return mapped ? g_mapped_file_get_bytes(mapped) : text ? g_string_free_to_bytes(text) : NULL;
}

bool node_load(int top, const char *path, Node *node, GError **error) {
    auto_fd int thing = tree_open(top, path, O_PATH | O_NOFOLLOW);
    struct stat st;
    node_clear(node);
    node->mode = 0;
    if (thing < 0 || fstat(thing, &st) < 0)
        return errno == ENOENT || errno == ENOTDIR || errno == ELOOP || path_error("read", path, error);
    node->mode = st.st_mode & (S_IFMT | 0777);
    if (S_ISREG(st.st_mode) && st.st_size > FILE_LIMIT) {
        g_autofree char *shown = text_quote(path);
        return error_set(error, ERROR_LIMIT,
                         "%s is larger than 1 GiB: ignore it in .gitignore, and fetch it with `sandboxctl cp`", shown);
    }
    return !node_is_leaf(node) || (node->data = contents_read(thing, &st)) || path_error("read", path, error);
}

bool node_has_same_data(const Node *a, const Node *b) {
    return (a->mode & S_IFMT) == (b->mode & S_IFMT) &&
           (a->data && b->data ? g_bytes_equal(a->data, b->data) : !node_is_leaf(a));
}

bool node_equal(const Node *a, const Node *b) {
    return a->mode == b->mode && node_has_same_data(a, b);
}

const char *node_data(const Node *node, size_t *size) {
    *size = 0;
    const char *data = node->data ? g_bytes_get_data(node->data, size) : NULL;
    return data ? data : "";
}

bool node_is_binary(const Node *node) {
    size_t size = 0;
    const char *data = node_data(node, &size);
    return memchr(data, '\0', MIN(size, BINARY_PROBE)) != NULL;
}

bool node_is_leaf(const Node *node) {
    return S_ISREG(node->mode) || S_ISLNK(node->mode);
}
