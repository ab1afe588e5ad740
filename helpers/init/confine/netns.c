#include "helpers/init/confine/netns.h"

#include "common/base/dict.h"
#include "common/protocol/network.h"
#include "common/rules/address.h"
#include "common/system/mount.h"
#include "helpers/init/session/daemon.h"

#include <libmnl/libmnl.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_log.h>
#include <linux/rtnetlink.h>
#include <linux/veth.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>

#define BUFFER_SIZE 8192
#define LOOPBACK_INDEX 1
/* A connection sizes its segments by its first route, though the ruleset then turns it to loopback. */
#define INTERFACE_MTU 65535
/* Up to the highest group ID that every kernel takes here. */
#define PING_GROUPS "0 2147483647"

typedef union {
    struct nlmsghdr header;
    char bytes[BUFFER_SIZE];
} Buffer;

static struct nlmsghdr *request_start(Buffer *buffer, guint16 type, guint16 flags) {
    memset(buffer, 0, sizeof *buffer);
    struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
    request->nlmsg_type = type;
    request->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags;
    return request;
}

static bool request_send(int netlink, Buffer *buffer) {
    if (send(netlink, buffer, buffer->header.nlmsg_len, 0) < 0)
        return false;
    ssize_t size = recv(netlink, buffer, sizeof *buffer, 0);
    return size > 0 && mnl_cb_run(buffer, (size_t)size, 0, 0, NULL, NULL) >= 0;
}

static void interface_put(struct nlmsghdr *request, const char *name, unsigned flags, unsigned changed) {
    *(struct ifinfomsg *)mnl_nlmsg_put_extra_header(request, sizeof(struct ifinfomsg)) =
        (struct ifinfomsg){.ifi_flags = flags, .ifi_change = changed};
    mnl_attr_put_strz(request, IFLA_IFNAME, name);
}

/* peer is for a kind that comes in pairs. */
static bool interface_create(int netlink, const char *kind, const char *peer) {
    Buffer buffer;
    struct nlmsghdr *request = request_start(&buffer, RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL);
    interface_put(request, NETWORK_INTERFACE, 0, 0);
    struct nlattr *info = mnl_attr_nest_start(request, IFLA_LINKINFO);
    mnl_attr_put_strz(request, IFLA_INFO_KIND, kind);
    if (peer) {
        struct nlattr *data = mnl_attr_nest_start(request, IFLA_INFO_DATA);
        struct nlattr *other = mnl_attr_nest_start(request, VETH_INFO_PEER);
        interface_put(request, peer, 0, 0);
        mnl_attr_nest_end(request, other);
        mnl_attr_nest_end(request, data);
    }
    mnl_attr_nest_end(request, info);
    return request_send(netlink, &buffer);
}

/* With a link-local address, ARP or multicast, the kernel would send packets of its own, to be reported as blocked. */
static bool interface_raise(int netlink, const char *name) {
    Buffer buffer;
    struct nlmsghdr *request = request_start(&buffer, RTM_SETLINK, 0);
    interface_put(request, name, 0, 0);
    struct nlattr *families = mnl_attr_nest_start(request, IFLA_AF_SPEC);
    struct nlattr *ipv6 = mnl_attr_nest_start(request, AF_INET6);
    mnl_attr_put_u8(request, IFLA_INET6_ADDR_GEN_MODE, IN6_ADDR_GEN_MODE_NONE);
    mnl_attr_nest_end(request, ipv6);
    mnl_attr_nest_end(request, families);
    if (!request_send(netlink, &buffer) && errno != EAFNOSUPPORT)
        return false;
    request = request_start(&buffer, RTM_SETLINK, 0);
    interface_put(request, name, IFF_UP | IFF_NOARP, IFF_UP | IFF_NOARP | IFF_MULTICAST);
    mnl_attr_put_u32(request, IFLA_MTU, INTERFACE_MTU);
    return request_send(netlink, &buffer);
}

/* Programs such as Chromium count a machine as offline unless it has an address on an interface other than loopback.
 * This one leads nowhere: a dummy drops what it is given, and both ends of the pair stay in this namespace. Returns the
 * index of the interface for the sandbox's addresses and routes, which is loopback's on a kernel that has neither kind.
 */
