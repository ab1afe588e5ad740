/* Whether a program has a file open for writing. What it writes once the file has been deleted would be lost. */
#pragma once

#include "common/base/util.h"

typedef struct {
    int lease; /* -1 if the kernel gave none */
} WriterWatch;

/* False if the file has a writer now. Its name must be one that no other open file has. */
bool writers_watch(WriterWatch *watch, int folder, const char *name, bool except_sandboxes);
/* Whether one has come since. It waits in open(2) until the watch is cleared. */
bool writers_have_come(const WriterWatch *watch);
void writers_clear(WriterWatch *watch);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(WriterWatch, writers_clear)
