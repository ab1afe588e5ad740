/* Has sandbox-image unpack an image, checks what it says, and stores the result. */
#pragma once

#include "service/model/operation.h"
#include "service/model/request.h"

/* Whether the caller may import an image under that name. */
bool import_admit(const char *name, const Request *request, GError **error);
/* Returns the image. operation starts out with no worker, receives the progress and can cancel. */
GVariant *import_run(const char *name, const Request *request, Operation *operation, GError **error);
/* The user's import that is being unpacked, with its "name", as a floating aa{sv} of one or none. */
GVariant *imports_describe(uid_t owner);
