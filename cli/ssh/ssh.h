/* What the verbs ssh-config and ssh-proxy share. */
#pragma once

#include "common/base/util.h"

#define SSH_SUFFIX ".sandbox"

/* A path below the user's ~/.ssh. */
char *ssh_path(const char *name);
/* The public half of the key that sandboxes admit. It is made if need be. */
char *ssh_public_key(GError **error);
/* Fails if the ssh that started us would hand something of the user's to that host. */
bool ssh_client_check(const char *host, GError **error);
