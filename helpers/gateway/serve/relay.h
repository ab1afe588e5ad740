/* Decides each connection from the whole policy. The ruleset only saves it work: a client can also dial this port
 * directly, and a set can be wider than a rule. */
#pragma once

/* Takes over a socket that the ruleset redirects the sandbox's connections to. */
void relay_start(int fd);
