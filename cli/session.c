#include "cli/session.h"

#include "cli/notes.h"
#include "cli/paste.h"
#include "cli/question.h"
#include "cli/terminal-filter.h"
#include "common/client/daemon.h"
#include "common/protocol/exit-line.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <termios.h>

#define CONTROL_LIMIT 65536
/* A user may have only 256 connections to the bus, but dropping one delays a short command. */
#define BUS_LINGER (30 * MSEC)
#define NULL_DEVICE makedev(1, 3)
#define DETACH_KEY 0x1c /* Ctrl-\ */
/* A program can have keys reported by the kitty protocol or by xterm's modifyOtherKeys. Ctrl is 5, or 69, 133 or 197
 * with Caps Lock and Num Lock. */
#define DETACH_REPORT "\033\\[(92(:\\d*){0,2};(5|69|133|197)(:1)?u|27;5;92~)"
#define KITTY_OFF "\033[<99u"
#define OTHER_KEYS_OFF "\033[>4m"

/* Our streams are shared with other programs, so they stay blocking, and each gets a thread. */
typedef struct {
    int from;
    int to;
    int control; /* for input that may hold the detach key; otherwise -1 */
    int failure; /* errno of a failed write */
    bool clipboard_refused;
    bool waiting; /* for its first bytes. Most commands use few of their streams, and a thread is slow to start. */
    bool threaded;
    pthread_t thread;
} Copy;

typedef struct {
    int control;
    GString *heard;
    GPtrArray *notes;
    int status; /* -1 until the command has ended */
    bool terminating;
    int signals;
    int failure; /* errno, if the streams can't be relayed */
} Session;

static Copy copies[3]; /* the thread for stdin may outlive its session */
static bool on_terminal[3];
static bool can_detach;
static bool clipboard_permitted;
static bool is_raw;
static struct termios cooked;
/* Each is held while that stream is used, and all of them during an interruption. */
static GMutex stream_locks[3];
static Session *running;
/* What ends the protocol that the detach key came in. */
static const char *_Atomic keyboard_reset;
SessionAside *session_aside;

static struct winsize terminal_size(void) {
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    return size;
}

GVariant *session_options(GVariant *options, bool persistent) {
    g_autoptr(GVariant) given = g_variant_ref_sink(options);
    g_autoptr(GPtrArray) streams = list_new();
    pid_t foreground = tcgetpgrp(STDIN_FILENO);
    /* A stream that is redirected stays a pipe, so it passes byte for byte. A background job leaves the keyboard alone.
     */
    for (int fd = 0; fd < 3 && isatty(STDOUT_FILENO); fd++) {
        on_terminal[fd] = isatty(fd) && (fd != STDIN_FILENO || foreground < 0 || foreground == getpgrp());
        if (on_terminal[fd])
            list_add(streams, STRV("stdin", "stdout", "stderr")[fd]);
    }
    struct winsize size = terminal_size();
    can_detach = persistent && on_terminal[STDIN_FILENO];
    return dict_with(given, "persist", value_flag(can_detach), "terminal", value_texts(list_strv(streams)), "rows",
                     value_number(size.ws_row), "columns", value_number(size.ws_col), NULL);
}

void session_forbid_detaching(void) {
    can_detach = false;
}

bool session_take_keyboard(void) {
    can_detach = on_terminal[STDIN_FILENO] = on_terminal[STDOUT_FILENO] = isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
    return can_detach;
}

void session_permit_clipboard(bool permitted) {
    clipboard_permitted = permitted;
}

static void terminal_set_raw(bool raw) {
    if (!on_terminal[STDIN_FILENO] || raw == is_raw || (raw && tcgetattr(STDIN_FILENO, &cooked) < 0))
        return;
    struct termios settings = cooked;
    if (raw)
        cfmakeraw(&settings);
    tcsetattr(STDIN_FILENO, TCSADRAIN, &settings);
    is_raw = raw;
}

/* Someone else may have made the descriptor non-blocking. */
static bool retry_after_wait(int fd, short events) {
    return errno == EINTR || (errno == EAGAIN && poll(&(struct pollfd){.fd = fd, .events = events}, 1, -1) >= 0);
}

/* Waits without the lock, and then looks again: an interruption may have taken the keys. */
static ssize_t keyboard_read(char *buffer, size_t size) {
    for (struct pollfd keyboard = {.fd = STDIN_FILENO, .events = POLLIN}; poll(&keyboard, 1, -1) > 0;) {
        g_autoptr(GMutexLocker) held = g_mutex_locker_new(&stream_locks[STDIN_FILENO]);
        if (poll(&keyboard, 1, 0) > 0)
            return read(STDIN_FILENO, buffer, size);
    }
    return -1;
}

