#include "helpers/vm-agent/audit.h"

#include "common/protocol/programs.h"

#include <linux/audit.h>
#include <linux/netlink.h>
#include <sys/socket.h>

#define SOCKET_BUFFER (8 << 20)
#define KERNEL_BACKLOG 8192
/* A path takes twice its size in hexadecimal. */
#define RECORD_LIMIT (4 * PROGRAM_PATH_LIMIT)
/* The records of several processors are interleaved. */
#define OPEN_EVENTS 256

typedef struct {
    guint32 field;
    guint32 comparison;
    guint32 value;
} Condition;

typedef struct {
    guint32 list;
    guint32 action;
    Condition conditions[3];
    unsigned calls[2];
} Rule;

static const Rule rules[] = {
    {AUDIT_FILTER_EXCLUDE,
     AUDIT_NEVER,
     {{AUDIT_MSGTYPE, AUDIT_NOT_EQUAL, AUDIT_SYSCALL},
      {AUDIT_MSGTYPE, AUDIT_NOT_EQUAL, AUDIT_EXECVE},
      {AUDIT_MSGTYPE, AUDIT_NOT_EQUAL, AUDIT_CWD}}},
    /* Otherwise each lookup of a file would ask the file server for its capabilities. */
    {AUDIT_FILTER_FS, AUDIT_NEVER, {{AUDIT_FSTYPE, AUDIT_NOT_EQUAL, 0}}},
    /* execve and execveat. */
    {AUDIT_FILTER_EXIT,
     AUDIT_ALWAYS,
     {{AUDIT_ARCH, AUDIT_EQUAL, AUDIT_ARCH_X86_64}, {AUDIT_SUCCESS, AUDIT_EQUAL, 1}},
     {59, 322}},
    {AUDIT_FILTER_EXIT,
     AUDIT_ALWAYS,
     {{AUDIT_ARCH, AUDIT_EQUAL, AUDIT_ARCH_I386}, {AUDIT_SUCCESS, AUDIT_EQUAL, 1}},
     {11, 358}},
};

/* The records of one call share a serial number. They are SYSCALL, one or more EXECVE, and CWD. */
typedef struct {
    guint64 serial;
    pid_t pid;
    Exec *exec;
} Event;

static Event events[OPEN_EVENTS];

/* The kernel has answered by the time that send() returns. Once we are its daemon, records may come first. */
static bool request_send(int socket, guint16 type, const void *body, size_t size) {
    struct nlmsghdr header = {NLMSG_LENGTH(size), type, NLM_F_REQUEST | NLM_F_ACK};
    struct iovec parts[] = {{&header, sizeof header}, {(void *)body, size}};
    struct {
        struct nlmsghdr header;
        struct nlmsgerr outcome;
    } answer = {0};
    if (sendmsg(socket, &(struct msghdr){.msg_iov = parts, .msg_iovlen = G_N_ELEMENTS(parts)}, 0) < 0)
        return false;
    while (answer.header.nlmsg_type != NLMSG_ERROR)
        if (recv(socket, &answer, sizeof answer, 0) < 0)
            return false;
    errno = -answer.outcome.error;
    return answer.outcome.error >= 0;
}

static bool rule_add(int socket, const Rule *rule) {
    struct audit_rule_data data = {.flags = rule->list, .action = rule->action};
    for (size_t i = 0; i < G_N_ELEMENTS(rule->conditions) && rule->conditions[i].comparison; i++) {
        data.fields[i] = rule->conditions[i].field;
        data.fieldflags[i] = rule->conditions[i].comparison;
        data.values[i] = rule->conditions[i].value;
        data.field_count++;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(rule->calls) && rule->calls[i]; i++)
        data.mask[AUDIT_WORD(rule->calls[i])] |= 1U << (rule->calls[i] % 32);
    return request_send(socket, AUDIT_ADD_RULE, &data, sizeof data);
}

static bool kernel_configure(int socket) {
    /* With no time to wait, a full backlog loses records and holds up nobody. */
    struct audit_status status = {.mask = AUDIT_STATUS_ENABLED | AUDIT_STATUS_PID | AUDIT_STATUS_BACKLOG_LIMIT |
                                          AUDIT_STATUS_BACKLOG_WAIT_TIME,
                                  .enabled = 1,
                                  .pid = (guint32)getpid(),
                                  .backlog_limit = KERNEL_BACKLOG};
    for (size_t i = 0; i < G_N_ELEMENTS(rules); i++)
        if (!rule_add(socket, &rules[i]))
            return false;
    return request_send(socket, AUDIT_SET, &status, sizeof status);
}

