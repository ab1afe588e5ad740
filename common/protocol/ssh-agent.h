/* The few messages of the ssh agent protocol that a sandbox may use. Each is a length of four bytes, then its type. */
#pragma once

enum {
    SSH_AGENT_FAILURE = 5,
    SSH_AGENT_LIST = 11,
    SSH_AGENT_KEYS = 12,
    SSH_AGENT_SIGN = 13,
    SSH_AGENT_SIGNATURE = 14,
};

#define SSH_AGENT_LIMIT ((size_t)256 * 1024)
