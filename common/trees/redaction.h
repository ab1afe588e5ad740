/* A project's settings as a sandbox gets them: without their logins. */
#pragma once

#include "common/trees/node.h"

/* By the name alone, so it may also be another program's "config". */
bool path_is_git_settings(const char *path);
/* The text of an open file without its logins; NULL if it has none. The file's position stays. */
GString *settings_redact(int file, const char *path);
void node_redact(Node *node, const char *path);
