/* The frames in which spawn's events travel. */
#include "common/spawn/spawn.h"

#define ID_OFFSET 1
#define VALUE_OFFSET 9

static const guint64 value_limits[] = {
    [SPAWN_STOPPED] = 0,
    [SPAWN_EXITED] = 255,
    [SPAWN_KILLED] = 127,
    [SPAWN_SEALED] = 1,
    [SPAWN_STDOUT_COMPLETE] = G_MAXINT64,
    [SPAWN_STDERR_COMPLETE] = G_MAXINT64,
};

static void number_write(guint8 *bytes, guint64 number) {
    guint64 little = GUINT64_TO_LE(number);
    memcpy(bytes, &little, sizeof little);
}

static guint64 number_read(const guint8 *bytes) {
    guint64 little = 0;
    memcpy(&little, bytes, sizeof little);
    return GUINT64_FROM_LE(little);
}

void spawn_event_encode(const SpawnEvent *event, GByteArray *frames) {
    guint8 frame[SPAWN_FRAME_SIZE] = {(guint8)event->kind};
    number_write(frame + ID_OFFSET, event->id);
    number_write(frame + VALUE_OFFSET, event->value);
    g_byte_array_append(frames, frame, sizeof frame);
}

ssize_t spawn_event_decode(const guint8 *frames, size_t size, SpawnEvent *event) {
    if (size < SPAWN_FRAME_SIZE)
        return 0;
    guint8 kind = frames[0];
    if (kind < SPAWN_STOPPED || kind >= G_N_ELEMENTS(value_limits))
        return -1;
    guint64 value = number_read(frames + VALUE_OFFSET);
    if (value > value_limits[kind])
        return -1;
    *event = (SpawnEvent){.kind = (SpawnEventKind)kind, .id = number_read(frames + ID_OFFSET), .value = value};
    return SPAWN_FRAME_SIZE;
}
