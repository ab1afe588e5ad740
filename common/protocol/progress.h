/* Tells the daemon how far a job has come. Without a daemon, these do nothing. */
#pragma once

#include "common/base/util.h"

#define DAEMON_FD 3

void progress_connect(int socket);
void progress_begin(const char *phase, guint64 total);
void progress_add(guint64 bytes);
