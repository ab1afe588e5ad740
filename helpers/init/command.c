#include "helpers/init/command.h"

#include "helpers/init/child.h"
#include "helpers/init/client.h"
#include "helpers/init/daemon.h"
#include "helpers/init/loop.h"
#include "helpers/init/spare.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <termios.h>

#define OUTPUT_SIZE ((size_t)1024 * 1024)
/* For a command whose one client reads everything, so that nothing needs keeping. */
#define RELAY_SIZE ((size_t)128 * 1024)
#define REDRAW_DELAY (100 * MSEC)
#define KILL_GRACE (2 * SECONDS)
#define SETTLE_PATIENCE (3 * SECONDS)

/* The command's own ends. */
typedef struct {
    int streams[3];
    int terminal; /* which of them is the controlling terminal; -1 for none */
} ChildFds;

static GQueue commands;
static guint64 last_id;
static gint64 last_output;
/* For every process, whether or not it holds a stream. */
static Linger last_exit;

static void command_free(Command *command) {
    g_queue_remove(&commands, command);
    g_ptr_array_unref(command->clients);
    g_variant_unref(command->about);
    fd_close(&command->gate);
    fd_close(&command->terminal);
    output_clear(&command->output[0]);
    output_clear(&command->output[1]);
    g_free(command->notes);
    g_free(command);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Command, command_free)

Command *command_find(guint64 id) {
    for (GList *link = commands.head; link; link = link->next)
        if (((Command *)link->data)->id == id)
            return link->data;
    return NULL;
}

static void size_apply(const Command *command) {
    struct winsize size = command->size;
    size.ws_col -= command->redraw_at != DEADLINE_NEVER && size.ws_col > 1;
    ioctl(command->terminal, TIOCSWINSZ, &size);
}

void command_resize(Command *command, guint64 rows, guint64 columns) {
    command->size =
        (struct winsize){.ws_row = (guint16)MIN(rows, G_MAXUINT16), .ws_col = (guint16)MIN(columns, G_MAXUINT16)};
    size_apply(command);
}

void command_redraw(Command *command) {
    command->redraw_at = deadline_in(REDRAW_DELAY);
    size_apply(command);
}

static int terminal_open(Command *command, GVariant *request) {
    struct termios settings;
    command->terminal = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK);
    if (command->terminal < 0 || unlockpt(command->terminal) < 0 || tcgetattr(command->terminal, &settings) < 0)
        return -1;
    settings.c_iflag |= IUTF8;
    tcsetattr(command->terminal, TCSANOW, &settings);
    command_resize(command, dict_number(request, "rows"), dict_number(request, "columns"));
    return ioctl(command->terminal, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
}

/* Only fresh pipes and the sandbox's own terminal reach a command. A descriptor of the caller's could be reopened
 * with more rights through /proc/self/fd. */
static bool streams_open(Command *command, GVariant *request, ChildFds *child, int *input) {
    g_auto(GStrv) on_terminal = dict_strings(request, "terminal");
    auto_fd int slave = on_terminal[0] ? terminal_open(command, request) : -1;
    if (on_terminal[0] && slave < 0)
        return false;
    for (int i = 0; i < 3; i++) {
        int ends[2];
        if (g_strv_contains((const char *const *)on_terminal, STREAM_NAMES[i])) {
            child->streams[i] = fcntl(slave, F_DUPFD_CLOEXEC, 3);
            child->terminal = i;
            command->interactive = command->interactive || i == STDIN_FILENO;
            if (i == STDOUT_FILENO)
                command->output[0].fd = fcntl(command->terminal, F_DUPFD_CLOEXEC, 3);
            if (child->streams[i] < 0 || (i == STDOUT_FILENO && command->output[0].fd < 0))
                return false;
        } else if (pipe2(ends, O_CLOEXEC) < 0) {
            return false;
        } else if (i == STDIN_FILENO) {
            child->streams[i] = ends[0];
            *input = ends[1];
        } else {
            child->streams[i] = ends[1];
            command->output[i - 1].fd = ends[0];
            fd_set_nonblocking(ends[0]);
        }
    }
    return true;
}

