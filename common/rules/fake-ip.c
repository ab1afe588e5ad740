#include "common/rules/fake-ip.h"

#include "common/rules/resolve.h"

/* Most of these programs use one half of the range, and a real network may have the other. */
#define POOL_BYTES_IPV4 (IPV4_OFFSET + 2)
#define POOL_BYTES_IPV6 8

static bool address_is_suspect(const Address *address) {
    Range range;
    range_parse("198.18.0.0/15", &range);
    return range_contains(&range, address);
}

bool fake_ip_is_suspected(const GArray *answers) {
    for (unsigned i = 0; answers && i < answers->len; i++)
        if (address_is_suspect(&g_array_index(answers, Address, i)))
            return true;
    return false;
}

static bool addresses_share_pool(const Address *answer, const Address *probed) {
    if (!address_is_ipv4(answer))
        return !address_is_ipv4(probed) && memcmp(answer, probed, POOL_BYTES_IPV6) == 0;
    return address_is_suspect(probed) && memcmp(answer, probed, POOL_BYTES_IPV4) == 0 &&
           addresses_share_route(answer, probed);
}

static bool answer_is_fake(const Address *answer, const GArray *probed) {
    for (unsigned i = 0; probed && i < probed->len; i++)
        if (addresses_share_pool(answer, &g_array_index(probed, Address, i)))
            return true;
    return false;
}

bool fake_ip_confirm(GArray *answers, const GArray *probed) {
    if (!fake_ip_is_suspected(answers))
        return false;
    for (unsigned i = 0; i < answers->len; i++)
        if (!answer_is_fake(&g_array_index(answers, Address, i), probed))
            return false;
    for (unsigned i = answers->len; i-- > 0;)
        if (!address_is_ipv4(&g_array_index(answers, Address, i)))
            g_array_remove_index(answers, i);
    return true;
}
