/* A running sandbox's network: its ruleset, its gateway, and what they report. */
#pragma once

#include "common/protocol/wire.h"
#include "common/rules/address.h"
#include "service/model/sandbox.h"

/* Called before a connection to a published port goes in. It may wait. Returns whether a server may yet begin to
 * listen. */
typedef bool (*VisitorHandler)(Sandbox *sandbox);

/* Starts the gateway's sockets, and loads a ruleset for rules, which are as from rules_describe(). */
bool network_prepare(Sandbox *sandbox, GVariant *rules, GError **error);
/* Sets sandbox->network. A prepared one gets the sandbox's own rules; without one, it takes over from an earlier
 * daemon. */
bool network_start(Sandbox *sandbox, VisitorHandler on_visitor, GError **error);
/* What the sandbox calls itself. */
char *network_hostname(const Sandbox *sandbox);
/* The one that it runs with, or would start with. */
Range network_stand_in_range(const Sandbox *sandbox);
/* Whether no gateway has run for it. */
bool network_is_unused(const Sandbox *sandbox);
/* It waits, to account for the last rejected packets. */
void network_stop(Sandbox *sandbox);
/* Waits until the gateway and the ruleset obey the rules as they are now. A gateway that doesn't answer is killed. */
bool network_sync(Sandbox *sandbox, GError **error);
/* The same for the gateway alone, which is started if there are ports to publish or ssh keys to serve. */
bool network_inform(Sandbox *sandbox, GError **error);
/* Provides what its secrets, ssh keys and request rules need. Init must be confined; from then on, those two do too. */
bool network_install_trust(Sandbox *sandbox, GError **error);
/* Tells a guest which ports of its loopback lead to the host. */
void network_forward_host_ports(Sandbox *sandbox);
/* Those that a command needs for its secrets, its ssh keys and the sandbox's certificate authority. */
void network_add_variables(const Sandbox *sandbox, GPtrArray *env);
/* Sinks body, and sends it to the gateway if there is one. */
void network_tell(Sandbox *sandbox, const char *type, GVariant *body);

/* Handles all that the gateway has sent so far. */
void network_drain(Sandbox *sandbox);
/* Also writes the audit entries that were folded. */
void network_flush(Sandbox *sandbox);
/* A packet that the ruleset rejected, as init reports it. */
void network_blocked(Sandbox *sandbox, GVariant *packet);
/* The commands' listening sockets, or those of a connection, with their programs: see Backend. It waits. */
GPtrArray *network_sockets(Sandbox *sandbox, GVariant *connection);
