/* The names, paths and addresses that the parts of a virtual machine agree on. docs/architecture.md lists the messages.
 *
 * QEMU runs in a sandbox of the usual kind. The tree that the guest sees is one folder of that sandbox's root, with no
 * /proc in it. */
#pragma once

#include <stdint.h>

/* In QEMU's root. */
#define VM_ROOT "/guest"
#define VM_LAUNCHER "/.sandbox/vm"
#define VM_AGENT "/.sandbox/vm-agent"
#define VM_KERNEL_FOLDER "/.sandbox/kernel"
#define VM_KERNEL VM_KERNEL_FOLDER "/vmlinuz"
#define VM_DISK_FOLDER "/.sandbox/disk"
#define VM_DISK VM_DISK_FOLDER "/root-1.ext4"
#define VM_DISK_DAMAGED VM_DISK ".damaged"
/* A disk that comes from a snapshot is copied as it is opened. The boot gets up to this much longer for that. */
#define VM_COPY_SECONDS 1800
/* For QEMU and the file servers to write their state. */
#define VM_SAVE_SECONDS 130

/* In the private home, where snapshots, forks and archives take it along: what VM_DISK_FOLDER shows. */
#define VM_DISK_IN_HOME ".sandbox-vm"

/* In the guest's tree. */
#define VM_MODULES "/.sandbox/modules"
#define VM_MODPROBE "/.sandbox/modprobe"

/* In the initramfs: those that the agent loads, in the order of their names. */
#define VM_FIRST_MODULES "/modules"

#define VM_QEMU "/usr/bin/qemu-system-x86_64"
#define VM_MKFS "/sbin/mkfs.ext4"
#define VM_MODPROBE_ON_HOST "/sbin/modprobe"
#define VM_KVM "/dev/kvm"
#define VM_KVM_ADVICE "have an administrator add you to the group kvm, and log in again"

/* The guest's tree is exported twice: read-only and cached, and writable and always current. */
#define VM_TAG_SYSTEM "system"
#define VM_TAG_SHARES "shares"
/* On the kernel's command line, and so in the agent's environment: "virtiofs" or "9p". */
#define VM_SHARING_VARIABLE "SANDBOX_SHARING"

/* QEMU's own network. The range is reserved for such private links, so it covers no address that a rule could name. */
#define VM_NETWORK "192.0.0.0/29"
#define VM_NETMASK "255.255.255.248"
#define VM_ROUTER "192.0.0.2"
#define VM_RESOLVER "192.0.0.3"
#define VM_ADDRESS "192.0.0.4"
#define VM_NETWORK6 "fd73:616e:6462:1::/64"
#define VM_ROUTER6 "fd73:616e:6462:1::2"
#define VM_ADDRESS6 "fd73:616e:6462:1::4"

/* The launcher is init's spare child, parked under this ID. */
#define VM_SPARE_ID (~0ULL)
/* systemd stops the machine's scope with this, which QEMU ignores. The launcher passes it on to init, which has the
 * guest shut down. */
#define VM_STOP_SIGNAL SIGURG

/* How the guest mounts a part of its tree. */
typedef enum {
    VM_SHARE_CURRENT, /* from the export that is always current */
    VM_SHARE_CACHED,  /* from the cached one: read-only tools */
    VM_SHARE_LATE,    /* as the first, unless it shows through one of those already */
} VmShareKind;

/* The ID of a flow (see common/guest/channel.h). A command has one for its input and one for each of its outputs. */
#define VM_FLOW_INPUT(command) ((command)*4)
#define VM_FLOW_OUTPUT(command, stream) ((command)*4 + 1 + (stream))
/* Those of connections have one of these bits, by who opened them. */
#define VM_FLOW_INBOUND (1ULL << 62)
#define VM_FLOW_OUTBOUND (1ULL << 63)

/* No event of inotify passes between the host and the guest, and a file server doesn't say which of the host's files
 * one of the guest's is. So the agent sets a file's time to one of these seconds, and init catches the server's call
 * and leaves the time alone. For the first plus an ID, init watches the file under that ID, and answers
 * VM_WATCH_TAKEN. The second succeeds, at which the guest's kernel tells its watchers that the file has changed. Both
 * are far beyond what any file system stores. */
#define VM_TIME_WATCH ((time_t)0x5b0a << 32)
#define VM_TIME_CHANGED (VM_TIME_WATCH - 1)
#define VM_WATCH_TAKEN EALREADY

/* Debian 12's QEMU has a 9p server that truncates whichever file now has an open file's name, and so could empty one
 * that the user has just saved. Only reads and writes go by the descriptor. So for each ftruncate(), the agent first
 * reads or writes a byte at this offset. Init catches the server's call, and notes the file. That call must succeed, or
 * Linux 6.12 would fail the file's next fsync(). */
#define VM_TRUNCATE_OFFSET ((int64_t)0x5b0a << 40)
/* Then the agent sets a folder's access time to the size, and its modification time to this plus a hash of the file's
 * path below VM_ROOT. Init answers VM_TRUNCATE_PASSED if the name will do. Otherwise it truncates the file itself. */
#define VM_TIME_TRUNCATE ((time_t)0x5b0b << 32)
#define VM_TRUNCATE_PASSED EINPROGRESS
#define VM_TRUNCATE_DONE EALREADY
