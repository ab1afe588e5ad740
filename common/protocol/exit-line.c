#include "common/protocol/exit-line.h"

#include <glib.h>

bool exit_line_parse(const char *line, ExitLine *ending) {
    g_auto(GStrv) words = g_strsplit(line, " ", 4);
    guint64 status = 0;
    if (g_strv_length(words) < 3 || !g_str_equal(words[0], "exit"))
        return false;
    if (!g_ascii_string_to_unsigned(words[1], 10, 0, 255, &status, NULL))
        return false;
    ending->status = (int)status;
    g_strlcpy(ending->reason, words[2], sizeof ending->reason);
    return true;
}

int exit_status_find(const char *lines) {
    g_auto(GStrv) split = g_strsplit(lines, "\n", -1);
    ExitLine ending;
    for (char **line = split; *line; line++)
        if (exit_line_parse(*line, &ending))
            return ending.status;
    return -1;
}
