#include "common/rules/address.h"

#include "common/base/text.h"

#include <arpa/inet.h>

#define V4(a, b, bits)                                                                                                 \
    { {{[10] = 0xff, 0xff, a, b}}, IPV4_BITS + (bits) }

static const Range ipv4_space = V4(0, 0, 0);

/* The first match counts. Documentation ranges are left out: they behave like public ones. */
static const struct {
    Range range;
    AddressClass class;
} special[] = {
    {V4(0, 0, 8), ADDRESS_LOOPBACK}, /* connecting to 0.0.0.0 reaches this machine */
    {V4(127, 0, 8), ADDRESS_LOOPBACK},
    {V4(10, 0, 8), ADDRESS_PRIVATE},
    {V4(100, 64, 10), ADDRESS_PRIVATE},
    {V4(172, 16, 12), ADDRESS_PRIVATE},
    {V4(192, 0, 24), ADDRESS_PRIVATE},
    {V4(192, 168, 16), ADDRESS_PRIVATE},
    {V4(198, 18, 15), ADDRESS_PRIVATE},
    {V4(169, 254, 16), ADDRESS_LINK_LOCAL},
    {V4(224, 0, 3), ADDRESS_RESERVED},
    {{{{0}}, 127}, ADDRESS_LOOPBACK},
    {{{{0x00, 0x64, 0xff, 0x9b, 0x00, 0x01}}, 48}, ADDRESS_PRIVATE}, /* a site's own NAT64 */
    {{{{0}}, 8}, ADDRESS_RESERVED},
    {{{{0xfc}}, 7}, ADDRESS_PRIVATE},
    {{{{0xfe, 0xc0}}, 10}, ADDRESS_PRIVATE},
    {{{{0xfe, 0x80}}, 10}, ADDRESS_LINK_LOCAL},
    {{{{0xff}}, 8}, ADDRESS_RESERVED},
};

static Address address_mask(const Address *address, unsigned bits) {
    Address masked = {0};
    memcpy(masked.bytes, address->bytes, bits / 8);
    if (bits % 8)
        masked.bytes[bits / 8] = address->bytes[bits / 8] & (guint8)(0xff00 >> (bits % 8));
    return masked;
}

bool address_is_ipv4(const Address *address) {
    return memcmp(address->bytes, ipv4_space.base.bytes, IPV4_OFFSET) == 0;
}

Address address_from_ipv4(const void *four_bytes) {
    Address address = ipv4_space.base;
    memcpy(address.bytes + IPV4_OFFSET, four_bytes, 4);
    return address;
}

bool address_parse(const char *text, Address *address) {
    struct in_addr v4;
    if (inet_pton(AF_INET, text, &v4) != 1)
        return inet_pton(AF_INET6, text, address->bytes) == 1;
    *address = address_from_ipv4(&v4);
    return true;
}

bool address_from_socket(const struct sockaddr *from, Address *address, guint16 *port) {
    SocketAddress copy;
    if (from->sa_family == AF_INET) {
        memcpy(&copy, from, sizeof copy.v4);
        *address = address_from_ipv4(&copy.v4.sin_addr);
    } else if (from->sa_family == AF_INET6) {
        memcpy(&copy, from, sizeof copy.v6);
        memcpy(address->bytes, &copy.v6.sin6_addr, sizeof address->bytes);
    } else {
        return false;
    }
    if (port)
        *port = ntohs(copy.v4.sin_port);
    return true;
}

socklen_t address_to_socket(const Address *address, guint16 port, SocketAddress *to) {
    if (address_is_ipv4(address)) {
        to->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
        memcpy(&to->v4.sin_addr, address->bytes + IPV4_OFFSET, 4);
        return sizeof to->v4;
    }
    to->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port)};
    memcpy(&to->v6.sin6_addr, address->bytes, sizeof address->bytes);
    return sizeof to->v6;
}

char *address_format(const Address *address) {
    char text[INET6_ADDRSTRLEN];
    bool v4 = address_is_ipv4(address);
    return g_strdup(inet_ntop(v4 ? AF_INET : AF_INET6, address->bytes + (v4 ? IPV4_OFFSET : 0), text, sizeof text));
}

Address address_unwrap(const Address *address) {
    static const Range nat64 = {{{0x00, 0x64, 0xff, 0x9b}}, 96};
    static const Range six_to_four = {{{0x20, 0x02}}, 16};
    if (range_contains(&nat64, address))
        return address_from_ipv4(address->bytes + IPV4_OFFSET);
    if (range_contains(&six_to_four, address))
        return address_from_ipv4(address->bytes + 2);
    return *address;
}

AddressClass address_classify(const Address *address) {
    return range_classify(&(Range){address_unwrap(address), 128});
}

bool range_parse(const char *text, Range *range) {
    g_auto(GStrv) parts = g_strsplit(text, "/", 2);
    Address address;
    if (!parts[0] || !address_parse(parts[0], &address))
        return false;
    unsigned offset = strchr(parts[0], ':') ? 0 : IPV4_BITS;
    guint64 bits = 128 - offset;
    if (parts[1] && !text_to_number(parts[1], bits, &bits))
        return false;
    range->bits = (unsigned)bits + offset;
    range->base = address_mask(&address, range->bits);
    return true;
}

char *range_format(const Range *range) {
    g_autofree char *base = address_format(&range->base);
    if (range->bits == 128)
        return g_steal_pointer(&base);
    return g_strdup_printf("%s/%u", base, range->bits - (address_is_ipv4(&range->base) ? IPV4_BITS : 0));
}

bool range_contains(const Range *range, const Address *address) {
    Address masked = address_mask(address, range->bits);
    return address_is_ipv4(&range->base) == address_is_ipv4(address) &&
           memcmp(&masked, &range->base, sizeof masked) == 0;
}

AddressClass range_classify(const Range *range) {
    for (size_t i = 0; i < G_N_ELEMENTS(special); i++)
        if (range->bits >= special[i].range.bits && range_contains(&special[i].range, &range->base))
            return special[i].class;
    return ADDRESS_PUBLIC;
}
