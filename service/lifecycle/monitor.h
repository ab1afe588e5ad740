/* Watches a sandbox while it is up: whether it is idle, and how much it stores. */
#pragma once

#include "service/model/sandbox.h"

/* For a start. After a restart of the daemon, the record's figures carry on, as the clocks and counters do. */
void monitor_reset(Sandbox *sandbox);
void monitor_start(Sandbox *sandbox);
/* Counts the latest change of a file as activity. It may walk every writable folder, so the caller holds no lock. */
void monitor_find_writes(Sandbox *sandbox);
/* Brings the time of the last activity up to date. The caller holds the lock. */
void monitor_sample(Sandbox *sandbox);
