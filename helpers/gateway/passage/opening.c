#include "helpers/gateway/passage/opening.h"

#include "common/rules/web-verdict.h"

/* Whoever dialled an address may ask it for any host that no rule denies, and whose requests need not be read. */
Sniff opening_check(const Passage *passage, const guint8 *opening, size_t size, char **other) {
    bool web = passage->port == 80 || passage->port == 443;
    Sniff sniff = sniff_check(opening, size, passage->host, web, other);
    if (sniff == SNIFF_MISMATCH && passage->alias && str_equal(*other, passage->alias)) {
        g_clear_pointer(other, g_free);
        sniff = sniff_check(opening, size, passage->alias, web, other);
    }
    /* An open network lets the same client dial the address. */
    if (sniff == SNIFF_NAMELESS)
        return passage->named && policy.rules->mode != MODE_OPEN ? SNIFF_MISMATCH : SNIFF_PASS;
    if (sniff != SNIFF_MISMATCH || passage->named)
        return sniff;
    Verdict verdict = *other ? verdict_for_name(policy.rules, *other, passage->port) : (Verdict){0};
    if ((verdict.clause && verdict.clause->role == ROLE_DENY) ||
        (*other && rules_inspect(policy.rules, *other, passage->port)))
        return SNIFF_MISMATCH;
    /* A CONNECT is for a proxy, which the rule for its address lets go anywhere. */
    bool tunnel = !web && memcmp(opening, "CONNECT", MIN(size, strlen("CONNECT"))) == 0;
    bool text = g_ascii_isgraph(opening[0]) || g_ascii_isspace(opening[0]);
    return text && !tunnel ? SNIFF_HTTP1 : SNIFF_PASS;
}

Sniff opening_admit(const Passage *passage, const guint8 *opening, size_t size) {
    g_autofree char *other = NULL;
    Sniff sniff = opening_check(passage, opening, size, &other);
    if (sniff == SNIFF_MISMATCH)
        passage_report(passage, "deny", "name-mismatch", other);
    return sniff;
}
