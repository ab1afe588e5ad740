/* What the system bus sends to a client, after its greeting. Any local user can send a client a signal. */
#include "common/client/connection.h"
#include "common/client/marshal.h"
#include "tests/fuzz/targets.h"

#include <sys/socket.h>
#include <sys/un.h>

#define ANSWERS "DATA\r\nOK 0\r\nAGREE_UNIX_FD\r\n"
/* All of it must fit into the socket. */
#define INPUT_LIMIT 16384

/* A body that can be read comes back the same from our own bytes. */
static void message_check(BusMessage *message) {
    g_autoptr(GVariant) body = bus_message_read(message, NULL);
    g_autofree char *why = message->error_name ? bus_message_explain(message) : NULL;
    require(!why || g_utf8_validate(why, -1, NULL));
    if (!body || g_variant_n_children(body) == 0)
        return;
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    marshal_value(bytes, body);
    g_autoptr(GVariant) again = unmarshal_value(&(Unmarshal){bytes->data, bytes->len}, g_variant_get_type_string(body));
    require(again && g_variant_equal(body, again));
}

/* The kernel chooses an abstract name, which becomes this process's system bus. */
static int listener_open(void) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    socklen_t size = sizeof address;
    int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    require(listener >= 0 && bind(listener, (struct sockaddr *)&address, sizeof address.sun_family) == 0);
    require(listen(listener, 1) == 0 && getsockname(listener, (struct sockaddr *)&address, &size) == 0);
    g_autofree char *name = g_strconcat("unix:abstract=", address.sun_path + 1, NULL);
    g_setenv("DBUS_SYSTEM_BUS_ADDRESS", name, true);
    return listener;
}

/* The first byte gives the size of the pieces. */
void bus_run(Bytes input) {
    static int listener = -1;
    if (listener < 0)
        listener = listener_open();
    guint64 manner = 0;
    bytes_take_number(&input, 1, &manner);
    input.left = MIN(input.left, INPUT_LIMIT);
    BusConnection *connection = connection_open(message_check);
    auto_fd int bus = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    require(connection && bus >= 0);
    guint32 serial = connection_send(connection, &(BusCall){BUS_DRIVER, BUS_DRIVER_PATH, BUS_DRIVER, "GetId"});
    require(send(bus, ANSWERS, strlen(ANSWERS), 0) > 0);
    for (Bytes piece; !connection_failure(connection) && input.left > 0 &&
                      bytes_take(&input, MIN(input.left, 15 + manner * 16), &piece);) {
        require(send(bus, piece.at, piece.left, 0) == (ssize_t)piece.left);
        connection_read(connection);
    }
    bool awaited = connection_awaits(connection, serial);
    g_autoptr(BusMessage) reply = connection_take(connection, serial);
    require(reply ? !awaited : awaited || connection_failure(connection));
    if (reply)
        message_check(reply);
    connection_free(connection);
}
