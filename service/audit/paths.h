/* Turns the recorder's account of a path into the path that the sandbox has. */
#pragma once

#include "common/protocol/recorder.h"
#include "service/audit/trail.h"

/* It doesn't start with a slash if it is cut, or on none of the sandbox's own mounts. */
char *recorded_path(Trail *trail, const RecorderPath *path, const char *names);
