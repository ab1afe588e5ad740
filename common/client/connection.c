#include "common/client/connection.h"

#include "common/client/marshal.h"

#include <sys/socket.h>
#include <sys/un.h>

#define DEFAULT_ADDRESS "unix:path=/run/dbus/system_bus_socket"
/* The bus takes the identity from the socket. */
#define GREETING "\0AUTH EXTERNAL\r\nDATA\r\nNEGOTIATE_UNIX_FD\r\nBEGIN\r\n"
#define GREETING_ANSWERS 3
#define ANSWER_LIMIT 1024
#define HELLO_SERIAL 1
#define WRITE_PATIENCE (25 * SECONDS)
#define READ_SIZE 65536
/* As in the specification, and the kernel. */
#define MESSAGE_LIMIT ((guint64)128 << 20)
#define DESCRIPTORS_LIMIT 253

#define NATIVE_ORDER (G_BYTE_ORDER == G_LITTLE_ENDIAN ? 'l' : 'B')
#define PROTOCOL_VERSION 1
#define FLAG_INTERACTIVE 4
#define HEADER_TYPE "(yyyyuua(yv))"
/* The header up to its fields, and where it has two lengths. */
#define HEADER_START 16
#define BODY_LENGTH_AT 4
#define FIELDS_LENGTH_AT 12

enum {
    KIND_CALL = 1,
    KIND_REPLY,
    KIND_ERROR,
    KIND_SIGNAL
};

enum {
    FIELD_PATH = 1,
    FIELD_INTERFACE,
    FIELD_MEMBER,
    FIELD_ERROR_NAME,
    FIELD_REPLY_SERIAL,
    FIELD_DESTINATION,
    FIELD_SENDER,
    FIELD_SIGNATURE,
    FIELD_DESCRIPTORS
};

struct BusConnection {
    int socket;
    SignalHandler handler;
    char *failure;
    unsigned answers; /* to the greeting, so far */
    guint32 last_serial;
    GByteArray *unsent;
    GByteArray *unread;
    GArray *descriptors; /* that no message has taken yet */
    GHashTable *replies; /* serial to BusMessage, or to NULL while it is awaited */
};

void bus_message_free(BusMessage *message) {
    if (!message)
        return;
    fds_clear(&message->fds);
    g_bytes_unref(message->body);
    g_variant_unref(message->header);
    g_free(message);
}

GVariant *bus_message_read(BusMessage *message, Fds *fds) {
    g_autofree char *type = g_strconcat("(", message->signature ? message->signature : "", ")", NULL);
    Unmarshal in = {.swapped = message->swapped, .first_handle = fds ? fds->count : 0};
    const guint8 *data = g_bytes_get_data(message->body, &in.size);
    in.data = data ? data : (const guint8 *)"";
    if (in.first_handle + message->fds.count > FDS_MAX)
        return NULL;
    for (unsigned i = 0; fds && i < message->fds.count; i++)
        fds->fd[fds->count++] = fd_steal(&message->fds.fd[i]);
    return unmarshal_value(&in, type);
}

static int socket_connect(const char *escaped, bool abstract) {
    g_autofree char *name = g_uri_unescape_string(escaped, NULL);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!name || strlen(name) >= sizeof address.sun_path) {
        errno = EINVAL;
        return -1;
    }
    memcpy(address.sun_path + abstract, name, strlen(name));
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(name) + 1);
    struct timeval patience = {.tv_sec = WRITE_PATIENCE / SECONDS};
    auto_fd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) < 0 ||
        TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, size)) < 0)
        return -1;
    return fd_steal(&fd);
}

/* Only a Unix socket can carry a command's streams. */
static int address_connect(const char *address) {
    g_auto(GStrv) pairs = g_strsplit(g_str_has_prefix(address, "unix:") ? address + strlen("unix:") : "", ",", -1);
    for (char **pair = pairs; *pair; pair++)
        if (g_str_has_prefix(*pair, "path=") || g_str_has_prefix(*pair, "abstract="))
            return socket_connect(strchr(*pair, '=') + 1, **pair == 'a');
    errno = EPROTONOSUPPORT;
    return -1;
}

static void field_add(GVariantBuilder *fields, guint8 code, GVariant *value) {
    GVariant *members[] = {g_variant_new_byte(code), g_variant_new_variant(value)};
    g_variant_builder_add_value(fields, g_variant_new_tuple(members, 2));
}

