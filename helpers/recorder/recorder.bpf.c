/* The recorder: runs in the host's kernel, and reports each program that starts or ends in a watched sandbox. It sees a
 * program after execve() has succeeded and before its first instruction, so nothing inside has a part in the report.
 * A program that it can't report is killed there. For any other process on the machine, each hook ends at one lookup.
 *
 * The kernel skips a hook on a processor where it has preempted certain other work: for perf's tracepoints, any call
 * on a map, and since Linux 7.0 for raw ones, the hook itself. So each is attached in both ways, and whichever comes
 * second finds the work done.
 *
 * Linux lets only code under a GPL-compatible licence read its structs, so this file may be used under the GPL 2. */
#include "common/protocol/recorder.h"
#include "helpers/recorder/kernel-types.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <linux/bpf.h>
#include <linux/sched.h>
#include <stdbool.h>

#define SIGKILL 9
#define NAME_ROOM 256
#define PATH_STEPS 256
/* Of the ring, while the daemon doesn't read. What is left over is for the ends. */
#define STARTS_ROOM (RECORDER_RING_SIZE / 8 * 7)

char licence[] SEC("license") = "GPL v2";

/* The program that a process runs. */
typedef struct {
    __u64 id;
    __u64 own;   /* it executed that itself, and didn't inherit it by a fork */
    __u64 execs; /* the kernel's count at the last one that was handled; 0 for none */
} Running;

/* What a user has in the ring, in two batches. Each has the ring's position after the last of it. */
typedef struct {
    __u64 older;
    __u64 older_end;
    __u64 newer;
    __u64 newer_end;
} Backlog;

typedef enum {
    HOOK_PERF,
    HOOK_RAW,
    HOOKS,
} Hook;

typedef struct {
    RecorderStart start;
    char text[2 * PROGRAM_PATH_LIMIT + PROGRAM_ARGUMENTS_LIMIT];
} Draft;

#define HASH_MAP(name, key_type, value_type, size)                                                                     \
    struct {                                                                                                           \
        __uint(type, BPF_MAP_TYPE_HASH);                                                                               \
        __uint(map_flags, BPF_F_NO_PREALLOC);                                                                          \
        __uint(max_entries, size);                                                                                     \
        __type(key, key_type);                                                                                         \
        __type(value, value_type);                                                                                     \
    } name SEC(".maps")

HASH_MAP(sandboxes, __u64, RecorderWatch, 1 << 15);
HASH_MAP(processes, int, Running, 1 << 17);
HASH_MAP(backlogs, __u32, Backlog, 1 << 12);
/* How many programs were killed. */
HASH_MAP(killed, RecorderName, __u64, 1 << 12);

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, RECORDER_RING_SIZE);
} events SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, HOOKS);
    __type(key, __u32);
    __type(value, Draft);
} drafts SEC(".maps");

/* A command's scope has no groups below it, since nothing inside may write to the hierarchy. */
static RecorderWatch *watch_find(struct task_struct *task) {
    __u64 group = BPF_CORE_READ(task, cgroups, dfl_cgrp, self.parent, cgroup, kn, id);
    return bpf_map_lookup_elem(&sandboxes, &group);
}

typedef struct {
    struct dentry *dentry;
    struct mount *mount;
    RecorderPath *path;
    char *names;
} Walk;

/* One step up. Returns 1 at the end. */
static long walk_step(__u32 step, Walk *walk) {
    struct dentry *dentry = walk->dentry;
    struct mount *mount = walk->mount;
    struct dentry *parent = BPF_CORE_READ(dentry, d_parent);
    bool is_root = dentry == BPF_CORE_READ(mount, mnt.mnt_root);
    if (is_root && !walk->path->device) {
        walk->mount = BPF_CORE_READ(mount, mnt_parent);
        walk->dentry = BPF_CORE_READ(mount, mnt_mountpoint);
        walk->path->cut = walk->mount != mount;
        return walk->mount == mount;
    }
    __u64 size = walk->path->size;
    if (size > PROGRAM_PATH_LIMIT - NAME_ROOM)
        return 1;
    /* A file system's top is called "/". A memory file is a top too, but has a name. */
    long length = bpf_probe_read_kernel_str(walk->names + size, NAME_ROOM, BPF_CORE_READ(dentry, d_name.name));
    if (length <= 0)
        return 1;
    walk->path->size += walk->names[size] == '/' ? 0 : length;
    walk->path->cut = parent != dentry;
    walk->dentry = parent;
    return parent == dentry;
}

