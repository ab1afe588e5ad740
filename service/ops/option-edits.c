#include "service/ops/option-edits.h"

#include "common/base/text.h"
#include "common/protocol/layout.h"

#define FLAGS STRV("nested", "gpu", "allow-32-bit")
#define LISTS STRV("env", "device", "volume", "hide")
/* The patterns go into every request to a helper, and none can be taken away again. */
#define LIST_SIZE_LIMIT ((size_t)1 << 20)

/* What tells one entry of that option from another: a variable's name, a volume's name, or all of it. */
static char *entry_name(const char *option, const char *entry) {
    const char *end = str_equal(option, "env") ? "=" : str_equal(option, "volume") ? ":" : "";
    return g_strndup(entry, strcspn(entry, end));
}

static bool list_take_out(GPtrArray *list, const char *option, const char *name) {
    unsigned before = list->len;
    for (unsigned i = list->len; i-- > 0;) {
        g_autofree char *own = entry_name(option, list->pdata[i]);
        if (str_equal(own, name))
            g_ptr_array_remove_index(list, i);
    }
    return list->len < before;
}

/* The VALUE of OPTION=VALUE, if it is that option. */
static const char *unset_value(const char *word, const char *option) {
    return g_str_has_prefix(word, option) && word[strlen(option)] == '=' ? word + strlen(option) + 1 : NULL;
}

/* An entry that is given again moves to the end, since of two patterns the later wins. */
static void list_edit(GPtrArray *list, const char *option, GVariant *changes) {
    g_auto(GStrv) unset = dict_strings(changes, "unset");
    g_auto(GStrv) added = dict_strings(changes, option);
    for (char **word = unset; *word; word++)
        if (unset_value(*word, option))
            list_take_out(list, option, unset_value(*word, option));
    for (char **entry = added; *entry; entry++) {
        g_autofree char *name = entry_name(option, *entry);
        list_take_out(list, option, name);
        list_add(list, *entry);
    }
}

static bool flag_edit(bool present, const char *option, GVariant *changes) {
    g_auto(GStrv) unset = dict_strings(changes, "unset");
    return dict_flag(changes, option) || (present && !g_strv_contains((const char *const *)unset, option));
}

static GPtrArray *plan_list(const Plan *plan, const char *option) {
    if (str_equal(option, "env"))
        return plan->env;
    if (str_equal(option, "hide"))
        return plan->patterns;
    return str_equal(option, "device") ? plan->devices : plan->volumes;
}

static bool unset_check(const Plan *plan, const char *word, GError **error) {
    g_autofree char *shown = text_quote(word);
    if (g_strv_contains(FLAGS, word))
        return true;
    const char *name = unset_value(word, "env");
    const char *given = name ? g_environ_getenv((char **)list_strv(plan->plain_env), name) : NULL;
    if (given && str_equal(given, g_environ_getenv((char **)list_strv(plan->env), name)))
        return error_set(error, ERROR_CONFLICT,
                         "%s does not come from --env, but from the template or the defaults: give it another value "
                         "with --env, or choose another template",
                         shown);
    for (const char *const *option = STRV("env", "device", "volume"); *option; option++) {
        g_autoptr(GPtrArray) list = list_from(list_strv(plan_list(plan, *option)));
        if (!unset_value(word, *option))
            continue;
        if (list_take_out(list, *option, unset_value(word, *option)))
            return true;
        return error_set(error, ERROR_NOT_FOUND, "the sandbox has no %s; `sandboxctl policy show` lists what it has",
                         shown);
    }
    return error_set(
        error, ERROR_INVALID,
        "--unset takes nested, gpu, allow-32-bit, env=NAME, label=KEY, device=PATH or volume=NAME, and not %s", shown);
}

/* A variable that the owner takes back has its template's value again. */
static void variables_restore(Plan *plan, GVariant *changes) {
    g_auto(GStrv) unset = dict_strings(changes, "unset");
    for (char **word = unset; *word; word++) {
        const char *name = unset_value(*word, "env");
        const char *value = name ? g_environ_getenv((char **)list_strv(plan->plain_env), name) : NULL;
        if (value && !g_environ_getenv((char **)list_strv(plan->env), name))
            g_ptr_array_add(plan->env, g_strconcat(name, "=", value, NULL));
    }
}

static bool list_check(GPtrArray *list, const char *option, GError **error) {
    size_t size = 0;
    for (const char *const *entry = list_strv(list); *entry; entry++)
        size += strlen(*entry);
    if (list_has(list, ""))
        return error_set(error, ERROR_INVALID, "--%s needs a value", option);
    if (list->len > SHARES_LIMIT || size > LIST_SIZE_LIMIT)
        return error_set(error, ERROR_LIMIT, "a sandbox can have --%s at most %d times, with 1 MiB together", option,
                         SHARES_LIMIT);
    return true;
}

bool plan_edit(Plan *plan, GVariant *changes, GError **error) {
    g_auto(GStrv) unset = dict_strings(changes, "unset");
    for (char **word = unset; *word; word++)
        if (!unset_check(plan, *word, error))
            return false;
    for (const char *const *option = LISTS; *option; option++) {
        list_edit(plan_list(plan, *option), *option, changes);
        if (dict_has(changes, *option) && !list_check(plan_list(plan, *option), *option, error))
            return false;
    }
    variables_restore(plan, changes);
    plan->nested = flag_edit(plan->nested, "nested", changes);
    plan->gpu = flag_edit(plan->gpu, "gpu", changes);
    plan->allows_32_bit = flag_edit(plan->allows_32_bit, "allow-32-bit", changes);
    return true;
}

GVariant *options_edit(GVariant *options, GVariant *changes) {
    g_auto(GVariantDict) edited = G_VARIANT_DICT_INIT(options);
    for (const char *const *option = LISTS; *option; option++) {
        g_auto(GStrv) present = dict_strings(options, *option);
        g_autoptr(GPtrArray) list = list_from((const char *const *)present);
        list_edit(list, *option, changes);
        g_variant_dict_insert_value(&edited, *option, value_bytes_list(list_strv(list)));
    }
    for (const char *const *option = FLAGS; *option; option++)
        g_variant_dict_insert_value(&edited, *option,
                                    value_flag(flag_edit(dict_flag(options, *option), *option, changes)));
    return g_variant_dict_end(&edited);
}