static guint32 call_queue(BusConnection *connection, const BusCall *call) {
    g_autoptr(GByteArray) body = g_byte_array_new();
    g_autoptr(GByteArray) head = g_byte_array_new();
    const char *type = call->arguments ? g_variant_get_type_string(call->arguments) : "()";
    g_autofree char *signature = g_strndup(type + 1, strlen(type) - 2);
    if (call->arguments)
        marshal_value(body, call->arguments);

    GVariantBuilder fields;
    g_variant_builder_init(&fields, G_VARIANT_TYPE("a(yv)"));
    field_add(&fields, FIELD_DESTINATION, g_variant_new_string(call->destination));
    field_add(&fields, FIELD_PATH, g_variant_new_object_path(call->path));
    field_add(&fields, FIELD_INTERFACE, g_variant_new_string(call->interface));
    field_add(&fields, FIELD_MEMBER, g_variant_new_string(call->method));
    field_add(&fields, FIELD_SIGNATURE, g_variant_new_signature(signature));
    connection->last_serial = MAX(connection->last_serial + 1, HELLO_SERIAL);
    g_autoptr(GVariant) header =
        g_variant_ref_sink(g_variant_new(HEADER_TYPE, NATIVE_ORDER, KIND_CALL, call->may_prompt ? FLAG_INTERACTIVE : 0,
                                         PROTOCOL_VERSION, body->len, connection->last_serial, &fields));
    marshal_value(head, header);
    marshal_align(head, 8);
    g_byte_array_append(connection->unsent, head->data, head->len);
    g_byte_array_append(connection->unsent, body->data, body->len);
    return connection->last_serial;
}

BusConnection *connection_open(SignalHandler handler) {
    const char *given = secure_getenv("DBUS_SYSTEM_BUS_ADDRESS");
    g_auto(GStrv) addresses = g_strsplit(given && *given ? given : DEFAULT_ADDRESS, ";", -1);
    int fd = -1;
    for (char **address = addresses; fd < 0 && *address; address++)
        fd = address_connect(*address);
    if (fd < 0)
        return NULL;
    BusConnection *connection = g_new(BusConnection, 1);
    *connection = (BusConnection){.socket = fd,
                                  .handler = handler,
                                  .unsent = g_byte_array_new(),
                                  .unread = g_byte_array_new(),
                                  .descriptors = g_array_new(false, false, sizeof(int)),
                                  .replies = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)bus_message_free)};
    g_array_set_clear_func(connection->descriptors, (GDestroyNotify)fd_close);
    g_byte_array_append(connection->unsent, (const guint8 *)GREETING, sizeof GREETING - 1);
    call_queue(connection, &(BusCall){BUS_DRIVER, BUS_DRIVER_PATH, BUS_DRIVER, "Hello"});
    return connection;
}

void connection_free(BusConnection *connection) {
    fd_close(&connection->socket);
    g_free(connection->failure);
    g_byte_array_unref(connection->unsent);
    g_byte_array_unref(connection->unread);
    g_array_unref(connection->descriptors);
    g_hash_table_unref(connection->replies);
    g_free(connection);
}

int connection_fd(const BusConnection *connection) {
    return connection->socket;
}

const char *connection_failure(const BusConnection *connection) {
    return connection->failure;
}

static void connection_fail(BusConnection *connection, const char *why) {
    if (!connection->failure)
        connection->failure = g_strdup(why);
}

guint32 connection_send(BusConnection *connection, const BusCall *call) {
    guint32 serial = call_queue(connection, call);
    GByteArray *unsent = connection->unsent;
    g_hash_table_insert(connection->replies, GUINT_TO_POINTER(serial), NULL);
    for (size_t sent = 0; !connection->failure && sent < unsent->len;) {
        ssize_t size = send(connection->socket, unsent->data + sent, unsent->len - sent, MSG_NOSIGNAL);
        if (size < 0 && errno != EINTR)
            connection_fail(connection, strerror(errno == EAGAIN ? ETIMEDOUT : errno));
        sent += (size_t)MAX(size, 0);
    }
    g_byte_array_set_size(unsent, 0);
    return serial;
}

/* Each of these returns how many bytes it has used: none if it needs more. */
static size_t answer_take(BusConnection *connection, const guint8 *data, size_t size) {
    static const char *const expected[GREETING_ANSWERS] = {"DATA", "OK ", "AGREE_UNIX_FD"};
    const guint8 *end = memchr(data, '\n', size);
    if (!end && size <= ANSWER_LIMIT)
        return 0;
    g_autofree char *line = g_strndup((const char *)data, end ? (size_t)(end - data) : 0);
    if (!g_str_has_prefix(line, expected[connection->answers++]))
        connection_fail(connection, "the system bus refuses the connection");
    return end ? (size_t)(end - data) + 1 : size;
}

static guint32 length_at(const guint8 *header, size_t place) {
    guint32 length = 0;
    memcpy(&length, header + place, sizeof length);
    return header[0] == NATIVE_ORDER ? length : GUINT32_SWAP_LE_BE(length);
}

static void descriptors_take(BusConnection *connection, guint32 count, Fds *fds) {
    count = MIN(count, connection->descriptors->len);
    for (unsigned i = 0; i < count && fds->count < FDS_MAX; i++)
        fds->fd[fds->count++] = fd_steal(&g_array_index(connection->descriptors, int, i));
    g_array_remove_range(connection->descriptors, 0, count);
}

