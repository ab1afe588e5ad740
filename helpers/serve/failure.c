#include "helpers/serve/failure.h"

static GQuark failure_domain(void) {
    return g_quark_from_static_string("sandboxd-http");
}

void failure_format(GError **error, unsigned status, const char *format, ...) {
    va_list args;
    va_start(args, format);
    g_propagate_error(error, g_error_new_valist(failure_domain(), (int)status, format, args));
    va_end(args);
}

bool failure_set_gone(GError **error, const char *sandbox) {
    return failure_set(error, 502, "the sandbox %s was not found", sandbox);
}

bool failure_set_paused(GError **error, const char *sandbox) {
    return failure_set(error, 502, "%s is paused, so a running sandbox was not found; connect to it first", sandbox);
}

unsigned failure_status(const GError *error) {
    static const unsigned statuses[ERROR_CODES] = {
        [ERROR_FAILED] = 500,   [ERROR_INVALID] = 400,     [ERROR_NOT_FOUND] = 404,
        [ERROR_CONFLICT] = 409, [ERROR_DENIED] = 403,      [ERROR_LIMIT] = 429,
        [ERROR_BUSY] = 503,     [ERROR_UNSUPPORTED] = 501, [ERROR_CANCELLED] = 500,
    };
    if (error->domain == failure_domain())
        return (unsigned)error->code;
    return error->domain == error_domain() && error->code < ERROR_CODES ? statuses[error->code] : 500;
}

json_object *failure_describe(const GError *error) {
    return object_new("code", json_object_new_int64(failure_status(error)), "message", string_new(error->message),
                      NULL);
}

const char *failure_code(const GError *error) {
    switch (failure_status(error)) {
    case 400:
        return "invalid_argument";
    case 403:
        return "permission_denied";
    case 404:
        return "not_found";
    case 409:
        return "already_exists";
    case 413:
    case 429:
    case 507:
        return "resource_exhausted";
    case 501:
        return "unimplemented";
    case 502:
        return "unavailable";
    case 504:
        return "deadline_exceeded";
    default:
        return "internal";
    }
}
