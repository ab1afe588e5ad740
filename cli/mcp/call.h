/* A tool's call, in a process of its own: it can block while the server goes on, and killing it ends its command. */
#pragma once

#include "cli/mcp/revision.h"

typedef struct {
    const Tool *tool;
    json_object *id; /* of the request; NULL once that is cancelled */
    Era era;
    pid_t pid;
    int report; /* readable when the call has ended */
} Call;

Call *call_start(const Tool *tool, json_object *id, Era era, GVariant *sandbox, GVariant *arguments, GError **error);
/* What the tool returned, or "error"; either may come with "notes". */
GVariant *call_finish(Call *call);
void call_cancel(Call *call);
void call_free(Call *call);
