/* The session's record of each command, from its start until the daemon has recorded its exit: its clients, its kept
 * output and its status. The process itself is spawn's, and is known here only by the command's ID. */
#pragma once

#include "common/protocol/wire.h"
#include "helpers/init/session/output.h"

#define COMMANDS_LIMIT 256

typedef struct {
    guint64 id;
    GVariant *about; /* the daemon's description, handed back after it restarts */
    bool has_terminal;
    bool interactive; /* its input is that terminal */
    bool detached;    /* it began without a client */
    bool persistent;  /* it outlives its client */
    Modes modes;
    guint16 rows;
    guint16 columns;
    gint64 redraw_at; /* until then the terminal is a column short, which makes a program draw everything again */
    Output output[2];
    GPtrArray *clients;

    gint64 timeout_at;
    gint64 settle_at; /* when clients stop waiting for the daemon's notes */

    bool held; /* it waits for the daemon's verdict */
    bool exited;
    bool killed;        /* by a signal */
    int status;         /* as a shell gives it */
    const char *reason; /* why we ended it, if we did */
    bool unattended;    /* it ended while no client was driving it */
    bool released;
    bool reported;
    bool acknowledged;
    char *notes; /* lines from the daemon, for the clients */
} Command;

/* Gives the client's descriptors in reply, unless the command is detached. */
bool command_start(GVariant *request, Wire *reply, GError **error);
/* Takes one that is filled in already. */
void command_adopt(Command *command);
Command *command_find(guint64 id);
/* The daemon's verdict on a held command: it runs, or it dies unseen. */
void command_release(Command *command, SpawnVerdict verdict);
void command_acknowledge(Command *command, const char *notes);
/* SIGTERM now and SIGKILL shortly, with a reason for the exit report. */
void command_end(Command *command, const char *reason);
void command_resize(Command *command, guint64 rows, guint64 columns);
void command_redraw(Command *command);
int command_status(const Command *command);
const char *command_reason(const Command *command);
/* Whether its clients can be told of its exit. */
bool command_is_settled(const Command *command);

/* Of Command, oldest first. */
const GList *commands_list(void);
GVariant *commands_describe(void);
void commands_tell(const char *line);
guint64 commands_last_id(void);
unsigned commands_count_clients(void);
/* Whether a daemon is connected that has yet to record an exit. */
bool commands_await_daemon(void);
/* When a command other than a service, or one of its children, last wrote to its streams. Monotonic; 0 for never. */
gint64 commands_last_output(void);
/* The daemon has gone: nobody will release held commands, and exits need reporting again. */
void commands_forget_daemon(void);
void commands_prepare(void);
/* Takes their output from spawn. */
void commands_read(void);
/* Handles spawn's events, and serves the clients. */
void commands_dispatch(void);
