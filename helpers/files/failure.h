/* Errors that keep their errno, so that a client can tell failures apart without reading the message. */
#pragma once

#include "common/base/util.h"

/* Sets an error from errno about a path that may be very long, and returns false. */
bool path_fail(const char *verb, const char *path, GError **error);
/* Sets the error "PATH WHAT" with that errno, and returns false. */
bool path_refuse(int number, const char *path, const char *what, GError **error);
bool failure_has_errno(const GError *error);
/* Its errno as an exit status. EIO stands for none, and for one that could be taken for a timeout or a signal. */
int failure_status(const GError *error);
