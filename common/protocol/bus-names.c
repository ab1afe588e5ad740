#include "common/protocol/bus-names.h"

static const char *const error_names[ERROR_CODES] = {
    [ERROR_FAILED] = "org.sandboxd.Error.Failed",       [ERROR_INVALID] = "org.sandboxd.Error.Invalid",
    [ERROR_NOT_FOUND] = "org.sandboxd.Error.NotFound",  [ERROR_CONFLICT] = "org.sandboxd.Error.Conflict",
    [ERROR_DENIED] = "org.sandboxd.Error.Denied",       [ERROR_LIMIT] = "org.sandboxd.Error.Limit",
    [ERROR_BUSY] = "org.sandboxd.Error.Busy",           [ERROR_UNSUPPORTED] = "org.sandboxd.Error.Unsupported",
    [ERROR_CANCELLED] = "org.sandboxd.Error.Cancelled",
};

const char *bus_error_name(const GError *error) {
    return error_names[error->domain == error_domain() ? error->code : ERROR_FAILED];
}

ErrorCode bus_error_code(const char *name) {
    for (int i = 0; i < ERROR_CODES; i++)
        if (str_equal(name, error_names[i]))
            return (ErrorCode)i;
    return ERROR_FAILED;
}
