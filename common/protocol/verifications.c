#include "common/protocol/verifications.h"

GPtrArray *verifications_mark(GPtrArray *kept, const char *hash) {
    GPtrArray *rows = dicts_new();
    for (unsigned i = 0; i < kept->len; i++) {
        GVariant *run = kept->pdata[i];
        const char *diff = !hash ? "unknown" : str_equal(dict_string(run, "hash"), hash) ? "present" : "earlier";
        bool superseded = false;
        for (unsigned later = i + 1; later < kept->len; later++)
            superseded |= str_equal(dict_string(run, "hash"), dict_string(kept->pdata[later], "hash")) &&
                          str_equal(dict_string(run, "command"), dict_string(kept->pdata[later], "command"));
        dicts_add(rows,
                  dict_with(run, "diff", value_text(diff), "passed", value_flag(dict_number(run, "exit-status") == 0),
                            "superseded", value_flag(superseded), NULL));
    }
    return rows;
}

const char *verifications_judge(GPtrArray *runs, const char *hash) {
    const char *verdict = runs->len == 0 ? "never" : hash ? "earlier" : "unknown";
    for (unsigned i = 0; i < runs->len; i++) {
        if (!str_equal(dict_string(runs->pdata[i], "diff"), "present") || dict_flag(runs->pdata[i], "superseded"))
            continue;
        if (!dict_flag(runs->pdata[i], "passed"))
            return "failed";
        verdict = "passed";
    }
    return verdict;
}
