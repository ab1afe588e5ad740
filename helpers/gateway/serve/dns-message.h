/* The little of DNS that answering with stand-ins takes. */
#pragma once

#include "common/rules/address.h"

#define DNS_HEADER_SIZE 12
#define DNS_REPLY_LIMIT 512

enum {
    DNS_TYPE_A = 1,
    DNS_TYPE_AAAA = 28
};
typedef enum {
    DNS_OK = 0,
    DNS_MALFORMED = 1,
    DNS_FAILURE = 2,
    DNS_NO_SUCH_NAME = 3
} DnsCode;

typedef struct {
    char name[256]; /* with dots; a byte that no host name has becomes '?' */
    guint16 type;
    size_t size; /* of the header and the question */
} DnsQuestion;

/* False unless it is a standard query with one question of class IN. */
bool dns_question_parse(const guint8 *query, size_t size, DnsQuestion *question);
/* question is NULL for a malformed query, and address for an empty answer. Returns the reply's size. */
size_t dns_reply_build(const guint8 *query, const DnsQuestion *question, DnsCode code, const Address *address,
                       guint8 reply[DNS_REPLY_LIMIT]);