static void path_read(const struct path *where, const RecorderWatch *watch, RecorderPath *path, char *names) {
    struct dentry *dentry = BPF_CORE_READ(where, dentry);
    struct mount *mount = (void *)BPF_CORE_READ(where, mnt) - bpf_core_field_offset(struct mount, mnt);
    bool foreign = BPF_CORE_READ(mount, mnt_ns, ns.inum) != watch->mounts;
    *path = (RecorderPath){.device = foreign ? BPF_CORE_READ(dentry, d_sb, s_dev) : 0, .cut = true};
    path->deleted = !BPF_CORE_READ(dentry, d_hash.pprev) && BPF_CORE_READ(dentry, d_parent) != dentry;
    bpf_loop(PATH_STEPS, walk_step, &(Walk){dentry, mount, path, names}, 0);
}

/* Returns the size of the item. The masks only show the verifier what holds anyway. */
static __u64 draft_fill(Draft *draft, struct task_struct *task, const RecorderWatch *watch) {
    RecorderStart *start = &draft->start;
    struct mm_struct *memory = BPF_CORE_READ(task, mm);
    struct file *file = BPF_CORE_READ(memory, exe_file);
    struct fs_struct *folders = BPF_CORE_READ(task, fs);
    start->sandbox = watch->sandbox;
    start->time = bpf_ktime_get_boot_ns();
    bpf_probe_read_kernel_str(start->scope, sizeof start->scope, BPF_CORE_READ(task, cgroups, dfl_cgrp, kn, name));
    path_read(&file->f_path, watch, &start->file, draft->text);
    __u64 used = start->file.size & (PROGRAM_PATH_LIMIT - 1);
    path_read(&folders->pwd, watch, &start->cwd, draft->text + used);
    used += start->cwd.size & (PROGRAM_PATH_LIMIT - 1);

    unsigned long arguments = BPF_CORE_READ(memory, arg_start);
    __u64 whole = BPF_CORE_READ(memory, arg_end) - arguments;
    __u64 size = whole < PROGRAM_ARGUMENTS_LIMIT ? whole : PROGRAM_ARGUMENTS_LIMIT;
    /* execve() has only just written them, so they are in memory. */
    bool read = bpf_probe_read_user(draft->text + used, size, (void *)arguments) == 0;
    start->cut = !read || size < whole;
    return sizeof *start + used + (read ? size : 0);
}

/* A user gets at most half of the room that the others leave. */
static bool room_take(__u32 user, __u64 size) {
    __u64 read = bpf_ringbuf_query(&events, BPF_RB_CONS_POS);
    __u64 written = bpf_ringbuf_query(&events, BPF_RB_PROD_POS);
    const Backlog *known = bpf_map_lookup_elem(&backlogs, &user);
    Backlog backlog = known ? *known : (Backlog){0};
    if (backlog.older_end <= read)
        backlog = (Backlog){backlog.newer_end <= read ? 0 : backlog.newer, backlog.newer_end};
    if (backlog.older + backlog.newer + size + (written - read) > STARTS_ROOM)
        return false;
    backlog.newer += size;
    backlog.newer_end = written + size;
    bpf_map_update_elem(&backlogs, &user, &backlog, BPF_ANY);
    return true;
}

static void program_kill(const RecorderWatch *watch) {
    bpf_send_signal(SIGKILL);
    bpf_map_update_elem(&killed, &watch->sandbox, &(__u64){0}, BPF_NOEXIST);
    __u64 *count = bpf_map_lookup_elem(&killed, &watch->sandbox);
    if (count)
        __sync_fetch_and_add(count, 1);
}

