/* The daemon's request for a command, as a spawner takes it. */
#include "common/base/dict.h"
#include "common/spawn/spawn.h"

SpawnCommand spawn_command_parse(GVariant *request) {
    SpawnCommand launch = {
        .id = dict_number(request, "id"),
        .program = request,
        .rows = (guint16)MIN(dict_number(request, "rows"), G_MAXUINT16),
        .columns = (guint16)MIN(dict_number(request, "columns"), G_MAXUINT16),
    };
    g_auto(GStrv) on_terminal = dict_strings(request, "terminal");
    for (size_t i = 0; i < G_N_ELEMENTS(launch.on_terminal); i++)
        launch.on_terminal[i] = g_strv_contains((const char *const *)on_terminal, STREAM_NAMES[i]);
    return launch;
}
