#include "common/spawn/streams.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>

/* More than a pty can hold. */
#define TERMINAL_BACKLOG (128 * 1024)

static int fd_duplicate(int fd) {
    return fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}

void streams_resize(const Streams *streams, guint16 rows, guint16 columns) {
    ioctl(streams->terminal, TIOCSWINSZ, &(struct winsize){.ws_row = rows, .ws_col = columns});
}

/* Returns the command's end. */
static int terminal_open(Streams *streams, const SpawnCommand *command) {
    streams->terminal = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK);
    if (streams->terminal < 0)
        return -1;
    if (unlockpt(streams->terminal) < 0)
        return -1;
    struct termios settings;
    if (tcgetattr(streams->terminal, &settings) < 0)
        return -1;
    settings.c_iflag |= IUTF8;
    tcsetattr(streams->terminal, TCSANOW, &settings);
    streams_resize(streams, command->rows, command->columns);
    int peer = ioctl(streams->terminal, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
    /* gVisor lacks that call. */
    if (peer < 0 && errno == ENOTTY)
        return open(ptsname(streams->terminal), O_RDWR | O_NOCTTY | O_CLOEXEC);
    return peer;
}

/* Returns the command's end. */
static int pipe_open(Stream *stream) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    stream->fd = ends[0];
    fd_set_nonblocking(stream->fd);
    return ends[1];
}

/* Only fresh pipes and the sandbox's own terminal reach a command. A descriptor of the caller's could be reopened
 * with more rights through /proc/self/fd. */
bool streams_open(Streams *streams, const SpawnCommand *command, int input, ChildFds *child) {
    const bool *on_terminal = command->on_terminal;
    auto_fd int peer = -1;
    if (on_terminal[STDIN_FILENO] || on_terminal[STDOUT_FILENO] || on_terminal[STDERR_FILENO]) {
        peer = terminal_open(streams, command);
        if (peer < 0)
            return false;
    }
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (on_terminal[fd]) {
            child->streams[fd] = fd_duplicate(peer);
            child->terminal = fd;
        } else if (fd == STDIN_FILENO) {
            child->streams[fd] = fd_duplicate(input);
        } else {
            child->streams[fd] = pipe_open(&streams->output[fd - STDOUT_FILENO]);
        }
        if (child->streams[fd] < 0)
            return false;
    }
    if (!on_terminal[STDOUT_FILENO])
        return true;
    streams->output[SPAWN_STDOUT].fd = fd_duplicate(streams->terminal);
    return streams->output[SPAWN_STDOUT].fd >= 0;
}

void streams_close(Streams *streams) {
    fd_close(&streams->terminal);
    fd_close(&streams->output[SPAWN_STDOUT].fd);
    fd_close(&streams->output[SPAWN_STDERR].fd);
}

ssize_t stream_read(Stream *stream, char *buffer, size_t size) {
    ssize_t n = read(stream->fd, buffer, size);
    if (n > 0) {
        stream->taken += (size_t)n;
        return n;
    }
    if (stream->sealed)
        stream->final = MIN(stream->final, stream->taken);
    if (n < 0 && (errno == EAGAIN || errno == EINTR))
        return -1;
    fd_close(&stream->fd);
    return 0;
}

bool stream_has_writer(const Stream *stream) {
    return stream->fd >= 0 && poll(&(struct pollfd){.fd = stream->fd}, 1, 0) <= 0;
}

/* At most this many bytes are written and not yet read. */
static unsigned stream_backlog(const Stream *stream) {
    int waiting = 0;
    if (stream->fd < 0)
        return 0;
    /* A pty doesn't count the bytes that are still on their way; the first empty read tells instead. */
    if (isatty(stream->fd) || ioctl(stream->fd, FIONREAD, &waiting) < 0)
        return TERMINAL_BACKLOG;
    return (unsigned)waiting;
}

void stream_seal(Stream *stream) {
    stream->sealed = true;
    stream->final = stream->taken + stream_backlog(stream);
}

bool stream_is_complete(const Stream *stream) {
    return stream->sealed && (stream->taken >= stream->final || stream->fd < 0);
}
