/* What each tool does. A path is only ever an argument of a command inside, so the host opens none. */
#pragma once

#include "cli/mcp/tools.h"

#define TIMEOUT_DEFAULT 120
#define OUTPUT_LIMIT 32768
#define PATCH_LIMIT 65536
#define CHANGES_LIMIT 200
#define WRITE_LIMIT 1048576

ToolFunc action_run_command, action_read_file, action_write_file, action_list_files;
ToolFunc action_snapshot, action_list_snapshots, action_restore, action_fork, action_diff;
