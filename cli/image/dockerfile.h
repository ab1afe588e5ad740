/* Finds the images that a Dockerfile names, so that they can be fetched before the build. buildah interprets it. */
#pragma once

#include "common/base/dict.h"

/* Each has "written", as it stands in the file, and "reference", with the arguments filled in. The search ends after
 * the stage target, unless that is NULL. */
GPtrArray *dockerfile_list_bases(const char *text, const char *const *build_args, const char *target);
