#include "helpers/gateway/serve/agent.h"

#include "common/base/fiber.h"
#include "common/protocol/ssh-agent.h"
#include "helpers/gateway/base/daemon.h"
#include "helpers/gateway/base/listener.h"
#include "helpers/gateway/base/socket.h"
#include "helpers/gateway/serve/agent-message.h"

#include <sys/stat.h>

/* A key may need a touch, or a confirmation. */
#define PATIENCE (150 * SECONDS)

static bool agent_answer(int client) {
    static FiberLock asking;
    guint32 size = 0;
    if (!socket_receive_all(client, &size, sizeof size, DEADLINE_NEVER) || GUINT32_FROM_BE(size) > SSH_AGENT_LIMIT)
        return false;
    /* One at a time, which also bounds the memory. */
    g_autoptr(FiberLock) held = fiber_lock(&asking);
    size = GUINT32_FROM_BE(size);
    g_autofree guint8 *message = g_malloc(size + 1);
    if (!socket_receive_all(client, message, size, deadline_in(10 * SECONDS)))
        return false;
    GVariant *request = agent_request_parse((Bytes){message, size});
    g_autoptr(Wire) answer = request ? daemon_call("ssh", request, deadline_in(PATIENCE)) : NULL;
    g_autoptr(GByteArray) reply = agent_reply_build(answer ? answer->body : NULL);
    g_clear_pointer(&held, fiber_unlock);
    return socket_send_all(client, reply->data, reply->len);
}

static void agent_serve(int client, guint16 unused) {
    while (agent_answer(client))
        continue;
}

void agent_follow(Wire *message) {
    static Listener *listener;
    static ino_t served;
    auto_fd int fd = wire_take_fd(message, "agent");
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0 || st.st_ino == served)
        return;
    g_clear_pointer(&listener, listener_stop);
    served = st.st_ino;
    listener = listener_start(fd_steal(&fd), agent_serve, 0, CLIENTS_LIMIT);
}
