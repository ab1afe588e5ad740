/* One start of an agent, as its parts share it. */
#pragma once

#include "cli/agent/file.h"
#include "cli/arguments.h"

typedef struct {
    Arguments arguments; /* as start would have them; it borrows all but the names */
    Agent agent;
    GPtrArray *untrusted;
    GVariant *sandbox;
    GPtrArray *inherited; /* the sandbox's own variables */
    GPtrArray *env;       /* what we add to them */
    GString *path;
    GPtrArray *argv;
    GPtrArray *scripts; /* those in the user's home that the agent's settings run, which are copied too */
} Launch;
