#include "common/protocol/wire.h"

#include "common/base/text.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/un.h>

/* A larger message goes into a sealed memory file, sent as the last descriptor of a one-byte packet. */
#define PACKET_LIMIT 32768
#define SEALS (F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE)
#define ENVELOPE "(usta{sv})"

typedef union {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int) * FDS_MAX)];
} Control;

void wire_free(Wire *message) {
    g_free(message->type);
    g_clear_pointer(&message->body, g_variant_unref);
    fds_clear(&message->fds);
    g_free(message);
}

bool wire_send(int socket, const char *type, guint64 serial, GVariant *body, const Fds *fds) {
    g_autoptr(GVariant) envelope =
        g_variant_ref_sink(g_variant_new("(ust@a{sv})", WIRE_VERSION, type, serial, body ? body : dict_new(NULL)));
    struct iovec data = {(void *)g_variant_get_data(envelope), g_variant_get_size(envelope)};
    Fds sent = fds ? *fds : (Fds){0};
    auto_fd int spill = -1;
    if (data.iov_len > WIRE_LIMIT || sent.count == FDS_MAX) {
        errno = EMSGSIZE;
        return false;
    }
    if (data.iov_len > PACKET_LIMIT) {
        spill = memfd_create("wire", MFD_CLOEXEC | MFD_ALLOW_SEALING);
        if (spill < 0 || !fd_write_all(spill, data.iov_base, data.iov_len) || fcntl(spill, F_ADD_SEALS, SEALS) < 0)
            return false;
        sent.fd[sent.count++] = spill;
        data.iov_len = 1;
    }

    Control control = {0};
    struct msghdr packet = {.msg_iov = &data, .msg_iovlen = 1};
    if (sent.count > 0) {
        size_t size = sent.count * sizeof(int);
        packet.msg_control = &control;
        packet.msg_controllen = CMSG_SPACE(size);
        control.header =
            (struct cmsghdr){.cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(control.space + CMSG_LEN(0), sent.fd, size);
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &packet, MSG_NOSIGNAL)) >= 0;
}

bool wire_send_error(int socket, guint64 serial, const GError *error) {
    int code = error->domain == error_domain() ? error->code : ERROR_FAILED;
    return wire_send(socket, "error", serial,
                     dict_new("code", value_number((guint64)code), "message", value_text(error->message), NULL), NULL);
}

static GBytes *spill_read(Fds *fds) {
    auto_fd int spill = fds->count > 0 ? fds->fd[--fds->count] : -1;
    /* Only a memory file has seals, so this can't be a file that makes us wait. */
    int seals = fcntl(spill, F_GET_SEALS);
    if (seals < 0 || (seals & SEALS) != SEALS || lseek(spill, 0, SEEK_SET) < 0)
        return NULL;
    GString *contents = fd_read_all(spill, WIRE_LIMIT);
    return contents ? g_string_free_to_bytes(contents) : NULL;
}

static bool wire_decode(Wire *message, const char *packet, size_t size) {
    g_autoptr(GBytes) bytes = size == 1 ? spill_read(&message->fds) : g_bytes_new(packet, size);
    if (!bytes)
        return false;
    g_autoptr(GVariant) envelope = g_variant_ref_sink(g_variant_new_from_bytes(G_VARIANT_TYPE(ENVELOPE), bytes, false));
    guint32 version = 0;
    if (!g_variant_is_normal_form(envelope))
        return false;
    g_variant_get(envelope, "(ust@a{sv})", &version, &message->type, &message->serial, &message->body);
    return version == WIRE_VERSION;
}

Wire *wire_receive(int socket) {
    static char buffer[PACKET_LIMIT];
    Control control;
    struct iovec data = {buffer, sizeof buffer};
    struct msghdr packet = {
        .msg_iov = &data, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
    ssize_t size = TEMP_FAILURE_RETRY(recvmsg(socket, &packet, MSG_CMSG_CLOEXEC));
    /* A peer that closed with our messages unread reports a reset once; what it sent before is still there. */
    if (size < 0 && errno == ECONNRESET)
        size = recvmsg(socket, &packet, MSG_CMSG_CLOEXEC);
    if (size < 0)
        return NULL;

    Wire *message = g_new0(Wire, 1);
    struct cmsghdr *rights = CMSG_FIRSTHDR(&packet);
    if (rights && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS) {
        message->fds.count = (unsigned)((rights->cmsg_len - CMSG_LEN(0)) / sizeof(int));
        memcpy(message->fds.fd, control.space + CMSG_LEN(0), message->fds.count * sizeof(int));
    }
    if (size > 0 && !(packet.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) && wire_decode(message, buffer, (size_t)size))
        return message;
    wire_free(message);
    errno = size == 0 ? EPIPE : EBADMSG;
    return NULL;
}

bool wire_is(const Wire *message, const char *type) {
    return str_equal(message->type, type);
}

bool wire_check(const Wire *message, GError **error) {
    if (!wire_is(message, "error"))
        return true;
    guint64 code = dict_number(message->body, "code");
    g_autofree char *text = text_escape(dict_string(message->body, "message"));
    return error_set(error, code < ERROR_CODES ? (ErrorCode)code : ERROR_FAILED, "%s", text);
}

int wire_take_fd(Wire *message, const char *key) {
    return fds_take(&message->fds, message->body, key);
}

static int wire_socket(const char *path, struct sockaddr_un *address) {
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (g_strlcpy(address->sun_path, path, sizeof address->sun_path) >= sizeof address->sun_path) {
        errno = ENAMETOOLONG;
        return -1;
    }
    return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

int wire_listen(const char *path) {
    struct sockaddr_un address;
    auto_fd int fd = wire_socket(path, &address);
    if (fd < 0 || (unlink(path) < 0 && errno != ENOENT) || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(fd, 8) < 0)
        return -1;
    return fd_steal(&fd);
}

int wire_connect(const char *path) {
    struct sockaddr_un address;
    auto_fd int fd = wire_socket(path, &address);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return -1;
    return fd_steal(&fd);
}
