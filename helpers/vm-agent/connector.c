#include "helpers/vm-agent/connector.h"

#include "common/spawn/loop.h"
#include "helpers/vm-agent/audit.h"

#include <linux/cn_proc.h>
#include <linux/connector.h>
#include <linux/netlink.h>
#include <sys/socket.h>

#define SOCKET_BUFFER (8 << 20)
/* Events gather in the sockets for this long, so that a build doesn't wake us for each. */
#define REST (50 * MSEC)
#define RECORD_PATIENCE (2 * SECONDS)
/* In one turn, so that a fork bomb keeps nothing else from being served. It is more than the socket holds. */
#define READ_LIMIT 32768
#define HEADERS_SIZE (NLMSG_HDRLEN + sizeof(struct cn_msg))

typedef struct {
    struct proc_event told;
    Exec *exec;      /* once its record has come */
    gint64 deadline; /* for that */
} Event;

static int connector = -1;
static int records = -1;
static GQueue queue;
static gint64 rest_until = DEADLINE_NEVER;
/* A record has failed to come, as when the guest's root has turned them off. Nothing waits until there is another. */
static bool records_missing;
/* The connector's socket has overflowed, so a process that we don't know may be a command's. */
static bool forks_missed;

static bool connector_begin(GError **error) {
    struct sockaddr_nl group = {.nl_family = AF_NETLINK, .nl_groups = CN_IDX_PROC};
    guint32 wish = PROC_CN_MCAST_LISTEN;
    struct nlmsghdr header = {HEADERS_SIZE + sizeof wish, NLMSG_DONE};
    struct cn_msg address = {.id = {CN_IDX_PROC, CN_VAL_PROC}, .len = sizeof wish};
    struct iovec parts[] = {{&header, sizeof header}, {&address, sizeof address}, {&wish, sizeof wish}};
    connector = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_CONNECTOR);
    if (connector < 0 || setsockopt(connector, SOL_SOCKET, SO_RCVBUFFORCE, &(int){SOCKET_BUFFER}, sizeof(int)) < 0 ||
        bind(connector, (struct sockaddr *)&group, sizeof group) < 0 ||
        sendmsg(connector, &(struct msghdr){.msg_iov = parts, .msg_iovlen = G_N_ELEMENTS(parts)}, 0) < 0)
        return error_errno(error, "the guest's kernel needs CONFIG_CONNECTOR");
    /* One that has it has answered by now. */
    if (recv(connector, &header, sizeof header, 0) < 0)
        return error_set(error, ERROR_UNSUPPORTED, "the guest's kernel needs CONFIG_PROC_EVENTS");
    records = audit_open(error);
    return records >= 0;
}

static Event *event_add(const struct proc_event *told) {
    Event *event = g_new(Event, 1);
    *event = (Event){.told = *told, .deadline = told->what == PROC_EVENT_EXEC ? deadline_in(RECORD_PATIENCE) : 0};
    g_queue_push_tail(&queue, event);
    return event;
}

static void connector_read(void) {
    guint8 headers[HEADERS_SIZE];
    struct proc_event told = {0};
    struct iovec parts[] = {{headers, sizeof headers}, {&told, sizeof told}};
    for (unsigned i = 0; i < READ_LIMIT; i++) {
        ssize_t size = recvmsg(connector, &(struct msghdr){.msg_iov = parts, .msg_iovlen = G_N_ELEMENTS(parts)}, 0);
        if (size < 0 && errno != ENOBUFS)
            return;
        forks_missed = forks_missed || size < 0;
        if (size < 0)
            programs_note_lost(1);
        else if (told.what == PROC_EVENT_FORK || told.what == PROC_EVENT_EXEC || told.what == PROC_EVENT_EXIT)
            event_add(&told);
    }
}

static Event *exec_find(pid_t pid) {
    for (GList *link = queue.head; link; link = link->next) {
        Event *event = link->data;
        if (event->told.what == PROC_EVENT_EXEC && event->told.event_data.exec.process_tgid == pid && !event->exec)
            return event;
    }
    return NULL;
}

static void record_attach(pid_t pid, Exec *exec) {
    Event *event = exec_find(pid);
    if (!event) {
        connector_read();
        event = exec_find(pid);
    }
    if (!event)
        event = event_add(&(struct proc_event){.what = PROC_EVENT_EXEC, .event_data.exec.process_tgid = pid});
    event->exec = exec;
    records_missing = false;
}

/* False if it must wait. What the kernel starts itself, such as our modprobe, is no program of the sandbox's. */
static bool exec_pass(const Event *event) {
    pid_t pid = event->told.event_data.exec.process_tgid;
    if (!programs_follow(pid) && !(forks_missed && event->exec))
        return true;
    if (event->exec) {
        programs_note_exec(pid, event->exec);
        return true;
    }
    if (!records_missing && !deadline_passed(event->deadline))
        return false;
    records_missing = true;
    programs_note_lost(1);
    return true;
}

static bool event_pass(const Event *event) {
    const struct fork_proc_event *forked = &event->told.event_data.fork;
    const struct exit_proc_event *exited = &event->told.event_data.exit;
    if (event->told.what == PROC_EVENT_EXEC)
        return exec_pass(event);
    if (event->told.what == PROC_EVENT_EXIT)
        programs_note_exit(exited->process_tgid, (int)exited->exit_code);
    else if (forked->child_pid == forked->child_tgid)
        programs_note_fork(forked->parent_tgid, forked->child_tgid);
    else
        programs_note_thread(forked->child_tgid);
    return true;
}

/* Passes on events up to the first exec whose record has yet to come. */
static void queue_pass(void) {
    for (unsigned i = 0; i < READ_LIMIT; i++) {
        pid_t pid = 0;
        Exec *exec = audit_read(records, &pid);
        if (exec)
            record_attach(pid, exec);
        /* With more to read, one that is overdue may still get its record. */
        for (Event *event; (event = g_queue_peek_head(&queue));) {
            if ((exec && event->told.what == PROC_EVENT_EXEC && !event->exec) || !event_pass(event))
                break;
            g_clear_pointer(&event->exec, exec_free);
            g_free(g_queue_pop_head(&queue));
        }
        if (!exec)
            return;
    }
}

static void connector_prepare(void) {
    loop_wake_at(rest_until);
    if (rest_until != DEADLINE_NEVER)
        return;
    loop_want(connector, POLLIN);
    loop_want(records, POLLIN);
}

static void connector_dispatch(void) {
    if (rest_until == DEADLINE_NEVER && (loop_ready(connector) || loop_ready(records)))
        rest_until = deadline_in(REST);
    if (!deadline_passed(rest_until))
        return;
    connector_read();
    queue_pass();
    rest_until = queue.length > 0 ? deadline_in(REST) : DEADLINE_NEVER;
}

/* The wait is for the kernel alone, and nearly always over within a millisecond. */
static void connector_catch_up(void) {
    connector_read();
    gint64 last = deadline_in(RECORD_PATIENCE);
    queue_pass();
    for (const Event *event; (event = g_queue_peek_head(&queue)) && event->deadline <= last;) {
        poll(&(struct pollfd){records, POLLIN}, 1, deadline_timeout(event->deadline));
        queue_pass();
    }
    if (queue.length > 0)
        rest_until = MIN(rest_until, deadline_in(REST));
}

const ProgramSource connector_source = {connector_begin, connector_prepare, connector_dispatch, connector_catch_up};
