#include "helpers/vm-agent/seccheck.h"

#include "common/protocol/gvisor.h"
#include "common/protocol/programs.h"
#include "common/protocol/wire.h"
#include "common/spawn/loop.h"

/* The rest of a message is dropped. The environment comes after all that we use. */
#define MESSAGE_LIMIT (4 * PROGRAM_ARGUMENTS_LIMIT)
/* In one turn. It is more than the socket holds. */
#define READ_LIMIT 1024
#define SCRIPT_LINE_LIMIT 256

/* These and the numbers of the fields are those of gVisor's pkg/sentry/seccheck/points. */
enum {
    MESSAGE_CLONE = 2,
    MESSAGE_EXECVE = 3,
    MESSAGE_EXIT = 5,
    MESSAGE_SYSCALL = 6
};
enum {
    FIELD_CONTEXT = 1,
    CONTEXT_PROCESS = 4,
    CONTEXT_CWD = 8,
    CLONE_PROCESS = 4,
    EXECVE_PATH = 2,
    EXECVE_ARGUMENT = 3,
    EXIT_STATUS = 2,
    SYSCALL_OUTCOME = 2,
    OUTCOME_ERRNO = 2,
};
enum {
    ENCODING_VARINT = 0,
    ENCODING_BYTES = 2
};

typedef struct {
    guint16 size;
    guint16 type;
    guint32 dropped; /* messages, so far */
} Header;

typedef struct {
    guint64 number;
    guint64 value;
    Bytes bytes;
} Field;

static int points = -1;
static guint32 dropped;
/* The execve points for which the end of the call has yet to come. */
static guint64 open_calls;

static bool varint_take(Bytes *from, guint64 *value) {
    guint64 byte = 0x80;
    *value = 0;
    for (unsigned shift = 0; byte & 0x80; shift += 7) {
        if (shift >= 64 || !bytes_take_number(from, 1, &byte))
            return false;
        *value |= (byte & 0x7f) << shift;
    }
    return true;
}

/* The last may be cut short. These messages have no field of another encoding. */
static bool field_take(Bytes *from, Field *field) {
    guint64 key = 0;
    *field = (Field){0};
    if (!varint_take(from, &key) || !varint_take(from, &field->value))
        return false;
    field->number = key >> 3;
    if ((key & 7) == ENCODING_BYTES)
        return bytes_take(from, MIN(field->value, from->left), &field->bytes);
    return (key & 7) == ENCODING_VARINT;
}

/* One that is 0 or empty isn't sent. */
static Field field_find(Bytes message, guint64 number) {
    for (Field field; field_take(&message, &field);)
        if (field.number == number)
            return field;
    return (Field){0};
}

static char *field_text(Bytes message, guint64 number) {
    Bytes text = field_find(message, number).bytes;
    return g_strndup(text.at ? (const char *)text.at : "", text.left);
}

static void word_add(Exec *exec, const char *word) {
    exec_add_argument(exec, (Bytes){(const guint8 *)word, strlen(word)});
}

/* gVisor names a script, where Linux names its interpreter and puts that first among the arguments. True if this was
 * one, and then the arguments so far stand for the first. */
static bool script_resolve(Exec *exec) {
    char line[SCRIPT_LINE_LIMIT] = "";
    auto_fd int file = open(exec->program, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (pread(file, line, sizeof line - 1, 0) < 0 || !g_str_has_prefix(line, "#!"))
        return false;
    char *option = g_strstrip(g_strdelimit(line + 2, "\n", '\0'));
    const char *interpreter = strsep(&option, " \t");
    word_add(exec, interpreter);
    if (option)
        word_add(exec, g_strchug(option));
    word_add(exec, exec->program);
    g_autofree char *path = g_canonicalize_filename(interpreter, *exec->cwd == '/' ? exec->cwd : "/");
    g_autofree char *real = realpath(path, NULL);
    string_set(&exec->program, real ? real : path);
    return true;
}

static void execve_take(pid_t pid, Bytes context, Bytes message) {
    g_autoptr(Exec) exec = exec_new();
    exec->cwd = field_text(context, CONTEXT_CWD);
    exec->program = field_text(message, EXECVE_PATH);
    bool skip = script_resolve(exec);
    for (Field field; !exec->cut && field_take(&message, &field);) {
        if (field.number != EXECVE_ARGUMENT)
            continue;
        if (!skip)
            exec_add_argument(exec, field.bytes);
        skip = false;
    }
    programs_note_exec(pid, exec);
    open_calls++;
}

/* gVisor skips a point whose text isn't UTF-8, and doesn't count it as dropped. The call's end has no text. */
static void call_end_take(Bytes message, bool counted) {
    if (field_find(field_find(message, SYSCALL_OUTCOME).bytes, OUTCOME_ERRNO).value != 0)
        return;
    if (open_calls > 0)
        open_calls--;
    else if (!counted)
        programs_note_lost(1);
}

static void message_take(const Header *header, Bytes message) {
    Bytes context = field_find(message, FIELD_CONTEXT).bytes;
    pid_t pid = (pid_t)field_find(context, CONTEXT_PROCESS).value;
    bool any_dropped = header->dropped > dropped;
    if (any_dropped) {
        programs_note_lost(header->dropped - dropped);
        dropped = header->dropped;
    }
    if (header->type == MESSAGE_CLONE) {
        pid_t child = (pid_t)field_find(message, CLONE_PROCESS).value;
        if (child == pid)
            programs_note_thread(pid);
        else
            programs_note_fork(pid, child);
    } else if (header->type == MESSAGE_EXECVE) {
        execve_take(pid, context, message);
    } else if (header->type == MESSAGE_SYSCALL) {
        call_end_take(message, any_dropped);
    } else if (header->type == MESSAGE_EXIT) {
        programs_note_exit(pid, (int)field_find(message, EXIT_STATUS).value);
    }
}

static void points_read(void) {
    static guint8 buffer[MESSAGE_LIMIT];
    for (unsigned i = 0; i < READ_LIMIT; i++) {
        Header header = {0};
        ssize_t size = read(points, buffer, sizeof buffer);
        if (size == 0)
            fd_close(&points);
        if (size <= 0)
            return;
        /* The first is a greeting, which is shorter. */
        if ((size_t)size < sizeof header)
            continue;
        memcpy(&header, buffer, sizeof header);
        if (header.size <= size)
            message_take(&header, (Bytes){buffer + header.size, (size_t)size - header.size});
    }
}

/* The launcher has sent it before gVisor's kernel started. */
static bool seccheck_begin(GError **error) {
    auto_fd int launcher = GVISOR_POINTS_FD;
    g_autoptr(Wire) message = fd_set_nonblocking(launcher) ? wire_receive(launcher) : NULL;
    points = message ? wire_take_fd(message, "points") : -1;
    if (points < 0 || !fd_set_nonblocking(points))
        return error_errno(error, "runsc sends no trace points");
    return true;
}

static void seccheck_prepare(void) {
    loop_want(points, POLLIN);
}

static void seccheck_dispatch(void) {
    if (loop_ready(points))
        points_read();
}

const ProgramSource seccheck_source = {seccheck_begin, seccheck_prepare, seccheck_dispatch, points_read};
