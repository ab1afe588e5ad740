#include "service/ops/agreement.h"

#include "common/base/text.h"
#include "service/model/labels.h"
#include "service/model/rules.h"
#include "service/ops/image-roots.h"
#include "service/ops/isolate.h"
#include "service/ops/reconfigure.h"
#include "service/policy/limits.h"
#include "service/storage/checkpoint.h"

GPtrArray *labels_given(GVariant *options, GError **error) {
    g_auto(GStrv) given = dict_strings(options, "label");
    g_autoptr(GPtrArray) none = list_new();
    return labels_edit(none, NULL, (const char *const *)given, error);
}

const char *project_option_find(GVariant *options) {
    g_auto(GStrv) hidden = dict_strings(options, "hide");
    if (dict_flag(options, "review"))
        return "review";
    if (dict_flag(options, "read-only-workspace"))
        return "read-only-workspace";
    if (dict_has(options, "workspace"))
        return "workspace";
    return hidden[0] ? "hide" : NULL;
}

/* The words of the command that gives the sandbox that option; NULL if none does. */
static char *remedy_find(const Sandbox *sandbox, const char *option, const char *value) {
    g_autofree char *flag = g_strconcat("--", option, NULL);
    if (g_str_has_prefix(option, "read-"))
        return text_command(STRV("mount", sandbox->name, value, str_equal(option, "read-only") ? flag : NULL));
    if (!g_strv_contains(RECONFIGURED, option) && !str_equal(option, "workspace"))
        return NULL;
    return text_command(STRV("set", sandbox->name, flag, value));
}

/* value is what the request asks for, or NULL for a flag. */
static bool contradiction(const Sandbox *sandbox, const char *option, const char *value, GError **error) {
    g_autofree char *quoted = value ? text_quote(value) : NULL;
    g_autofree char *shown = g_strjoin(" ", option, quoted, NULL);
    g_autofree char *remedy = remedy_find(sandbox, option, value);
    g_autofree char *advice =
        remedy ? g_strdup_printf("run `sandboxctl %s`", remedy) : g_strdup("leave the option out");
    return error_set(error, ERROR_CONFLICT,
                     "the sandbox '%s' was made without --%s, and start does not change that: %s, or give a new "
                     "sandbox another name",
                     sandbox->name, shown, advice);
}

/* A pattern doesn't count once its opposite follows it. */
static bool patterns_agree(const Sandbox *sandbox, GVariant *settled, GError **error) {
    g_auto(GStrv) wanted = dict_strings(settled, "hide");
    for (char **pattern = wanted; *pattern; pattern++) {
        g_autofree char *opposite = **pattern == '!' ? g_strdup(*pattern + 1) : g_strconcat("!", *pattern, NULL);
        bool found = false;
        for (const char *const *other = list_strv(sandbox->record->plan->patterns); *other; other++)
            found = str_equal(*other, *pattern) || (found && !str_equal(*other, opposite));
        if (found || g_strv_contains((const char *const *)pattern + 1, opposite))
            continue;
        g_autofree char *command = text_command(STRV("sandboxctl", "set", sandbox->name, "--hide", *pattern));
        return error_set(error, ERROR_CONFLICT, "the sandbox '%s' does not have that --hide: add it with `%s`",
                         sandbox->name, command);
    }
    return true;
}

/* Whether the plan has what that option of a list would give it. */
static bool plan_has(const Plan *plan, const char *option, const char *value) {
    if (str_equal(option, "volume"))
        return list_has(plan->volumes, value);
    if (str_equal(option, "env"))
        return list_has(plan->env, value);
    if (str_equal(option, "device"))
        return list_has(plan->devices, value);
    const Share *share = share_find(plan->shares, value);
    return share && share->writable == str_equal(option, "read-write");
}

static bool rules_agree(const Sandbox *sandbox, GVariant *settled, GError **error) {
    const Plan *plan = sandbox->record->plan;
    g_autoptr(GPtrArray) wanted = dict_children(settled, "rules");
    g_autoptr(GPtrArray) own = rules_own(sandbox);
    const char *mode = dict_string(settled, "network");
    if (mode && !str_equal(mode, MODE_NAMES[plan_mode(plan)]))
        return error_set(error, ERROR_CONFLICT,
                         "the sandbox '%s' has --network %s: change that with `sandboxctl set %s --network %s`",
                         sandbox->name, MODE_NAMES[plan_mode(plan)], sandbox->name, mode);
    for (unsigned i = 0; i < wanted->len; i++) {
        const char *kind = dict_string(wanted->pdata[i], "kind");
        const char *rule = dict_string(wanted->pdata[i], "rule");
        bool found = false;
        for (unsigned j = 0; j < own->len; j++)
            found =
                found || (str_equal(dict_string(own->pdata[j], "kind"), kind) && rule_goes_by(own->pdata[j], rule) &&
                          dict_has(own->pdata[j], "alias") == (rule[0] == '@'));
        g_autofree char *shown = text_command(STRV(str_equal(kind, "host-port") ? strrchr(rule, ':') + 1 : rule));
        if (!found)
            return error_set(error, ERROR_CONFLICT,
                             "the sandbox '%s' was made without --%s %s: add it with `sandboxctl set %s --%s %s`",
                             sandbox->name, kind, shown, sandbox->name, kind, shown);
    }
    return true;
}

