/* Every change of a sandbox's state. Each waits, in a fiber, and takes the sandbox's lock unless its name says that
 * the caller holds it. */
#pragma once

#include "service/model/sandbox.h"

/* Takes the lock for a request that needs the home, which cuts an archive short. */
FiberLock *sandbox_claim(Sandbox *sandbox);
/* Whether it is usable, and a stop would end nothing but services. It neither waits nor locks. */
bool sandbox_check_idle(const Sandbox *sandbox, GError **error);

/* Brings a sandbox from any state to running. A failure leaves no unit behind. lease, if not -1, is the reading end of
 * a pipe: the sandbox is removed when the other end closes. */
bool sandbox_start_locked(Sandbox *sandbox, const Caller *caller, int lease, GError **error);
/* For a standby: makes its runtime, and leaves the checks, the state and the audit trail to sandbox_start_locked(). */
bool sandbox_start_ahead(Sandbox *sandbox, const Caller *caller, int lease, GError **error);
/* As sandbox_start_locked(), and its guard has caught up, also with a workspace that has been replaced. With command,
 * one starts next. notices may be NULL. */
bool sandbox_ready_locked(Sandbox *sandbox, const Caller *caller, bool command, GPtrArray *notices, GError **error);
bool sandbox_start(Sandbox *sandbox, const Caller *caller, GPtrArray *notices, GError **error);
bool sandbox_pause_locked(Sandbox *sandbox, const Caller *caller, const char *reason, GError **error);
/* A throwaway sandbox is removed as well, and a suspended one loses its memory. */
bool sandbox_stop_locked(Sandbox *sandbox, const Caller *caller, const char *reason, GError **error);
/* For a connection to one of its ports. The first resumes a paused sandbox: see VisitorHandler. The second starts one
 * that rests. */
bool sandbox_wake(Sandbox *sandbox);
void sandbox_start_for_visitor(Sandbox *sandbox);
typedef struct {
    bool force; /* also if something still runs, a change is unapplied, or the record is damaged */
    bool purge; /* skips the trash */
} Removal;
bool sandbox_remove(Sandbox *sandbox, const Caller *caller, Removal how, GError **error);
/* Checks nothing, and skips the trash. */
bool sandbox_remove_locked(Sandbox *sandbox, const Caller *caller, const char *reason, GError **error);

/* After the daemon has started: takes over each stored sandbox that still runs, and tidies up after the others. */
void sandboxes_reconcile(void);
