#include "helpers/vm-agent/connections.h"

#include "common/base/text.h"
#include "common/protocol/vm.h"
#include "common/rules/address.h"
#include "helpers/vm-agent/groups.h"

#include <sys/pidfd.h>

static bool address_is_own(const SocketAddress *socket) {
    Address address;
    Address own;
    guint16 port = 0;
    if (!address_from_socket(&socket->any, &address, &port))
        return false;
    for (const char *const *text = STRV(VM_ADDRESS, VM_ADDRESS6); *text; text++)
        if (address_parse(*text, &own) && memcmp(&address, &own, sizeof own) == 0)
            return true;
    return false;
}

/* Connecting a datagram socket sends nothing, and shows from which address the way there starts. */
static bool connection_leaves(int connection) {
    SocketAddress peer = {0};
    SocketAddress source = {0};
    socklen_t size = sizeof peer;
    int protocol = 0;
    getsockopt(connection, SOL_SOCKET, SO_PROTOCOL, &protocol, &(socklen_t){sizeof protocol});
    if (protocol != IPPROTO_TCP || getpeername(connection, &peer.any, &size) < 0 || address_is_own(&peer))
        return false;
    auto_fd int probe = socket(peer.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (connect(probe, &peer.any, size) < 0 || getsockname(probe, &source.any, &(socklen_t){sizeof source}) < 0)
        return false;
    return address_is_own(&source);
}

static void process_reset(pid_t pid) {
    g_autofree char *folder = g_strdup_printf("/proc/%d/fd", pid);
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
    auto_fd int process = pidfd_open(pid, 0);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *link = g_build_filename(folder, name, NULL);
        g_autofree char *target = g_file_read_link(link, NULL);
        guint64 number = 0;
        if (!target || !g_str_has_prefix(target, "socket:") || !text_to_number(name, G_MAXINT, &number))
            continue;
        auto_fd int socket = pidfd_getfd(process, (int)number, 0);
        /* Its owner then gets ECONNRESET. */
        if (connection_leaves(socket))
            (void)connect(socket, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr));
    }
}

void connections_reset(void) {
    g_autoptr(GArray) processes = group_members(TOP_GROUP);
    for (unsigned i = 0; i < processes->len; i++)
        process_reset(g_array_index(processes, pid_t, i));
}
