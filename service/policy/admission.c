#include "service/policy/admission.h"

#include "common/base/path.h"
#include "common/base/text.h"
#include "common/protocol/image.h"
#include "common/protocol/vm.h"
#include "common/rules/verdict.h"
#include "common/system/devices.h"
#include "common/system/vm-parts.h"
#include "service/backend/backend.h"
#include "service/policy/limits.h"
#include "service/policy/policy.h"

#include <sys/stat.h>

#define PUBLISHED_LIMIT 64
#define CREDENTIALS_LIMIT 64

const char *weakening_of_rule(GVariant *rule) {
    Rule parsed;
    const char *kind = dict_string(rule, "kind");
    /* With a rule for loopback, any name that resolves to it reaches that port of the host. */
    bool reaches_host = str_equal(kind, "host-port") ||
                        (str_equal(kind, "allow") && rule_parse(dict_string(rule, "rule"), &parsed, NULL) &&
                         parsed.kind == RULE_RANGE && range_classify(&parsed.range) == ADDRESS_LOOPBACK);
    return reaches_host ? "host-port" : NULL;
}

GPtrArray *weakenings_of(const Plan *plan, const char *home) {
    GPtrArray *found = list_new();
    for (unsigned i = 0; i < plan->shares->len; i++)
        if (share_exposes(plan->shares->pdata[i], home))
            list_add_unique(found, "unsafe-paths");
    if (plan_mode(plan) == MODE_OPEN)
        list_add(found, "open-network");
    if (plan->devices->len > 0)
        list_add(found, "devices");
    if (plan->gpu)
        list_add(found, "gpu");
    if (plan_nests_on_host(plan))
        list_add(found, "nested");
    if (plan->allows_32_bit && plan_isolation(plan) == ISOLATION_NAMESPACES)
        list_add(found, "32-bit");
    for (unsigned i = 0; i < plan->rules->len; i++) {
        const char *weakening = weakening_of_rule(plan->rules->pdata[i]);
        if (weakening)
            list_add_unique(found, weakening);
    }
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
    if (restricted->len == 0) {
        if (weakenings->len == 0)
            return true;
        return request_authorize(request, ACTION_WEAKEN, error);
    }
    if (!request_authorize(request, ACTION_WEAKEN_RESTRICTED, error))
        return error_prefix(error, "%s: ", joined);
    for (unsigned i = 0; i < restricted->len; i++)
        list_add_unique(approved, restricted->pdata[i]);
    return true;
}

void weakenings_record(Sandbox *sandbox, GPtrArray *approved) {
    for (const char *const *name = list_strv(approved); *name; name++)
        list_add_unique(sandbox->record->approved, *name);
}

char *weakening_withheld(const Sandbox *sandbox, const char *weakening) {

    g_autofree char *forbidden = policy_origin("Forbid", weakening);
    g_autofree char *needs_admin = policy_origin("AdminOnly", weakening);
    if (forbidden)
        return g_strdup_printf("the administrator's policy forbids %s (%s)", weakening, forbidden);
    if (needs_admin && !list_has(sandbox->record->approved, weakening))
        return g_strdup_printf("%s needs an administrator's approval (%s)", weakening, needs_admin);
    return NULL;
}

static GVariant *vm_extras(const Plan *plan) {
    g_autofree char *kernel = policy_vm_kernel();
    bool emulates = policy_vm_emulates();
    GVariant *vm = dict_new("kernel", value_bytes(kernel), "emulate", value_flag(emulates), "containers",
                            value_flag(plan->containers), NULL);
    return g_variant_ref_sink(dict_new("vm", vm, "device", emulates ? NULL : value_bytes_list(STRV(VM_KVM)), "gpu",
                                       value_flag(false), "nested", value_flag(false), "allow-32-bit",
                                       value_flag(false), NULL));
}

GVariant *admission_extras(const Sandbox *sandbox) {
    const Plan *plan = sandbox->record->plan;
    if (plan_isolation(plan) == ISOLATION_VM)
        return vm_extras(plan);
    if (plan_isolation(plan) == ISOLATION_GVISOR) {
        g_autofree char *runsc = policy_runsc();
        return g_variant_ref_sink(dict_new("gvisor", dict_new("runsc", value_bytes(runsc), NULL), NULL));
    }

    g_autofree char *no_devices = weakening_withheld(sandbox, "devices");
    g_autofree char *no_gpu = weakening_withheld(sandbox, "gpu");
    g_autofree char *no_nesting = weakening_withheld(sandbox, "nested");
    g_autofree char *no_32_bit = weakening_withheld(sandbox, "32-bit");
    return g_variant_ref_sink(dict_new("device", no_devices ? NULL : value_bytes_list(list_strv(plan->devices)), "gpu",
                                       value_flag(plan->gpu && !no_gpu), "nested",
                                       value_flag(plan->nested && !no_nesting), "allow-32-bit",
                                       value_flag(plan->allows_32_bit && !no_32_bit), NULL));
}

