/* The daemon's side of sandbox-guard, which a sandbox has while it shares a folder of the host's in which something is
 * hidden, or to which it can write. These wait, in a fiber. */
#pragma once

#include "common/protocol/wire.h"
#include "service/model/sandbox.h"

typedef struct {
    bool moved; /* the host has another folder at the workspace's path, or none */
    bool risky; /* a risky file may have changed */
} GuardNews;

bool guard_is_needed(const Sandbox *sandbox);
/* Starts its unit, which can be done ahead. */
bool guard_prepare(Sandbox *sandbox, GError **error);
/* Lets one go that turns out not to be needed. */
void guard_dismiss(Sandbox *sandbox);

/* A start has three steps. The first comes before init is confined, and gives it the list of what git ignores. files
 * are the plan's. */
bool guard_add_ignore_file(Sandbox *sandbox, GPtrArray *files, GError **error);
/* The guard walks the folders. user is the owner's identity. */
Wire *guard_begin(Sandbox *sandbox, GVariant *user, GError **error);
/* Once init is confined: makes the guard's mounts, and ties init to it. */
bool guard_finish(Sandbox *sandbox, Wire *begun, GError **error);

/* A standby's guard changes nothing on the host. This ends that, or fails if a new guard would have done more. changed
 * says whether it has seen any change in the project. */
bool guard_claim(Sandbox *sandbox, bool *changed);

void guard_adopt(Sandbox *sandbox);
void guard_leave(Sandbox *sandbox);

/* The caller holds the sandbox's lock for these three. */

/* Has the guard catch up, for a command that is about to start, or with command false, for a start that finds it
 * running. */
bool guard_catch_up(Sandbox *sandbox, bool command, GuardNews *news, GError **error);
/* For a share that has been added or taken away while the sandbox runs. */
bool guard_follow_shares(Sandbox *sandbox, GVariant *user, GError **error);
/* Takes its mounts out of a share that is to go. */
bool guard_release(Sandbox *sandbox, const char *path, GError **error);

/* Adds the lines for the clients of a command that has ended. */
GuardNews guard_note_exit(Sandbox *sandbox, GString *notes);
/* Adds what the owner has not been told yet. */
void guard_tell(Sandbox *sandbox, GPtrArray *notices);
