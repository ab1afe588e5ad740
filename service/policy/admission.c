#include "service/policy/admission.h"

#include "common/rules/verdict.h"
#include "service/backend/namespaces/cgroup.h"
#include "service/ops/image-roots.h"
#include "service/ops/shares.h"
#include "service/policy/policy.h"
#include "service/storage/disk.h"

const char *weakening_of_rule(GVariant *rule) {
    Rule parsed;
    const char *kind = dict_string(rule, "kind");
    /* With a rule for loopback, any name that resolves to it reaches that port of the host. */
    bool reaches_host = str_equal(kind, "host-port") ||
                        (str_equal(kind, "allow") && rule_parse(dict_string(rule, "rule"), &parsed, NULL) &&
                         parsed.kind == RULE_RANGE && range_classify(&parsed.range) == ADDRESS_LOOPBACK);
    return reaches_host ? "host-port" : NULL;
}

GPtrArray *weakenings_of(GVariant *plan, const char *home) {
    g_autoptr(GPtrArray) shares = dict_children(plan, "shares");
    g_autoptr(GPtrArray) rules = dict_children(plan, "rules");
    GPtrArray *found = list_new();
    for (unsigned i = 0; i < shares->len; i++)
        if (share_exposes(shares->pdata[i], home))
            list_add_unique(found, "unsafe-paths");
    if (mode_of(plan) == MODE_OPEN)
        list_add(found, "open-network");
    g_auto(GStrv) devices = dict_strings(plan, "device");
    if (devices[0])
        list_add(found, "devices");
    for (const char *const *flag = STRV("gpu", "nested"); *flag; flag++)
        if (dict_flag(plan, *flag))
            list_add(found, *flag);
    for (unsigned i = 0; i < rules->len; i++)
        if (weakening_of_rule(rules->pdata[i]))
            list_add_unique(found, weakening_of_rule(rules->pdata[i]));
    return found;
}

bool weakenings_admit(const Request *request, GPtrArray *weakenings, GPtrArray *approved, GError **error) {
    g_autoptr(GPtrArray) restricted = list_new();
    for (const char *const *name = list_strv(weakenings); *name; name++) {
        g_autofree char *forbidden = policy_origin("Forbid", *name);
        g_autofree char *needs_admin = policy_origin("AdminOnly", *name);
        if (forbidden)
            return error_set(error, ERROR_DENIED, "the administrator's policy forbids %s (%s)", *name, forbidden);
        if (needs_admin)
            list_add(restricted, *name);
    }
    g_autofree char *joined = g_strjoinv(", ", (char **)list_strv(restricted));
    if (restricted->len == 0)
        return weakenings->len == 0 || request_authorize(request, ACTION_WEAKEN, error);
    if (!request_authorize(request, ACTION_WEAKEN_RESTRICTED, error))
        return error_prefix(error, "%s: ", joined);
    for (unsigned i = 0; i < restricted->len; i++)
        list_add_unique(approved, restricted->pdata[i]);
    return true;
}

void weakenings_record(Sandbox *sandbox, GPtrArray *approved) {
    g_auto(GStrv) earlier = dict_strings(sandbox->record, "approved");
    for (char **name = earlier; *name; name++)
        list_add_unique(approved, *name);
    sandbox_update(sandbox, "approved", value_texts(list_strv(approved)));
}

char *weakening_withheld(const Sandbox *sandbox, const char *weakening) {
    g_auto(GStrv) approved = dict_strings(sandbox->record, "approved");
    g_autofree char *forbidden = policy_origin("Forbid", weakening);
    g_autofree char *needs_admin = policy_origin("AdminOnly", weakening);
    if (forbidden)
        return g_strdup_printf("the administrator's policy forbids %s (%s)", weakening, forbidden);
    if (needs_admin && !g_strv_contains((const char *const *)approved, weakening))
        return g_strdup_printf("%s needs an administrator's approval (%s)", weakening, needs_admin);
    return NULL;
}