static unsigned interface_add(int netlink) {
    bool made = interface_create(netlink, "dummy", NULL);
    if (!made && interface_create(netlink, "veth", NETWORK_INTERFACE_PEER))
        made = interface_raise(netlink, NETWORK_INTERFACE_PEER);
    if (!made || !interface_raise(netlink, NETWORK_INTERFACE))
        return LOOPBACK_INDEX;
    return if_nametoindex(NETWORK_INTERFACE);
}

static bool route_everything(int netlink, unsigned interface, const char *own) {
    Address address;
    Buffer buffer;
    address_parse(own, &address);
    bool v4 = address_is_ipv4(&address);
    guint8 family = v4 ? AF_INET : AF_INET6;
    size_t size = v4 ? 4 : 16;
    const guint8 *bytes = address.bytes + (v4 ? IPV4_OFFSET : 0);

    struct nlmsghdr *request = request_start(&buffer, RTM_NEWADDR, NLM_F_CREATE);
    *(struct ifaddrmsg *)mnl_nlmsg_put_extra_header(request, sizeof(struct ifaddrmsg)) = (struct ifaddrmsg){
        .ifa_family = family, .ifa_prefixlen = (guint8)(size * 8), .ifa_flags = IFA_F_NODAD, .ifa_index = interface};
    mnl_attr_put(request, IFA_LOCAL, size, bytes);
    if (!request_send(netlink, &buffer))
        return false;

    /* IPv6 turns an ordinary route through loopback into "unreachable". */
    request = request_start(&buffer, RTM_NEWROUTE, NLM_F_CREATE);
    *(struct rtmsg *)mnl_nlmsg_put_extra_header(request, sizeof(struct rtmsg)) =
        (struct rtmsg){.rtm_family = family,
                       .rtm_table = RT_TABLE_MAIN,
                       .rtm_protocol = RTPROT_STATIC,
                       .rtm_scope = RT_SCOPE_LINK,
                       .rtm_type = v4 || interface != LOOPBACK_INDEX ? RTN_UNICAST : RTN_LOCAL};
    mnl_attr_put_u32(request, RTA_OIF, interface);
    mnl_attr_put(request, RTA_PREFSRC, size, bytes);
    return request_send(netlink, &buffer);
}

static bool log_subscribe(int netlink) {
    Buffer buffer;
    struct nlmsghdr *request = request_start(&buffer, NFNL_SUBSYS_ULOG << 8 | NFULNL_MSG_CONFIG, 0);
    *(struct nfgenmsg *)mnl_nlmsg_put_extra_header(request, sizeof(struct nfgenmsg)) =
        (struct nfgenmsg){.version = NFNETLINK_V0, .res_id = htons(NETWORK_LOG_GROUP)};
    struct nfulnl_msg_config_cmd bind = {.command = NFULNL_CFG_CMD_BIND};
    struct nfulnl_msg_config_mode mode = {.copy_range = htonl(64), .copy_mode = NFULNL_COPY_PACKET};
    mnl_attr_put(request, NFULA_CFG_CMD, sizeof bind, &bind);
    mnl_attr_put(request, NFULA_CFG_MODE, sizeof mode, &mode);
    return request_send(netlink, &buffer) && fd_set_nonblocking(netlink);
}

static bool setting_write(int proc, const char *name, const char *value) {
    g_autofree char *path = g_strconcat("sys/net/ipv4/", name, NULL);
    auto_fd int setting = openat(proc, path, O_WRONLY | O_CLOEXEC);
    return setting >= 0 && fd_write_all(setting, value, strlen(value));
}

/* These restrict nothing, so a sandbox can do without. Both hold for IPv6 too. */
static void settings_write(void) {
    /* In a container, the inherited /proc/sys is read-only. */
    auto_fd int proc = mount_new("proc", 0);
    if (proc < 0) {
        g_printerr("ping will not work, and connections will name no program: cannot mount proc: %s\n",
                   strerror(errno));
        return;
    }
    if (!setting_write(proc, "ping_group_range", PING_GROUPS))
        g_printerr("ping will not work: cannot set ping_group_range: %s\n", strerror(errno));
    /* A socket that the gateway accepts then has its client's mark. */
    if (!setting_write(proc, "tcp_fwmark_accept", "1"))
        g_printerr("connections will name no program: cannot set tcp_fwmark_accept: %s\n", strerror(errno));
}