/* Returns the serial that it answers, or 0. */
static guint32 fields_take(BusConnection *connection, BusMessage *message) {
    const char **names[] = {[FIELD_INTERFACE] = &message->interface,
                            [FIELD_MEMBER] = &message->member,
                            [FIELD_ERROR_NAME] = &message->error_name,
                            [FIELD_SENDER] = &message->sender,
                            [FIELD_SIGNATURE] = &message->signature};
    g_autoptr(GVariant) fields = g_variant_get_child_value(message->header, g_variant_n_children(message->header) - 1);
    guint32 serial = 0;
    for (size_t i = 0; i < g_variant_n_children(fields); i++) {
        guint8 code = 0;
        g_autoptr(GVariant) value = NULL;
        g_variant_get_child(fields, i, "(yv)", &code, &value);
        char type = *g_variant_get_type_string(value);
        if (code < G_N_ELEMENTS(names) && names[code] && (type == 's' || type == 'g'))
            *names[code] = g_variant_get_string(value, NULL);
        else if (code == FIELD_REPLY_SERIAL && type == 'u')
            serial = g_variant_get_uint32(value);
        else if (code == FIELD_DESCRIPTORS && type == 'u')
            descriptors_take(connection, g_variant_get_uint32(value), &message->fds);
    }
    return serial;
}

char *bus_message_explain(BusMessage *error) {
    g_autoptr(GVariant) body = error->signature && *error->signature == 's' ? bus_message_read(error, NULL) : NULL;
    g_autoptr(GVariant) text = body ? g_variant_get_child_value(body, 0) : NULL;
    return g_strdup(text ? g_variant_get_string(text, NULL) : error->error_name);
}

/* The bus passes on only the replies that were asked for, but anybody may send us a signal. */
static void message_deliver(BusConnection *connection, guint8 kind, BusMessage *taken) {
    g_autoptr(BusMessage) message = taken;
    guint32 serial = fields_take(connection, message);
    bool answers = kind == KIND_REPLY || (kind == KIND_ERROR && message->error_name);
    if (kind == KIND_SIGNAL) {
        connection->handler(message);
    } else if (answers && connection_awaits(connection, serial)) {
        g_hash_table_insert(connection->replies, GUINT_TO_POINTER(serial), g_steal_pointer(&message));
    } else if (answers && serial == HELLO_SERIAL && message->error_name) {
        g_autofree char *why = bus_message_explain(message);
        connection_fail(connection, why);
    }
}

static size_t message_take(BusConnection *connection, const guint8 *data, size_t size) {
    if (size < HEADER_START)
        return 0;
    guint64 header_size = (HEADER_START + (guint64)length_at(data, FIELDS_LENGTH_AT) + 7) / 8 * 8;
    guint64 whole = header_size + length_at(data, BODY_LENGTH_AT);
    if (whole <= MESSAGE_LIMIT && whole > size)
        return 0;
    Unmarshal in = {.data = data, .size = header_size, .swapped = data[0] != NATIVE_ORDER};
    GVariant *header = whole <= MESSAGE_LIMIT ? unmarshal_value(&in, HEADER_TYPE) : NULL;
    if (!header) {
        connection_fail(connection, "the system bus has sent a malformed message");
        return size;
    }
    BusMessage *message = g_new0(BusMessage, 1);
    message->header = header;
    message->swapped = in.swapped;
    message->body = g_bytes_new(data + header_size, whole - header_size);
    message_deliver(connection, data[1], message);
    return whole;
}

static void socket_receive(BusConnection *connection) {
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof(int) * DESCRIPTORS_LIMIT)];
    } control;
    guint before = connection->unread->len;
    g_byte_array_set_size(connection->unread, before + READ_SIZE);
    struct msghdr packet = {.msg_iov = &(struct iovec){connection->unread->data + before, READ_SIZE},
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = sizeof control};
    ssize_t size = recvmsg(connection->socket, &packet, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR))
        connection_fail(connection, strerror(size == 0 ? ECONNRESET : errno));
    g_byte_array_set_size(connection->unread, before + (guint)MAX(size, 0));
    struct cmsghdr *rights = size > 0 ? CMSG_FIRSTHDR(&packet) : NULL;
    if (rights && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS)
        g_array_append_vals(connection->descriptors, control.space + CMSG_LEN(0),
                            (guint)((rights->cmsg_len - CMSG_LEN(0)) / sizeof(int)));
    if (size > 0 && (packet.msg_flags & MSG_CTRUNC))
        connection_fail(connection, strerror(EMFILE));
}

void connection_read(BusConnection *connection) {
    GByteArray *unread = connection->unread;
    size_t done = 0;
    if (!connection->failure)
        socket_receive(connection);
    for (size_t used = 1; used > 0 && done < unread->len && !connection->failure; done += used)
        used = connection->answers < GREETING_ANSWERS
                   ? answer_take(connection, unread->data + done, unread->len - done)
                   : message_take(connection, unread->data + done, unread->len - done);
    if (done > 0)
        g_byte_array_remove_range(unread, 0, (guint)done);
}

bool connection_awaits(const BusConnection *connection, guint32 serial) {
    void *reply = NULL;
    return !connection->failure &&
           g_hash_table_lookup_extended(connection->replies, GUINT_TO_POINTER(serial), NULL, &reply) && !reply;
}

BusMessage *connection_take(BusConnection *connection, guint32 serial) {
    void *reply = NULL;
    g_hash_table_steal_extended(connection->replies, GUINT_TO_POINTER(serial), NULL, &reply);
    return reply;
}
