/* The verbs ssh-config and ssh-proxy, and what they share. */
#pragma once

#include "cli/arguments.h"

#define SSH_SUFFIX ".sandbox"

int verb_ssh_config(const Arguments *arguments, GError **error);
int verb_ssh_proxy(const Arguments *arguments, GError **error);

/* A path below the user's ~/.ssh. */
char *ssh_path(const char *name);
/* The public half of the key that sandboxes admit. It is made if need be. */
char *ssh_public_key(GError **error);
/* Fails if the ssh that started us would hand something of the user's to that host. */
bool ssh_client_check(const char *host, GError **error);
