/* Makes system calls for real, and prints each one's errno, or 0, as JSON. */
#include <errno.h>
#include <linux/netlink.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* None on a 32-bit machine. */
#define HIGH_BITS ((unsigned long)(1ULL << 32))

static void report(const char *name, long result) {
    static const char *separator = "{";
    printf("%s\"%s\": %d", separator, name, result < 0 ? errno : 0);
    separator = ", ";
}

int main(void) {
    char zeros[256] = {0};
    int pair[2];
    struct rlimit limit;
    report("unix", socket(AF_UNIX, SOCK_STREAM, 0));
    report("pair", socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
    report("inet", socket(AF_INET, SOCK_DGRAM, 0));
    report("inet6", socket(AF_INET6, SOCK_STREAM, 0));
    report("netlink_route", socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE));
    report("prlimit_self", prlimit(getpid(), RLIMIT_NOFILE, NULL, &limit));

    report("netlink_uevent", socket(AF_NETLINK, SOCK_RAW, NETLINK_KOBJECT_UEVENT));
    report("vsock", socket(AF_VSOCK, SOCK_STREAM, 0));
    report("packet", socket(AF_PACKET, SOCK_RAW, 0));
    report("keyctl", syscall(SYS_keyctl, 0, -3, 0));
    report("io_uring", syscall(SYS_io_uring_setup, 1, zeros));
    report("bpf", syscall(SYS_bpf, -1, NULL, 0));
    report("perf", syscall(SYS_perf_event_open, NULL, 0, -1, -1, 0));
    report("clone3", syscall(SYS_clone3, NULL, 0));
    report("setns", setns(-1, 0));
    report("tiocsti_high_bits", syscall(SYS_ioctl, pair[0], HIGH_BITS | TIOCSTI, "x"));
    report("prlimit_init_high_bits", syscall(SYS_prlimit64, HIGH_BITS | 1, RLIMIT_NOFILE, NULL, &limit));
    long child = syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, NULL, NULL, NULL, NULL);
    if (child == 0)
        _exit(0);
    report("clone_user", child);
    report("unshare_user", unshare(CLONE_NEWUSER));
    puts("}");
    return 0;
}
