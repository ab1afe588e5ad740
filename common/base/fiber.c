#include "common/base/fiber.h"

#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <ucontext.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#include <sanitizer/lsan_interface.h>
#define SANITIZER(call) call
#else
#define SANITIZER(call)
#endif

/* Only the pages that a fiber touches cost memory. */
#define STACK_SIZE ((size_t)512 * 1024)
#define GUARD_SIZE ((size_t)64 * 1024)
#define POLL_LIMIT 4
#define EVENTS_PER_TURN 64
#define STACKS_KEPT 8
/* The daemon's threads and workers count against one TasksMax=. */
#define THREADS_LIMIT 512

typedef struct {
    ucontext_t context;
    char *stack;
    FiberFunc func;
    void *data;
    uid_t user;
    bool finished;
    bool queued;
    gint64 deadline;
} Fiber;

/* GLib looks at every source on every turn, so all fibers share one: those that wait then cost nothing. */
static struct {
    GSource *source;
    int epoll;
    GQueue ready;
    GSequence *sleepers; /* by deadline */
    GHashTable *waits;   /* by a number that is never used again, which is all that the kernel holds */
    gsize last_wait;
    GQueue stacks; /* of fibers that have ended */
} scheduler;

static Fiber *current;
static ucontext_t loop_context;
SANITIZER(static const void *loop_stack; static size_t loop_stack_size;)

static void fiber_suspend(void) {
    Fiber *self = current;
    SANITIZER(void *fake = NULL);
    SANITIZER(__sanitizer_start_switch_fiber(self->finished ? NULL : &fake, loop_stack, loop_stack_size));
    swapcontext(&self->context, &loop_context);
    SANITIZER(__sanitizer_finish_switch_fiber(fake, &loop_stack, &loop_stack_size));
}

static void fiber_main(void) {
    SANITIZER(__sanitizer_finish_switch_fiber(NULL, &loop_stack, &loop_stack_size));
    current->func(current->data);
    current->finished = true;
    fiber_suspend();
}

