/* Follows the modes that a program sets on its terminal, so that they can be set on the next one that attaches, and
 * taken off the one that leaves. */
#pragma once

#include "common/base/util.h"

/* Starts out zeroed. */
typedef struct {
    unsigned changed; /* a bit for each mode that is not as a terminal starts */
    unsigned named;   /* the modes in the sequence being read */
    unsigned number;
    int stage;
    guint64 screen_left; /* the position after the last return from the alternate screen */
} Modes;

void modes_scan(Modes *modes, const char *data, size_t size, guint64 position);
bool modes_full_screen(const Modes *modes);
/* The escape sequences that put a terminal into these modes, or take it out. */
GString *modes_sequence(const Modes *modes, bool enter);
