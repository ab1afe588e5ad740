/* The parts of sandbox-vm. */
#pragma once

#include "common/base/dict.h"

#define EXPORTS 2

/* Opens the guest's disk, which it makes first if there is none. -1 on failure. */
int disk_open(GError **error);

/* Whether the guest's kernel has it, as a module or built in. */
bool module_exists(const char *name);
/* The files of those that are modules, each after those that it needs. */
GPtrArray *modules_resolve(const char *const *names);

/* Undoes any compression. NULL on failure. */
GString *bytes_unpack(const char *bytes, size_t size);
/* A memory file with the guest's kernel, unpacked, or -1 if QEMU can't boot it in that form. */
int kernel_unpack(void);

/* A memory file with the agent, its libraries and these modules. -1 on failure. */
int initramfs_make(GPtrArray *modules, GError **error);

/* The Rust virtiofsd, if this machine has one that can be confined, and the guest's kernel works well with it. */
const char *virtiofsd_find(void);
/* Returns a socket that is connected to the new server, or -1. */
int virtiofsd_start(const char *program, bool read_only, GError **error);

typedef struct {
    GVariant *hardware; /* see service/backend/vm/sizes.h */
    int kernel;         /* unpacked, or -1 */
    int initramfs;
    int disk;
    bool virtiofs;
    int servers[EXPORTS]; /* with virtiofs: for the system and for the shares */
} Machine;

/* Our stdin becomes its channel, and our stdout its console. */
bool qemu_start(const Machine *machine, GPid *pid, GError **error);
