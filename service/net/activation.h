/* Socket activation. While a sandbox with services rests, the daemon listens on its published ports. The owner's first
 * connection starts it, and goes on to its gateway with the listening sockets, so that none is lost. The daemon reads
 * nothing from a connection. None of these waits. */
#pragma once

#include "service/model/sandbox.h"

/* Listens, or ceases to, as the sandbox's state and ports ask. start may wait. */
void activation_sync(Sandbox *sandbox, void (*start)(Sandbox *sandbox));
void activation_end(Sandbox *sandbox);
/* 0 unless the daemon holds that port of the sandbox. */
guint16 activation_host_port(const Sandbox *sandbox, guint64 port);

/* For a gateway that has just connected: the first before its policy, and the second after. */
void activation_send_listeners(const Sandbox *sandbox, int gateway);
void activation_hand_over(Sandbox *sandbox, int gateway);
