/* A tree of programs as rows, in which repeats are counted and not listed. */
#pragma once

#include "cli/trail/trail.h"

typedef struct {
    const Program *program;
    unsigned depth;
    guint64 count;   /* how many programs the row stands for */
    bool is_rest;    /* they ran the same file as program, with arguments of their own, and none failed */
    guint64 beneath; /* for such a row, the programs under them */
} Row;

typedef struct {
    bool lists_all;
    /* If set, it says which programs belong, each with all that is under it. */
    bool (*includes)(const Program *program, void *data);
    /* Returns whether to go on. */
    bool (*visit)(const Row *row, void *data);
    void *data;
} Outline;

void outline_walk(const Outline *outline, GPtrArray *roots);
/* The row's line, with its count, and with the file if the line doesn't tell it. Unless length is 0, a line loses its
 * wrapping, and is shortened to about that. */
char *row_show(const Row *row, long length);
