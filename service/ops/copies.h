/* Brings the files that Copy= names into a sandbox's home. The owner's worker reads and filters them, a program inside
 * writes them, and the daemon only carries the bytes between the two. */
#pragma once

#include "service/model/request.h"

/* What fails becomes a notice. With is_new, the copies replace what the home began with. */
void copies_bring(Sandbox *sandbox, const Request *request, bool is_new, GPtrArray *notices);
