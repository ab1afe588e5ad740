/* Patterns in the syntax of .gitignore. */
#pragma once

#include "common/base/util.h"

typedef struct {
    GStrv parts;
    const char *last;    /* of the parts */
    const char *literal; /* the first part with no wildcard; NULL if each has one */
    char initial;        /* what a name that matches last must begin with, in lower case; 0 for anything */
    char final;          /* and end with */
    bool negated;
    bool folder_only;
    bool anchored;
    const char *label; /* for the caller; not owned */
} Pattern;

GPtrArray *patterns_new(void);
/* Does nothing for an empty line or a comment. */
void patterns_add(GPtrArray *patterns, const char *line, const char *label);
void patterns_add_text(GPtrArray *patterns, const char *text);
/* The last that matches a relative path itself, whatever its parents do; NULL if none does. */
const Pattern *patterns_match(GPtrArray *patterns, const char *path, bool folder, bool any_case);
