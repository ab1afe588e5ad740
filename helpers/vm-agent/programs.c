#include "helpers/vm-agent/programs.h"

#include "common/protocol/programs.h"
#include "common/spawn/loop.h"
#include "helpers/vm-agent/agent.h"

#include <sys/wait.h>

#define BATCH_DELAY (50 * MSEC)
/* With one more program, a batch is still well within what init takes. */
#define BATCH_SIZE ((size_t)128 * 1024)
/* Past this much in the channel, programs are only counted. */
#define BACKLOG_LIMIT ((size_t)8 << 20)

typedef struct {
    guint64 program; /* what it runs; 0 for the agent */
    bool started_it; /* otherwise it is a fork of that program */
    guint64 command;
    unsigned threads;
    int status; /* the last thread to be reported may have ended by itself, with 0 */
} Process;

static const ProgramSource *source;
/* Both by PID: the agent and all that descend from it, and the command of each of its children that has one. */
static GHashTable *processes;
static GHashTable *leaders;
static guint64 last_id;

static GPtrArray *batch;
static size_t batch_size;
static guint64 lost;
static gint64 send_at = DEADLINE_NEVER;

Exec *exec_new(void) {
    Exec *exec = g_new0(Exec, 1);
    exec->arguments = g_byte_array_new();
    return exec;
}

void exec_free(Exec *exec) {
    g_free(exec->program);
    g_free(exec->cwd);
    g_byte_array_unref(exec->arguments);
    g_free(exec);
}

void exec_add_argument(Exec *exec, Bytes argument) {
    size_t room = PROGRAM_ARGUMENTS_LIMIT - exec->arguments->len;
    exec->cut = exec->cut || argument.left >= room;
    if (room == 0)
        return;
    g_byte_array_append(exec->arguments, argument.at, (guint)MIN(argument.left, room - 1));
    g_byte_array_append(exec->arguments, (const guint8 *)"", 1);
}

static void batch_send(void) {
    if (batch->len > 0 || lost > 0)
        channel_send(host, "programs", 0, dict_new("events", dicts_pack(batch), "lost", value_number(lost), NULL));
    g_ptr_array_set_size(batch, 0);
    batch_size = 0;
    lost = 0;
    send_at = DEADLINE_NEVER;
}

static void batch_add(GVariant *event) {
    dicts_add(batch, event);
    batch_size += g_variant_get_size(event);
    if (batch->len == PROGRAMS_BATCH || batch_size > BATCH_SIZE)
        batch_send();
    else if (send_at == DEADLINE_NEVER)
        send_at = deadline_in(BATCH_DELAY);
}

void programs_note_lost(guint64 count) {
    lost += count;
    send_at = MIN(send_at, deadline_in(BATCH_DELAY));
}

static Process *process_find(pid_t pid) {
    return g_hash_table_lookup(processes, GINT_TO_POINTER(pid));
}

static Process *process_add(pid_t pid, guint64 program, guint64 command) {
    Process *process = g_new(Process, 1);
    *process = (Process){.program = program, .command = command, .threads = 1};
    g_hash_table_insert(processes, GINT_TO_POINTER(pid), process);
    return process;
}

/* A spare is forked before it has one. */
static guint64 process_command(pid_t pid, const Process *process) {
    const guint64 *led = g_hash_table_lookup(leaders, GINT_TO_POINTER(pid));
    return led ? *led : process->command;
}

static void process_end(pid_t pid, int status) {
    const Process *process = process_find(pid);
    if (process && process->started_it)
        batch_add(dict_new("id", value_number(process->program), "status", value_number((guint64)status), NULL));
    g_hash_table_remove(processes, GINT_TO_POINTER(pid));
}

bool programs_follow(pid_t pid) {
    return process_find(pid) != NULL;
}

void programs_note_fork(pid_t parent, pid_t child) {
    const Process *process = process_find(parent);
    if (process)
        process_add(child, process->program, process_command(parent, process));
}

void programs_note_thread(pid_t pid) {
    Process *process = process_find(pid);
    if (process)
        process->threads++;
}

static GVariant *path_value(const char *path) {
    g_autofree char *cut = g_strndup(path ? path : "", PROGRAM_PATH_LIMIT - 1);
    return value_bytes(cut);
}

void programs_note_exec(pid_t pid, const Exec *exec) {
    Process *process = process_find(pid);
    if (channel_backlog(host) > BACKLOG_LIMIT) {
        programs_note_lost(1);
        return;
    }
    if (!process)
        process = process_add(pid, 0, 0);
    batch_add(dict_new("id", value_number(++last_id), "parent", value_number(process->program), "process",
                       value_number(process_command(pid, process)), "replaces", value_flag(process->started_it),
                       "program", path_value(exec->program), "cwd", path_value(exec->cwd), "arguments",
                       value_blob((Bytes){exec->arguments->data, exec->arguments->len}), "cut", value_flag(exec->cut),
                       NULL));
    process->program = last_id;
    process->started_it = true;
    process->status = 0;
}

void programs_note_exit(pid_t pid, int wait_status) {
    Process *process = process_find(pid);
    if (!process)
        return;
    if (wait_status != 0)
        process->status = WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : STATUS_SIGNAL + WTERMSIG(wait_status);
    if (--process->threads == 0)
        process_end(pid, process->status);
}

bool programs_begin(const ProgramSource *from, GError **error) {
    processes = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    leaders = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    batch = dicts_new();
    process_add(getpid(), 0, 0);
    source = from;
    if (!source->begin(error))
        return error_prefix(error, "cannot record its programs: ");
    return true;
}

void programs_begin_command(guint64 command, pid_t pid) {
    g_hash_table_insert(leaders, GINT_TO_POINTER(pid), g_memdup2(&command, sizeof command));
}

void programs_end_command(guint64 command, int status) {
    GHashTableIter each;
    void *pid = NULL;
    source->catch_up();
    g_hash_table_iter_init(&each, leaders);
    for (guint64 *led; g_hash_table_iter_next(&each, &pid, (void **)&led);) {
        if (*led != command)
            continue;
        /* Linux tells the parent first, so the source may not know yet. */
        process_end(GPOINTER_TO_INT(pid), status);
        g_hash_table_iter_remove(&each);
    }
    batch_send();
}

void programs_flush(void) {
    source->catch_up();
    batch_send();
}

void programs_prepare(void) {
    source->prepare();
    loop_wake_at(send_at);
}

void programs_dispatch(void) {
    source->dispatch();
    if (deadline_passed(send_at))
        batch_send();
}
