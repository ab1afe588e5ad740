#include "common/spawn/spawn.h"
#include "tests/unit/tests.h"

static const SpawnEvent at_limits[] = {
    {SPAWN_STOPPED, 1, 0}, {SPAWN_EXITED, G_MAXUINT64, 255},       {SPAWN_KILLED, 3, 127},
    {SPAWN_SEALED, 4, 1},  {SPAWN_STDOUT_COMPLETE, 5, G_MAXINT64}, {SPAWN_STDERR_COMPLETE, 6, G_MAXINT64},
};

static GByteArray *frame_of(SpawnEvent event) {
    GByteArray *frame = g_byte_array_new();
    spawn_event_encode(&event, frame);
    return frame;
}

static void test_layout(void) {
    const guint8 expected[] = {2, 0x02, 0x01, 0, 0, 0, 0, 0, 0, 7, 0, 0, 0, 0, 0, 0, 0};
    g_autoptr(GByteArray) frame = frame_of((SpawnEvent){SPAWN_EXITED, 0x0102, 7});
    g_assert_cmpmem(frame->data, frame->len, expected, sizeof expected);
}

static void test_sequence(void) {
    g_autoptr(GByteArray) frames = g_byte_array_new();
    for (size_t i = 0; i < G_N_ELEMENTS(at_limits); i++)
        spawn_event_encode(&at_limits[i], frames);
    for (size_t i = 0; i < G_N_ELEMENTS(at_limits); i++) {
        SpawnEvent event = {0};
        g_assert_cmpint(spawn_event_decode(frames->data, frames->len, &event), ==, SPAWN_FRAME_SIZE);
        g_assert_cmpint(event.kind, ==, at_limits[i].kind);
        g_assert_cmpuint(event.id, ==, at_limits[i].id);
        g_assert_cmpuint(event.value, ==, at_limits[i].value);
        g_byte_array_remove_range(frames, 0, SPAWN_FRAME_SIZE);
    }
    g_assert_cmpuint(frames->len, ==, 0);
}

static void test_partial(void) {
    g_autoptr(GByteArray) frame = frame_of(at_limits[0]);
    SpawnEvent event;
    for (size_t size = 0; size < frame->len; size++)
        g_assert_cmpint(spawn_event_decode(frame->data, size, &event), ==, 0);
}

static void test_value_past_limit(void) {
    for (size_t i = 0; i < G_N_ELEMENTS(at_limits); i++) {
        g_autoptr(GByteArray) frame = frame_of((SpawnEvent){at_limits[i].kind, 1, at_limits[i].value + 1});
        SpawnEvent event = {0};
        g_assert_cmpint(spawn_event_decode(frame->data, frame->len, &event), ==, -1);
        g_assert_cmpuint(event.id, ==, 0);
    }
}

static void test_unknown_kind(void) {
    for (unsigned kind = 0; kind <= G_MAXUINT8; kind++) {
        const guint8 frame[SPAWN_FRAME_SIZE] = {(guint8)kind};
        bool known = kind >= SPAWN_STOPPED && kind <= SPAWN_STDERR_COMPLETE;
        SpawnEvent event;
        g_assert_cmpint(spawn_event_decode(frame, sizeof frame, &event), ==, known ? SPAWN_FRAME_SIZE : -1);
    }
}

void spawn_tests_add(void) {
    g_test_add_func("/spawn/layout", test_layout);
    g_test_add_func("/spawn/sequence", test_sequence);
    g_test_add_func("/spawn/partial", test_partial);
    g_test_add_func("/spawn/value-past-limit", test_value_past_limit);
    g_test_add_func("/spawn/unknown-kind", test_unknown_kind);
}
