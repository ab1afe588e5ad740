#include "common/fiber.h"

#include <pthread.h>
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

typedef struct {
    GSource source;
    ucontext_t context;
    char *stack;
    FiberFunc func;
    void *data;
    bool finished;
} Fiber;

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

static gboolean fiber_dispatch(GSource *source, GSourceFunc callback, void *data) {
    Fiber *fiber = (Fiber *)source;
    g_source_set_ready_time(source, -1);
    current = fiber;
    SANITIZER(void *fake = NULL);
    SANITIZER(__sanitizer_start_switch_fiber(&fake, fiber->stack, STACK_SIZE));
    swapcontext(&loop_context, &fiber->context);
    SANITIZER(__sanitizer_finish_switch_fiber(fake, NULL, NULL));
    current = NULL;
    if (!fiber->finished)
        return G_SOURCE_CONTINUE;
    SANITIZER(__lsan_unregister_root_region(fiber->stack, STACK_SIZE));
    SANITIZER(__asan_unpoison_memory_region(fiber->stack, STACK_SIZE));
    munmap(fiber->stack - GUARD_SIZE, GUARD_SIZE + STACK_SIZE);
    return G_SOURCE_REMOVE;
}

void fiber_spawn(FiberFunc func, void *data) {
    static GSourceFuncs funcs = {.dispatch = fiber_dispatch};
    Fiber *fiber = (Fiber *)g_source_new(&funcs, sizeof(Fiber));
    char *memory = mmap(NULL, GUARD_SIZE + STACK_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (memory == MAP_FAILED || mprotect(memory + GUARD_SIZE, STACK_SIZE, PROT_READ | PROT_WRITE) < 0)
        g_error("out of memory for a fiber's stack");
    fiber->stack = memory + GUARD_SIZE;
    fiber->func = func;
    fiber->data = data;
    SANITIZER(__lsan_register_root_region(fiber->stack, STACK_SIZE));
    getcontext(&fiber->context);
    fiber->context.uc_stack = (stack_t){.ss_sp = fiber->stack, .ss_size = STACK_SIZE};
    makecontext(&fiber->context, fiber_main, 0);
    g_source_set_ready_time(&fiber->source, 0);
    g_source_attach(&fiber->source, NULL);
    g_source_unref(&fiber->source);
}

bool fiber_poll(struct pollfd *fds, size_t count, gint64 deadline) {
    g_assert(current && count <= POLL_LIMIT);
    GSource *source = &current->source;
    void *tags[POLL_LIMIT] = {0};
    bool ready = false;
    for (size_t i = 0; i < count; i++)
        if (fds[i].fd >= 0)
            tags[i] = g_source_add_unix_fd(source, fds[i].fd, (GIOCondition)(fds[i].events | POLLHUP | POLLERR));
    g_source_set_ready_time(source, deadline == DEADLINE_NEVER ? -1 : deadline);
    fiber_suspend();
    for (size_t i = 0; i < count; i++) {
        fds[i].revents = (short)(tags[i] ? g_source_query_unix_fd(source, tags[i]) : 0);
        ready = ready || fds[i].revents;
        if (tags[i])
            g_source_remove_unix_fd(source, tags[i]);
    }
    return ready;
}

bool fiber_wait_fd(int fd, short events, gint64 deadline) {
    return fiber_poll(&(struct pollfd){.fd = fd, .events = events}, 1, deadline);
}

void fiber_sleep(gint64 usec) {
    fiber_poll(NULL, 0, deadline_in(usec));
}

void fiber_yield(void) {
    fiber_poll(NULL, 0, 0);
}

bool fiber_cond_wait(FiberCond *cond, gint64 deadline) {
    Fiber *self = current;
    if (deadline_passed(deadline))
        return false;
    g_queue_push_tail(&cond->waiters, self);
    fiber_poll(NULL, 0, deadline);
    return !g_queue_remove(&cond->waiters, self);
}

void fiber_cond_broadcast(FiberCond *cond) {
    for (Fiber *fiber; (fiber = g_queue_pop_head(&cond->waiters));)
        g_source_set_ready_time(&fiber->source, 0);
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
    Offload offload = {func, data, -1};
    pthread_t thread;
    /* Descriptors and threads run short only for a while, and callers have no other way to get their work done. */
    while ((offload.done = eventfd(0, EFD_CLOEXEC)) < 0)
        fiber_sleep(50 * MSEC);
    while (pthread_create(&thread, NULL, offload_main, &offload) != 0)
        fiber_sleep(50 * MSEC);
    fiber_wait_fd(offload.done, POLLIN, DEADLINE_NEVER);
    pthread_join(thread, NULL);
    close(offload.done);
}
