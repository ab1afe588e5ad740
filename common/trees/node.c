#include "common/trees/node.h"

#include "common/base/text.h"
#include "common/trees/crew.h"
#include "common/trees/folder.h"

/* As git has it. */
#define BINARY_PROBE 8000
/* Of loads, for one thread at a time. */
#define SHARE 128

void node_clear(Node *node) {
    g_clear_pointer(&node->data, g_bytes_unref);
    g_clear_pointer(&node->large, contents_unref);
}

Node node_copy(const Node *node) {
    return (Node){node->mode, node->data ? g_bytes_ref(node->data) : NULL,
                  node->large ? contents_ref(node->large) : NULL};
}

static bool link_load(int thing, Node *node) {
    char target[PATH_MAX];
    ssize_t length = readlinkat(thing, "", target, sizeof target);
    node->data = length < 0 ? NULL : g_bytes_new(target, (size_t)length);
    return node->data != NULL;
}

static bool file_load(int thing, const struct stat *st, Node *node) {
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", thing);
    auto_fd int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    if (st->st_size > SMALL_LIMIT) {
        node->large = contents_new(fd_steal(&file), st, 0, st->st_size);
        return true;
    }
    GString *text = fd_read_all(file, SMALL_LIMIT);
    if (!text && errno == EFBIG)
        errno = ESTALE;
    node->data = text ? g_string_free_to_bytes(text) : NULL;
    return node->data != NULL;
}

bool node_sum(const Node *node, GChecksum *sum) {
    static guchar chunk[CONTENTS_CHUNK];
    if (node->data)
        g_checksum_update(sum, g_bytes_get_data(node->data, NULL), (gssize)g_bytes_get_size(node->data));
    for (off_t at = 0; node->large && at < node->large->size; at += CONTENTS_CHUNK) {
        off_t size = MIN(node->large->size - at, CONTENTS_CHUNK);
        if (!contents_read(node->large, at, chunk, (size_t)size))
            return false;
        g_checksum_update(sum, chunk, size);
    }
    return true;
}

bool node_error(const char *verb, const char *path, GError **error) {
    if (errno != ESTALE)
        return path_error(verb, path, error);
    g_autofree char *shown = text_quote(path);
    return error_set(error, ERROR_BUSY, "%s was changed while it was read: try again when nothing writes to it", shown);
}

bool node_load(int top, const char *path, Node *node, GError **error) {
    auto_fd int thing = tree_open(top, path, O_PATH | O_NOFOLLOW);
    struct stat st;
    node_clear(node);
    node->mode = 0;
    if (thing < 0 || fstat(thing, &st) < 0) {
        if (errno == ENOENT || errno == ENOTDIR || errno == ELOOP)
            return true;
        return path_error("read", path, error);
    }
    node->mode = st.st_mode & (S_IFMT | 0777);
    if (node_is_leaf(node) && !(S_ISLNK(st.st_mode) ? link_load(thing, node) : file_load(thing, &st, node)))
        return node_error("read", path, error);
    return true;
}

static void load_run(unsigned number, void *data) {
    GArray *loads = data;
    NodeLoad *load = &g_array_index(loads, NodeLoad, number);
    node_load(load->top, load->path, load->node, &load->error);
}

bool nodes_load(GArray *loads, GError **error) {
    bool ok = true;
    crew_run(loads->len, SHARE, load_run, loads);
    for (unsigned i = 0; i < loads->len; i++) {
        NodeLoad *load = &g_array_index(loads, NodeLoad, i);
        if (ok && load->error)
            ok = error_move(error, &load->error);
        g_clear_error(&load->error);
    }
    return ok;
}

static GBytes *whole_read(const Contents *contents) {
    errno = contents->size > FILE_LIMIT ? EFBIG : ENOMEM;
    g_autofree char *data = contents->size > FILE_LIMIT ? NULL : g_try_malloc((size_t)contents->size);
    if (!data || !contents_read(contents, 0, data, (size_t)contents->size))
        return NULL;
    return g_bytes_new_take(g_steal_pointer(&data), (size_t)contents->size);
}

bool node_read_whole(Node *node) {
    if (!node->large)
        return true;
    node->data = whole_read(node->large);
    if (!node->data)
        return false;
    g_clear_pointer(&node->large, contents_unref);
    return true;
}

bool node_write(const Node *node, int file) {
    if (node->large)
        return contents_copy(node->large, file, lseek(file, 0, SEEK_CUR));
    size_t size = 0;
    const char *data = node_data(node, &size);
    return fd_write_all(file, data, size);
}

/* A merge leaves a file of any size in memory. */
static bool large_equals_data(const Contents *large, GBytes *bytes) {
    static char chunk[CONTENTS_CHUNK];
    size_t size = 0;
    const char *data = g_bytes_get_data(bytes, &size);
    if (size != (size_t)large->size)
        return false;
    for (size_t at = 0; at < size; at += CONTENTS_CHUNK) {
        size_t part = MIN(size - at, CONTENTS_CHUNK);
        if (!contents_read(large, (off_t)at, chunk, part) || memcmp(chunk, data + at, part) != 0)
            return false;
    }
    return true;
}

bool node_has_same_data(const Node *a, const Node *b) {
    if ((a->mode & S_IFMT) != (b->mode & S_IFMT))
        return false;
    if (a->large && b->large)
        return contents_equal(a->large, b->large);
    if (a->large && b->data)
        return large_equals_data(a->large, b->data);
    if (a->data && b->large)
        return large_equals_data(b->large, a->data);
    return a->data && b->data ? g_bytes_equal(a->data, b->data) : !node_is_leaf(a);
}

bool node_equal(const Node *a, const Node *b) {
    return a->mode == b->mode && node_has_same_data(a, b);
}

size_t node_size(const Node *node) {
    if (node->large)
        return (size_t)node->large->size;
    return node->data ? g_bytes_get_size(node->data) : 0;
}

const char *node_data(const Node *node, size_t *size) {
    if (node->large && !node->large->whole)
        node->large->whole = whole_read(node->large);
    GBytes *bytes = node->large ? node->large->whole : node->data;
    *size = 0;
    const char *data = bytes ? g_bytes_get_data(bytes, size) : NULL;
    return data ? data : "";
}

bool node_is_binary(const Node *node) {
    char start[BINARY_PROBE];
    if (node->large)
        return !contents_read(node->large, 0, start, sizeof start) || memchr(start, '\0', sizeof start);
    size_t size = 0;
    const char *data = node_data(node, &size);
    return memchr(data, '\0', MIN(size, BINARY_PROBE)) != NULL;
}

bool node_is_leaf(const Node *node) {
    return S_ISREG(node->mode) || S_ISLNK(node->mode);
}
