#include "service/policy/policy.h"

#include "common/base/codec.h"
#include "common/rules/standin.h"
#include "service/model/audit-budget.h"
#include "service/policy/policy-file.h"

#define KEPT_NAME "policy"
#define KEPT_HEADER "sandboxd policy 1\n"
#define KEPT_LIMIT ((size_t)32 << 20)

static GVariant *policy;
static guint64 ceilings[SETTINGS];
static AuditPrograms audit_programs = AUDIT_PROGRAMS_FOLDED;
static char *problem;

static guint64 number_in(GVariant *from, const char *key) {
    g_autoptr(GPtrArray) values = dict_children(from, key);
    return values->len > 0 ? dict_number(values->pdata[0], "number") : QUANTITY_NONE;
}

static GVariant *kept_read(void) {
    g_autoptr(GString) text = file_read(AT_FDCWD, STATE_FOLDER "/" KEPT_NAME, KEPT_LIMIT);
    return text && g_str_has_prefix(text->str, KEPT_HEADER)
               ? g_variant_parse(G_VARIANT_TYPE_VARDICT, text->str + strlen(KEPT_HEADER), NULL, NULL, NULL)
               : NULL;
}

static bool policy_is_empty(GVariant *candidate) {
    g_auto(GStrv) files = dict_strings(candidate, "files");
    return !files[0];
}

static void kept_write(GVariant *good) {
    g_autoptr(GError) error = NULL;
    g_autofree char *printed = g_variant_print(good, true);
    g_autofree char *text = g_strconcat(KEPT_HEADER, printed, "\n", NULL);
    /* An outdated one would be worse than none. */
    if (policy_is_empty(good) || !file_replace(STATE_FOLDER, KEPT_NAME, text, strlen(text), &error))
        unlink(STATE_FOLDER "/" KEPT_NAME);
    if (error)
        g_message("%s", error->message);
}

void policy_enforce(GVariant *read) {
    value_set(&policy, read);
    for (Setting setting = 0; setting < SETTINGS; setting++)
        ceilings[setting] = number_in(policy, STRV(SETTING_FILE_KEYS)[setting]);
    audit_budgets_set(dict_has(policy, "UserAuditMax") ? number_in(policy, "UserAuditMax") : AUDIT_BYTES_PER_DAY);
    guint64 chosen = number_in(policy, "AuditPrograms");
    audit_programs = chosen <= AUDIT_PROGRAMS_NONE ? (AuditPrograms)chosen : AUDIT_PROGRAMS_FOLDED;
}

bool policy_load(GError **error) {
    g_autoptr(GPtrArray) problems = list_new();
    g_autoptr(GVariant) last = policy ? g_steal_pointer(&policy) : kept_read();
    g_autoptr(GVariant) fresh = policy_read(POLICY_PATH, problems);
    g_clear_pointer(&problem, g_free);
    if (fresh) {
        guint64 deleting = number_in(fresh, "AutoDelete");
        guint64 since = deleting == QUANTITY_NONE                   ? 0
                        : deleting == number_in(last, "AutoDelete") ? dict_number(last, "deleting-since")
                                                                    : (guint64)g_get_real_time();
        policy_enforce(dict_with(fresh, "deleting-since", value_number(since), NULL));
        if (last ? !g_variant_equal(policy, last) : !policy_is_empty(policy))
            kept_write(policy);
    } else {
        /* Having had no policy is not having had a good one: the first file is meant to restrict. */
        policy_enforce(last && !policy_is_empty(last) ? last : NULL);
        /* Every user is told, and a line that ran into Proxy= would quote its password. */
        g_autoptr(GRegex) login = g_regex_new("[^ ']*:[^ ']*@", G_REGEX_RAW, 0, NULL);
        g_autofree char *first = g_regex_replace_literal(login, problems->pdata[0], -1, 0, "...@", 0, NULL);
        problem = g_strconcat(first, problems->len > 1 ? " (`sandboxd --check-config` lists more)" : "", NULL);
    }

    if (!fresh)
        return error_set(error, ERROR_INVALID, "%s; %s", problem,
                         policy ? "the last good policy stays in force" : "no sandbox starts until that is mended");
    return true;
}

bool policy_check_present(GError **error) {
    if (!policy)
        return error_set(error, ERROR_DENIED,
                         "no sandbox starts, because the administrator's policy is broken: %s; an administrator "
                         "must mend it and run `systemctl reload sandboxd`",
                         problem);
    return true;
}

bool policy_restricts(void) {
    return !policy || !policy_is_empty(policy);
}

const char *policy_problem(void) {
    return problem;
}

GPtrArray *policy_values(const char *key) {
    return dict_children(policy, key);
}

char *policy_origin(const char *key, const char *value) {
    g_autoptr(GPtrArray) values = policy_values(key);
    for (unsigned i = 0; i < values->len; i++)
        if (!value || str_equal(dict_string(values->pdata[i], "value"), value))
            return g_strdup(dict_string(values->pdata[i], "origin"));
    return NULL;
}

guint64 policy_number(const char *key) {
    return number_in(policy, key);
}

guint64 policy_ceiling(Setting setting) {
    return ceilings[setting];
}

Range policy_stand_in_range(void) {
    g_autoptr(GPtrArray) values = policy_values("StandInRange");
    Range range;
    if (values->len == 0 || !stand_in_range_parse(dict_string(values->pdata[0], "value"), &range, NULL))
        range_parse(STAND_IN_DEFAULT_RANGE, &range);
    return range;
}

/* NULL if the key is not set. */
static char *policy_text(const char *key) {
    g_autoptr(GPtrArray) values = policy_values(key);
    return values->len > 0 ? g_strdup(dict_string(values->pdata[0], "value")) : NULL;
}

Isolation policy_minimum_isolation(void) {
    g_autofree char *name = policy_text("MinimumIsolation");
    if (!name)
        return ISOLATION_NAMESPACES;
    /* The last good policy may be a later release's, with a name that we don't know. */
    Isolation isolation = ISOLATION_VM;
    isolation_parse(name, &isolation, NULL);
    return isolation;
}

AuditPrograms policy_audit_programs(void) {
    return audit_programs;
}

bool policy_limits_audit(void) {
    return !dict_has(policy, "UserAuditMax") || number_in(policy, "UserAuditMax") != QUANTITY_NONE;
}

char *policy_vm_kernel(void) {
    return policy_text("VmKernel");
}

char *policy_runsc(void) {
    return policy_text("Runsc");
}

bool policy_vm_emulates(void) {
    g_autofree char *accelerator = policy_text("VmAccelerator");
    return str_equal(accelerator, "emulate");
}

gint64 policy_deleting_since(void) {
    return (gint64)dict_number(policy, "deleting-since");
}

GVariant *policy_for_workers(void) {
    g_autoptr(GPtrArray) never = policy_values("NeverShare");
    g_autoptr(GPtrArray) templates = policy_values("Templates");
    g_autoptr(GPtrArray) names = list_new();
    for (unsigned i = 0; i < templates->len; i++)
        list_add_unique(names, dict_string(templates->pdata[i], "value"));
    g_autofree char *minimum_origin = policy_origin("MinimumIsolation", NULL);
    return dict_new("minimum-isolation", value_text(ISOLATION_NAMES[policy_minimum_isolation()]),
                    "minimum-isolation-origin", value_text(minimum_origin), "never-share", dicts_pack(never),
                    "templates", names->len ? value_texts(list_strv(names)) : NULL, NULL);
}
