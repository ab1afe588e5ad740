/* The record of every program that starts in a sandbox, as the rest of the daemon sees it. docs/programs.md describes
 * it. A function waits only if it says so. */
#pragma once

#include "common/protocol/program-file.h"
#include "service/model/sandbox.h"

/* For a new daemon, once it has loaded the records. */
void programs_init(void);
/* For a daemon that exits. It waits. */
void programs_finish(void);
/* Whether the policy can be enforced behind the default wall. It waits. */
bool programs_check(GError **error);

/* A sandbox starts. What runs in saved memory counts as gone, since a guest reports no more of that. */
void programs_begin(Sandbox *sandbox);
/* One that ran already has been taken over. It waits. */
void programs_adopt(Sandbox *sandbox);
/* Puts the policy in force for a sandbox that runs. No command may be released if this fails. It waits. */
bool programs_enforce(Sandbox *sandbox, GError **error);
/* The same for commands that run already. A failure goes to the audit trail. */
void programs_follow_policy(Sandbox *sandbox);
/* The value of an entry's "audit-programs": a floating "none" under that policy, and otherwise NULL. */
GVariant *programs_unrecorded_mark(void);
/* Writes the journal's entries for all that has happened so far, folded ones too. */
void programs_flush(Sandbox *sandbox);
/* It has stopped. It waits. */
void programs_end(Sandbox *sandbox);

/* The program that made a socket with this mark, or NULL. Use it at once. */
const ProgramStart *programs_find(Sandbox *sandbox, guint32 mark);
/* Both are floating, and NULL for a sandbox that isn't up: the first of the programs that run, and how many do. Only
 * the former reads what the kernel has reported, so call it first. */
GVariant *programs_describe(Sandbox *sandbox);
GVariant *programs_count(const Sandbox *sandbox);
/* A pipe with all of its programs since that time, one JSON object a line; -1 on failure. sandbox is NULL for a removed
 * one, of which there is none. */
int programs_read(Sandbox *sandbox, guint64 since, GError **error);
