#include "helpers/gateway/serve/dns-refusal.h"

#include "common/base/budget.h"
#include "common/base/fiber.h"
#include "common/rules/rule.h"
#include "helpers/gateway/base/daemon.h"
#include "helpers/gateway/serve/dns-message.h"

/* Each refusal is work for the daemon, which all users share. */
#define BURST 4000
#define PER_SECOND 500

/* One lookup asks for A and AAAA, in either order, and should count once. */
static bool lookup_is_twin(const char *name, guint16 type) {
    static struct {
        char name[HOST_LIMIT + 1];
        guint16 type;
        gint64 until;
    } last;
    bool twin = str_equal(name, last.name) && type != last.type && !deadline_passed(last.until);
    g_strlcpy(last.name, twin ? "" : name, sizeof last.name);
    last.type = type;
    last.until = deadline_in(100 * MSEC);
    return twin;
}

void dns_refusal_report(const char *name, guint16 type, const char *reason) {
    static Budget refusals;
    bool addresses = type == ns_t_a || type == ns_t_aaaa || type == DNS_TYPE_HTTPS;
    if (addresses && lookup_is_twin(name, type))
        return;
    daemon_report(&(Egress){.verdict = "deny", .reason = reason, .protocol = "dns", .host = name});
    while (!budget_take(&refusals, BURST, PER_SECOND))
        fiber_sleep(20 * MSEC);
}
