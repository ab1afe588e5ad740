#include "service/model/rules.h"

GPtrArray *rules_own(const Sandbox *sandbox) {
    GPtrArray *rules = dicts_copy(sandbox->record->plan->rules);
    for (unsigned i = rules->len; i-- > 0;)
        if (dict_has(rules->pdata[i], "until") && dict_number(rules->pdata[i], "until") <= (guint64)g_get_real_time())
            g_ptr_array_remove_index(rules, i);
    return rules;
}

GPtrArray *rules_of_kind(const Sandbox *sandbox, const char *kind) {
    g_autoptr(GPtrArray) rules = rules_own(sandbox);
    GPtrArray *texts = list_new();
    for (unsigned i = 0; i < rules->len; i++)
        if (str_equal(dict_string(rules->pdata[i], "kind"), kind))
            list_add_unique(texts, dict_string(rules->pdata[i], "rule"));
    return texts;
}

void rules_store(Sandbox *sandbox, GPtrArray *rules) {
    Plan *plan = coded_copy(sandbox->record->plan);
    list_take(&plan->rules, dicts_copy(rules));
    record_take_plan(sandbox->record, plan);
}

void rules_end_run(Sandbox *sandbox) {
    g_autoptr(GPtrArray) rules = rules_own(sandbox);
    for (unsigned i = rules->len; i-- > 0;)
        if (dict_flag(rules->pdata[i], "until-stopped"))
            g_ptr_array_remove_index(rules, i);
    rules_store(sandbox, rules);
}

bool rule_goes_by(GVariant *rule, const char *text) {
    return str_equal(dict_string(rule, "rule"), text) || str_equal(dict_string(rule, "alias"), text);
}
