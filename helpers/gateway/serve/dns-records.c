#include "helpers/gateway/serve/dns-records.h"

#include "helpers/gateway/base/daemon.h"
#include "helpers/gateway/passage/ask.h"
#include "helpers/gateway/reach/lookup.h"
#include "helpers/gateway/serve/dns-refusal.h"

/* Lookups that wait for the owner must leave room for those of allowed names. */
#define WAITERS_LIMIT 64

/* A rule for a host covers these names below it. Any other label could carry data to the host's name server, and needs
 * a rule of its own or a wildcard. */
#define SRV_PREFIXES                                                                                                   \
    STRV("_mongodb._tcp.", "_postgresql._tcp.", "_mysql._tcp.", "_mysqlx._tcp.", "_couchbase._tcp.",                   \
         "_couchbases._tcp.", "_etcd-client._tcp.", "_etcd-client-ssl._tcp.", "_grpclb._tcp.", "_http._tcp.",          \
         "_https._tcp.", "_ldap._tcp.", "_ldaps._tcp.", "_kerberos._tcp.", "_kerberos._udp.", "_imaps._tcp.",          \
         "_submission._tcp.", "_submissions._tcp.", "_sip._tcp.", "_sips._tcp.", "_xmpp-client._tcp.",                 \
         "_xmpps-client._tcp.", "_matrix-fed._tcp.", "_minecraft._tcp.")
#define TXT_PREFIXES STRV("_grpc_config.", "_kerberos.", "_dmarc.", "_mta-sts.")

const char *dns_service_host(const char *name) {
    while (name[0] == '_' && strchr(name, '.'))
        name = strchr(name, '.') + 1;
    return name;
}

typedef struct {
    const char *name;
    const char *host; /* the end of name, without the labels of a service */
    bool known;       /* those labels are in one of the lists above */
    guint32 mark;     /* of the socket that asked */
} Service;

static Service service_parse(const char *name, guint16 type) {
    Service service = {name, dns_service_host(name)};
    g_autofree char *prefix = g_strndup(name, (size_t)(service.host - name));
    service.known = (type == ns_t_srv && g_strv_contains(SRV_PREFIXES, prefix)) ||
                    (type == ns_t_txt && g_strv_contains(TXT_PREFIXES, prefix));
    return service;
}

static Verdict service_verdict(const Service *service) {
    Verdict whole = verdict_for_name(policy.rules, service->name, 0);
    Verdict host = verdict_for_name(policy.rules, service->host, 0);
    if (host.outcome == OUTCOME_DENY && host.clause)
        return host;
    if (whole.clause || whole.outcome == OUTCOME_ALLOW || !service->known)
        return whole;
    return host;
}

static bool service_is_undecided(void *service) {
    return service_verdict(service).outcome == OUTCOME_ASK;
}

/* The name that a rule must have. */
static const char *service_subject(const Service *service) {
    return service->known ? service->host : service->name;
}

static const char *owner_ask(Service *service, bool *approved) {
    static unsigned waiters;
    g_autofree char *subject = g_strdup(service_subject(service));
    if (waiters >= WAITERS_LIMIT)
        return "too-many-requests";
    waiters++;
    const char *refusal = question_ask(&(Passage){.client = -1, .mark = service->mark, .host = subject}, NULL,
                                       service_is_undecided, service, approved);
    waiters--;
    return refusal;
}

/* The reason for a refusal, or NULL. */
static const char *service_admit(Service *service) {
    for (bool approved = false;;) {
        Verdict verdict = service_verdict(service);
        if (verdict.outcome == OUTCOME_ALLOW || (verdict.outcome == OUTCOME_ASK && approved))
            return NULL;
        const char *refusal = verdict.outcome == OUTCOME_ASK ? owner_ask(service, &approved) : verdict.reason;
        if (refusal)
            return refusal;
    }
}

void dns_records_find(const char *name, const DnsQuestion *question, DnsAnswer *answer) {
    guint16 type = question->type;
    Service service = service_parse(name, type);
    service.mark = question->mark;
    const char *refusal = service_admit(&service);
    if (refusal) {
        dns_refusal_report(service_subject(&service), question, refusal);
        answer->code = ns_r_nxdomain;
        return;
    }
    int failure = 0;
    g_autoptr(GByteArray) response = lookup_records(name, type, &failure);
    if (failure == HOST_NOT_FOUND) {
        answer->code = ns_r_nxdomain;
    } else if (response ? !dns_answer_copy(answer, type, response->data, response->len) : failure != NO_DATA) {
        daemon_report(&(Egress){
            .verdict = "fail", .reason = "unresolved", .protocol = "dns", .host = name, .mark = question->mark});
        answer->code = ns_r_servfail;
    }
}
