/* org.sandboxd.Job1 */
#include "service/bus/gate.h"
#include "service/model/operation.h"

static Operation *job_called(const Call *call, GError **error) {
    Operation *job = operation_find(call->sandbox, call->number);
    if (job)
        return operation_ref(job);
    error_format(error, ERROR_NOT_FOUND, "that job is over; `sandboxctl status %s` shows how things stand",
                 call->sandbox->name);
    return NULL;
}

static GVariant *handle_describe(Call *call, GError **error) {
    g_autoptr(Operation) job = job_called(call, error);
    return job ? g_variant_new("(@a{sv})", operation_describe(job)) : NULL;
}

static GVariant *handle_wait(Call *call, GError **error) {
    g_autoptr(Operation) job = job_called(call, error);
    return reply_if(job && operation_wait(job, error));
}

static GVariant *handle_cancel(Call *call, GError **error) {
    g_autoptr(Operation) job = job_called(call, error);
    if (job)
        operation_cancel(job);
    return reply_if(job != NULL);
}

const Method job_methods[] = {
    {"Describe", "a{sv}", "a{sv}", "options\0description\0", ACCESS_OWNER, false, NO_KEYS, handle_describe},
    {"Wait", "a{sv}", "", "options\0", ACCESS_OWNER, false, NO_KEYS, handle_wait},
    {"Cancel", "a{sv}", "", "options\0", ACCESS_OWNER, true, NO_KEYS, handle_cancel},
    {0},
};
