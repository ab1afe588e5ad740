/* Sandboxes that are made from another: forks, and the throwaways that verify a diff or run a template's Setup=. */
#pragma once

#include "service/model/request.h"

/* A running throwaway with the parent's base and diff. *lease keeps it alive. */
Sandbox *sandbox_verifier(Sandbox *parent, const Request *request, int *lease, GError **error);

/* A record for a throwaway with parent's rules and tools, but nothing that it or its owner could have written
 * or passed in. Without workspace, it lacks that too. */
Record *derive_clean_record(const Sandbox *parent, bool workspace);
/* What a fork takes over from the parent's record. */
Record *derive_fork_record(const Sandbox *parent);
/* Whether the caller may make a sandbox with what the parent has. */
bool derive_admit(const Sandbox *parent, const Request *request, GError **error);
/* Stores and starts a throwaway, or removes it. */
bool derive_launch(Sandbox *sandbox, const Caller *caller, int *lease, GError **error);
/* Registers a new sandbox with the record, which it takes. A NULL name stands for PREFIX-ID. */
Sandbox *derive_register(const Sandbox *parent, const char *name, const char *prefix, Record *record);
/* Puts a new sandbox's home and root on the layers of its record's seeds, where it has any. */
void derive_seed_trees(Sandbox *sandbox);
