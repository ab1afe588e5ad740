#include "common/spawn/processes.h"

#include "common/spawn/keys.h"
#include "common/spawn/linger.h"
#include "common/spawn/loop.h"
#include "common/spawn/streams.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define KILL_GRACE (2 * SECONDS)

typedef struct {
    guint64 id;
    pid_t pid;   /* 0 once reaped */
    pid_t group; /* what signals go to */
    int channel;
    Streams streams;
    bool interactive;   /* its input is the terminal */
    bool keys_refused;  /* the terminal had no room in this turn */
    guint64 turn_bytes; /* output read in this turn */
    Linger linger;      /* from its exit until the output is sealed */
    gint64 held_until;  /* it isn't reaped before, since somebody outside may still be using its PID */
    gint64 kill_at;
    bool terminated;
    int wait_status; /* -1 until it is known */
} Process;

static const ChildSupplier *supplier;
static GQueue processes;
static GHashTable *processes_by_id;
static GByteArray *events;
static bool signals_terminals;
/* For every process, whether or not it holds a stream. */
static Linger last_exit;

void processes_init(const ChildSupplier *child_supplier) {
    supplier = child_supplier;
    processes_by_id = g_hash_table_new(g_int64_hash, g_int64_equal);
    events = g_byte_array_new();
}

void processes_signal_terminals(void) {
    signals_terminals = true;
}

static void process_free(Process *process) {
    fd_close(&process->channel);
    streams_close(&process->streams);
    g_free(process);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Process, process_free)

static Process *process_find(guint64 id) {
    return g_hash_table_lookup(processes_by_id, &id);
}

static void event_send(const Process *process, SpawnEventKind kind, guint64 value) {
    spawn_event_encode(&(SpawnEvent){.kind = kind, .id = process->id, .value = value}, events);
}

static GByteArray *spawn_events(void) {
    return events;
}

static bool spawn_start(const SpawnCommand *command, int input, GError **error) {
    if (process_find(command->id))
        return error_set(error, ERROR_CONFLICT, "a command with that ID exists already");
    g_autoptr(Process) process = g_new(Process, 1);
    *process = (Process){
        .id = command->id,
        .channel = -1,
        .streams = STREAMS_CLOSED,
        .interactive = command->on_terminal[STDIN_FILENO],
        .held_until = DEADLINE_NEVER,
        .kill_at = DEADLINE_NEVER,
        .wait_status = -1,
    };
    g_auto(ChildFds) ends = {{-1, -1, -1}, -1};
    if (!streams_open(&process->streams, command, input, &ends))
        return error_errno(error, "cannot open the command's streams");

    Child child;
    if (!supplier->provide(command->id, &child, error))
        return false;
    process->pid = child.pid;
    process->group = child.pid;
    process->channel = child.channel;
    if (!child_assign(&child, command->program, &ends))
        kill(child.pid, SIGKILL);
    g_hash_table_insert(processes_by_id, &process->id, process);
    g_queue_push_tail(&processes, g_steal_pointer(&process));
    return true;
}

static void spawn_release(guint64 id, SpawnVerdict verdict) {
    Process *process = process_find(id);
    process->held_until = verdict == SPAWN_ABANDON ? deadline_in(supplier->abandoned_hold) : 0;
    if (verdict == SPAWN_RUN)
        child_release(process->channel);
    else if (process->pid > 0)
        kill(process->pid, SIGKILL);
}

static void process_signal(const Process *process, int signal) {
    if (process->pid == 0)
        return;
    /* A child that has only just been forked has no group of its own yet. */
    if (kill(-process->group, signal) < 0)
        kill(process->group, signal);
}

static void spawn_signal(guint64 id, int signal) {
    process_signal(process_find(id), signal);
}

static void spawn_terminate(guint64 id) {
    Process *process = process_find(id);
    if (process->pid == 0)
        return;
    process->terminated = true;
    process->kill_at = deadline_in(KILL_GRACE);
    process_signal(process, SIGTERM);
    if (process->interactive)
        process_signal(process, SIGHUP);
    process_signal(process, SIGCONT);
}

static void spawn_resize(guint64 id, guint16 rows, guint16 columns) {
    const Process *process = process_find(id);
    streams_resize(&process->streams, rows, columns);
    if (signals_terminals && process->streams.terminal >= 0 && process->pid > 0)
        kill(process->pid, SIGWINCH);
}

static size_t spawn_type(guint64 id, const char *keys, size_t size) {
    Process *process = process_find(id);
    int terminal = process->streams.terminal;
    ssize_t n = signals_terminals ? keys_write(terminal, process->pid, keys, size) : write(terminal, keys, size);
    /* Keys that nobody will ever read are dropped. */
    if (n < 0 && (errno != EAGAIN || process->streams.output[SPAWN_STDOUT].fd < 0))
        return size;
    size_t taken = n < 0 ? 0 : (size_t)n;
    if (taken < size)
        process->keys_refused = true;
    return taken;
}

static ssize_t spawn_read(guint64 id, SpawnStream stream, char *buffer, size_t size) {
    Process *process = process_find(id);
    Stream *output = &process->streams.output[stream];
    if (output->fd < 0)
        return 0;
    if (process->pid > 0 && !loop_ready(output->fd))
        return -1;
    ssize_t n = stream_read(output, buffer, size);
    if (n > 0)
        process->turn_bytes += (size_t)n;
    return n;
}

static void spawn_pause_output(guint64 id, SpawnStream stream, bool paused) {
    process_find(id)->streams.output[stream].paused = paused;
}

static void spawn_close_output(guint64 id, SpawnStream stream) {
    fd_close(&process_find(id)->streams.output[stream].fd);
}

