/* A sandbox's virtual machine or gVisor, from its boot to its end. All of this runs after init has given up its
 * privileges. Whatever the guest sends is hostile: nonsense ends the machine, and with it the sandbox. */
#pragma once

#include "common/protocol/isolation.h"
#include "common/protocol/wire.h"
#include "common/spawn/child.h"

/* Says that commands will run in one. Keeps what the guest needs of the request to confine. */
void machine_expect(GVariant *confinement, Isolation isolation);
Isolation machine_isolation(void);
bool machine_is_expected(void);
/* Has the child run the launcher, and answers the request once QEMU has started, or has loaded a saved machine. That
 * one stands still until "vm-boot". */
bool machine_launch(const Child *child, Wire *request, GError **error);
/* Answers the request once the guest is ready for commands, or has failed. */
bool machine_handle_boot(Wire *request, Wire *reply, GError **error);
bool machine_has_booted(void);
/* Call it before each command, so that the guest has heard of every change by then. */
void machine_catch_up(void);
/* Has the guest end its commands, write everything out, and power off. */
void machine_shut_down(void);
/* Kills it. cause is NULL if that is no failure. */
void machine_end(const char *cause);
bool machine_has_ended(void);
/* It failed just after its launch. The daemon learns why when it asks for the boot. */
bool machine_owes_explanation(void);

/* The daemon's "vm-hold", "vm-save", "vm-continue" and "vm-leave". */
bool machine_handle_saving(Wire *request, Wire *reply, GError **error);
/* Its other requests whose type starts with "vm-". */
bool machine_handle(Wire *request, Wire *reply, GError **error);

/* Its turns in the loop. The session reads its output between the last two. */
void machine_prepare(void);
void machine_receive(void);
void machine_dispatch(void);
