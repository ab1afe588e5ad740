/* Turns what a sandbox's gateway and init report into audit entries, and into notes for its running commands. Both
 * handle what the sandbox sends, so nothing that they say is taken on trust. */
#pragma once

#include "service/model/sandbox.h"

typedef struct EgressLog EgressLog;

EgressLog *egress_log_new(Sandbox *sandbox);
/* Writes the entries that were folded. */
void egress_log_flush(EgressLog *log);
void egress_log_close(EgressLog *log);
void egress_record(EgressLog *log, GVariant *report);
void egress_record_loss(EgressLog *log, guint64 count);
/* A name or an address in its one spelling; NULL if it is neither. */
char *egress_host_check(const char *text);
