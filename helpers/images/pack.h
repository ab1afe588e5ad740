/* Writes / as a tar. The process is confined in an image's layer, which has only folders, files and links. */
#pragma once

#include "common/base/util.h"

bool pack_root(int target, GError **error);
