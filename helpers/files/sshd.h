/* Starts OpenSSH's server inside a sandbox, for `sandboxctl ssh-proxy`. */
#pragma once

#include "common/base/util.h"

/* Becomes sshd, which serves one connection on stdin and stdout, and admits that public key. Returns only on failure.
 */
bool job_sshd(const char *key, GError **error);
