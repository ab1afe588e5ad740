#include "helpers/serve/code.h"

#include "common/base/text.h"
#include "helpers/serve/command.h"

#define INTERPRETER DATA_FOLDER "/interpreter.py"
#define ADDRESS "@sandboxd-interpreter-1"

static bool interpreter_start(Box *box, int client, GError **error) {
    g_autofree char *script = NULL;
    if (!g_file_get_contents(INTERPRETER, &script, NULL, error))
        return false;
    g_auto(Command) command = COMMAND_NONE;
    /* In /, no file of the sandbox's own can pass for a module. */
    GVariant *options = dict_new("cwd", value_bytes("/"), NULL);
    if (!command_start(&command, box, NULL, STRV("python3", "-", ADDRESS), options, client, error))
        return false;
    fd_send(command.in, script, strlen(script), client);
    if (!command_finish(&command, NULL, error))
        return error_prefix(error, "runCode cannot start: ");
    return true;
}

static bool interpreter_reach(Command *tunnel, Box *box, int client, GError **error) {
    if (tunnel_open(tunnel, box, ADDRESS, client, NULL))
        return true;
    command_clear(tunnel);
    if (!interpreter_start(box, client, error))
        return false;
    return tunnel_open(tunnel, box, ADDRESS, client, error);
}

bool code_serve(Exchange *exchange, Box *box, GError **error) {
    int client = exchange->client;
    if (!exchange_receive_all(exchange, error))
        return false;
    g_auto(Command) tunnel = COMMAND_NONE;
    if (!interpreter_reach(&tunnel, box, client, error))
        return false;
    g_autoptr(GString) request = g_string_new(NULL);
    g_string_printf(request, "%s %s %u\n", exchange->method, exchange->path, exchange->received->len);
    g_string_append_len(request, (const char *)exchange->received->data, exchange->received->len);
    fd_send(tunnel.in, request->str, request->len, client);

    g_autofree char *line = fd_receive_line(tunnel.out, 3, client);
    guint64 status = 0;
    if (!line || !g_strv_contains(STRV("200", "400", "404", "500"), line) || !text_to_number(line, 500, &status))
        return failure_set(error, 502, "the sandbox's interpreter has ended");
    exchange_begin(exchange, (unsigned)status, "application/json");
    char chunk[CHUNK_SIZE];
    /* The reply ends with a NUL, so that an interpreter which dies doesn't look as if the code had run. */
    for (ssize_t size; (size = fd_receive(tunnel.out, chunk, sizeof chunk, client)) > 0;) {
        size_t length = strnlen(chunk, (size_t)size);
        if (length > 0 && !exchange_write(exchange, chunk, length))
            break;
        if (length < (size_t)size)
            return true;
    }
    exchange_abort(exchange);
    return true;
}