static void spawn_forget(guint64 id) {
    Process *process = process_find(id);
    g_hash_table_remove(processes_by_id, &id);
    g_queue_remove(&processes, process);
    process_free(process);
}

static bool spawn_is_lingering(void) {
    return !linger_is_over(&last_exit);
}

const Spawner local_spawner = {
    .start = spawn_start,
    .release = spawn_release,
    .signal = spawn_signal,
    .terminate = spawn_terminate,
    .resize = spawn_resize,
    .type = spawn_type,
    .read = spawn_read,
    .pause_output = spawn_pause_output,
    .close_output = spawn_close_output,
    .forget = spawn_forget,
    .is_lingering = spawn_is_lingering,
    .events = spawn_events,
};

static void leader_listen(Process *process) {
    while (process->channel >= 0) {
        LeaderMessage message;
        ssize_t size = recv(process->channel, &message, sizeof message, MSG_DONTWAIT);
        if (size < 0 && errno == EAGAIN)
            return;
        if (size != sizeof message)
            fd_close(&process->channel);
        else if (message.kind == LEADER_STARTED && message.value > 1)
            process->group = message.value;
        else if (message.kind == LEADER_ENDED)
            process->wait_status = message.value;
        else if (message.kind == LEADER_STOPPED)
            event_send(process, SPAWN_STOPPED, 0);
    }
}

static void process_reap(Process *process) {
    if (process->pid == 0 || !deadline_passed(process->held_until))
        return;
    int status = 0;
    if (waitpid(process->pid, &status, WNOHANG) <= 0)
        return;
    /* On a terminal, that was the leader's status, and the leader has sent the command's. */
    leader_listen(process);
    if (process->wait_status >= 0)
        status = process->wait_status;
    process->linger = linger_begin(process->pid);
    last_exit = linger_begin(0);
    process->pid = 0;
    process->kill_at = DEADLINE_NEVER;
    if (WIFEXITED(status))
        event_send(process, SPAWN_EXITED, (guint64)WEXITSTATUS(status));
    else
        event_send(process, SPAWN_KILLED, (guint64)WTERMSIG(status));
}

static bool pid_is_command(pid_t pid) {
    for (GList *link = processes.head; link; link = link->next)
        if (((Process *)link->data)->pid == pid)
            return true;
    return false;
}

/* Those queued behind a command that is still held wait for its release. */
static void orphans_reap(void) {
    for (;;) {
        siginfo_t dead = {0};
        if (waitid(P_ALL, 0, &dead, WEXITED | WNOHANG | WNOWAIT | __WALL) < 0)
            return;
        if (dead.si_pid == 0 || pid_is_command(dead.si_pid) || supplier->owns(dead.si_pid))
            return;
        if (waitpid(dead.si_pid, NULL, WNOHANG | __WALL) <= 0)
            return;
    }
}

void processes_reap(void) {
    for (GList *link = processes.head; link; link = link->next)
        process_reap(link->data);
    orphans_reap();
}

static bool process_is_lingering(const Process *process) {
    return process->pid == 0 && !process->streams.output[SPAWN_STDOUT].sealed;
}

static void stream_prepare(const Stream *stream) {
    if (stream->paused && stream->fd >= 0)
        return;
    loop_want(stream->fd, POLLIN);
    /* It may take an empty read to complete it, for which poll() wouldn't return. */
    if (stream->sealed && !stream->announced)
        loop_wake_at(0);
}

static void process_prepare(Process *process) {
    loop_want(process->channel, POLLIN);
    if (process->keys_refused)
        loop_want(process->streams.terminal, POLLOUT);
    process->keys_refused = false;
    process->turn_bytes = 0;
    loop_wake_at(process->kill_at);
    if (!deadline_passed(process->held_until))
        loop_wake_at(process->held_until);
    if (process_is_lingering(process))
        loop_wake_at(linger_deadline(&process->linger));
    stream_prepare(&process->streams.output[SPAWN_STDOUT]);
    stream_prepare(&process->streams.output[SPAWN_STDERR]);
}

void processes_prepare(void) {
    for (GList *link = processes.head; link; link = link->next)
        process_prepare(link->data);
}

/* Its children get a moment to finish their output, unless it was ended by force. */
static void process_linger(Process *process) {
    Stream *out = &process->streams.output[SPAWN_STDOUT];
    Stream *err = &process->streams.output[SPAWN_STDERR];
    linger_count(&process->linger, process->turn_bytes, out->paused || err->paused);
    bool has_writer = stream_has_writer(out) || stream_has_writer(err);
    if (has_writer && !process->terminated && !linger_is_over(&process->linger))
        return;
    stream_seal(out);
    stream_seal(err);
    event_send(process, SPAWN_SEALED, has_writer && linger_was_cut(&process->linger));
}

static void completion_announce(const Process *process, Stream *stream, SpawnEventKind kind) {
    if (stream->announced || !stream_is_complete(stream))
        return;
    stream->announced = true;
    event_send(process, kind, MIN(stream->final, stream->taken));
}

static void process_dispatch(Process *process) {
    if (loop_ready(process->channel))
        leader_listen(process);
    if (process_is_lingering(process))
        process_linger(process);
    completion_announce(process, &process->streams.output[SPAWN_STDOUT], SPAWN_STDOUT_COMPLETE);
    completion_announce(process, &process->streams.output[SPAWN_STDERR], SPAWN_STDERR_COMPLETE);
    if (deadline_passed(process->kill_at)) {
        process->kill_at = DEADLINE_NEVER;
        process_signal(process, SIGKILL);
        kill(process->pid, SIGKILL);
    }
}

void processes_dispatch(void) {
    for (GList *link = processes.head; link; link = link->next)
        process_dispatch(link->data);
}
