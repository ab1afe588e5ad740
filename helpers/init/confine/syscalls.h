/* The system call filter that init, and so every command, runs under. */
#pragma once

#include "common/base/util.h"

typedef enum {
    SYSCALLS_ROOT = 1,     /* its owner is root */
    SYSCALLS_NESTED = 2,   /* it may make namespaces, and mount in them */
    SYSCALLS_IMAGE = 4,    /* its commands can become root */
    SYSCALLS_32_BIT = 8,   /* it may run 32-bit programs */
    SYSCALLS_UNHEARD = 16, /* init can get no listener, which only loading shows */
    SYSCALLS_VM = 32,      /* it runs a virtual machine's file servers */
    SYSCALLS_GVISOR = 64,  /* it runs runsc */
} SyscallsKind;

/* Whether init is asked whenever a command makes a file: see making.c. A guest's files are made by its file server. */
static inline bool syscalls_hear_making(SyscallsKind kind) {
    return (kind & (SYSCALLS_IMAGE | SYSCALLS_VM | SYSCALLS_GVISOR)) == SYSCALLS_IMAGE;
}

/* Does the slow part of syscalls_restrict() ahead. */
bool syscalls_compile(SyscallsKind kind, GError **error);
/* The process must have no_new_privs. *listener is for calls_listen(), and may be -1. */
bool syscalls_restrict(SyscallsKind kind, int *listener, GError **error);
