/* What is at one path of a tree. */
#pragma once

#include "common/trees/contents.h"

/* A larger file stays on disk. */
#define SMALL_LIMIT ((off_t)1 << 20)
/* A larger file is never read into memory, which a patch of it and a merge of its lines would need. */
#define FILE_LIMIT ((off_t)256 << 20)

typedef struct {
    mode_t mode;     /* 0 for nothing; otherwise the type and the permissions */
    GBytes *data;    /* a file's contents or a link's target, once loaded */
    Contents *large; /* in the place of data, for a file that stays on disk */
} Node;

void node_clear(Node *node);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Node, node_clear)
Node node_copy(const Node *node);
/* Reads type, permissions and data. A path that leads through a link or a file has nothing. */
bool node_load(int top, const char *path, Node *node, GError **error);

typedef struct {
    int top;
    const char *path;
    Node *node;
    GError *error; /* private */
} NodeLoad;

/* node_load() for each NodeLoad, in threads if there are many. */
bool nodes_load(GArray *loads, GError **error);

/* Brings a large file into memory. Fails with errno: EFBIG past FILE_LIMIT. */
bool node_read_whole(Node *node);
/* Writes the data at the file's position, which is its end. Fails with errno. */
bool node_write(const Node *node, int file);
/* Adds the data to a checksum. Fails with errno. */
bool node_sum(const Node *node, GChecksum *sum);
/* path_error() for a failure of those three. */
bool node_error(const char *verb, const char *path, GError **error);

/* Both are false if a large file cannot be read, or has been written to. */
bool node_has_same_data(const Node *a, const Node *b);
bool node_equal(const Node *a, const Node *b);
size_t node_size(const Node *node);
/* Never NULL. A large file is brought into memory, and is empty if that fails: node_read_whole() tells. */
const char *node_data(const Node *node, size_t *size);
bool node_is_binary(const Node *node);
/* A file or a link: what a patch can hold. */
bool node_is_leaf(const Node *node);
