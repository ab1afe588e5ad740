/* IP addresses and ranges, and which of them are special. */
#pragma once

#include "common/base/util.h"

#include <netinet/in.h>

/* IPv4 is held in its mapped form, ::ffff:a.b.c.d, so that both spellings are one address. */
typedef struct {
    guint8 bytes[16];
} Address;

typedef struct {
    Address base;
    unsigned bits; /* out of 128, for IPv4 too */
} Range;

#define IPV4_OFFSET 12
#define IPV4_BITS 96

typedef enum {
    ADDRESS_PUBLIC,
    ADDRESS_PRIVATE,    /* a company or home network */
    ADDRESS_LOOPBACK,   /* this machine */
    ADDRESS_LINK_LOCAL, /* where cloud metadata services live */
    ADDRESS_RESERVED,   /* multicast and the like */
} AddressClass;

typedef union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} SocketAddress;

bool address_parse(const char *text, Address *address);
Address address_from_ipv4(const void *four_bytes);
bool address_from_socket(const struct sockaddr *from, Address *address, guint16 *port);
socklen_t address_to_socket(const Address *address, guint16 port, SocketAddress *to);
bool address_is_ipv4(const Address *address);
char *address_format(const Address *address);
/* The IPv4 address that a NAT64 or 6to4 address leads to; any other address is returned as it is. */
Address address_unwrap(const Address *address);
AddressClass address_classify(const Address *address);

/* An address, or address/bits. */
bool range_parse(const char *text, Range *range);
char *range_format(const Range *range);
/* An IPv6 range never contains an IPv4 address. */
bool range_contains(const Range *range, const Address *address);
/* The class that every address of the range has; public if they differ. */
AddressClass range_classify(const Range *range);
