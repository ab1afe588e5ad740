/* One start of an agent, as its parts share it. */
#pragma once

#include "cli/agent/file.h"
#include "cli/arguments.h"

typedef struct {
    Arguments arguments; /* as start would have them; it borrows all but the names */
    bool speaks_acp;
    Agent agent;
    GPtrArray *untrusted;
    GVariant *sandbox;
    bool is_new;
    Fds lease;            /* of a bare sandbox */
    GPtrArray *inherited; /* the sandbox's own variables */
    GPtrArray *env;       /* what we add to them */
    GString *path;
    GPtrArray *argv;
    GPtrArray *scripts; /* those in the user's home that the agent's settings run, which are copied too */
} Launch;

/* Loads the agent that the first of the arguments names. */
Launch *launch_new(const Arguments *arguments, bool speaks_acp, GError **error);
void launch_free(Launch *launch);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Launch, launch_free)
/* Leaves a running sandbox with all that the agent needs, in which argv and env will start it. */
bool launch_set_up(Launch *launch, GError **error);
/* The same with a throwaway sandbox that has only the program: no project, network, secret or settings. */
bool launch_set_up_bare(Launch *launch, GError **error);
/* Brings our description of the sandbox, and of its variables, up to date. */
bool launch_refresh(Launch *launch, GError **error);
