#include "helpers/gateway/serve/agent-message.h"

#include "common/protocol/ssh-agent.h"

GVariant *agent_request_parse(Bytes message) {
    guint64 type = 0;
    guint64 flags = 0;
    Bytes key;
    Bytes data;
    if (bytes_take_number(&message, 1, &type) && type == SSH_AGENT_LIST && message.left == 0)
        return dict_new(NULL);
    if (type != SSH_AGENT_SIGN || !bytes_take_sized(&message, 4, &key) || !bytes_take_sized(&message, 4, &data) ||
        !bytes_take_number(&message, 4, &flags) || message.left > 0)
        return NULL;
    return dict_new("key", value_blob(key), "data", value_blob(data), "flags", value_number(flags), NULL);
}

GByteArray *agent_reply_build(GVariant *reply) {
    g_autoptr(GByteArray) body = g_byte_array_new();
    g_autoptr(GPtrArray) keys = dict_children(reply, "keys");
    bool signs = dict_has(reply, "signature");
    bytes_add_number(body, 1, !reply ? SSH_AGENT_FAILURE : signs ? SSH_AGENT_SIGNATURE : SSH_AGENT_KEYS);
    if (signs)
        bytes_add_sized(body, 4, dict_blob(reply, "signature"));
    else if (reply)
        bytes_add_number(body, 4, keys->len);
    for (unsigned i = 0; i < keys->len; i++) {
        bytes_add_sized(body, 4, dict_blob(keys->pdata[i], "key"));
        bytes_add_sized(body, 4, dict_blob(keys->pdata[i], "comment"));
    }
    GByteArray *message = g_byte_array_new();
    bytes_add_sized(message, 4, (Bytes){body->data, body->len});
    return message;
}
