#include "helpers/gateway/serve/dns-message.h"

#define LABEL_LIMIT 63
#define CLASS_IN 1
#define TIME_TO_LIVE 60

static guint16 word_read(const guint8 *at) {
    return (guint16)(at[0] << 8 | at[1]);
}

bool dns_question_parse(const guint8 *query, size_t size, DnsQuestion *question) {
    if (size < DNS_HEADER_SIZE || (query[2] & 0xf8) != 0 || word_read(query + 4) != 1)
        return false;
    size_t at = DNS_HEADER_SIZE;
    size_t length = 0;
    while (at < size && query[at] != 0) {
        size_t label = query[at++];
        if (label > LABEL_LIMIT || label > size - at || length + label + 2 > sizeof question->name)
            return false;
        if (length > 0)
            question->name[length++] = '.';
        /* A dot or a NUL inside a label would make the text name another host. */
        for (; label > 0; label--, at++)
            question->name[length++] =
                g_ascii_isalnum(query[at]) || query[at] == '-' || query[at] == '_' ? (char)query[at] : '?';
    }
    if (size - at < 5 || word_read(query + at + 3) != CLASS_IN)
        return false;
    question->name[length] = '\0';
    question->type = word_read(query + at + 1);
    question->size = at + 5;
    return true;
}

size_t dns_reply_build(const guint8 *query, const DnsQuestion *question, DnsCode code, const Address *address,
                       guint8 reply[DNS_REPLY_LIMIT]) {
    /* The owner name points back at the question. */
    static const guint8 record[] = {0xc0, DNS_HEADER_SIZE, 0, DNS_TYPE_A, 0, CLASS_IN, 0, 0, 0, TIME_TO_LIVE, 0, 4};
    size_t size = question ? question->size : DNS_HEADER_SIZE;
    memcpy(reply, query, size);
    memset(reply + 4, 0, DNS_HEADER_SIZE - 4);
    reply[2] = 0x84 | (query[2] & 0x01); /* an authoritative response; "recursion desired" is echoed */
    reply[3] = 0x80 | (guint8)code;      /* recursion available */
    reply[5] = question != NULL;
    reply[7] = address != NULL;
    if (!address)
        return size;
    memcpy(reply + size, record, sizeof record);
    memcpy(reply + size + sizeof record, address->bytes + IPV4_OFFSET, 4);
    return size + sizeof record + 4;
}
