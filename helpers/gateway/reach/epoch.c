#include "helpers/gateway/reach/epoch.h"

#include "helpers/gateway/base/policy.h"

#include <linux/rtnetlink.h>
#include <sys/stat.h>

static bool resolver_files_changed(void) {
    static const char *const paths[] = {"/etc/hosts", "/etc/resolv.conf", "/etc/nsswitch.conf"};
    static struct stat known[G_N_ELEMENTS(paths)];
    bool changed = false;
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
        struct stat st;
        if (stat(paths[i], &st) < 0)
            st = (struct stat){0};
        changed |= st.st_ino != known[i].st_ino || st.st_size != known[i].st_size ||
                   st.st_ctim.tv_sec != known[i].st_ctim.tv_sec || st.st_ctim.tv_nsec != known[i].st_ctim.tv_nsec;
        known[i] = st;
    }
    return changed;
}

static int routes_subscribe(void) {
    struct sockaddr_nl groups = {.nl_family = AF_NETLINK,
                                 .nl_groups =
                                     RTMGRP_IPV4_IFADDR | RTMGRP_IPV4_ROUTE | RTMGRP_IPV6_IFADDR | RTMGRP_IPV6_ROUTE};
    auto_fd int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE);
    if (fd < 0 || bind(fd, (struct sockaddr *)&groups, sizeof groups) < 0)
        return -1;
    /* One message says enough, so the smallest queue will do. */
    setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){1}, sizeof(int));
    return fd_steal(&fd);
}

/* Nothing waits on the socket, so a change doesn't wake the gateway. True if it can't be told. */
static bool routes_changed(void) {
    static int news = -1;
    if (news >= 0 && recv(news, NULL, 0, 0) < 0 && errno == EAGAIN)
        return false;
    fd_close(&news);
    news = routes_subscribe();
    return true;
}

guint64 epoch_now(void) {
    static guint64 host_changes;
    host_changes += resolver_files_changed();
    host_changes += routes_changed();
    return host_changes + policy.changes;
}
