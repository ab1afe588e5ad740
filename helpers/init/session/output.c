#include "helpers/init/session/output.h"

#include "common/base/bytes.h"
#include "common/base/dict.h"
#include "common/spawn/processes.h"

#include <sys/mman.h>

const Spawner *spawner = &local_spawner;

bool output_init(Output *output, guint64 command_id, SpawnStream stream, size_t size) {
    /* Pages cost memory only once they are written, and no command's process ever gets a copy. */
    char *ring = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (ring == MAP_FAILED)
        return false;
    *output = (Output){.command_id = command_id, .stream = stream, .ring = ring, .size = size, .final = OUTPUT_OPEN};
    return madvise(ring, size, MADV_DONTFORK) == 0;
}

void output_clear(Output *output) {
    if (output->ring)
        munmap(g_steal_pointer(&output->ring), output->size);
}

guint64 output_start(const Output *output) {
    return output->end > output->size ? output->end - output->size : 0;
}

size_t output_room(const Output *output, guint64 keep) {
    return output->size - (keep < output->end ? (size_t)MIN(output->end - keep, output->size) : 0);
}

bool output_fill(Output *output, guint64 keep) {
    size_t offset = output->end % output->size;
    size_t room = MIN(output_room(output, keep), output->size - offset);
    if (output->closed || room == 0)
        return false;
    ssize_t n = spawner->read(output->command_id, output->stream, output->ring + offset, room);
    output->closed = n == 0;
    if (n <= 0)
        return false;
    if (output->modes)
        modes_scan(output->modes, output->ring + offset, (size_t)n, output->end);
    output->end += (size_t)n;
    return true;
}

void output_close(Output *output) {
    output->closed = true;
    spawner->close_output(output->command_id, output->stream);
}

void output_complete(Output *output, guint64 final) {
    output->final = MIN(final, output->end);
}

bool output_is_complete(const Output *output) {
    return output->final != OUTPUT_OPEN;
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

GVariant *output_save(const Output *output) {
    Bytes used = {(const guint8 *)output->ring, (size_t)MIN(output->end, output->size)};
    return dict_new("ring", value_blob(used), "size", value_number(output->size), "end", value_number(output->end),
                    "final", value_number(output->final), "closed", value_flag(output->closed), NULL);
}

bool output_restore(Output *output, guint64 command_id, SpawnStream stream, GVariant *saved) {
    Bytes used = dict_blob(saved, "ring");
    if (!output_init(output, command_id, stream, dict_number(saved, "size")))
        return false;
    if (used.left > 0)
        memcpy(output->ring, used.at, MIN(used.left, output->size));
    output->end = dict_number(saved, "end");
    output->final = dict_number(saved, "final");
    output->closed = dict_flag(saved, "closed");
    return true;
}
