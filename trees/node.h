/* What is at one path of a tree. */
#pragma once

#include "common/util.h"

#define FILE_LIMIT ((off_t)1 << 30)

typedef struct {
    mode_t mode;  /* 0 for nothing; otherwise the type and the permissions */
    GBytes *data; /* a file's contents or a link's target, once loaded */
} Node;

void node_clear(Node *node);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Node, node_clear)
Node node_copy(const Node *node);
/* Reads type, permissions and data. A path that leads through a link or a file has nothing. */
bool node_load(int top, const char *path, Node *node, GError **error);
bool node_has_same_data(const Node *a, const Node *b);
bool node_equal(const Node *a, const Node *b);
/* Never NULL. */
const char *node_data(const Node *node, size_t *size);
bool node_is_binary(const Node *node);
/* A file or a link: what a patch can hold. */
bool node_is_leaf(const Node *node);
