#include "helpers/init/output.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

/* More than a pty can hold. */
#define TERMINAL_BACKLOG (128 * 1024)

bool output_init(Output *output, size_t size) {
    /* Pages cost memory only once they are written, and no command's process ever gets a copy. */
    char *ring = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *output = (Output){.fd = -1, .ring = ring == MAP_FAILED ? NULL : ring, .size = size, .final = OUTPUT_OPEN};
    return output->ring && madvise(ring, size, MADV_DONTFORK) == 0;
}

void output_clear(Output *output) {
    fd_close(&output->fd);
    if (output->ring)
        munmap(g_steal_pointer(&output->ring), output->size);
}

guint64 output_start(const Output *output) {
    return output->end > output->size ? output->end - output->size : 0;
}

size_t output_room(const Output *output, guint64 keep) {
    return output->size - (keep < output->end ? (size_t)MIN(output->end - keep, output->size) : 0);
}

void output_fill(Output *output, guint64 keep) {
    size_t offset = output->end % output->size;
    size_t room = MIN(output_room(output, keep), output->size - offset);
    if (output->fd < 0 || room == 0)
        return;
    ssize_t n = read(output->fd, output->ring + offset, room);
    if (n > 0 && output->modes)
        modes_scan(output->modes, output->ring + offset, (size_t)n, output->end);
    if (n > 0)
        output->end += (size_t)n;
    else if (n == 0 || (errno != EAGAIN && errno != EINTR))
        fd_close(&output->fd);
    if (n <= 0 && output_is_sealed(output))
        output->final = MIN(output->final, output->end);
}

bool output_has_writer(const Output *output) {
    return output->fd >= 0 && poll(&(struct pollfd){.fd = output->fd}, 1, 0) <= 0;
}

void output_seal(Output *output) {
    /* A pty doesn't count the bytes that are still on their way; the first empty read tells instead. */
    int waiting = 0;
    if (output->fd >= 0 && (isatty(output->fd) || ioctl(output->fd, FIONREAD, &waiting) < 0))
        waiting = TERMINAL_BACKLOG;
    output->final = output->end + (unsigned)waiting;
}

bool output_is_sealed(const Output *output) {
    return output->final != OUTPUT_OPEN;
}

bool output_is_complete(const Output *output) {
    return output_is_sealed(output) && (output->end >= output->final || output->fd < 0);
}

bool output_send(const Output *output, int fd, guint64 *position, guint64 limit) {
    guint64 until = MIN(limit, MIN(output->end, output->final));
    while (*position < until) {
        size_t offset = *position % output->size;
        ssize_t n = write(fd, output->ring + offset, (size_t)MIN(until - *position, output->size - offset));
        if (n < 0)
            return errno == EAGAIN || errno == EINTR;
        *position += (size_t)n;
    }
    return true;
}

guint64 output_line_start(const Output *output, guint64 position) {
    for (guint64 at = position; at < output->end; at++)
        if (output->ring[at % output->size] == '\n')
            return at + 1;
    return position;
}

GVariant *output_copy(const Output *output) {
    size_t size = (size_t)(output->end - output_start(output));
    size_t offset = output_start(output) % output->size;
    char *copy = g_malloc(size + 1);
    memcpy(copy, output->ring + offset, size - offset);
    memcpy(copy + size - offset, output->ring, offset);
    return g_variant_new_from_data(G_VARIANT_TYPE_BYTESTRING, copy, size, true, g_free, copy);
}
