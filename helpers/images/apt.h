/* The hosts in the apt sources of the image at /. */
#pragma once

#include "common/base/util.h"

/* As allow rules, at most IMAGE_APT_LIMIT. */
GPtrArray *apt_rules(void);