int audit_open(GError **error) {
    auto_fd int records = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_AUDIT);
    if (records >= 0 && setsockopt(records, SOL_SOCKET, SO_RCVBUFFORCE, &(int){SOCKET_BUFFER}, sizeof(int)) == 0 &&
        kernel_configure(records))
        return fd_steal(&records);
    error_format_errno(error, "the guest's kernel needs CONFIG_AUDITSYSCALL");
    return -1;
}

/* Text is in quotes, or in hexadecimal if it has a space, a quote or an odd byte. It is decoded in place. */
static Bytes text_decode(char *value) {
    size_t size = 0;
    if (*value == '"')
        return (Bytes){(guint8 *)value + 1, strcspn(value + 1, "\"")};
    for (const char *at = value; g_ascii_isxdigit(at[0]) && g_ascii_isxdigit(at[1]); at += 2)
        value[size++] = (char)(g_ascii_xdigit_value(at[0]) << 4 | g_ascii_xdigit_value(at[1]));
    return (Bytes){(guint8 *)value, size};
}

static void path_take(char **path, char *value) {
    Bytes text = text_decode(value);
    g_free(*path);
    *path = g_strndup((const char *)text.at, text.left);
}

/* The keys are argc, and a0, a1 and so on. A long one has a1_len, and then the pieces a1[0], a1[1] and so on. */
static void argument_take(Exec *exec, const char *key, char *value) {
    const char *suffix = key + 1 + strspn(key + 1, "0123456789");
    if (exec->cut || (*suffix != '\0' && *suffix != '['))
        return;
    if (*suffix == '[' && !str_equal(suffix, "[0]") && exec->arguments->len > 0)
        g_byte_array_set_size(exec->arguments, exec->arguments->len - 1);
    exec_add_argument(exec, text_decode(value));
}

static void fields_take(Event *event, guint16 type, char *fields) {
    for (char *value; (value = strsep(&fields, " "));) {
        const char *key = strsep(&value, "=");
        if (!value)
            continue;
        if (type == AUDIT_EXECVE && *key == 'a')
            argument_take(event->exec, key, value);
        else if (strcmp(key, "pid") == 0)
            event->pid = (pid_t)g_ascii_strtoll(value, NULL, 10);
        else if (strcmp(key, "exe") == 0)
            path_take(&event->exec->program, value);
        else if (strcmp(key, "cwd") == 0)
            path_take(&event->exec->cwd, value);
    }
}

/* A record is "audit(TIME:SERIAL): KEY=VALUE ...". Returns its event, if that is now complete. */
static Event *record_take(guint16 type, char *text) {
    char *fields = strchr(text, ':');
    if (!fields || (type != AUDIT_SYSCALL && type != AUDIT_EXECVE && type != AUDIT_CWD))
        return NULL;
    guint64 serial = g_ascii_strtoull(fields + 1, &fields, 10);
    Event *event = &events[serial % OPEN_EVENTS];
    if (type == AUDIT_SYSCALL) {
        g_clear_pointer(&event->exec, exec_free);
        *event = (Event){.serial = serial, .exec = exec_new()};
    }
    if (!event->exec || event->serial != serial)
        return NULL;
    fields_take(event, type, fields);
    /* The guest's root may add rules for other calls. */
    return type == AUDIT_CWD && event->exec->arguments->len > 0 ? event : NULL;
}

Exec *audit_read(int socket, pid_t *pid) {
    static struct {
        struct nlmsghdr header;
        char text[RECORD_LIMIT];
    } record;
    for (ssize_t size; (size = recv(socket, &record, sizeof record - 1, 0)) >= 0 || errno == ENOBUFS;) {
        if (size < (ssize_t)sizeof record.header)
            continue;
        record.text[(size_t)size - sizeof record.header] = '\0';
        Event *event = record_take(record.header.nlmsg_type, record.text);
        if (!event)
            continue;
        *pid = event->pid;
        return g_steal_pointer(&event->exec);
    }
    return NULL;
}
