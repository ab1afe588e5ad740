/* Cooperative fibers on the GLib main loop. They let a task that waits many times be written from top to bottom,
 * without ever blocking the loop. Other fibers run only during the calls below that wait. */
#pragma once

#include "common/base/util.h"

#include <poll.h>

typedef void (*FiberFunc)(void *data);

/* The fiber first runs on a later turn of the loop. */
void fiber_spawn(FiberFunc func, void *data);

/* Waits as poll(2) does; false when the deadline passes first. Negative descriptors are skipped. Closing one
 * wakes nobody: use shutdown(2). */
bool fiber_poll(struct pollfd *fds, size_t count, gint64 deadline);
bool fiber_wait_fd(int fd, short events, gint64 deadline);
void fiber_sleep(gint64 usec);
/* Lets every other ready fiber have a turn. */
void fiber_yield(void);
/* Runs a blocking function on a thread of its own, and waits for it. The threads are a FiberPool. */
void fiber_offload(FiberFunc func, void *data);

/* Both start out zeroed. */
typedef struct {
    GQueue waiters;
} FiberCond;

typedef struct {
    FiberCond released;
    bool held;
} FiberLock;

/* False when the deadline passes first. Check the condition again after waking. */
bool fiber_cond_wait(FiberCond *cond, gint64 deadline);
void fiber_cond_broadcast(FiberCond *cond);

/* Returns the lock, for use with `g_autoptr(FiberLock) held = fiber_lock(...)`. */
FiberLock *fiber_lock(FiberLock *lock);
void fiber_unlock(FiberLock *lock);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FiberLock, fiber_unlock)

/* Work in a second fiber, which may use the first one's variables until it is joined. It starts out zeroed. */
typedef struct {
    FiberFunc func;
    void *data;
    FiberCond ended;
} Subtask;

void subtask_begin(Subtask *subtask, FiberFunc func, void *data);
void subtask_join(Subtask *subtask);

/* Says for whom this fiber works, and those that it spawns from now on. Until then it is for (uid_t)-1. */
void fiber_work_for(uid_t user);
uid_t fiber_user(void);

/* Places that the users share. Each can take one while holding fewer than are free, so at most half of what the others
 * leave. Starts out zeroed. */
typedef struct {
    unsigned taken;
    GHashTable *holders; /* user to count */
    FiberCond returned;
} FiberPool;

/* Takes one of size places for fiber_user(); false when the deadline passes first. */
bool fiber_pool_take(FiberPool *pool, unsigned size, gint64 deadline);
void fiber_pool_return(FiberPool *pool);
