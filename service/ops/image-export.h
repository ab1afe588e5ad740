/* Writes a stored image's root as a tar, in a new file of the caller's. A build needs that for its FROM. */
#pragma once

#include "service/model/request.h"

bool image_export(const char *name, const Request *request, GError **error);
