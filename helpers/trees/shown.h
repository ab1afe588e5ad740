/* Remembers which changes a diff has shown to a person, so that an apply can tell them of any other. The file has a
 * line for each: a commit's ID, or the hash of one change. */
#pragma once

#include "common/patch/compare.h"

/* commits are dictionaries with an "id". What can't be written counts as unseen. */
void shown_write(int file, GPtrArray *changes, GPtrArray *commits);
/* Adds a dictionary with the "path" or "ref" of each that the file lacks. Changes that are held don't count. */
void shown_compare(int file, GPtrArray *changes, GPtrArray *commits, GPtrArray *unseen);