GVariant *admission_extras(const Sandbox *sandbox) {
    g_autoptr(GVariant) plan = dict_child(sandbox->record, "plan");
    g_autoptr(GVariant) devices = g_variant_lookup_value(plan, "device", NULL);
    g_autofree char *no_devices = weakening_withheld(sandbox, "devices");
    g_autofree char *no_gpu = weakening_withheld(sandbox, "gpu");
    g_autofree char *no_nesting = weakening_withheld(sandbox, "nested");
    return g_variant_ref_sink(dict_new("device", no_devices ? NULL : devices, "gpu",
                                       value_flag(dict_flag(plan, "gpu") && !no_gpu), "nested",
                                       value_flag(dict_flag(plan, "nested") && !no_nesting), NULL));
}

bool admission_check_settings(GVariant *options, GError **error) {
    g_autoptr(GVariant) given = settings_parse(NULL, options, error);
    for (Setting setting = 0; given && setting < SETTINGS; setting++) {
        if (dict_number(given, SETTING_NAMES[setting]) <= policy_ceiling(setting))
            continue;
        g_autofree char *most = setting_format(setting, policy_ceiling(setting));
        g_autofree char *origin = policy_origin(STRV(SETTING_FILE_KEYS)[setting], NULL);
        return error_set(error, ERROR_DENIED, "--%s can be at most %s under the administrator's policy (%s)",
                         SETTING_NAMES[setting], most, origin);
    }
    return given != NULL;
}

static bool room_check(uid_t owner, GError **error) {
    g_autofree char *room = size_format(policy_number("UserDiskMax"));
    return disk_user_excess(owner) == 0 ||
           error_set(error, ERROR_LIMIT,
                     "your sandboxes and volumes store more than the %s that the administrator's policy allows: "
                     "remove some",
                     room);
}

bool admission_check_template(const char *template, GError **error) {
    g_autofree char *listed = policy_origin("Templates", NULL);
    g_autofree char *permitted = policy_origin("Templates", template);
    return !listed || permitted ||
           error_set(error, ERROR_DENIED, "the administrator's policy no longer permits this sandbox's template (%s)",
                     listed);
}

bool admission_check_count(uid_t owner, GError **error) {
    g_autoptr(GPtrArray) all = sandboxes_of(owner);
    g_autofree char *origin = policy_origin("UserSandboxes", NULL);
    if (all->len >= policy_number("UserSandboxes"))
        return error_set(error, ERROR_LIMIT,
                         "you have %u sandboxes, the most that the administrator's policy allows (%s): remove one",
                         all->len, origin);
    if (all->len >= SANDBOXES_PER_USER)
        return error_set(error, ERROR_LIMIT, "you have %d sandboxes, which is the limit: remove some",
                         SANDBOXES_PER_USER);
    return true;
}

bool admission_check_new(uid_t owner, GError **error) {
    return admission_check_count(owner, error) && room_check(owner, error);
}

bool admission_check_room(uid_t owner, GError **error) {
    disk_measure_user(owner);
    return room_check(owner, error);
}

bool admission_check_start(const Sandbox *sandbox, GError **error) {
    static const struct {
        const char *key;
        Setting setting;
    } controlled[] = {{"MemoryMax", SETTING_MEMORY},
                      {"CPUQuota", SETTING_CPUS},
                      {"TasksMax", SETTING_TASKS},
                      {"UserMemoryMax", SETTING_MEMORY},
                      {"UserTasksMax", SETTING_TASKS}};
    if (!policy_check_present(error) || !root_admit(sandbox, error))
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(controlled); i++) {
        g_autofree char *origin = policy_origin(controlled[i].key, NULL);
        if (policy_number(controlled[i].key) != QUANTITY_NONE && !limits_can_enforce(controlled[i].setting))
            return error_set(error, ERROR_UNSUPPORTED,
                             "the administrator's policy sets %s= (%s), and this machine lacks the cgroup v2 "
                             "controller to enforce it",
                             controlled[i].key, origin);
    }
    /* A withheld network option is simply left out, but a mount may be the workspace. */
    g_autoptr(GPtrArray) weakenings = sandbox_weakenings(sandbox);
    g_autofree char *why = list_has(weakenings, "unsafe-paths") ? weakening_withheld(sandbox, "unsafe-paths") : NULL;
    return !why || error_set(error, ERROR_DENIED, "%s: unmount those paths, or ask again with `sandboxctl start`", why);
}

bool admission_limit_user(uid_t owner, GError **error) {
    UnitLimits totals = {policy_number("UserMemoryMax"), QUANTITY_NONE, policy_number("UserTasksMax")};
    return units_set_user_limits(owner, &totals, error);
}
