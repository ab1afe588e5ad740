#include "helpers/init/vm/console.h"

#include "common/base/text.h"
#include "common/spawn/loop.h"

#define KEPT_SIZE 1500
#define PIPE_SIZE 65536
/* A guest that floods it then waits for its serial port, and costs us nothing. */
#define REST (50 * MSEC)

static int reader = -1;
static GString *kept;
static gint64 rest_until;

int console_open(void) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    reader = ends[0];
    fd_set_nonblocking(reader);
    kept = g_string_new(NULL);
    return ends[1];
}

static void console_read(void) {
    static char chunk[PIPE_SIZE];
    ssize_t size = read(reader, chunk, sizeof chunk);
    if (size == 0)
        fd_close(&reader);
    for (ssize_t i = 0; i < size; i++)
        if (chunk[i] != '\0' && chunk[i] != '\r')
            g_string_append_c(kept, chunk[i]);
    g_string_erase(kept, 0, (gssize)(kept->len - MIN(kept->len, KEPT_SIZE)));
}

char *console_tail(void) {
    console_read();
    g_autofree char *text = g_strstrip(g_strdup(kept->str));
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    g_autofree char *joined = g_strjoinv(" | ", lines);
    return text_escape(joined);
}

void console_prepare(void) {
    if (deadline_passed(rest_until))
        loop_want(reader, POLLIN);
    else
        loop_wake_at(rest_until);
}

void console_dispatch(void) {
    if (!loop_ready(reader))
        return;
    console_read();
    rest_until = deadline_in(REST);
}
