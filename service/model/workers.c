#include "service/model/workers.h"

#include "common/base/fiber.h"
#include "common/protocol/layout.h"
#include "common/protocol/tasks.h"
#include "service/model/sandbox.h"
#include "units/systemd.h"

#include <signal.h>
#include <spawn.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

/* One that is stuck in a user's file system stays charged until it is gone. */
#define WORKERS_PER_USER 64
#define QUEUE_PATIENCE (30 * SECONDS)
#define READY_DELAY (80 * MSEC)
/* The table in helpers/planner/main.c. */
#define PLANNER_JOBS                                                                                                   \
    STRV("plan", "rules", "links", "templates", "project", "resolve", "explain-path", "secret-registry", "ssh",        \
         "known-hosts", "copies")

typedef struct {
    uid_t user;
    bool charged;
    pid_t pid;
    int socket;
    char *scope;
} Worker;

/* The processes of one program that have been started ahead, and wait for a job. */
typedef struct {
    const char *program;
    unsigned wanted;
    GQueue workers;
} Ready;

/* A new sandbox is planned once, or twice if it has an image. Then come its mounts, its ruleset, its survey and its
 * checkpoint. */
static Ready ready[] = {{"sandbox-planner", 2}, {"sandbox-worker", 3}, {"sandbox-checkpoint", 1}};
static GHashTable *charges;
static FiberCond refunded;
static bool keeps_ready;
static bool refill_pending;

static unsigned charge_add(uid_t user, int change) {
    if (!charges)
        charges = g_hash_table_new(NULL, NULL);
    unsigned count = GPOINTER_TO_UINT(g_hash_table_lookup(charges, GUINT_TO_POINTER(user))) + (unsigned)change;
    g_hash_table_insert(charges, GUINT_TO_POINTER(user), GUINT_TO_POINTER(count));
    return count;
}

static void worker_reap(void *data) {
    g_autofree Worker *worker = data;
    g_autofree char *scope = worker->scope;
    auto_fd int pidfd = pidfd_open(worker->pid, 0);
    while (waitpid(worker->pid, NULL, WNOHANG) == 0)
        fiber_wait_fd(pidfd, POLLIN, pidfd < 0 ? deadline_in(SECONDS) : DEADLINE_NEVER);
    if (scope)
        systemd_stop(scope, NULL);
    charge_add(worker->user, -worker->charged);
    fiber_cond_broadcast(&refunded);
}

static void worker_finish(Worker *worker) {
    kill(-worker->pid, SIGKILL);
    fd_close(&worker->socket);
    fiber_spawn(worker_reap, worker);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Worker, worker_finish)

static int worker_spawn(const char *program, int socket, pid_t *pid) {
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    posix_spawn_file_actions_adddup2(&actions, socket, TASK_FD);
    posix_spawn_file_actions_addclosefrom_np(&actions, TASK_FD + 1);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    int r =
        posix_spawn(pid, program, &actions, &attributes, (char *[]){strrchr(program, '/') + 1, NULL}, (char *[]){NULL});
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return r;
}

static Worker *worker_new(const char *program, GError **error) {
    g_autofree char *path = g_build_filename(LIBEXEC_FOLDER, program, NULL);
    int ends[2];
    pid_t pid = 0;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0) {
        error_format_errno(error, "cannot start a worker");
        return NULL;
    }
    auto_fd int ours = ends[0];
    auto_fd int theirs = ends[1];
    if (!fd_set_nonblocking(ours) || (errno = worker_spawn(path, theirs, &pid)) != 0) {
        error_format_errno(error, "cannot run %s", path);
        return NULL;
    }
    return g_memdup2(&(Worker){.pid = pid, .socket = fd_steal(&ours)}, sizeof(Worker));
}

/* Starts one more process of the first program that is short of them. False if it has started none. */
static bool ready_add(void) {
    for (size_t i = 0; i < G_N_ELEMENTS(ready); i++) {
        if (ready[i].workers.length >= ready[i].wanted)
            continue;
        Worker *worker = worker_new(ready[i].program, NULL);
        if (worker) {
            g_queue_push_tail(&ready[i].workers, worker);
            return true;
        }
    }
    return false;
}

static void refill_main(void *unused) {
    fiber_sleep(READY_DELAY);
    while (keeps_ready && ready_add())
        fiber_yield();
    refill_pending = false;
}

static void refill_schedule(void) {
    if (!keeps_ready || refill_pending)
        return;
    refill_pending = true;
    fiber_spawn(refill_main, NULL);
}

void workers_keep_ready(bool keep) {
    keeps_ready = keep;
    if (keep) {
        refill_schedule();
        return;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(ready); i++)
        while (ready[i].workers.length > 0)
            worker_finish(g_queue_pop_head(&ready[i].workers));
}

/* NULL if no process of that program is waiting. */
static Worker *ready_take(const char *program) {
    for (size_t i = 0; i < G_N_ELEMENTS(ready); i++) {
        if (!str_equal(ready[i].program, program))
            continue;
        refill_schedule();
        while (ready[i].workers.length > 0) {
            g_autoptr(Worker) worker = g_queue_pop_head(&ready[i].workers);
            bool alive = poll(&(struct pollfd){.fd = worker->socket, .events = POLLIN}, 1, 0) == 0;
            if (alive)
                return g_steal_pointer(&worker);
        }
    }
    return NULL;
}