static ssize_t copy_read(const Copy *copy, char *buffer, size_t size) {
    bool keyboard = copy->from == STDIN_FILENO && on_terminal[STDIN_FILENO];
    return keyboard ? keyboard_read(buffer, size) : read(copy->from, buffer, size);
}

static void keyboard_restore(void) {
    const char *reset = keyboard_reset;
    if (reset)
        (void)fd_write_all(STDOUT_FILENO, reset, strlen(reset));
}

static const char *detach_key_find(const char *keys, size_t size) {
    const char *plain = memchr(keys, DETACH_KEY, size);
    g_autoptr(GRegex) report = memchr(keys, '\033', size) ? g_regex_new(DETACH_REPORT, G_REGEX_RAW, 0, NULL) : NULL;
    g_autoptr(GMatchInfo) match = NULL;
    int start = 0;
    int end = 0;
    if (!report || !g_regex_match_full(report, keys, plain ? plain - keys : (gssize)size, 0, 0, &match, NULL) ||
        !g_match_info_fetch_pos(match, 0, &start, &end))
        return plain;
    keyboard_reset = keys[end - 1] == 'u' ? KITTY_OFF : OTHER_KEYS_OFF;
    keyboard_restore();
    return keys + start;
}

static void copy_write(Copy *copy, const char *data, ssize_t size) {
    for (ssize_t done = 0, n; done < size && copy->failure == 0; done += MAX(n, 0))
        if ((n = write(copy->to, data + done, (size_t)(size - done))) < 0 && !retry_after_wait(copy->to, POLLOUT))
            copy->failure = errno;
}

/* stdout and stderr may be one terminal, where neither must land within a sequence of the other's. */
static void copy_show(Copy *copy, TerminalFilter *filter, const char *data, ssize_t size) {
    static GMutex terminal_lock;
    g_autoptr(GString) shown = g_string_new(NULL);
    terminal_filter_feed(filter, data, (size_t)MAX(size, 0), shown);
    copy->clipboard_refused = filter->clipboard_refused;
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&terminal_lock);
    copy_write(copy, shown->str, (ssize_t)shown->len);
}

static void *copy_main(void *data) {
    Copy *copy = data;
    char buffer[65536];
    bool input = copy->from == STDIN_FILENO;
    bool filtered = !input && isatty(copy->to);
    g_auto(TerminalFilter) filter = {.clipboard = clipboard_permitted};
    /* With the signal blocked, a background job that reads the terminal gets EIO instead of being stopped. */
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGTTIN);
    pthread_sigmask(SIG_BLOCK, &stops, NULL);
    for (ssize_t size; copy->failure == 0 && (size = copy_read(copy, buffer, sizeof buffer)) != 0;) {
        if (size < 0 && input && errno == EIO && isatty(STDIN_FILENO))
            g_usleep(200 * MSEC);
        else if (size < 0 && !retry_after_wait(copy->from, POLLIN))
            break;
        const char *key = size > 0 && input && copy->control >= 0 ? detach_key_find(buffer, (size_t)size) : NULL;
        size = key ? key - buffer : size;
        bool typed = size > 0 && input && on_terminal[STDIN_FILENO];
        g_autofree char *pasted = typed ? paste_attend(buffer, (size_t)size) : NULL;
        g_autoptr(GMutexLocker) held = input ? NULL : g_mutex_locker_new(&stream_locks[copy->to]);
        if (filtered)
            copy_show(copy, &filter, buffer, size);
        else if (pasted)
            copy_write(copy, pasted, (ssize_t)strlen(pasted));
        else
            copy_write(copy, buffer, size);
        if (key && send(copy->control, "detach\n", strlen("detach\n"), MSG_NOSIGNAL) > 0)
            break;
    }
    close(input ? copy->to : copy->from);
    return NULL;
}

static void copy_start(Session *session, Copy *copy) {
    int failure = pthread_create(&copy->thread, NULL, copy_main, copy);
    copy->threaded = failure == 0;
    if (failure != 0)
        session->failure = failure;
}

static void input_start(Session *session, Copy *copy) {
    struct stat st;
    if (fstat(STDIN_FILENO, &st) == 0 && S_ISCHR(st.st_mode) && st.st_rdev == NULL_DEVICE)
        fd_close(&copy->to);
    else
        copy_start(session, copy);
}

/* events is what poll() says of its pipe. */
static void output_start(Session *session, Copy *copy, short events) {
    copy->waiting = false;
    if (events == POLLHUP)
        fd_close(&copy->from);
    else
        copy_start(session, copy);
}

static struct pollfd output_watch(const Copy *copy) {
    return (struct pollfd){.fd = copy->waiting ? copy->from : -1, .events = POLLIN};
}