static void child_fds_clear(ChildFds *fds) {
    for (int i = 0; i < 3; i++)
        fd_close(&fds->streams[i]);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ChildFds, child_fds_clear)

static Command *command_new(GVariant *request) {
    Command *command = g_new(Command, 1);
    *command = (Command){
        .id = dict_number(request, "id"),
        .about = dict_child(request, "about"),
        .gate = -1,
        .terminal = -1,
        .output = {{.fd = -1}, {.fd = -1}},
        .clients = g_ptr_array_new_with_free_func((GDestroyNotify)client_free),
        .held_until = DEADLINE_NEVER,
        .timeout_at =
            dict_has(request, "timeout") ? deadline_in((gint64)dict_number(request, "timeout")) : DEADLINE_NEVER,
        .detached = dict_flag(request, "detach"),
        .persistent = dict_flag(request, "detach") || dict_flag(request, "persist"),
        .redraw_at = DEADLINE_NEVER,
        .kill_at = DEADLINE_NEVER,
        .settle_at = DEADLINE_NEVER,
        .wait_status = -1,
    };
    return command;
}

bool command_start(Wire *request, Wire *reply, GError **error) {
    if (commands.length >= COMMANDS_LIMIT)
        return error_set(error, ERROR_LIMIT, "a sandbox can run at most %d commands at once", COMMANDS_LIMIT);
    g_autoptr(Command) command = command_new(request->body);
    g_auto(ChildFds) ends = {{-1, -1, -1}, -1};
    auto_fd int report = wire_take_fd(request, "report");
    auto_fd int input = -1;
    size_t size = command->persistent ? OUTPUT_SIZE : RELAY_SIZE;
    if (!output_init(&command->output[0], size) || !output_init(&command->output[1], size) ||
        !streams_open(command, request->body, &ends, &input))
        return error_errno(error, "cannot open the command's streams");
    command->output[0].modes = command->terminal >= 0 ? &command->modes : NULL;
    if (!command->detached && !client_add_first(command, &input, reply, error))
        return false;

    Child child;
    bool spare = spare_take(command->id, &child);
    if (!spare && !child_fork(report, &child, error))
        return false;
    command->pid = command->group = child.pid;
    command->gate = child.gate;
    if (!child_assign(&child, request->body, ends.streams, ends.terminal))
        kill(child.pid, SIGKILL);
    g_autoptr(GVariant) streams = reply->body;
    reply->body = g_variant_ref_sink(dict_with(streams, "spare", value_flag(spare), NULL));
    last_id = MAX(last_id, command->id);
    g_queue_push_tail(&commands, g_steal_pointer(&command));
    return true;
}

void command_release(Command *command, bool run) {
    command->held_until = 0;
    command->released = run;
    if (run) {
        child_release(command->gate);
        return;
    }
    command->acknowledged = true;
    if (command->pid > 0)
        kill(command->pid, SIGKILL);
}

void command_acknowledge(Command *command, const char *notes) {
    command->acknowledged = true;
    g_free(command->notes);
    command->notes = g_strdup(notes);
}

void command_signal(Command *command, int signal) {
    if (command->pid > 0 && kill(-command->group, signal) < 0)
        kill(command->group, signal);
}

void command_end(Command *command, const char *reason) {
    if (command->pid == 0 || command->reason)
        return;
    command->reason = reason;
    command->kill_at = deadline_in(KILL_GRACE);
    command_signal(command, SIGTERM);
    if (command->interactive)
        command_signal(command, SIGHUP);
    command_signal(command, SIGCONT);
}

