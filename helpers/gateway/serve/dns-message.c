#include "helpers/gateway/serve/dns-message.h"

#include <resolv.h>

#define TIME_TO_LIVE 60
#define FLAG_TRUNCATED 0x02
/* A name that is a pointer to an earlier one has these bits. */
#define POINTER 0xc000

/* Where a type's data has names, which may point to other parts of the message that it came in. */
typedef struct {
    guint16 type;
    unsigned offset;
    unsigned names;
} Layout;

static const Layout layouts[] = {
    {ns_t_srv, 6, 1}, {ns_t_txt, 0, 0}, {ns_t_mx, 2, 1}, {ns_t_ns, 0, 1}, {ns_t_soa, 0, 2}};

static guint16 word_read(const guint8 *at) {
    return (guint16)(at[0] << 8 | at[1]);
}

static void word_append(GByteArray *bytes, size_t word) {
    g_byte_array_append(bytes, (guint8[]){(guint8)(word >> 8), (guint8)word}, 2);
}

static bool name_append(GByteArray *bytes, const char *name) {
    guint8 packed[NS_MAXCDNAME];
    int size = dn_comp(name, packed, sizeof packed, NULL, NULL);
    if (size < 0)
        return false;
    g_byte_array_append(bytes, packed, (guint)size);
    return true;
}

void dns_answer_clear(DnsAnswer *answer) {
    g_clear_pointer(&answer->canonical, g_free);
    g_clear_pointer(&answer->records, g_ptr_array_unref);
}

/* Returns the new record's data, which is empty. */
static GByteArray *answer_add(DnsAnswer *answer) {
    if (!answer->records)
        answer->records = g_ptr_array_new_with_free_func((GDestroyNotify)g_byte_array_unref);
    GByteArray *data = g_byte_array_new();
    g_ptr_array_add(answer->records, data);
    return data;
}

void dns_answer_add_address(DnsAnswer *answer, const Address *address) {
    g_byte_array_append(answer_add(answer), address->bytes + IPV4_OFFSET, NS_INADDRSZ);
}

void dns_answer_add_name(DnsAnswer *answer, const char *name) {
    name_append(answer_add(answer), name);
}

static const Layout *layout_find(guint16 type) {
    for (size_t i = 0; i < G_N_ELEMENTS(layouts); i++)
        if (layouts[i].type == type)
            return &layouts[i];
    return NULL;
}

bool dns_type_is_copied(guint16 type) {
    return layout_find(type) != NULL;
}

static bool record_copy(const ns_msg *message, const ns_rr *record, GByteArray *data) {
    const Layout *layout = layout_find(ns_rr_type(*record));
    const guint8 *at = ns_rr_rdata(*record);
    const guint8 *end = at + ns_rr_rdlen(*record);
    if (!layout || ns_rr_rdlen(*record) < layout->offset)
        return false;
    g_byte_array_append(data, at, layout->offset);
    at += layout->offset;
    for (unsigned i = 0; i < layout->names; i++) {
        char name[NS_MAXDNAME];
        int size = dn_expand(ns_msg_base(*message), ns_msg_end(*message), at, name, sizeof name);
        if (size < 0 || size > end - at || !name_append(data, name))
            return false;
        at += size;
    }
    g_byte_array_append(data, at, (guint)(end - at));
    return true;
}

bool dns_answer_copy(DnsAnswer *answer, guint16 type, const guint8 *response, size_t size) {
    ns_msg message;
    if (size > NS_MAXMSG || ns_initparse(response, (int)size, &message) < 0)
        return false;
    for (int i = 0; i < ns_msg_count(message, ns_s_an); i++) {
        ns_rr record;
        if (ns_parserr(&message, ns_s_an, i, &record) < 0)
            return false;
        bool wanted = ns_rr_type(record) == type && ns_rr_class(record) == ns_c_in;
        if (wanted && !record_copy(&message, &record, answer_add(answer)))
            return false;
    }
    return true;
}

bool dns_question_parse(const guint8 *query, size_t size, DnsQuestion *question) {
    if (size < NS_HFIXEDSZ || (query[2] & 0xf8) != 0 || word_read(query + 4) != 1)
        return false;
    size_t at = NS_HFIXEDSZ;
    size_t length = 0;
    while (at < size && query[at] != 0) {
        size_t label = query[at++];
        if (label > NS_MAXLABEL || label > size - at || length + label + 2 > sizeof question->name)
            return false;
        if (length > 0)
            question->name[length++] = '.';
        /* A dot or a NUL inside a label would make the text name another host. */
        for (; label > 0; label--, at++)
            question->name[length++] =
                g_ascii_isalnum(query[at]) || query[at] == '-' || query[at] == '_' ? (char)query[at] : '?';
    }
    if (size - at < 5 || word_read(query + at + 3) != ns_c_in)
        return false;
    question->name[length] = '\0';
    question->type = word_read(query + at + 1);
    question->size = at + 5;
    return true;
}

/* owner is where the reply has the record's name. False if the record doesn't fit. */
static bool record_append(GByteArray *reply, size_t owner, guint16 type, const GByteArray *data, size_t limit) {
    if (reply->len + NS_INT16SZ + NS_RRFIXEDSZ + data->len > limit)
        return false;
    const size_t words[] = {POINTER | owner, type, ns_c_in, 0, TIME_TO_LIVE, data->len};
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        word_append(reply, words[i]);
    g_byte_array_append(reply, data->data, data->len);
    unsigned count = word_read(reply->data + 6) + 1U;
    reply->data[6] = (guint8)(count >> 8);
    reply->data[7] = (guint8)count;
    return true;
}

static bool records_append(GByteArray *reply, guint16 type, const DnsAnswer *answer, size_t limit) {
    size_t owner = NS_HFIXEDSZ;
    if (answer->canonical) {
        g_autoptr(GByteArray) name = g_byte_array_new();
        if (!name_append(name, answer->canonical) || !record_append(reply, owner, ns_t_cname, name, limit))
            return false;
        owner = reply->len - name->len;
    }
    for (unsigned i = 0; answer->records && i < answer->records->len; i++)
        if (!record_append(reply, owner, type, answer->records->pdata[i], limit))
            return false;
    return true;
}

GByteArray *dns_reply_build(const guint8 *query, const DnsQuestion *question, const DnsAnswer *answer, size_t limit) {
    GByteArray *reply = g_byte_array_append(g_byte_array_new(), query, question ? (guint)question->size : NS_HFIXEDSZ);
    memset(reply->data + 4, 0, NS_HFIXEDSZ - 4);
    reply->data[2] = 0x84 | (query[2] & 0x01);    /* an authoritative response; "recursion desired" is echoed */
    reply->data[3] = 0x80 | (guint8)answer->code; /* recursion available */
    reply->data[5] = question != NULL;
    if (question && answer->code == ns_r_noerror && !records_append(reply, question->type, answer, limit))
        reply->data[2] |= FLAG_TRUNCATED;
    return reply;
}
