/* Taking checkpoints of a directly shared workspace: when, and what the owner is told. These wait, in a fiber. One that
 * can't be taken keeps no command from running: it becomes a notice, or with NULL for those, is tried again for the
 * next command. */
#pragma once

#include "service/model/sandbox.h"
#include "service/storage/checkpoint-store.h"

/* Whether its workspace is writable and direct, and was not given --no-checkpoints. */
bool sandbox_has_checkpoints(const Sandbox *sandbox);

/* For a start, run or agent, in any state. */
void checkpoint_at_start(Sandbox *sandbox, const Caller *caller, CheckpointReason reason, GPtrArray *notices);
/* Whether a start that is still being checked goes ahead. It starts out zeroed. */
typedef struct {
    bool decided;
    bool given;
    FiberCond changed;
} Consent;
void consent_decide(Consent *consent, bool given);
/* As checkpoint_at_start(), but it keeps the checkpoint only if the consent follows soon. False if it has kept none. */
bool checkpoint_ahead(Sandbox *sandbox, const Caller *caller, CheckpointReason reason, Consent *consent,
                      GPtrArray *notices);
/* Before a command starts or paused ones go on, unless another command began within the last minute. */
void checkpoint_before_command(Sandbox *sandbox, const Caller *caller, GPtrArray *notices);
/* Of the project of a reviewed workspace. */
void checkpoint_before_apply(Sandbox *sandbox, const Caller *caller, GPtrArray *notices);
/* Monotonic: when checkpoint_periodically() has something to do. */
gint64 checkpoint_due_at(const Sandbox *sandbox);
/* The caller holds no sandbox's lock. */
void checkpoint_periodically(Sandbox *sandbox);

/* The workspace has moved, and its checkpoints follow. If the new path has some already, both stay where they are. */
void checkpoints_follow(uid_t owner, const char *old_path, const char *new_path);

/* For a description. These don't wait. What is not covered is a floating list of dictionaries of path and reason. */
GVariant *checkpoints_describe_uncovered(const Sandbox *sandbox);
const char *checkpoints_problem(const Sandbox *sandbox);
/* Whether a start or a command has been waiting for one for over a second. */
bool checkpoint_is_slow(const Sandbox *sandbox);
guint64 checkpoints_size(const Sandbox *sandbox);

/* For an undo, which holds the store's lock. It covers whatever a kept checkpoint does, and may exceed UserDiskMax=. */
Checkpoint *checkpoint_take_thoroughly(CheckpointStore *store, CheckpointReason reason, GError **error);
/* The helpers run with the groups that a calling owner has now. */
void checkpoint_store_adopt_caller(CheckpointStore *store, guint32 gid, const Caller *caller);