int command_status(const Command *command) {
    if (str_equal(command->reason, "timeout"))
        return STATUS_TIMEOUT;
    return WIFEXITED(command->wait_status) ? WEXITSTATUS(command->wait_status)
                                           : STATUS_SIGNAL + WTERMSIG(command->wait_status);
}

const char *command_reason(const Command *command) {
    return command->reason ? command->reason : WIFEXITED(command->wait_status) ? "exited" : "signal";
}

bool command_is_settled(const Command *command) {
    return command->pid == 0 && output_is_complete(&command->output[0]) && output_is_complete(&command->output[1]) &&
           (command->acknowledged || !daemon_is_connected() || deadline_passed(command->settle_at));
}

GVariant *commands_describe(void) {
    g_autoptr(GPtrArray) list = dicts_new();
    for (GList *link = commands.head; link; link = link->next) {
        Command *command = link->data;
        if (command->released && !command->acknowledged)
            dicts_add(list, command->about);
    }
    return dicts_pack(list);
}

void commands_tell(const char *line) {
    for (GList *link = commands.head; link; link = link->next)
        clients_tell(link->data, line);
}

guint64 commands_last_id(void) {
    return last_id;
}

unsigned commands_count_clients(void) {
    unsigned count = 0;
    for (GList *link = commands.head; link; link = link->next)
        count += ((Command *)link->data)->clients->len;
    return count;
}

gint64 commands_last_output(void) {
    return last_output;
}

bool commands_are_lingering(void) {
    return !linger_is_over(&last_exit);
}

void commands_forget_daemon(void) {
    for (GList *link = commands.head; link; link = link->next) {
        Command *command = link->data;
        command->reported = false;
        if (command->held_until == DEADLINE_NEVER) {
            command_release(command, false);
            command->held_until = deadline_in(ORPHAN_HOLD);
        }
    }
}

static void news_read(Command *command) {
    ChildNews news;
    ssize_t size = 0;
    while (command->gate >= 0 && (size = recv(command->gate, &news, sizeof news, MSG_DONTWAIT)) == sizeof news) {
        if (news.kind == NEWS_STARTED && news.value > 1)
            command->group = news.value;
        else if (news.kind == NEWS_ENDED)
            command->wait_status = news.value;
        else if (news.kind == NEWS_STOPPED)
            clients_tell(command, "stopped\n");
    }
    if (size >= 0 || errno != EAGAIN)
        fd_close(&command->gate);
}

static void command_exited(Command *command, int status) {
    news_read(command);
    if (command->wait_status < 0)
        command->wait_status = status;
    command->linger = linger_begin(command->pid);
    last_exit = linger_begin(0);
    command->pid = 0;
    command->unattended = command->persistent && !clients_have_driver(command);
    command->timeout_at = command->kill_at = DEADLINE_NEVER;
}

static bool command_is_lingering(const Command *command) {
    return command->pid == 0 && !output_is_sealed(&command->output[0]);
}

/* Its children get a moment to finish their output, unless it was ended by force. */
static void command_seal_when_due(Command *command) {
    bool has_writer = output_has_writer(&command->output[0]) || output_has_writer(&command->output[1]);
    if (has_writer && !command->reason && !linger_is_over(&command->linger))
        return;
    if (has_writer && linger_was_cut(&command->linger))
        clients_tell(command, "unfinished\n");
    command->settle_at = deadline_in(SETTLE_PATIENCE);
    output_seal(&command->output[0]);
    output_seal(&command->output[1]);
}

static void command_reap(Command *command) {
    int status = 0;
    if (command->pid > 0 && deadline_passed(command->held_until) && waitpid(command->pid, &status, WNOHANG) > 0)
        command_exited(command, status);
}

static bool pid_is_command(pid_t pid) {
    for (GList *link = commands.head; link; link = link->next)
        if (((Command *)link->data)->pid == pid)
            return true;
    return false;
}

