/* The parts of sandbox-vm. */
#pragma once

#include "common/protocol/wire.h"

typedef enum {
    EXPORT_SYSTEM,
    EXPORT_SHARES,
    EXPORTS,
} Export;

/* QEMU's descriptors. */
enum {
    QEMU_CHANNEL_FD = 3,
    QEMU_INITRAMFS_FD,
    QEMU_DISK_FD,
    QEMU_KERNEL_FD,
    QEMU_RAM_FD,
    QEMU_DEVICES_FD,
    QEMU_MONITOR_FD,
    QEMU_FIRST_SERVER_FD,
};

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
int virtiofsd_start(const char *program, bool read_only, GPid *pid, GError **error);

typedef struct {
    GVariant *hardware; /* see service/backend/vm/sizes.h */
    bool unpacked;      /* its kernel was, which takes another firmware */
    int disk;
    GPid child;
    const char *name; /* of that: QEMU, or runsc */

    /* Only one with virtiofs has the rest. */
    bool virtiofs;
    GPid server_pids[EXPORTS];
    int ram;     /* a memory file */
    int devices; /* another, through which QEMU saves and loads their state */
    int qemu_major;
    int qemu_minor;
} Machine;

/* What only QEMU needs. Each may be -1. Without an initramfs, it waits for a saved state. */
typedef struct {
    int channel;
    int kernel; /* unpacked */
    int initramfs;
    int monitor;
    int servers[EXPORTS];
} QemuFds;

/* Our stdout becomes its console. */
bool qemu_start(Machine *machine, const QemuFds *fds, GError **error);

/* Takes the socket, and learns QEMU's version. */
bool monitor_open(int socket, int *major, int *minor, GError **error);
bool monitor_run(const char *command, GError **error);
/* Begins to write the devices' state to one of QEMU's descriptors, or to read it. */
bool monitor_migrate(const char *command, int fd, GError **error);
bool monitor_await_migration(GError **error);

/* Floating. Of the system's files it has all that the guest knows, and of the shares' those that are open. */
GVariant *stamps_take(const Machine *machine, Export export);
/* Whether all files in notes[key] are as they were. If an open one isn't, *in_use is its path, quoted. */
bool stamps_compare(GVariant *notes, const char *key, char **in_use);
/* The quoted path of a file in one of these folders that a saved guest has open for writing. NULL if there is none. */
char *stamps_find_written(GVariant *notes, const char *const *folders, bool only_changed);
guint64 stamp_of_disk(int disk);

/* What has happened to a saved guest's files. */
typedef struct {
    bool system;     /* its caches are out of date */
    char *open_file; /* one in a share; may be NULL */
} Changes;

/* Why it can't be saved; NULL if it can. */
char *saving_obstacle(const Machine *machine);
/* Leaves it stopped. Returns a floating dictionary of its MEMORY_PARTS, and any open file that is "changed". */
GVariant *machine_save(const Machine *machine, Fds *fds, GError **error);
/* Both fail with ERROR_UNSUPPORTED. The first comes before QEMU starts. terms is NULL if it hadn't booted. */
bool saved_check(const Machine *machine, GVariant *notes, GVariant *terms, Changes *changes, GError **error);
bool saved_load(const Machine *machine, GVariant *notes, GError **error);

/* For runsc's --pod-init-config. */
#define SECCHECK_SETTINGS "/run/seccheck.json"
/* Writes that file. Returns what becomes the agent's GVISOR_POINTS_FD, or -1. */
int seccheck_listen(GError **error);
/* Once this socket is readable, call seccheck_accept(). -1 if there is nothing to wait for. */
int seccheck_listener(void);
void seccheck_accept(void);

/* A file server holds a descriptor for each file that the guest knows. */
void open_files_raise(void);
/* Each starts what init's request says, and returns the floating body of the reply. */
GVariant *machine_start(Machine *machine, Wire *request, GError **error);
GVariant *gvisor_start(Machine *machine, Wire *request, GError **error);