static char *stack_new(void) {
    if (scheduler.stacks.length > 0)
        return g_queue_pop_head(&scheduler.stacks);
    char *memory = mmap(NULL, GUARD_SIZE + STACK_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (memory == MAP_FAILED || mprotect(memory + GUARD_SIZE, STACK_SIZE, PROT_READ | PROT_WRITE) < 0)
        g_error("out of memory for a fiber's stack");
    return memory + GUARD_SIZE;
}

static void fiber_free(Fiber *fiber) {
    SANITIZER(__lsan_unregister_root_region(fiber->stack, STACK_SIZE));
    SANITIZER(__asan_unpoison_memory_region(fiber->stack, STACK_SIZE));
    if (scheduler.stacks.length < STACKS_KEPT)
        g_queue_push_head(&scheduler.stacks, fiber->stack);
    else
        munmap(fiber->stack - GUARD_SIZE, GUARD_SIZE + STACK_SIZE);
    g_free(fiber);
}

static void fiber_resume(Fiber *fiber) {
    fiber->queued = false;
    current = fiber;
    SANITIZER(void *fake = NULL);
    SANITIZER(__sanitizer_start_switch_fiber(&fake, fiber->stack, STACK_SIZE));
    swapcontext(&loop_context, &fiber->context);
    SANITIZER(__sanitizer_finish_switch_fiber(fake, NULL, NULL));
    current = NULL;
    if (fiber->finished)
        fiber_free(fiber);
}

static void fiber_wake(Fiber *fiber) {
    if (!fiber || fiber->queued)
        return;
    fiber->queued = true;
    g_queue_push_tail(&scheduler.ready, fiber);
}

static Fiber *sleeper_at(GSequenceIter *place) {
    return g_sequence_iter_is_end(place) ? NULL : g_sequence_get(place);
}

static gboolean scheduler_prepare(GSource *source, int *timeout) {
    const Fiber *first = sleeper_at(g_sequence_get_begin_iter(scheduler.sleepers));
    *timeout = scheduler.ready.length > 0 ? 0 : deadline_timeout(first ? first->deadline : DEADLINE_NEVER);
    return *timeout == 0;
}

static gboolean scheduler_dispatch(GSource *source, GSourceFunc callback, void *data) {
    struct epoll_event events[EVENTS_PER_TURN];
    int count = epoll_wait(scheduler.epoll, events, EVENTS_PER_TURN, 0);
    for (int i = 0; i < count; i++)
        fiber_wake(g_hash_table_lookup(scheduler.waits, GSIZE_TO_POINTER(events[i].data.u64)));
    GSequenceIter *place = g_sequence_get_begin_iter(scheduler.sleepers);
    for (Fiber *fiber; (fiber = sleeper_at(place)) && deadline_passed(fiber->deadline);
         place = g_sequence_iter_next(place))
        fiber_wake(fiber);
    /* Those that these wake run on the next turn, after the loop's other sources. */
    for (unsigned left = scheduler.ready.length; left > 0; left--)
        fiber_resume(g_queue_pop_head(&scheduler.ready));
    return G_SOURCE_CONTINUE;
}

static void scheduler_start(void) {
    static GSourceFuncs funcs = {.prepare = scheduler_prepare, .dispatch = scheduler_dispatch};
    if ((scheduler.epoll = epoll_create1(EPOLL_CLOEXEC)) < 0)
        g_error("cannot wait for descriptors: %s", strerror(errno));
    scheduler.sleepers = g_sequence_new(NULL);
    scheduler.waits = g_hash_table_new(NULL, NULL);
    scheduler.source = g_source_new(&funcs, sizeof(GSource));
    g_source_add_unix_fd(scheduler.source, scheduler.epoll, G_IO_IN);
    g_source_attach(scheduler.source, NULL);
}

void fiber_spawn(FiberFunc func, void *data) {
    if (!scheduler.source)
        scheduler_start();
    Fiber *fiber = g_new0(Fiber, 1);
    fiber->stack = stack_new();
    fiber->func = func;
    fiber->data = data;
    fiber->user = fiber_user();
    SANITIZER(__lsan_register_root_region(fiber->stack, STACK_SIZE));
    getcontext(&fiber->context);
    fiber->context.uc_stack = (stack_t){.ss_sp = fiber->stack, .ss_size = STACK_SIZE};
    makecontext(&fiber->context, fiber_main, 0);
    fiber_wake(fiber);
}

static int deadline_compare(const void *a, const void *b, void *unused) {
    gint64 first = ((const Fiber *)a)->deadline;
    gint64 second = ((const Fiber *)b)->deadline;
    return (first > second) - (first < second);
}

/* Until something wakes it, or the deadline passes. */
static void fiber_wait(gint64 deadline) {
    current->deadline = deadline;
    GSequenceIter *place = deadline == DEADLINE_NEVER
                               ? NULL
                               : g_sequence_insert_sorted(scheduler.sleepers, current, deadline_compare, NULL);
    fiber_suspend();
    if (place)
        g_sequence_remove(place);
}

/* Returns the descriptor that epoll took: a copy, if another fiber waits for the same one. -1 if it took none. */
static int watch_add(const struct pollfd *wanted, gsize wait) {
    struct epoll_event event = {.events = (guint16)wanted->events | EPOLLONESHOT, .data.u64 = wait};
    if (epoll_ctl(scheduler.epoll, EPOLL_CTL_ADD, wanted->fd, &event) == 0)
        return wanted->fd;
    auto_fd int copy = errno == EEXIST ? fcntl(wanted->fd, F_DUPFD_CLOEXEC, 3) : -1;
    return copy >= 0 && epoll_ctl(scheduler.epoll, EPOLL_CTL_ADD, copy, &event) == 0 ? fd_steal(&copy) : -1;
}

static void fiber_watch(const struct pollfd *fds, size_t count, gint64 deadline) {
    int watched[POLL_LIMIT];
    gsize wait = ++scheduler.last_wait;
    g_hash_table_insert(scheduler.waits, GSIZE_TO_POINTER(wait), current);
    for (size_t i = 0; i < count; i++)
        if ((watched[i] = fds[i].fd < 0 ? -1 : watch_add(&fds[i], wait)) < 0 && fds[i].fd >= 0)
            deadline = MIN(deadline, deadline_in(10 * MSEC));
    fiber_wait(deadline);
    g_hash_table_remove(scheduler.waits, GSIZE_TO_POINTER(wait));
    for (size_t i = 0; i < count; i++) {
        if (watched[i] >= 0)
            epoll_ctl(scheduler.epoll, EPOLL_CTL_DEL, watched[i], NULL);
        if (watched[i] != fds[i].fd)
            fd_close(&watched[i]);
    }
}

bool fiber_poll(struct pollfd *fds, size_t count, gint64 deadline) {
    g_assert(current && count <= POLL_LIMIT);
    do {
        fiber_watch(fds, count, deadline);
        if (poll(fds, count, 0) > 0)
            return true;
    } while (!deadline_passed(deadline));
    return false;
}

bool fiber_wait_fd(int fd, short events, gint64 deadline) {
    return fiber_poll(&(struct pollfd){.fd = fd, .events = events}, 1, deadline);
}

void fiber_sleep(gint64 usec) {
    fiber_wait(deadline_in(usec));
}

void fiber_yield(void) {
    fiber_wait(0);
}

bool fiber_cond_wait(FiberCond *cond, gint64 deadline) {
    Fiber *self = current;
    if (deadline_passed(deadline))
        return false;
    g_queue_push_tail(&cond->waiters, self);
    fiber_wait(deadline);
    return !g_queue_remove(&cond->waiters, self);
}

void fiber_cond_broadcast(FiberCond *cond) {
    for (Fiber *fiber; (fiber = g_queue_pop_head(&cond->waiters));)
        fiber_wake(fiber);
}

FiberLock *fiber_lock(FiberLock *lock) {
    while (lock->held)
        fiber_cond_wait(&lock->released, DEADLINE_NEVER);
    lock->held = true;
    return lock;
}

void fiber_unlock(FiberLock *lock) {
    lock->held = false;
    fiber_cond_broadcast(&lock->released);
}

static void subtask_main(void *data) {
    Subtask *subtask = data;
    subtask->func(subtask->data);
    subtask->func = NULL;
    fiber_cond_broadcast(&subtask->ended);
}

void subtask_begin(Subtask *subtask, FiberFunc func, void *data) {
    *subtask = (Subtask){func, data};
    fiber_spawn(subtask_main, subtask);
}

void subtask_join(Subtask *subtask) {
    while (subtask->func)
        fiber_cond_wait(&subtask->ended, DEADLINE_NEVER);
}

void fiber_work_for(uid_t user) {
    current->user = user;
}

uid_t fiber_user(void) {
    return current ? current->user : (uid_t)-1;
}

static unsigned pool_held(const FiberPool *pool) {
    return GPOINTER_TO_UINT(g_hash_table_lookup(pool->holders, GUINT_TO_POINTER(fiber_user())));
}

static void pool_add(FiberPool *pool, int change) {
    pool->taken += (unsigned)change;
    g_hash_table_insert(pool->holders, GUINT_TO_POINTER(fiber_user()),
                        GUINT_TO_POINTER(pool_held(pool) + (unsigned)change));
}

bool fiber_pool_take(FiberPool *pool, unsigned size, gint64 deadline) {
    if (!pool->holders)
        pool->holders = g_hash_table_new(NULL, NULL);
    while (pool_held(pool) >= size - pool->taken)
        if (!fiber_cond_wait(&pool->returned, deadline))
            return false;
    pool_add(pool, 1);
    return true;
}

void fiber_pool_return(FiberPool *pool) {
    pool_add(pool, -1);
    fiber_cond_broadcast(&pool->returned);
}

typedef struct {
    FiberFunc func;
    void *data;
    int done;
} Offload;

static void *offload_main(void *data) {
    Offload *offload = data;
    offload->func(offload->data);
    eventfd_write(offload->done, 1);
    return NULL;
}

void fiber_offload(FiberFunc func, void *data) {
    static FiberPool threads;
    Offload offload = {func, data, -1};
    pthread_t thread;
    fiber_pool_take(&threads, THREADS_LIMIT, DEADLINE_NEVER);
    /* Descriptors and threads run short only for a while, and callers have no other way to get their work done. */
    while ((offload.done = eventfd(0, EFD_CLOEXEC)) < 0)
        fiber_sleep(50 * MSEC);
    while (pthread_create(&thread, NULL, offload_main, &offload) != 0)
        fiber_sleep(50 * MSEC);
    fiber_wait_fd(offload.done, POLLIN, DEADLINE_NEVER);
    pthread_join(thread, NULL);
    close(offload.done);
    fiber_pool_return(&threads);
}
