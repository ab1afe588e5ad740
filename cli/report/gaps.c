#include "cli/report/gaps.h"

void gaps_add(GPtrArray *gaps, const char *part, const char *format, ...) {
    va_list args;
    va_start(args, format);
    g_autofree char *reason = g_strdup_vprintf(format, args);
    va_end(args);
    dicts_add(gaps, dict_new("part", value_text(part), "reason", value_text(reason), NULL));
}

bool report_lacks(GVariant *report, const char *part) {
    g_autoptr(GPtrArray) gaps = dict_children(report, "gaps");
    for (unsigned i = 0; i < gaps->len; i++)
        if (str_equal(dict_string(gaps->pdata[i], "part"), part))
            return true;
    return false;
}