static void outputs_start_all(Session *session) {
    struct pollfd fds[] = {output_watch(&copies[1]), output_watch(&copies[2])};
    poll(fds, G_N_ELEMENTS(fds), 0);
    for (int i = 0; i < 2; i++)
        if (copies[i + 1].waiting)
            output_start(session, &copies[i + 1], fds[i].revents);
}

/* Our reader may take its time. */
static void copy_join(const Copy *copy) {
    if (!copy->threaded)
        return;
    gint64 until = g_get_real_time() + BUS_LINGER;
    if (pthread_timedjoin_np(copy->thread, NULL, &(struct timespec){until / SECONDS, until % SECONDS * 1000}) == 0)
        return;
    daemon_disconnect();
    pthread_join(copy->thread, NULL);
}

static void control_send(const Session *session, const char *word, int first, int second) {
    g_autofree char *line =
        second < 0 ? g_strdup_printf("%s %d\n", word, first) : g_strdup_printf("%s %d %d\n", word, first, second);
    send(session->control, line, strlen(line), MSG_NOSIGNAL);
}

static void size_send(const Session *session) {
    struct winsize size = terminal_size();
    if (on_terminal[STDOUT_FILENO])
        control_send(session, "resize", size.ws_row, size.ws_col);
}

static bool can_interrupt(void) {
    return is_raw && on_terminal[STDERR_FILENO];
}

bool session_interrupt(void) {
    if (!can_interrupt())
        return false;
    for (int fd = 0; fd < 3; fd++)
        g_mutex_lock(&stream_locks[fd]);
    question_begin();
    return true;
}

bool session_confirm(const char *question) {
    return question_ask(question, running->signals);
}

/* A full-screen program repaints when its size changes. */
void session_continue(void) {
    struct winsize size = terminal_size();
    if (!can_interrupt())
        return;
    question_end();
    for (int fd = 0; fd < 3; fd++)
        g_mutex_unlock(&stream_locks[fd]);
    control_send(running, "resize", size.ws_row, MAX(size.ws_col, 2) - 1);
    g_usleep(100 * MSEC);
    size_send(running);
}

/* Stops as a job of the caller's shell does, and carries on after `fg`. */
static void session_suspend(const Session *session, bool whole_job) {
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    terminal_set_raw(false);
    pthread_sigmask(SIG_UNBLOCK, &stop, NULL);
    kill(whole_job ? 0 : getpid(), SIGTSTP);
    pthread_sigmask(SIG_BLOCK, &stop, NULL);
    terminal_set_raw(true);
    size_send(session);
    control_send(session, "signal", SIGCONT, -1);
}

static void line_handle(Session *session, const char *line) {
    ExitLine ending;
    if (str_equal(line, "stopped")) {
        g_usleep(50 * MSEC); /* lets the command's last output, which may restore the screen, get through */
        if (on_terminal[STDIN_FILENO])
            session_suspend(session, true);
    } else if (str_equal(line, "detached")) {
        session->status = EXIT_SUCCESS;
        if (can_detach)
            list_add(session->notes, line);
    } else if (str_equal(line, "suspended")) {
        session->status = STATUS_FAILURE;
        list_add(session->notes, line);
    } else if (g_str_has_prefix(line, "cut ") || g_str_has_prefix(line, "limit disk ") ||
               g_str_has_prefix(line, "limit user-disk ") || g_str_has_prefix(line, "waiting ")) {
        note_print_now(line, is_raw);
    } else if (exit_line_parse(line, &ending)) {
        session->status = ending.status;
        if (str_equal(ending.reason, "timeout"))
            list_add(session->notes, "timeout");
    } else {
        list_add(session->notes, line);
    }
}

static bool control_read(Session *session) {
    char chunk[4096];
    ssize_t size = read(session->control, chunk, sizeof chunk);
    if (size <= 0 || session->heard->len > CONTROL_LIMIT)
        return false;
    g_string_append_len(session->heard, chunk, size);
    for (char *end; (end = memchr(session->heard->str, '\n', session->heard->len));) {
        *end = '\0';
        line_handle(session, session->heard->str);
        g_string_erase(session->heard, 0, end + 1 - session->heard->str);
    }
    return true;
}

/* False if we are to leave without waiting for the command, which then ends too unless it is persistent. */
static bool signal_handle(Session *session, int number) {
    if (number == SIGWINCH) {
        size_send(session);
    } else if (number == SIGTSTP) {
        control_send(session, "signal", SIGSTOP, -1);
        if (!on_terminal[STDIN_FILENO])
            session_suspend(session, false);
    } else if (number == SIGHUP || (number == SIGTERM && session->terminating)) {
        session->status = STATUS_SIGNAL + number;
        return false;
    } else {
        session->terminating = session->terminating || number == SIGTERM;
        control_send(session, "signal", number, -1);
    }
    return true;
}

