/* The fixed addresses inside every sandbox's network namespace. */
#pragma once

/* Sources for outgoing packets, so that they get as far as the nftables hook. */
#define NETWORK_OWN_IPV4 "192.0.0.8"
#define NETWORK_OWN_IPV6 "fd73:616e:6462::1"
/* The interface that has them, and its other end if it is one of a pair. Neither leads anywhere. */
#define NETWORK_INTERFACE "sandbox0"
#define NETWORK_INTERFACE_PEER "sandbox1"
/* What the sandbox's host name resolves to. */
#define NETWORK_HOSTNAME_ADDRESS "127.0.1.1"

/* The gateway's ports are privileged ones, so no command can take them. */
#define NETWORK_DNS_ADDRESS "127.0.0.53"
#define NETWORK_RELAY_PORT 991

#define NETWORK_LOG_GROUP 1

/* Where a gateway finds the daemon's socket, in its own mount namespace. */
#define GATEWAY_FOLDER "/run/sandbox-gateway"