bool labels_agree(const Sandbox *sandbox, GVariant *options, GError **error) {
    g_autoptr(GPtrArray) wanted = labels_given(options, NULL);
    for (const char *const *label = list_strv(wanted); *label; label++) {
        if (list_has(sandbox->record->labels, *label))
            continue;
        /* A refusal goes to the journal, so it doesn't quote the label. */
        return error_set(error, ERROR_CONFLICT,
                         "the sandbox '%s' lacks one of those labels: add it with `sandboxctl set %s --label K=V`",
                         sandbox->name, sandbox->name);
    }
    return true;
}

bool project_agrees(const Sandbox *sandbox, GVariant *options, GError **error) {
    if (dict_flag(options, "no-workspace") && sandbox_project(sandbox))
        return contradiction(sandbox, "no-workspace", NULL, error);
    if (project_option_find(options) && !sandbox_check_project(sandbox, error))
        return error_prefix(error, "--%s: ", project_option_find(options));
    return true;
}

bool workspace_agrees(const Sandbox *sandbox, GVariant *options, GError **error) {
    const char *wanted = dict_flag(options, "review")                ? "review"
                         : dict_flag(options, "read-only-workspace") ? "read-only"
                                                                     : NULL;
    if (dict_flag(options, "no-checkpoints") && sandbox_has_checkpoints(sandbox))
        return contradiction(sandbox, "no-checkpoints", NULL, error);
    if (!wanted || str_equal(wanted, sandbox_workspace_mode(sandbox)))
        return true;
    return error_set(error, ERROR_CONFLICT,
                     "the sandbox '%s' was made without --%s, and start does not change that: give a new sandbox "
                     "another name%s",
                     sandbox->name, dict_flag(options, "review") ? "review" : "read-only-workspace",
                     dict_flag(options, "review") ? ", or fork this one" : "");
}

/* Asking for less than the sandbox has is no contradiction. */
bool options_agree(const Sandbox *sandbox, GVariant *settled, GError **error) {
    g_autoptr(Plan) plan = record_next_plan(sandbox->record);
    if (dict_has(settled, "template") && !str_equal(dict_string(settled, "template"), sandbox->record->template))
        return contradiction(sandbox, "template", dict_string(settled, "template"), error);
    if (dict_has(settled, "workspace") && !str_equal(dict_string(settled, "workspace"), sandbox_workspace(sandbox)))
        return contradiction(sandbox, "workspace", dict_string(settled, "workspace"), error);
    for (const char *const *key = STRV("read-only", "read-write", "volume", "env", "device"); *key; key++) {
        g_auto(GStrv) values = dict_strings(settled, *key);
        for (char **value = values; *value; value++) {
            if (plan_has(plan, *key, *value))
                continue;
            /* A variable's value may be a secret. */
            g_autofree char *name = g_strndup(*value, strcspn(*value, "="));
            g_autofree char *shown = str_equal(*key, "env") ? g_strconcat(name, "=...", NULL) : g_strdup(*value);
            return contradiction(sandbox, *key, shown, error);
        }
    }
    if (dict_has(settled, "image") && !root_goes_by(sandbox, dict_string(settled, "image")))
        return contradiction(sandbox, "image", dict_string(settled, "image"), error);
    if (dict_flag(settled, "nested") && !plan->nested)
        return contradiction(sandbox, "nested", NULL, error);
    if (dict_flag(settled, "allow-32-bit") && !plan->allows_32_bit)
        return contradiction(sandbox, "allow-32-bit", NULL, error);
    if (dict_flag(settled, "gpu") && !plan->gpu)
        return contradiction(sandbox, "gpu", NULL, error);
    if (!isolation_agrees(sandbox, settled, error) || !patterns_agree(sandbox, settled, error))
        return false;
    return rules_agree(sandbox, settled, error);
}

bool settings_agree(const Sandbox *sandbox, GVariant *options, GError **error) {
    g_autoptr(GVariant) given = settings_parse(NULL, options, NULL);
    for (Setting setting = 0; setting < SETTINGS; setting++) {
        const char *name = SETTING_NAMES[setting];
        g_autofree char *current = setting_format(setting, sandbox_setting(sandbox, setting));
        if (dict_has(given, name) && dict_number(given, name) != sandbox_setting(sandbox, setting))
            return error_set(error, ERROR_CONFLICT,
                             "the sandbox '%s' has --%s %s: change that with `sandboxctl set %s --%s ...`",
                             sandbox->name, name, current, sandbox->name, name);
    }
    return true;
}