void commands_reap(void) {
    for (GList *link = commands.head; link; link = link->next)
        command_reap(link->data);
    /* Orphans are ours to reap too. Those queued behind a command that is still held wait for its release. */
    for (;;) {
        siginfo_t dead = {0};
        if (waitid(P_ALL, 0, &dead, WEXITED | WNOHANG | WNOWAIT | __WALL) < 0 || dead.si_pid == 0 ||
            pid_is_command(dead.si_pid) || spare_is(dead.si_pid) || waitpid(dead.si_pid, NULL, WNOHANG | __WALL) <= 0)
            return;
    }
}

void commands_prepare(void) {
    for (GList *link = commands.head; link; link = link->next) {
        Command *command = link->data;
        loop_want(command->gate, POLLIN);
        loop_wake_at(MIN(command->redraw_at, MIN(command->timeout_at, command->kill_at)));
        if (!deadline_passed(command->held_until))
            loop_wake_at(command->held_until);
        if (!deadline_passed(command->settle_at))
            loop_wake_at(command->settle_at);
        if (command_is_lingering(command))
            loop_wake_at(linger_deadline(&command->linger));
        for (int i = 0; i < 2; i++) {
            Output *output = &command->output[i];
            if (output_room(output, clients_position(command, i)) == 0)
                continue;
            loop_want(output->fd, POLLIN);
            if (output_is_sealed(output) && !output_is_complete(output))
                loop_wake_at(0);
        }
        clients_prepare(command);
    }
}

/* Output that nobody has seen goes along, for the daemon to store. */
static bool exit_report(const Command *command) {
    const Output *out = &command->output[0];
    const Output *err = &command->output[1];
    bool keep = command->detached || command->unattended;
    if (keep && !(output_is_complete(out) && output_is_complete(err)))
        return false;
    return daemon_notify(
        "exit", dict_new("id", value_number(command->id), "status", value_number((guint64)command_status(command)),
                         "reason", value_text(command_reason(command)), "stdout", keep ? output_copy(out) : NULL,
                         "stdout-cut", value_number(output_start(out)), "stderr", keep ? output_copy(err) : NULL,
                         "stderr-cut", value_number(output_start(err)), NULL));
}

static void command_read(Command *command) {
    guint64 size = 0;
    bool blocked = false;
    for (int i = 0; i < 2; i++) {
        Output *output = &command->output[i];
        guint64 before = output->end;
        guint64 keep = clients_position(command, i);
        blocked = blocked || output_room(output, keep) == 0;
        if (loop_ready(output->fd) || command->pid == 0)
            output_fill(output, keep);
        size += output->end - before;
    }
    if (size > 0)
        last_output = g_get_monotonic_time();
    if (command_is_lingering(command))
        linger_count(&command->linger, size, blocked);
}

static void command_dispatch(Command *command) {
    command_read(command);
    if (command_is_lingering(command))
        command_seal_when_due(command);
    if (loop_ready(command->gate))
        news_read(command);
    if (deadline_passed(command->timeout_at)) {
        command->timeout_at = DEADLINE_NEVER;
        command_end(command, "timeout");
    }
    if (deadline_passed(command->kill_at)) {
        command->kill_at = DEADLINE_NEVER;
        command_signal(command, SIGKILL);
        kill(command->pid, SIGKILL);
    }
    if (deadline_passed(command->redraw_at)) {
        command->redraw_at = DEADLINE_NEVER;
        size_apply(command);
    }
    if (command->pid == 0 && !command->acknowledged && !command->reported && daemon_is_connected())
        command->reported = exit_report(command);
    clients_dispatch(command);
    /* Children that it left behind may still write, and must not die of SIGPIPE for it. */
    if (command->pid == 0 && command->acknowledged && command->clients->len == 0 && command->output[0].fd < 0 &&
        command->output[1].fd < 0)
        command_free(command);
}

void commands_dispatch(void) {
    for (GList *link = commands.head, *next; link; link = next) {
        next = link->next;
        command_dispatch(link->data);
    }
}
