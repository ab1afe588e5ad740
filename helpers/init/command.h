/* The commands that init has started, from fork until the daemon has recorded their exit. */
#pragma once

#include "common/protocol/wire.h"
#include "helpers/init/linger.h"
#include "helpers/init/output.h"

#include <sys/ioctl.h>

#define COMMANDS_LIMIT 256

typedef struct {
    guint64 id;
    GVariant *about; /* the daemon's description, handed back after it restarts */
    pid_t pid;       /* 0 once reaped */
    pid_t group;     /* what signals go to */
    int gate;
    int terminal;     /* a pty's master, or -1 */
    bool interactive; /* its input is that terminal */
    bool detached;    /* it began without a client */
    bool persistent;  /* it outlives its client */
    Modes modes;
    struct winsize size;
    gint64 redraw_at; /* until then the terminal is a column short, which makes a program draw everything again */
    Output output[2];
    Linger linger; /* from its exit until the output is sealed */
    GPtrArray *clients;

    gint64 held_until; /* while the daemon may be moving it to its scope, its PID must not be reused */
    gint64 timeout_at;
    gint64 kill_at;
    gint64 settle_at; /* when clients stop waiting for the daemon's notes */

    int wait_status;    /* -1 until it is known */
    const char *reason; /* why we ended it, if we did */
    bool unattended;    /* it ended while no client was driving it */
    bool released;
    bool reported;
    bool acknowledged;
    char *notes; /* lines from the daemon, for the clients */
} Command;

/* Gives the client's descriptors in reply, unless the command is detached. */
bool command_start(Wire *request, Wire *reply, GError **error);
Command *command_find(guint64 id);
/* The daemon's verdict on a held command: it runs, or it dies unseen. */
void command_release(Command *command, bool run);
void command_acknowledge(Command *command, const char *notes);
void command_signal(Command *command, int signal);
/* SIGTERM now and SIGKILL shortly, with a reason for the exit report. */
void command_end(Command *command, const char *reason);
void command_resize(Command *command, guint64 rows, guint64 columns);
void command_redraw(Command *command);
int command_status(const Command *command);
const char *command_reason(const Command *command);
/* Whether its clients can be told of its exit. */
bool command_is_settled(const Command *command);

GVariant *commands_describe(void);
void commands_tell(const char *line);
guint64 commands_last_id(void);
unsigned commands_count_clients(void);
/* When a command last wrote to one of its streams, or one of its children did. Monotonic; 0 for never. */
gint64 commands_last_output(void);
/* Whether what the last command left behind may be about to finish, so that a stop should wait. */
bool commands_are_lingering(void);
/* A daemon has gone or come: nobody will release held commands, and exits need reporting again. */
void commands_forget_daemon(void);
void commands_reap(void);
void commands_prepare(void);
void commands_dispatch(void);
