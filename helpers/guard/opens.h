/* Answers the kernel's question whether an open or a read may go on. It is asked, through fanotify, about the files in
 * the few folders that can hold a hidden one, and about each hidden file wherever that is moved. Only the owner's own
 * files and folders are marked, so a guard that is stopped holds up no open of another user's files. Call these with
 * the watch's lock. */
#pragma once

#include "common/base/util.h"

#include <sys/stat.h>

/* slice is the sandbox's, by which its processes are known. base is what their paths begin with, in a VM. */
void opens_begin(int group, const char *slice, const char *base);
int opens_group(void);
void opens_answer(void);

bool opens_mark_folder(int folder);
bool opens_mark_file(int file, const struct stat *st);
void opens_unmark_file(int file);
