#include "helpers/init/vm/status.h"

#include "common/spawn/loop.h"
#include "helpers/init/session/daemon.h"

#define REST (100 * MSEC)

static const char *const keys[] = {"tasks", "cpu", "oom", "oom-kill", "refused-tasks", "writes"};
static guint64 numbers[G_N_ELEMENTS(keys)];
static bool changed;
static gint64 rest_until;

void status_take(GVariant *message) {
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        guint64 number = MIN(dict_number(message, keys[i]), (guint64)1 << 53);
        changed = changed || number != numbers[i];
        numbers[i] = number;
    }
}

GVariant *status_describe(void) {
    g_auto(GVariantDict) status = G_VARIANT_DICT_INIT(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
        g_variant_dict_insert_value(&status, keys[i], value_number(numbers[i]));
    return g_variant_dict_end(&status);
}

void status_flush(void) {
    if (!changed)
        return;
    changed = false;
    rest_until = deadline_in(REST);
    daemon_notify("guest", status_describe());
}

void status_prepare(void) {
    if (changed)
        loop_wake_at(rest_until);
}

void status_dispatch(void) {
    if (deadline_passed(rest_until))
        status_flush();
}

bool status_has_tasks(void) {
    return numbers[0] > 0;
}
