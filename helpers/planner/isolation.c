/* Chooses a sandbox's wall. Of the files, the one that asks for the strongest counts, except that a trusted project's
 * own line has the last word. The policy's minimum raises that, and the command line overrides it. A sandbox that
 * exists keeps its wall: the daemon is only told what the files ask for. */
#include "common/base/text.h"
#include "common/protocol/layout.h"
#include "helpers/planner/template.h"

static void origin_set(Template *template, const char *key, const char *origin) {
    g_variant_dict_insert_value(template->origins, key, value_text(origin));
}

void template_raise_isolation(Template *template, Isolation isolation, const char *origin) {
    if (isolation <= template->isolation)
        return;
    template->isolation = isolation;
    string_set(&template->isolation_origin, origin);
}

bool template_assign_isolation(Template *template, const char *text, const char *origin, GError **error) {
    Isolation isolation = ISOLATION_NAMESPACES;
    if (*text && !isolation_parse(text, &isolation, error))
        return false;
    bool is_trusted_project = template->base != NULL;
    if (!is_trusted_project || isolation >= template->isolation) {
        template_raise_isolation(template, isolation, origin);
        return true;
    }
    string_set(&template->overruled, template->isolation_origin);
    string_set(&template->isolation_origin, origin);
    template->isolation = isolation;
    return true;
}

bool template_assign_containers(Template *template, const char *text, const char *origin, GError **error) {
    g_autofree char *word = g_ascii_strdown(text, -1);
    g_autofree char *shown = text_quote(text);
    bool wanted = g_strv_contains(STRV("yes", "true", "on", "1"), word);
    if (!wanted && !g_strv_contains(STRV("no", "false", "off", "0", ""), word))
        return error_set(error, ERROR_INVALID, "Containers= takes yes or no, and not %s", shown);
    string_set(&template->containers_origin, wanted ? origin : NULL);
    return true;
}

static bool wall_choose(Template *template, GVariant *options, const char **origin, GError **error) {
    Planner *planner = template->planner;
    const char *least = dict_string(planner->policy, "minimum-isolation");
    Isolation minimum = ISOLATION_NAMESPACES;
    if (dict_has(options, "isolation")) {
        *origin = ORIGIN_COMMAND;
        return isolation_parse(dict_string(options, "isolation"), &planner->isolation, error);
    }
    if (least && !isolation_parse(least, &minimum, error))
        return false;
    planner->isolation = MAX(template->isolation, minimum);
    *origin = minimum > template->isolation ? dict_string(planner->policy, "minimum-isolation-origin")
                                            : template->isolation_origin;
    return true;
}

static bool containers_check(const Template *template, GVariant *options, GError **error) {
    const char *fix = dict_has(options, "isolation") ? "choose --isolation vm instead" : "add --isolation vm";
    if (dict_flag(options, "containers"))
        return error_set(error, ERROR_INVALID, "--containers needs a VM: %s", fix);
    if (template->containers_origin)
        return error_set(error, ERROR_INVALID, "Containers= (%s) needs a VM: %s%s", template->containers_origin, fix,
                         dict_has(options, "isolation") ? "" : ", or Isolation=vm to that file");
    return true;
}

static bool devices_check(GVariant *options, Isolation isolation, const char *origin, GError **error) {
    g_auto(GStrv) devices = dict_strings(options, "device");
    if (isolation == ISOLATION_NAMESPACES || (!dict_flag(options, "gpu") && !devices[0]))
        return true;
    return error_set(error, ERROR_UNSUPPORTED,
                     "%s does not work with isolation by %s (%s), since no device can be passed to %s: leave it out",
                     devices[0] ? "--device" : "--gpu", ISOLATION_NAMES[isolation], origin,
                     isolation == ISOLATION_VM ? "a VM" : "it");
}

bool template_settle_isolation(Template *template, GVariant *options, GError **error) {
    Planner *planner = template->planner;
    const char *origin = NULL;
    if (planner->kept_isolation ? !isolation_parse(planner->kept_isolation, &planner->isolation, error)
                                : !wall_choose(template, options, &origin, error))
        return false;
    bool is_vm = planner->isolation == ISOLATION_VM;
    if (!planner->kept_isolation && !devices_check(options, planner->isolation, origin, error))
        return false;
    if (!planner->kept_isolation && !is_vm && !containers_check(template, options, error))
        return false;
    planner->containers = is_vm && (dict_flag(options, "containers") || template->containers_origin);
    if (origin)
        origin_set(template, "isolation", origin);
    if (planner->containers)
        origin_set(template, "containers",
                   dict_flag(options, "containers") ? ORIGIN_COMMAND : template->containers_origin);
    if (template->overruled && !is_vm)
        planner_notice(planner, "%s chooses weaker isolation than %s asks for", template->isolation_origin,
                       template->overruled);
    return true;
}

GVariant *template_describe_isolation(const Template *template) {
    if (template->isolation <= template->planner->isolation)
        return NULL;
    return dict_new("isolation", value_text(ISOLATION_NAMES[template->isolation]), "origin",
                    value_text(template->isolation_origin), "containers",
                    value_flag(template->containers_origin != NULL), NULL);
}