static Worker *worker_start(const char *program, uid_t user, GError **error) {
    for (gint64 deadline = deadline_in(QUEUE_PATIENCE); charge_add(user, 0) >= WORKERS_PER_USER;) {
        if (!fiber_cond_wait(&refunded, deadline)) {
            error_format(error, ERROR_LIMIT, "%d of your requests are still being worked on; is a file system hanging?",
                         WORKERS_PER_USER);
            return NULL;
        }
    }
    Worker *worker = ready_take(program);
    if (!worker)
        worker = worker_new(program, error);
    if (!worker)
        return NULL;
    worker->user = user;
    worker->charged = true;
    charge_add(user, 1);
    return worker;
}

/* Tells this daemon's scopes from an earlier one's. */
static const char *scope_prefix(void) {
    static char *prefix;
    g_autofree char *id = prefix ? NULL : id_generate();
    return prefix = prefix ? prefix : g_strdup_printf("sandbox-%.8s", id);
}

void workers_reconcile(void) {
    g_autoptr(GPtrArray) scopes = systemd_list("sandbox-*-job.scope");
    g_ptr_array_extend_and_steal(scopes, systemd_list("sandbox-*-query.scope"));
    for (const char *const *scope = list_strv(scopes); *scope; scope++)
        if (!g_str_has_prefix(*scope, scope_prefix()))
            systemd_stop(*scope, NULL);
}

/* Its PID is safe to name, since it is our child and we haven't reaped it. */
static bool worker_move(Worker *worker, bool lasting, GError **error) {
    g_autofree char *id = id_generate();
    worker->scope = g_strdup_printf("%s%.8s-%s.scope", scope_prefix(), id, lasting ? "job" : "query");
    return units_start_worker_scope(worker->user, worker->scope, worker->pid, lasting, error);
}

static bool worker_confirm(Worker *worker, GError **error) {
    if (!wire_send(worker->socket, "reply", 0, NULL, NULL))
        return error_errno(error, "cannot answer a worker");
    return true;
}

bool permission_await(Permission *permission, GError **error) {
    if (permission)
        subtask_join(&permission->asking);
    if (permission && permission->refusal)
        g_propagate_error(error, g_error_copy(permission->refusal));
    return !permission || !permission->refusal;
}

static GVariant *worker_follow(Worker *worker, const Job *job, GError **error) {
    gint64 deadline = job->timeout ? deadline_in(job->timeout) : DEADLINE_NEVER;
    while (fiber_wait_fd(worker->socket, POLLIN, deadline)) {
        g_autoptr(Wire) message = wire_receive(worker->socket);
        if (!message) {
            error_format_errno(error, "the worker for '%s' ended early; see `journalctl -u sandboxd`", job->name);
            return NULL;
        }
        if (!wire_check(message, error))
            return NULL;
        if (wire_is(message, "reply"))
            return g_variant_ref(message->body);
        if (wire_is(message, "scope") && !worker->scope) {
            gint64 asked_at = g_get_monotonic_time();
            if (!permission_await(job->needed, error))
                return NULL;
            /* The time at a password prompt doesn't count. */
            deadline += job->timeout ? g_get_monotonic_time() - asked_at : 0;
            if (!worker_move(worker, job->asks_for_scope, error) || !worker_confirm(worker, error))
                return NULL;
        }
        if (job->operation && wire_is(message, "progress"))
            operation_progress(job->operation, message->body);
        if (job->events && job->events->len > 3 * SHARES_LIMIT) {
            error_format(error, ERROR_LIMIT, "a sandbox can have at most %d shared paths and volumes", SHARES_LIMIT);
            return NULL;
        }
        if (job->events && wire_is(message, "mount"))
            g_ptr_array_add(job->events, g_steal_pointer(&message));
    }
    error_format(error, ERROR_FAILED, "the worker for '%s' took over %d seconds; is a file system hanging?", job->name,
                 (int)(job->timeout / SECONDS));
    return NULL;
}

static const char *program_for(const Job *job) {
    if (job->program)
        return job->program;
    return g_strv_contains(PLANNER_JOBS, job->name) ? "sandbox-planner" : "sandbox-worker";
}

GVariant *workers_run(const Job *job, GError **error) {
    Operation *operation = job->operation;
    g_autoptr(GVariant) request = g_variant_ref_sink(job->request);
    g_autoptr(Worker) worker = worker_start(program_for(job), job->user, error);
    if (!worker)
        return NULL;
    if (job->program && !job->asks_for_scope && !worker_move(worker, true, error))
        return NULL;
    if (!wire_send(worker->socket, job->name, 0, request, job->fds)) {
        error_format_errno(error, "cannot pass the request to a worker");
        return NULL;
    }
    if (!operation)
        return worker_follow(worker, job, error);
    g_autoptr(GError) failure = NULL;
    operation->worker = worker->socket;
    GVariant *reply = operation->cancelled ? NULL : worker_follow(worker, job, &failure);
    operation->worker = -1;
    if (!reply && operation->cancelled)
        error_format(error, ERROR_CANCELLED, "the %s was cancelled", operation->kind);
    else if (!reply)
        g_propagate_error(error, g_steal_pointer(&failure));
    return reply;
}

bool workers_delete(const char *path, GError **error) {
    g_autoptr(GVariant) reply = workers_run(
        &(Job){.name = "delete", .user = ANY_OWNER, .request = dict_new("path", value_bytes(path), NULL)}, error);
    return reply != NULL;
}
