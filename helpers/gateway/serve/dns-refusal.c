#include "helpers/gateway/serve/dns-refusal.h"

#include "common/base/budget.h"
#include "common/base/fiber.h"
#include "common/rules/rule.h"
#include "helpers/gateway/base/daemon.h"

/* Each refusal is work for the daemon, which all users share. */
#define BURST 4000
#define PER_SECOND 500
#define PROGRAMS_REMEMBERED 32

typedef struct {
    char name[HOST_LIMIT + 1];
    guint16 type;
    guint32 mark;
    gint64 until;
} Refusal;

/* One lookup asks for A and AAAA, in either order, and should count once. Another program's may come in between. */
static bool lookup_is_twin(const char *name, const DnsQuestion *question) {
    static Refusal latest[PROGRAMS_REMEMBERED];
    Refusal *last = &latest[question->mark % PROGRAMS_REMEMBERED];
    bool twin = str_equal(name, last->name) && question->mark == last->mark && question->type != last->type &&
                !deadline_passed(last->until);
    *last = (Refusal){.type = question->type, .mark = question->mark, .until = deadline_in(100 * MSEC)};
    g_strlcpy(last->name, twin ? "" : name, sizeof last->name);
    return twin;
}

void dns_refusal_report(const char *name, const DnsQuestion *question, const char *reason) {
    static Budget refusals;
    bool addresses = question->type == ns_t_a || question->type == ns_t_aaaa || question->type == DNS_TYPE_HTTPS;
    if (addresses && lookup_is_twin(name, question))
        return;
    daemon_report(
        &(Egress){.verdict = "deny", .reason = reason, .protocol = "dns", .host = name, .mark = question->mark});
    while (!budget_take(&refusals, BURST, PER_SECOND))
        fiber_sleep(20 * MSEC);
}
