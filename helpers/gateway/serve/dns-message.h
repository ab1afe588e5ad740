/* The little of DNS's format that the gateway needs: reading a question, and writing a reply. */
#pragma once

#include "common/rules/address.h"

#include <arpa/nameser.h>

/* The C library has no names for these. */
#define DNS_TYPE_SVCB 64
#define DNS_TYPE_HTTPS 65

typedef struct {
    char name[256]; /* with dots; a byte that no host name has becomes '?' */
    guint16 type;
    size_t size;  /* of the header and the question */
    guint32 mark; /* of the socket that asked; the caller fills it in after parsing */
} DnsQuestion;

/* It starts out zeroed, which is an answer without records. */
typedef struct {
    ns_rcode code;
    char *canonical;    /* the name that the records belong to, if it is not the question's */
    GPtrArray *records; /* the data of each, as a GByteArray; all have the question's type */
} DnsAnswer;

void dns_answer_clear(DnsAnswer *answer);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(DnsAnswer, dns_answer_clear)
void dns_answer_add_address(DnsAnswer *answer, const Address *address);
void dns_answer_add_name(DnsAnswer *answer, const char *name);
/* Whether dns_answer_copy() knows the type. */
bool dns_type_is_copied(guint16 type);
/* Adds the records of one type from a name server's response, and nothing else of it. False if that is malformed. */
bool dns_answer_copy(DnsAnswer *answer, guint16 type, const guint8 *response, size_t size);

/* False unless it is a standard query with one question of class IN. */
bool dns_question_parse(const guint8 *query, size_t size, DnsQuestion *question);
/* question is NULL for a malformed query. Records past limit are left out, and the reply says so. */
GByteArray *dns_reply_build(const guint8 *query, const DnsQuestion *question, const DnsAnswer *answer, size_t limit);
