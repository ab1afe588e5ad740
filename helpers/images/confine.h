/* Takes the unpacker's privileges away before it reads a byte of an image. */
#pragma once

#include "common/base/util.h"

/* Makes folder the root for good, and the process root of that user namespace, able only to write files there. The
 * caller has been through privilege_lower(), and must hold no descriptor of another folder. */
bool confine_to(int folder, int namespace, GError **error);