static __always_inline void exec_handle(Hook hook) {
    struct task_struct *task = (void *)bpf_get_current_task();
    RecorderWatch *watch = watch_find(task);
    Draft *draft = watch ? bpf_map_lookup_elem(&drafts, &(__u32){hook}) : NULL;
    if (!draft)
        return;
    int process = BPF_CORE_READ(task, tgid);
    const Running *known = bpf_map_lookup_elem(&processes, &process);
    Running before = known ? *known : (Running){0};
    Running now = {before.id, before.own, BPF_CORE_READ(task, self_exec_id)};
    if (before.execs == now.execs)
        return;
    /* With no room to note that it is done, one hook alone does the work. */
    if (bpf_map_update_elem(&processes, &process, &now, BPF_ANY) < 0 && hook == HOOK_RAW)
        return;

    __u64 size = draft_fill(draft, task, watch);
    if (size > sizeof *draft || !room_take(watch->owner, size)) {
        program_kill(watch);
        return;
    }
    draft->start.id = __sync_fetch_and_add(&watch->last_id, 1) + 1;
    draft->start.parent = before.id;
    draft->start.replaces = before.own;
    if (bpf_ringbuf_output(&events, draft, size, 0) < 0)
        program_kill(watch);
    else
        bpf_map_update_elem(&processes, &process, &(Running){draft->start.id, true, now.execs}, BPF_EXIST);
}

static void fork_handle(int child, __u64 flags) {
    int parent = (int)(bpf_get_current_pid_tgid() >> 32);
    const Running *running = bpf_map_lookup_elem(&processes, &parent);
    if (running && !(flags & CLONE_THREAD))
        bpf_map_update_elem(&processes, &child, &(Running){running->id}, BPF_ANY);
}

static void exit_handle(void) {
    struct task_struct *task = (void *)bpf_get_current_task();
    int process = (int)(bpf_get_current_pid_tgid() >> 32);
    const Running *found = bpf_map_lookup_elem(&processes, &process);
    if (!found || BPF_CORE_READ(task, signal, live.counter) > 0)
        return;
    Running running = *found;
    const RecorderWatch *watch = watch_find(task);
    /* Of the last threads, only one succeeds. */
    if (bpf_map_delete_elem(&processes, &process) < 0 || !running.own || !watch)
        return;
    bool together = BPF_CORE_READ(task, signal, flags) & SIGNAL_GROUP_EXIT;
    RecorderEnd end = {watch->sandbox, running.id, bpf_ktime_get_boot_ns(),
                       together ? BPF_CORE_READ(task, signal, group_exit_code) : BPF_CORE_READ(task, exit_code)};
    bpf_ringbuf_output(&events, &end, sizeof end, 0);
}

/* Returning 0 from one of perf's would hide the event from whoever else traces it. */
SEC("tracepoint/sched/sched_process_exec")
int on_exec(void *event) {
    exec_handle(HOOK_PERF);
    return 1;
}

SEC("raw_tp/sched_process_exec")
int on_raw_exec(void *event) {
    exec_handle(HOOK_RAW);
    return 0;
}

SEC("tracepoint/task/task_newtask")
int on_fork(struct trace_event_raw_task_newtask *event) {
    fork_handle(event->pid, event->clone_flags);
    return 1;
}

SEC("raw_tp/task_newtask")
int on_raw_fork(struct bpf_raw_tracepoint_args *event) {
    struct task_struct *child = (void *)event->args[0];
    fork_handle(BPF_CORE_READ(child, tgid), event->args[1]);
    return 0;
}

SEC("tracepoint/sched/sched_process_exit")
int on_exit(void *event) {
    exit_handle();
    return 1;
}

SEC("raw_tp/sched_process_exit")
int on_raw_exit(void *event) {
    exit_handle();
    return 0;
}

/* The mark goes with the socket's packets, to the gateway and to the ruleset's log. Returning 1 allows the socket. */
SEC("cgroup/sock_create")
int on_socket(struct bpf_sock *socket) {
    int process = (int)(bpf_get_current_pid_tgid() >> 32);
    const Running *running = bpf_map_lookup_elem(&processes, &process);
    if (running && watch_find((void *)bpf_get_current_task()))
        socket->mark = (__u32)running->id;
    return 1;
}
