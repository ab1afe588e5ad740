#include "common/protocol/isolation.h"

#include "common/base/text.h"

bool isolation_parse(const char *text, Isolation *isolation, GError **error) {
    for (Isolation known = 0; ISOLATION_NAMES[known]; known++) {
        if (str_equal(text, ISOLATION_NAMES[known])) {
            *isolation = known;
            return true;
        }
    }
    g_autofree char *shown = text_quote(text);
    return error_set(error, ERROR_INVALID, "%s is not a kind of isolation: write namespaces, gvisor or vm", shown);
}

Isolation isolation_of_extras(GVariant *extras) {
    for (Isolation known = 0; ISOLATION_NAMES[known]; known++)
        if (dict_has(extras, ISOLATION_NAMES[known]))
            return known;
    return ISOLATION_NAMESPACES;
}