static int signals_open(bool forward, sigset_t *before) {
    static const int forwarded[] = {SIGINT, SIGTERM, SIGQUIT, SIGHUP, SIGUSR1, SIGUSR2, SIGTSTP, SIGWINCH};
    sigset_t mask;
    sigemptyset(&mask);
    for (size_t i = 0; forward && i < G_N_ELEMENTS(forwarded); i++) {
        struct sigaction action;
        /* What nohup or a shell has told us to ignore stays ignored. */
        if (sigaction(forwarded[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&mask, forwarded[i]);
    }
    if (forward)
        (void)signal(SIGPIPE, SIG_IGN);
    pthread_sigmask(SIG_BLOCK, &mask, before);
    return signalfd(-1, &mask, SFD_CLOEXEC);
}

/* False if a signal or a failure made us leave early. */
static bool session_wait(Session *session) {
    gint64 disconnect_at = deadline_in(BUS_LINGER);
    while (session->status < 0 && session->failure == 0) {
        struct pollfd fds[] = {{.fd = session->control, .events = POLLIN},
                               {.fd = session->signals, .events = POLLIN},
                               {.fd = session_aside ? session_aside->fd : -1, .events = POLLIN},
                               output_watch(&copies[1]),
                               output_watch(&copies[2])};
        struct signalfd_siginfo info;
        if (deadline_passed(disconnect_at)) {
            daemon_disconnect();
            disconnect_at = DEADLINE_NEVER;
        }
        poll(fds, G_N_ELEMENTS(fds), disconnect_at == DEADLINE_NEVER ? -1 : BUS_LINGER / MSEC);
        for (int i = 1; i < 3; i++)
            if (fds[2 + i].revents)
                output_start(session, &copies[i], fds[2 + i].revents);
        if (fds[1].revents && read(session->signals, &info, sizeof info) == sizeof info &&
            !signal_handle(session, (int)info.ssi_signo))
            return false;
        if (fds[0].revents && !control_read(session))
            break;
        if (session_aside && fds[2].revents && session->status < 0 && !session_aside->attend(session_aside))
            session_aside = NULL;
    }
    outputs_start_all(session);
    return session->failure == 0;
}

int session_run(GVariant *process, Fds *fds, GVariant *sandbox, GError **error) {
    g_autoptr(GPtrArray) notes = list_new();
    sigset_t before;
    bool drives = dict_has(process, "stdin");
    auto_fd int signals = signals_open(drives, &before);
    int failure = signals < 0 ? errno : 0;
    auto_fd int control = fds_take(fds, process, "control");
    g_autoptr(GString) heard = g_string_new(NULL);
    Session session = {control, heard, notes, -1, false, signals, failure};
    copies[0] =
        (Copy){.from = STDIN_FILENO, .to = fds_take(fds, process, "stdin"), .control = can_detach ? control : -1};
    copies[1] = (Copy){.from = fds_take(fds, process, "stdout"), .to = STDOUT_FILENO};
    copies[2] = (Copy){.from = fds_take(fds, process, "stderr"), .to = STDERR_FILENO};
    on_terminal[STDIN_FILENO] = on_terminal[STDIN_FILENO] && drives;
    terminal_set_raw(true);
    size_send(&session);
    bool relays = dict_has(process, "stdout");
    copies[1].waiting = copies[2].waiting = relays;
    if (relays && drives && session.failure == 0)
        input_start(&session, &copies[0]);
    /* Their output must get through while we attend to the terminal. */
    if (on_terminal[STDIN_FILENO] || session_aside)
        outputs_start_all(&session);
    running = &session;
    bool waited = session.failure == 0 && session_wait(&session);
    running = NULL;
    if (waited && !is_raw)
        pthread_sigmask(SIG_SETMASK, &before, NULL);
    for (int i = 1; i < 3 && waited; i++)
        copy_join(&copies[i]);
    keyboard_restore(); /* again, since each screen has its own setting, and the alternate one has now been left */
    terminal_set_raw(false);
    pthread_sigmask(SIG_SETMASK, &before, NULL);

    if ((errno = session.failure) != 0)
        error_format_errno(error, "cannot relay the command's streams");
    else if (waited && session.status < 0)
        error_format(error, ERROR_FAILED, "the sandbox ended before the command's exit status arrived");
    else if (waited && (errno = copies[1].failure) != 0 && errno != EPIPE)
        error_format_errno(error, "cannot write the command's output");
    if (waited && (copies[1].clipboard_refused || copies[2].clipboard_refused))
        list_add(notes, "clipboard");
    notes_print(notes, sandbox, dict_number(process, "id"));
    return session.status;
}
