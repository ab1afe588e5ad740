#include "service/audit/recorder.h"

#include "common/system/pins.h"
#include "service/audit/paths.h"
#include "service/backend/backend.h"
#include "service/model/workers.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define LOAD_PATIENCE (60 * SECONDS)
/* A busy sandbox wakes the daemon this often, and not for each program. */
#define READ_INTERVAL (20 * MSEC)
/* After that long, the daemon's other work has a turn. */
#define DRAIN_PATIENCE (20 * MSEC)
#define CATCH_UP_PATIENCE (60 * SECONDS)

static struct ring_buffer *ring;
static int watches = -1;
static int killed = -1;
static bool left;
/* The ring has more than one drain can take, so only the reader goes on with it. */
static bool behind;
static gint64 read_until; /* by the wall clock: when the last item that was read was written */
static FiberCond progressed;
static gint64 drain_until; /* 0 unless it is being drained */

static Trail *trail_named(const RecorderName *name) {
    Sandbox *sandbox = sandboxes_get(name->text);
    return sandbox ? sandbox->trail : NULL;
}

static gint64 time_settle(guint64 since_boot) {
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return g_get_real_time() - (now.tv_sec * SECONDS + now.tv_nsec / 1000 - (gint64)(since_boot / 1000));
}

static void end_take(Trail *trail, const RecorderEnd *end, gint64 time) {
    int status = (int)end->status;
    trail_add_end(trail, end->id, time,
                  (unsigned)(WIFSIGNALED(status) ? STATUS_SIGNAL + WTERMSIG(status) : WEXITSTATUS(status)));
}

static void start_take(Trail *trail, const RecorderStart *item, size_t size, gint64 time) {
    const char *text = (const char *)(item + 1);
    size_t paths = (size_t)item->file.size + item->cwd.size;
    if (size < sizeof *item + paths)
        return;
    g_autofree char *file = recorded_path(trail, &item->file, text);
    g_autofree char *cwd = recorded_path(trail, &item->cwd, text + item->file.size);
    /* A scope's name ends with its command's ID. */
    const char *dash = strrchr(item->scope, '-');
    trail_add_start(trail, &(ProgramStart){.id = item->id,
                                           .time = time,
                                           .parent = item->parent,
                                           .process = dash ? g_ascii_strtoull(dash + 1, NULL, 10) : 0,
                                           .replaces = item->replaces,
                                           .cut = item->cut,
                                           .file = file,
                                           .cwd = cwd,
                                           .arguments = text + paths,
                                           .size = size - sizeof *item - paths});
}

static int item_take(void *unused, void *item, size_t size) {
    Trail *trail = trail_named(item);
    gint64 time = time_settle(((const RecorderEnd *)item)->time);
    read_until = time;
    if (trail && size == sizeof(RecorderEnd))
        end_take(trail, item, time);
    else if (trail && size >= sizeof(RecorderStart))
        start_take(trail, item, size, time);
    return deadline_passed(drain_until) ? -EAGAIN : 0;
}

static void killed_take(void) {
    RecorderName name;
    __u64 count = 0;
    while (bpf_map_get_next_key(killed, NULL, &name) == 0 && bpf_map_lookup_and_delete_elem(killed, &name, &count) == 0)
        if (trail_named(&name))
            trail_add_loss(trail_named(&name), count, "stopped");
}

static void ring_drain(void) {
    if (!ring || left || drain_until)
        return;
    drain_until = deadline_in(DRAIN_PATIENCE);
    int taken = ring_buffer__consume(ring);
    /* Programs are killed only while the ring has others. */
    if (taken != 0)
        killed_take();
    drain_until = 0;
    behind = taken < 0 && poll(&(struct pollfd){.fd = ring_buffer__epoll_fd(ring), .events = POLLIN}, 1, 0) > 0;
    fiber_cond_broadcast(&progressed);
}

void recorder_drain(void) {
    if (!behind)
        ring_drain();
}

void recorder_catch_up(void) {
    gint64 now = g_get_real_time();
    gint64 deadline = deadline_in(CATCH_UP_PATIENCE);
    recorder_drain();
    while (behind && !left && read_until < now && fiber_cond_wait(&progressed, deadline))
        continue;
}

