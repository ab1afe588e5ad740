#include "helpers/files/failure.h"

#include "common/base/text.h"

static GQuark errno_domain(void) {
    return g_quark_from_static_string("sandboxd-errno");
}

bool path_fail(const char *verb, const char *path, GError **error) {
    int number = errno;
    g_autofree char *shown = text_quote(path);
    g_set_error(error, errno_domain(), number, "cannot %s %s: %s", verb, shown, strerror(number));
    errno = number;
    return false;
}

bool path_refuse(int number, const char *path, const char *what, GError **error) {
    g_set_error(error, errno_domain(), number, "%s %s", path, what);
    return false;
}

bool failure_has_errno(const GError *error) {
    return error && error->domain == errno_domain();
}

int failure_status(const GError *error) {
    return failure_has_errno(error) && error->code > 0 && error->code < STATUS_TIMEOUT ? error->code : EIO;
}
