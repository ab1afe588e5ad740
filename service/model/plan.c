#include "service/model/plan.h"

#include "common/protocol/layout.h"

static const Field identity_fields[] = {
    {"uid", FIELD_NUMBER, offsetof(Identity, uid), .required = true},
    {"gid", FIELD_NUMBER, offsetof(Identity, gid), .required = true},
    {"groups", FIELD_VALUE, offsetof(Identity, groups)},
    {"name", FIELD_TEXT, offsetof(Identity, name)},
    {"home", FIELD_BYTES, offsetof(Identity, home), .required = true},
    {"shell", FIELD_BYTES, offsetof(Identity, shell)},
    {"block", FIELD_NUMBER, offsetof(Identity, block)},
    {NULL},
};
const Schema identity_schema = {sizeof(Identity), identity_fields};

static const Field share_fields[] = {
    {"path", FIELD_BYTES, offsetof(Share, path), .required = true},
    {"writable", FIELD_FLAG, offsetof(Share, writable)},
    {"optional", FIELD_FLAG, offsetof(Share, optional)},
    {"origin", FIELD_TEXT, offsetof(Share, origin)},
    {"exposes", FIELD_BYTES, offsetof(Share, exposes)},
    {"place", FIELD_BYTES, offsetof(Share, place)},
    {NULL},
};
const Schema share_schema = {sizeof(Share), share_fields};

static const Field plan_fields[] = {
    {"shares", FIELD_STRUCTS, offsetof(Plan, shares), .schema = &share_schema},
    {"volume", FIELD_BYTES_LIST, offsetof(Plan, volumes)},
    {"caches", FIELD_DICTS, offsetof(Plan, caches)},
    {"hide", FIELD_BYTES_LIST, offsetof(Plan, hide)},
    {"patterns", FIELD_BYTES_LIST, offsetof(Plan, patterns)},
    {"git", FIELD_DICT, offsetof(Plan, git)},
    {"no-workspace", FIELD_FLAG, offsetof(Plan, no_workspace)},
    {"agents", FIELD_BYTES, offsetof(Plan, agents)},
    {"network", FIELD_TEXT, offsetof(Plan, network)},
    {"rules", FIELD_DICTS, offsetof(Plan, rules)},
    {"certificates", FIELD_BYTES_LIST, offsetof(Plan, certificates)},
    {"env", FIELD_BYTES_LIST, offsetof(Plan, env)},
    {"plain-env", FIELD_BYTES_LIST, offsetof(Plan, plain_env)},
    {"files", FIELD_DICTS, offsetof(Plan, files)},
    {"seeds", FIELD_DICTS, offsetof(Plan, seeds)},
    {"home", FIELD_TEXT, offsetof(Plan, saved_home)},
    {"setup", FIELD_BYTES_LIST, offsetof(Plan, setup)},
    {"on-create", FIELD_BYTES_LIST, offsetof(Plan, on_create)},
    {"on-start", FIELD_BYTES_LIST, offsetof(Plan, on_start)},
    {"services", FIELD_DICTS, offsetof(Plan, services)},
    {"copy", FIELD_BYTES_LIST, offsetof(Plan, copies)},
    {"isolation", FIELD_TEXT, offsetof(Plan, isolation)},
    {"containers", FIELD_FLAG, offsetof(Plan, containers)},
    {"device", FIELD_BYTES_LIST, offsetof(Plan, devices)},
    {"gpu", FIELD_FLAG, offsetof(Plan, gpu)},
    {"allow-32-bit", FIELD_FLAG, offsetof(Plan, allows_32_bit)},
    {"nested", FIELD_FLAG, offsetof(Plan, nested)},
    {NULL},
};
const Schema plan_schema = {sizeof(Plan), plan_fields};

int service_index(const Plan *plan, const char *name) {
    for (unsigned i = 0; i < plan->services->len; i++)
        if (str_equal(dict_string(plan->services->pdata[i], "name"), name))
            return (int)i;
    return -1;
}

bool plan_check_services(const Plan *plan, GError **error) {
    if (plan->services->len > SERVICES_LIMIT)
        return error_set(error, ERROR_LIMIT, "a sandbox can have at most %d services", SERVICES_LIMIT);
    for (unsigned i = 0; i < plan->services->len; i++) {
        const char *name = dict_string(plan->services->pdata[i], "name");
        if (!service_check(name ? name : "", dict_string(plan->services->pdata[i], "command"), error))
            return false;
    }
    return true;
}

int share_index(GPtrArray *shares, const char *path) {
    for (unsigned i = 0; i < shares->len; i++)
        if (str_equal(((const Share *)shares->pdata[i])->path, path))
            return (int)i;
    return -1;
}

const Share *share_find(GPtrArray *shares, const char *path) {
    int index = share_index(shares, path);
    return index < 0 ? NULL : shares->pdata[index];
}

Mode plan_mode(const Plan *plan) {
    Mode mode = MODE_NONE;
    mode_parse(plan->network ? plan->network : "allowlist", &mode, NULL);
    return mode;
}

bool plan_check_isolation(const Plan *plan, GError **error) {
    Isolation isolation;
    return !plan->isolation || isolation_parse(plan->isolation, &isolation, error);
}

Isolation plan_isolation(const Plan *plan) {
    if (!plan->isolation)
        return ISOLATION_NAMESPACES;
    /* A plan with an unknown name is refused when it is read. Even so, none may pass for a weaker wall. */
    Isolation isolation = ISOLATION_VM;
    isolation_parse(plan->isolation, &isolation, NULL);
    return isolation;
}

bool plan_nests_on_host(const Plan *plan) {
    return plan->nested && plan_isolation(plan) == ISOLATION_NAMESPACES;
}

bool plan_copies_mounts(const Plan *plan) {
    return plan_nests_on_host(plan) || plan_isolation(plan) == ISOLATION_GVISOR;
}
