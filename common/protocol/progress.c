#include "common/protocol/progress.h"

#include "common/protocol/wire.h"

#define INTERVAL (100 * MSEC)

static struct {
    int socket;
    const char *phase;
    guint64 done;
    guint64 total;
    gint64 next;
} progress = {.socket = -1};

void progress_connect(int socket) {
    progress.socket = socket;
}

void progress_begin(const char *phase, guint64 total) {
    progress.phase = phase;
    progress.done = 0;
    progress.total = total;
    progress_add(0);
}

void progress_add(guint64 bytes) {
    progress.done = MIN(progress.done + bytes, progress.total ? progress.total : G_MAXUINT64);
    if (progress.socket < 0 || !deadline_passed(progress.next))
        return;
    wire_send(progress.socket, "progress", 0,
              dict_new("phase", value_text(progress.phase), "done", value_number(progress.done), "total",
                       value_number(progress.total), NULL),
              NULL);
    progress.next = deadline_in(INTERVAL);
}