bool admission_check_extras(const Plan *plan, uid_t owner, GError **error) {
    /* A fresh /proc would show it the kernel's settings, which uid 0 can write without a capability. */
    if (owner == 0 && plan_nests_on_host(plan))
        return error_set(error, ERROR_DENIED, "--nested cannot confine root's sandbox: run this as an ordinary user");
    /* A file system of its own could show a set-user-ID file, which an overlay would copy into the workspace. */
    if (plan->nested && list_has(plan->devices, "/dev/fuse"))
        return error_set(error, ERROR_DENIED, "--nested with /dev/fuse could leave set-user-ID files: choose one");
    if (plan->devices->len > DEVICES_LIMIT)
        return error_set(error, ERROR_LIMIT, "a sandbox can have at most %d devices", DEVICES_LIMIT);
    return true;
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

bool admission_check_isolation(GVariant *options, GError **error) {
    const char *name = dict_string(options, "isolation");
    Isolation minimum = policy_minimum_isolation();
    Isolation chosen = minimum;
    if (name && !isolation_parse(name, &chosen, error))
        return error_prefix(error, "--isolation: ");
    if (chosen >= minimum)
        return true;
    g_autofree char *origin = policy_origin("MinimumIsolation", NULL);
    return error_set(error, ERROR_DENIED, "the administrator's policy forbids --isolation %s (%s): choose %s", name,
                     origin, ISOLATION_NAMES[minimum]);
}

bool admission_check_asked_isolation(const Sandbox *sandbox, GError **error) {
    g_autoptr(GVariant) asked = sandbox_unmet_isolation(sandbox);
    const char *present = ISOLATION_NAMES[plan_isolation(sandbox->record->plan)];
    const char *wanted = dict_string(asked, "isolation");
    if (!asked || dict_has(sandbox->record->options, "isolation"))
        return true;
    return error_set(
        error, ERROR_CONFLICT,
        "%s has asked for Isolation=%s, and the sandbox '%s' has %s: change it with `sandboxctl set %s "
        "--isolation %s%s`, which keeps its files, or go on as it is with `sandboxctl set %s --isolation %s`",
        dict_string(asked, "origin"), wanted, sandbox->name, present, sandbox->name, wanted,
        dict_flag(asked, "containers") ? " --containers" : "", sandbox->name, present);
}

bool admission_check_wall(const Sandbox *sandbox, GError **error) {
    Isolation present = plan_isolation(sandbox->record->plan);
    Isolation minimum = policy_minimum_isolation();
    if (present >= minimum)
        return admission_check_asked_isolation(sandbox, error);
    g_autofree char *origin = policy_origin("MinimumIsolation", NULL);
    return error_set(error, ERROR_DENIED,
                     "the administrator's policy requires --isolation %s (%s), and the sandbox '%s' has %s: change it "
                     "with `sandboxctl set %s --isolation %s`, which keeps its files",
                     ISOLATION_NAMES[minimum], origin, sandbox->name, ISOLATION_NAMES[present], sandbox->name,
                     ISOLATION_NAMES[minimum]);
}

static bool runsc_check(GError **error) {
    g_autofree char *chosen = policy_runsc();
    g_autofree char *found = runsc_find(chosen, error);
    return found != NULL;
}

bool admission_check_machine(Isolation isolation, GError **error) {
    if (isolation == ISOLATION_NAMESPACES)
        return true;
    if (isolation == ISOLATION_GVISOR)
        return runsc_check(error);
    g_autofree char *chosen = policy_vm_kernel();
    g_auto(VmKernel) kernel = {0};
    if (!vm_programs_check(error) || !vm_kernel_find(chosen, &kernel, error))
        return false;
    /* The daemon's device policy would fail access(). */
    struct stat st;
    if (!policy_vm_emulates() && stat(VM_KVM, &st) < 0)
        return error_set(error, ERROR_UNSUPPORTED,
                         "--isolation vm needs KVM, and there is no " VM_KVM
                         ": turn on virtualization in the firmware, "
                         "or have an administrator put VmAccelerator=emulate in the policy, which is slow");
    return true;
}

bool admission_check_template(const char *template, GError **error) {
    g_autofree char *listed = policy_origin("Templates", NULL);
    g_autofree char *permitted = policy_origin("Templates", template);
    if (!listed || permitted)
        return true;
    return error_set(error, ERROR_DENIED, "the administrator's policy no longer permits this sandbox's template (%s)",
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
    if (!admission_check_wall(sandbox, error) || !limits_check_ceiling(sandbox->record->plan, error))
        return false;
    if (!backend_check(backend_of(sandbox), sandbox->record, error) ||
        !admission_check_machine(plan_isolation(sandbox->record->plan), error))
        return false;
    /* A ceiling is the host's to enforce, whatever the wall. */
    const Backend *host = backend_for(ISOLATION_NAMESPACES);
    for (size_t i = 0; i < G_N_ELEMENTS(controlled); i++) {
        g_autofree char *origin = policy_origin(controlled[i].key, NULL);
        if (policy_number(controlled[i].key) != QUANTITY_NONE && !host->can_limit(controlled[i].setting))
            return error_set(error, ERROR_UNSUPPORTED,
                             "the administrator's policy sets %s= (%s), and this machine lacks the cgroup v2 "
                             "controller to enforce it",
                             controlled[i].key, origin);
    }
    /* A withheld network option is simply left out, but a mount may be the workspace. */
    g_autoptr(GPtrArray) weakenings = sandbox_weakenings(sandbox);
    g_autofree char *why = list_has(weakenings, "unsafe-paths") ? weakening_withheld(sandbox, "unsafe-paths") : NULL;
    if (why)
        return error_set(error, ERROR_DENIED, "%s: unmount those paths, or ask again with `sandboxctl start`", why);
    return true;
}

bool admission_limit_user(uid_t owner, GError **error) {
    UnitLimits totals = {policy_number("UserMemoryMax"), QUANTITY_NONE, policy_number("UserTasksMax")};
    return units_set_user_limits(owner, &totals, error);
}

GPtrArray *sandbox_weakenings(const Sandbox *sandbox) {
    return weakenings_of(sandbox->record->plan, sandbox_home(sandbox));
}

bool share_exposes(const Share *share, const char *home) {
    return share->exposes || share_is_unsafe(share->path, home);
}

bool share_check(const Share *share, const char *home, GVariant *options, GError **error) {
    const char *path = share->path;
    const char *exposed = share->exposes;
    if (!path_is_clean(path))
        return error_set(error, ERROR_INVALID, "a shared path is too long");
    if (!share_exposes(share, home) || dict_flag(options, "allow-unsafe-paths"))
        return true;
    g_autofree char *shown = text_quote(path);
    g_autofree char *place = exposed && !path_within(path, exposed) ? text_quote(exposed) : NULL;
    return error_set(error, ERROR_DENIED,
                     "sharing %s would expose keys or host services%s%s: choose a project's folder, or add "
                     "--allow-unsafe-paths if you mean it",
                     shown, place ? ", such as those in " : "", place ? place : "");
}

bool images_admit_any(GError **error) {
    g_autoptr(GPtrArray) values = policy_values("Images");
    g_autofree char *origin = policy_origin("Images", NULL);
    bool any = values->len == 0;
    for (unsigned i = 0; i < values->len; i++)
        any = any || text_is_digest(dict_string(values->pdata[i], "value"));
    if (!policy_check_present(error))
        return false;
    if (!any)
        return error_set(error, ERROR_DENIED, "the administrator's policy forbids images (%s)", origin);
    return true;
}

bool image_admit(GVariant *image, GError **error) {
    g_autofree char *origin = policy_origin("Images", NULL);
    g_auto(GStrv) digests = dict_strings(image, "digests");
    bool listed = !origin;
    for (char **digest = digests; !listed && *digest; digest++) {
        g_autofree char *line = policy_origin("Images", *digest);
        listed = line != NULL;
    }
    if (!images_admit_any(error))
        return false;
    if (!listed)
        return error_set(error, ERROR_DENIED,
                         "the administrator's policy does not permit the image %s (%s): `sandboxctl policy "
                         "show` lists those that it does",
                         dict_string(image, "digest"), origin);
    return true;
}

bool root_admit(const Sandbox *sandbox, GError **error) {
    if (!sandbox->record->image)
        return true;
    return image_admit(sandbox->record->image, error);
}

bool rules_check(GPtrArray *rules, GError **error) {
    unsigned published = 0;
    unsigned credentials = 0;
    if (rules->len > RULES_LIMIT)
        return error_set(error, ERROR_LIMIT, "a sandbox can have at most %d rules", RULES_LIMIT);
    for (unsigned i = 0; i < rules->len; i++) {
        const char *kind = dict_string(rules->pdata[i], "kind");
        const char *text = dict_string(rules->pdata[i], "rule");
        guint16 ports[2];
        g_auto(Clause) clause = {0};
        if (!kind || !text || !g_strv_contains(RULE_KINDS, kind) || dict_has(rules->pdata[i], "admin"))
            return error_set(error, ERROR_INVALID, "a rule is malformed");
        published += str_equal(kind, "publish");
        bool lends = g_strv_contains(CREDENTIAL_KINDS, kind);
        g_autofree char *settled = lends ? rule_settle(kind, text, error) : NULL;
        credentials += lends;
        if (lends                        ? !settled
            : str_equal(kind, "publish") ? !publication_parse(text, &ports[0], &ports[1], error)
                                         : !clause_parse(rules->pdata[i], &clause, error))
            return false;
    }
    if (credentials > CREDENTIALS_LIMIT)
        return error_set(error, ERROR_LIMIT, "a sandbox can have at most %d secrets and ssh keys", CREDENTIALS_LIMIT);
    if (published > PUBLISHED_LIMIT)
        return error_set(error, ERROR_LIMIT, "a sandbox can publish at most %d ports", PUBLISHED_LIMIT);
    return true;
}
