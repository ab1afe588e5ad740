#include "helpers/vm-agent/network.h"

#include "common/protocol/vm.h"
#include "helpers/vm-agent/boot.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <net/route.h>
#include <sys/ioctl.h>

#define INTERFACE "eth0"
#define PREFIX_LENGTH6 64

static bool interface_raise(int control, const char *name) {
    struct ifreq request = {.ifr_flags = IFF_UP | IFF_MULTICAST};
    g_strlcpy(request.ifr_name, name, sizeof request.ifr_name);
    return ioctl(control, SIOCSIFFLAGS, &request) == 0;
}

static void address_fill(struct sockaddr *target, const char *text) {
    struct sockaddr_in address = {.sin_family = AF_INET};
    inet_pton(AF_INET, text, &address.sin_addr);
    memcpy(target, &address, sizeof address);
}

static bool address_set(int control, unsigned long what, const char *text) {
    struct ifreq request = {.ifr_name = INTERFACE};
    address_fill(&request.ifr_addr, text);
    return ioctl(control, what, &request) == 0;
}

static bool ipv4_begin(void) {
    auto_fd int control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct rtentry route = {.rt_flags = RTF_UP | RTF_GATEWAY};
    address_fill(&route.rt_dst, "0.0.0.0");
    address_fill(&route.rt_genmask, "0.0.0.0");
    address_fill(&route.rt_gateway, VM_ROUTER);
    return interface_raise(control, "lo") && address_set(control, SIOCSIFADDR, VM_ADDRESS) &&
           address_set(control, SIOCSIFNETMASK, VM_NETMASK) && interface_raise(control, INTERFACE) &&
           ioctl(control, SIOCADDRT, &route) == 0;
}

/* A kernel may lack it. */
static void ipv6_begin(void) {
    auto_fd int control = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    int interface = (int)if_nametoindex(INTERFACE);
    /* struct in6_ifreq, whose header conflicts with the C library's. */
    struct {
        struct in6_addr address;
        guint32 prefix_length;
        int interface;
    } own = {.prefix_length = PREFIX_LENGTH6, .interface = interface};
    struct in6_rtmsg route = {.rtmsg_flags = RTF_UP | RTF_GATEWAY, .rtmsg_metric = 1, .rtmsg_ifindex = interface};
    inet_pton(AF_INET6, VM_ADDRESS6, &own.address);
    inet_pton(AF_INET6, VM_ROUTER6, &route.rtmsg_gateway);
    if (ioctl(control, SIOCSIFADDR, &own) == 0)
        ioctl(control, SIOCADDRT, &route);
}

bool network_begin(const char *hostname, GError **error) {
    /* Nobody else is on the link, so the address can be used at once. */
    setting_write("/proc/sys/net/ipv6/conf/" INTERFACE "/accept_dad", "0");
    setting_write("/proc/sys/net/ipv6/conf/" INTERFACE "/accept_ra", "0");
    setting_write("/proc/sys/net/ipv4/ping_group_range", "0 2147483647");
    if (sethostname(hostname, strlen(hostname)) < 0 || !ipv4_begin())
        return error_errno(error, "cannot set up its network");
    ipv6_begin();
    return true;
}
