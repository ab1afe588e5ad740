/* Tells init of the programs that start and end in the guest, as common/protocol/programs.h describes. A source says
 * what the kernel has seen, in its order: connector.h in a virtual machine, and seccheck.h under gVisor. */
#pragma once

#include "common/base/bytes.h"

typedef struct {
    char *program;
    char *cwd;
    GByteArray *arguments; /* each with its NUL */
    bool cut;
} Exec;

Exec *exec_new(void);
void exec_free(Exec *exec);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Exec, exec_free)
/* Adds as much of an argument as fits. */
void exec_add_argument(Exec *exec, Bytes argument);

typedef struct {
    bool (*begin)(GError **error);
    void (*prepare)(void);
    void (*dispatch)(void);
    /* Passes on all that has happened until now. */
    void (*catch_up)(void);
} ProgramSource;

/* Every process that starts later is covered. */
bool programs_begin(const ProgramSource *from, GError **error);
/* Says that this child of ours will run the command. */
void programs_begin_command(guint64 command, pid_t pid);
/* Says that it has been reaped. Init gets all that it did before our next message. */
void programs_end_command(guint64 command, int status);
/* Sends all that has happened until now. */
void programs_flush(void);
void programs_prepare(void);
void programs_dispatch(void);

/* For the source. Each PID is that of a process, not of a thread. */
bool programs_follow(pid_t pid);
void programs_note_fork(pid_t parent, pid_t child);
/* The process then ends only after one more exit. */
void programs_note_thread(pid_t pid);
void programs_note_exec(pid_t pid, const Exec *exec);
void programs_note_exit(pid_t pid, int wait_status);
void programs_note_lost(guint64 count);
