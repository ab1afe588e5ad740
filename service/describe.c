#include "service/describe.h"

#include "service/limits.h"
#include "service/link.h"
#include "service/operation.h"
#include "service/timers.h"

static GVariant *shares_describe(GVariant *plan, bool writable) {
    g_autoptr(GPtrArray) shares = dict_children(plan, "shares");
    g_autoptr(GPtrArray) paths = list_new();
    for (unsigned i = 0; i < shares->len; i++)
        if (dict_flag(shares->pdata[i], "writable") == writable)
            list_add(paths, dict_string(shares->pdata[i], "path"));
    return value_bytes_list(list_strv(paths));
}

static GVariant *rules_describe(GVariant *plan) {
    g_autoptr(GPtrArray) all = list_new();
    for (const char *const *key = STRV("allow", "registries"); *key; key++) {
        g_auto(GStrv) rules = dict_strings(plan, *key);
        for (char **rule = rules; *rule; rule++)
            if (str_equal(*key, "allow") || !list_has(all, *rule))
                list_add(all, *rule);
    }
    return value_texts(list_strv(all));
}

/* QUANTITY_NONE stands for "never" and "unlimited". */
static GVariant *seconds_describe(const Sandbox *sandbox, Setting setting) {
    guint64 usec = sandbox_setting(sandbox, setting);
    return value_number(usec == QUANTITY_NONE ? usec : (usec + SECONDS - 1) / SECONDS);
}

static GVariant *timers_describe(const Sandbox *sandbox) {
    return dict_new("auto-stop", seconds_describe(sandbox, SETTING_AUTO_STOP), "auto-archive",
                    seconds_describe(sandbox, SETTING_AUTO_ARCHIVE), "auto-delete",
                    seconds_describe(sandbox, SETTING_AUTO_DELETE), "max-lifetime",
                    seconds_describe(sandbox, SETTING_MAX_LIFETIME), NULL);
}

static GVariant *limits_describe(const Sandbox *sandbox) {
    return dict_new("memory", value_number(sandbox_setting(sandbox, SETTING_MEMORY)), "cpu-percent",
                    value_number(sandbox_setting(sandbox, SETTING_CPUS)), "tasks",
                    value_number(sandbox_setting(sandbox, SETTING_TASKS)), "disk",
                    value_number(sandbox_setting(sandbox, SETTING_DISK)), NULL);
}

static GVariant *usage_describe(const Sandbox *sandbox) {
    return dict_new("cpu-usec", value_number(limits_read(sandbox, "cpu.stat", "usage_usec")), "memory",
                    value_number(limits_read_memory(sandbox)), "tasks", value_number(limits_read_tasks(sandbox)),
                    "disk", value_number(sandbox->usage.disk), "traffic", value_number(sandbox->usage.traffic), NULL);
}

GVariant *sandbox_describe(const Sandbox *sandbox) {
    g_autoptr(GVariant) plan = dict_child(sandbox->record, "plan");
    g_auto(GStrv) weakened = dict_strings(sandbox->record, "weakened");
    g_autofree char *path = sandbox_bus_path(sandbox);
    g_auto(GStrv) volumes = dict_strings(plan, "volume");
    g_autoptr(GPtrArray) unenforced = limits_unenforced(sandbox);
    const char *operation = operation_under_way(sandbox);
    g_autofree char *job = operation ? operation_bus_path(sandbox) : NULL;
    const char *template = dict_string(sandbox->record, "template");
    const char *workspace = sandbox_workspace(sandbox);
    return dict_new("name", value_text(sandbox->name),                                            //
                    "id", value_text(sandbox->id),                                                //
                    "state", value_text(state_name(sandbox->state)),                              //
                    "template", value_text(template ? template : ""),                             //
                    "workspace", value_bytes(workspace ? workspace : ""),                         //
                    "unit", value_text(sandbox->units.service),                                   //
                    "slice", value_text(sandbox->units.slice),                                    //
                    "leader", value_number(sandbox->init ? (guint64)link_pid(sandbox->init) : 0), //
                    "owner-uid", value_number(sandbox->owner),                                    //
                    "created", value_number(dict_number(sandbox->record, "created")),             //
                    "ephemeral", value_flag(sandbox_is_ephemeral(sandbox)),                       //
                    "commands", value_number(g_hash_table_size(sandbox->processes)),              //
                    "allow", rules_describe(plan),                                                //
                    "read-only", shares_describe(plan, false),                                    //
                    "read-write", shares_describe(plan, true),                                    //
                    "weakened", value_texts((const char *const *)weakened),                       //
                    "path", g_variant_new_object_path(path),                                      //
                    "volumes", value_bytes_list((const char *const *)volumes),                    //
                    "timers", timers_describe(sandbox),                                           //
                    "next", timers_describe_next(sandbox),                                        //
                    "limits", limits_describe(sandbox),                                           //
                    "unenforced", value_texts(list_strv(unenforced)),                             //
                    "usage", usage_describe(sandbox),                                             //
                    "operation", value_text(operation),                                           //
                    "job", job ? g_variant_new_object_path(job) : NULL,                           //
                    "paused-by",
                    value_text(sandbox->state == STATE_PAUSED ? dict_string(sandbox->record, "paused") : NULL), //
                    "problem", value_text(sandbox->problem), NULL);
}