static void reader_main(void *unused) {
    for (;;) {
        fiber_wait_fd(ring_buffer__epoll_fd(ring), POLLIN, DEADLINE_NEVER);
        fiber_sleep(READ_INTERVAL);
        for (ring_drain(); behind && !left; ring_drain())
            fiber_yield();
    }
}

static bool pins_open(GError **error) {
    auto_fd int events = bpf_obj_get(RECORDER_FOLDER "/events");
    auto_fd int sandboxes = bpf_obj_get(RECORDER_FOLDER "/sandboxes");
    auto_fd int counts = bpf_obj_get(RECORDER_FOLDER "/killed");
    ring = events >= 0 && sandboxes >= 0 && counts >= 0 ? ring_buffer__new(events, item_take, NULL, NULL) : NULL;
    if (!ring)
        return error_errno(error, "cannot open the maps in " RECORDER_FOLDER);
    /* The ring is polled by this descriptor, for as long as the daemon runs. */
    fd_steal(&events);
    watches = fd_steal(&sandboxes);
    killed = fd_steal(&counts);
    fiber_spawn(reader_main, NULL);
    return true;
}

void recorder_adopt(void) {
    if (!pins_open(NULL))
        return;
    g_autoptr(GArray) stale = g_array_new(false, false, sizeof(__u64));
    __u64 group = 0;
    for (const __u64 *last = NULL; bpf_map_get_next_key(watches, last, &group) == 0; last = &group) {
        RecorderWatch watch = {0};
        bpf_map_lookup_elem(watches, &group, &watch);
        Sandbox *sandbox = sandboxes_get(watch.sandbox.text);
        if (sandbox && access(sandbox->run_folder, F_OK) == 0)
            trail_open(sandbox)->group = group;
        else
            g_array_append_val(stale, group);
    }
    for (unsigned i = 0; i < stale->len; i++)
        bpf_map_delete_elem(watches, &g_array_index(stale, __u64, i));
}

bool recorder_ensure(GError **error) {
    static FiberLock loading;
    if (ring)
        return true;
    g_autoptr(FiberLock) held = fiber_lock(&loading);
    if (ring || pins_open(NULL))
        return true;
    Job job = {.name = "load",
               .program = "sandbox-recorder",
               .asks_for_scope = true,
               .user = ANY_OWNER,
               .request = dict_new(NULL),
               .timeout = LOAD_PATIENCE};
    g_autoptr(GVariant) reply = workers_run(&job, error);
    return reply && pins_open(error);
}

void recorder_leave(void) {
    __u64 group = 0;
    recorder_drain();
    left = true;
    if (!ring || bpf_map_get_next_key(watches, NULL, &group) == 0)
        return;
    /* Half of the pins must never pass for a whole recorder. */
    if (rename(RECORDER_FOLDER, RECORDER_DRAFT) == 0)
        pins_remove(RECORDER_DRAFT);
}

void recorder_unwatch(Trail *trail) {
    if (trail->group)
        bpf_map_delete_elem(watches, &trail->group);
    trail->group = 0;
}

bool recorder_watch(Sandbox *sandbox, GError **error) {
    if (left)
        return error_set(error, ERROR_BUSY, "sandboxd is stopping: try again");
    /* An administrator may have stopped the commands' slice, which then is a new group. */
    guint64 group = backend_of(sandbox)->commands_group(sandbox);
    Trail *trail = sandbox->trail;
    if (!trail || !trail->open || group == 0)
        return error_set(error, ERROR_FAILED, "cannot find the commands' control group");
    if (group == trail->group)
        return true;
    recorder_unwatch(trail);
    recorder_drain();
    auto_fd int mounts = backend_of(sandbox)->open_mount_namespace(sandbox);
    struct stat st;
    if (fstat(mounts, &st) < 0)
        return error_set(error, ERROR_FAILED, "the sandbox's init has exited");
    RecorderWatch watch = {.last_id = trail->file.last_id, .owner = sandbox->owner, .mounts = (__u32)st.st_ino};
    g_strlcpy(watch.sandbox.text, sandbox->id, sizeof watch.sandbox.text);
    if (bpf_map_update_elem(watches, &group, &watch, BPF_ANY) < 0)
        return error_errno(error, "the kernel takes no more sandboxes to watch");
    trail->group = group;
    return true;
}
