/* Fetches an image with skopeo, which has the user's logins and settings. */
#pragma once

#include "common/base/util.h"

/* Into the scratch folder. Returns the path of a folder to import. */
char *pull_fetch(const char *reference, GError **error);
