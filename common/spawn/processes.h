/* The spawner that forks commands, as the program that contains it sees it. That program says where children come
 * from, and gives it its turns in the loop. */
#pragma once

#include "common/spawn/child.h"
#include "common/spawn/spawn.h"

extern const Spawner local_spawner;

typedef struct {
    /* Gives a child of child_fork() for the command with this ID. */
    bool (*provide)(guint64 id, Child *child, GError **error);
    /* Whether a child is still the supplier's, which reaps it. */
    bool (*owns)(pid_t pid);
    /* How long an abandoned command stays unreaped, so that no other process gets its PID. */
    gint64 abandoned_hold;
} ChildSupplier;

void processes_init(const ChildSupplier *child_supplier);
/* For gVisor: see keys.h. */
void processes_signal_terminals(void);
void processes_prepare(void);
/* Reaps commands and orphans. */
void processes_reap(void);
/* Call it after the session has read this turn's output, which decides whether a command's children are silent. */
void processes_dispatch(void);
