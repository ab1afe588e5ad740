#include "service/model/diagnostics.h"

#include "common/base/budget.h"
#include "common/base/text.h"

#define BURST 1000
#define PER_SECOND 1
#define LINE_LIMIT 1024

/* Threads call it too. */
static void message_write(const char *domain, GLogLevelFlags level, const char *message, void *unused) {
    static GMutex mutex;
    static Budget budget;
    static guint64 left_out;
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&mutex);
    if (!budget_take(&budget, BURST, PER_SECOND)) {
        left_out++;
        return;
    }
    g_autofree char *start = g_strndup(message, LINE_LIMIT);
    g_autofree char *shown = text_escape(start);
    if (left_out > 0)
        (void)fprintf(stderr, "%s (after %" G_GUINT64_FORMAT " messages that came too fast)\n", shown, left_out);
    else
        (void)fprintf(stderr, "%s\n", shown);
    left_out = 0;
}

void diagnostics_limit(void) {
    g_log_set_handler(NULL, G_LOG_LEVEL_MESSAGE, message_write, NULL);
}
