/* `sandboxctl policy import`: turns another sandbox's settings into a template. */
#pragma once

#include "common/base/util.h"

/* Prints the template on stdout, and on stderr each setting that it can't carry over. */
bool import_print(const char *path, GError **error);
