#include "service/model/operation.h"

#include "service/model/audit.h"

/* A client may ask how its job went only after others have begun theirs. */
#define OPERATIONS_KEPT 16

static void operation_clear(void *data) {
    Operation *operation = data;
    g_free(operation->phase);
    g_clear_error(&operation->error);
    g_clear_pointer(&operation->earlier, operation_unref);
}

Operation *operation_ref(Operation *operation) {
    return g_rc_box_acquire(operation);
}

void operation_unref(Operation *operation) {
    g_rc_box_release_full(operation, operation_clear);
}

Operation *operation_find(const Sandbox *sandbox, guint64 number) {
    Operation *operation = sandbox->operation;
    while (operation && operation->number != number)
        operation = operation->earlier;
    return operation;
}

Operation *operation_begin(Sandbox *sandbox, const char *kind) {
    Operation *earlier = sandbox->operation;
    unsigned number = earlier ? earlier->number + 1 : 1;
    sandbox->operation = g_rc_box_new0(Operation);
    *sandbox->operation =
        (Operation){.number = number, .kind = kind, .phase = g_strdup("preparing"), .worker = -1, .earlier = earlier};
    Operation *oldest = number > OPERATIONS_KEPT ? operation_find(sandbox, number - OPERATIONS_KEPT + 1) : NULL;
    if (oldest)
        g_clear_pointer(&oldest->earlier, operation_unref);
    audit_state(sandbox);
    return operation_ref(sandbox->operation);
}

void operation_finish(const Sandbox *sandbox, Operation *operation, const GError *error) {
    operation->finished = true;
    operation->error = error ? g_error_copy(error) : NULL;
    audit_state(sandbox);
    fiber_cond_broadcast(&operation->ended);
}

void operation_progress(Operation *operation, GVariant *report) {
    g_free(operation->phase);
    operation->phase = g_strdup(dict_string(report, "phase"));
    operation->done = dict_number(report, "done");
    operation->total = dict_number(report, "total");
}

void operation_cancel(Operation *operation) {
    operation->cancelled = true;
    shutdown(operation->worker, SHUT_RDWR);
}

bool operation_wait(Operation *operation, GError **error) {
    while (!operation->finished)
        fiber_cond_wait(&operation->ended, DEADLINE_NEVER);
    if (operation->error)
        g_propagate_error(error, g_error_copy(operation->error));
    return !operation->error;
}

GVariant *operation_describe(const Operation *operation) {
    const char *state = !operation->finished                          ? "running"
                        : !operation->error                           ? "done"
                        : error_is(operation->error, ERROR_CANCELLED) ? "cancelled"
                                                                      : "failed";
    return dict_new("kind", value_text(operation->kind), "state", value_text(state), "phase",
                    value_text(operation->phase), "done", value_number(operation->done), "total",
                    value_number(operation->total), "error",
                    value_text(operation->error ? operation->error->message : NULL), NULL);
}

const char *operation_under_way(const Sandbox *sandbox) {
    return sandbox->operation && !sandbox->operation->finished ? sandbox->operation->kind : NULL;
}

char *operation_bus_path(const Sandbox *sandbox) {
    g_autofree char *path = sandbox_bus_path(sandbox);
    return g_strdup_printf("%s/job/%u", path, sandbox->operation->number);
}
