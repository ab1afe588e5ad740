/* One path that differs between two views, and whether that is a risk for the host. */
#pragma once

#include "common/trees/node.h"

typedef struct {
    char *path;
    Node old;
    Node new;
    const char *risk;
    bool held;            /* not to be applied, for its risk */
    const char *withheld; /* why a patch names it without its contents, which need not be loaded */
} Change;

GPtrArray *changes_new(void);
/* Takes over the nodes. */
void changes_add(GPtrArray *changes, const char *path, Node *old, Node *new);
/* Whether it concerns a file or a link, and not only a folder. */
bool change_is_leaf(const Change *change);
/* Folders go without saying, unless their permissions are a risk. */
bool change_is_listed(const Change *change);
/* Why it is risky; NULL if it isn't. */
const char *change_assess(const Change *change);
/* The same for a change whose contents are not loaded. */
const char *change_assess_unread(const Change *change);
/* Names the result of the changes exactly, together with the text more. */
char *changes_hash(GPtrArray *changes, const char *more);
