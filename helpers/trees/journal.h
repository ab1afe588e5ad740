/* The steps of an apply with both their sides, so that they can be finished or undone later. */
#pragma once

#include "common/patch/compare.h"

/* It is on disk when this returns. */
bool journal_write(GPtrArray *steps, int fd, GError **error);
/* Sides that are the same large file share their Contents. */
GPtrArray *journal_read(int fd, GError **error);
