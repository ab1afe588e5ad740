/* A command that a client has started. It outlives that client's connection, and its output goes to whoever follows it
 * at the moment. It also outlives the server, but the next one doesn't know it. */
#pragma once

#include "helpers/serve/command.h"
#include "helpers/serve/exchange.h"

typedef struct {
    Command command;
    guint64 pid;          /* by the sandbox's own numbering */
    json_object *request; /* that started it */
    bool has_terminal;
    bool has_ended;
    GPtrArray *followers; /* of Exchange */
    FiberLock input;      /* for command.in */
    FiberCond ended;
} Process;

/* Takes over the command, and has the exchange follow it. */
void process_adopt(Command *command, guint64 pid, json_object *request, Exchange *exchange);
void process_follow(Process *process, Exchange *exchange);
/* References to those that run in a sandbox. */
GPtrArray *processes_of(const char *sandbox);
Process *process_ref(Process *process);
void process_unref(Process *process);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Process, process_unref)