static bool netns_prepare(int log, GError **error) {
    auto_fd int routes = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    if (routes < 0)
        return error_errno(error, "cannot open a netlink socket");
    unsigned interface = interface_add(routes);
    if (!route_everything(routes, interface, NETWORK_OWN_IPV4))
        return error_errno(error, "cannot route IPv4");
    /* Where the kernel has IPv6 switched off, there is nothing to route. */
    if (!route_everything(routes, interface, NETWORK_OWN_IPV6) && errno != EACCES && errno != EOPNOTSUPP &&
        errno != EAFNOSUPPORT)
        return error_errno(error, "cannot route IPv6");
    if (log < 0 || !log_subscribe(log))
        return error_errno(error, "cannot listen for rejected packets (the kernel needs nfnetlink_log)");
    settings_write();
    return true;
}

int netns_setup(GError **error) {
    auto_fd int log = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_NETFILTER);
    return netns_prepare(log, error) ? fd_steal(&log) : -1;
}

static void packet_report(const guint8 *packet, size_t size, guint32 mark) {
    Address address;
    size_t header = 0;
    guint8 protocol = 0;
    if (size >= sizeof(struct iphdr) && packet[0] >> 4 == 4) {
        address = address_from_ipv4(packet + offsetof(struct iphdr, daddr));
        protocol = packet[offsetof(struct iphdr, protocol)];
        header = (size_t)(packet[0] & 0xf) * 4;
    } else if (size >= sizeof(struct ip6_hdr) && packet[0] >> 4 == 6) {
        memcpy(address.bytes, packet + offsetof(struct ip6_hdr, ip6_dst), sizeof address.bytes);
        protocol = packet[offsetof(struct ip6_hdr, ip6_nxt)];
        header = sizeof(struct ip6_hdr);
    } else {
        return;
    }
    bool has_port = (protocol == IPPROTO_TCP || protocol == IPPROTO_UDP) && size >= header + 4;
    guint64 port = has_port ? (guint64)packet[header + 2] << 8 | packet[header + 3] : 0;
    const char *name = protocol == IPPROTO_TCP ? "tcp" : protocol == IPPROTO_UDP ? "udp" : "ip";
    g_autofree char *text = address_format(&address);
    daemon_notify("blocked", dict_new("address", value_text(text), "port", value_number(port), "protocol",
                                      value_text(name), "mark", value_number(mark), NULL));
}

typedef struct {
    const struct nlattr *payload;
    guint32 mark;
} Rejected;

static int attribute_read(const struct nlattr *attribute, void *data) {
    Rejected *rejected = data;
    if (mnl_attr_get_type(attribute) == NFULA_PAYLOAD)
        rejected->payload = attribute;
    else if (mnl_attr_get_type(attribute) == NFULA_MARK && mnl_attr_validate(attribute, MNL_TYPE_U32) == 0)
        rejected->mark = ntohl(mnl_attr_get_u32(attribute));
    return MNL_CB_OK;
}

static int message_read(const struct nlmsghdr *message, void *data) {
    Rejected rejected = {0};
    int result = mnl_attr_parse(message, sizeof(struct nfgenmsg), attribute_read, &rejected);
    if (rejected.payload)
        packet_report(mnl_attr_get_payload(rejected.payload), mnl_attr_get_payload_len(rejected.payload),
                      rejected.mark);
    return result;
}

void netns_report_blocked(int log) {
    Buffer buffer;
    /* The ruleset limits the rate, so this ends. ENOBUFS only says that some were lost. */
    for (ssize_t size; (size = recv(log, &buffer, sizeof buffer, 0)) > 0 || errno == ENOBUFS;)
        if (size > 0)
            mnl_cb_run(&buffer, (size_t)size, 0, 0, message_read, NULL);
}
