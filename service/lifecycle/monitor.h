/* Watches a sandbox while it is up: whether it is idle, and how much it stores. */
#pragma once

#include "service/model/sandbox.h"

/* For a start. After a restart of the daemon, the record's figures carry on, as the clocks and counters do. */
void monitor_reset(Sandbox *sandbox);
void monitor_start(Sandbox *sandbox);
/* Has the monitor look at the state and the settings again. */
void monitor_wake(Sandbox *sandbox);
/* Somebody has just used the sandbox. */
void monitor_touch(Sandbox *sandbox);
/* Init has been given a client, and must be asked until it has none. */
void monitor_count_visit(Sandbox *sandbox);
void monitor_count_traffic(Sandbox *sandbox, guint64 bytes);
/* Counts the latest change of a file as activity. It may walk every writable folder, so the caller holds no lock. */
void monitor_find_writes(Sandbox *sandbox);
/* Brings the time of the last activity up to date. The caller holds the lock. */
void monitor_sample(Sandbox *sandbox);
