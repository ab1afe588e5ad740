/* The verbs that show how sandboxes are doing: status and top. */
#include "cli/verbs/running.h"
#include "cli/verbs/verbs.h"
#include "common/base/text.h"
#include "common/client/daemon.h"
#include "common/client/print.h"
#include "common/protocol/layout.h"
#include "common/protocol/settings.h"

#define TOP_INTERVAL (2 * SECONDS)
#define TOP_FIRST_INTERVAL (500 * MSEC)

static GVariant *value_take(char *text) {
    return g_variant_new_take_string(text);
}

static GVariant *next_show(GVariant *sandbox) {
    g_autoptr(GVariant) next = dict_child(sandbox, "next");
    guint64 now = (guint64)(g_get_real_time() / SECONDS);
    guint64 time = dict_number(next, "time");
    g_autofree char *when = time_show(time);
    g_autofree char *wait = timespan_format(time > now ? (time - now) * SECONDS : 0);
    return time == 0 ? value_text("nothing")
                     : value_take(g_strdup_printf("%s at %s, in %s", dict_string(next, "action"), when, wait));
}

static GVariant *settings_show(GVariant *sandbox, const char *key, Setting first, Setting last) {
    g_autoptr(GVariant) values = dict_child(sandbox, key);
    g_auto(GStrv) unenforced = dict_strings(sandbox, "unenforced");
    GString *text = g_string_new(NULL);
    for (Setting setting = first; setting <= last; setting++) {
        const char *name = SETTING_NAMES[setting];
        guint64 value = dict_number(values, setting == SETTING_CPUS ? "cpu-percent" : name);
        g_autofree char *shown =
            setting_format(setting, setting < SETTING_MEMORY && value != QUANTITY_NONE ? value * SECONDS : value);
        g_string_append_printf(text, "%s%s %s%s", setting == first ? "" : ", ", name, shown,
                               g_strv_contains((const char *const *)unenforced, name) ? " (not enforced here)" : "");
    }
    return value_take(g_string_free(text, false));
}

static GVariant *ports_show(GVariant *sandbox) {
    g_autoptr(GPtrArray) ports = dict_children(sandbox, "ports");
    GString *text = g_string_new(NULL);
    for (unsigned i = 0; i < ports->len; i++) {
        g_string_append_printf(text, "%s%u", i ? ", " : "", (unsigned)dict_number(ports->pdata[i], "port"));
        if (dict_has(ports->pdata[i], "host-port"))
            g_string_append_printf(text, " at localhost:%u", (unsigned)dict_number(ports->pdata[i], "host-port"));
    }
    return value_take(g_string_free(text, false));
}

static GVariant *services_show(GVariant *sandbox) {
    g_autoptr(GPtrArray) services = dict_children(sandbox, "services");
    g_autoptr(GPtrArray) names = list_new();
    for (unsigned i = 0; i < services->len; i++)
        list_add(names, dict_string(services->pdata[i], "name"));
    return value_texts(list_strv(names));
}

static GVariant *labels_show(GVariant *sandbox) {
    g_autoptr(GVariant) labels = dict_child(sandbox, "labels");
    g_autoptr(GPtrArray) parts = list_new();
    for (size_t i = 0; i < g_variant_n_children(labels); i++) {
        g_autofree char *key = NULL;
        g_variant_get_child(labels, i, "{sv}", &key, NULL);
        g_ptr_array_add(parts, g_strconcat(key, "=", dict_string(labels, key), NULL));
    }
    return value_texts(list_strv(parts));
}

static GVariant *workspace_show(GVariant *sandbox) {
    return value_text(str_equal(dict_string(sandbox, "workspace-mode"), "none") ? "its own " OWN_WORKSPACE : NULL);
}

static GVariant *checkpoints_show(GVariant *sandbox) {
    g_autoptr(GVariant) usage = dict_child(sandbox, "usage");
    g_autofree char *size = size_format(dict_number(usage, "checkpoints"));
    if (dict_has(sandbox, "checkpoint-problem"))
        return value_take(g_strconcat("no checkpoint was taken: ", dict_string(sandbox, "checkpoint-problem"), NULL));
    if (dict_flag(sandbox, "checkpoints"))
        return value_take(g_strdup_printf("%s of checkpoints, without dependencies and build caches", size));
    return value_text(str_equal(dict_string(sandbox, "workspace-mode"), "direct") ? "off, so nothing is covered" : "");
}

/* NULL if it is there. */
static GVariant *missing_show(GVariant *sandbox) {
    if (!workspace_is_missing(sandbox))
        return NULL;
    return value_take(g_strdup_printf("the workspace is gone; `sandboxctl set %s --workspace DIR` follows a move",
                                      dict_string(sandbox, "name")));
}

static GVariant *isolation_show(GVariant *sandbox) {
    const char *accelerator = dict_string(sandbox, "accelerator");
    if (!accelerator)
        return NULL;
    return value_take(g_strconcat(dict_string(sandbox, "isolation"),
                                  str_equal(accelerator, "emulate") ? ", emulated, which is slow" : ", with KVM",
                                  NULL));
}

static GVariant *uncovered_show(GVariant *sandbox) {
    g_autoptr(GPtrArray) uncovered = dict_children(sandbox, "uncovered");
    g_autoptr(GPtrArray) parts = list_new();
    for (unsigned i = 0; i < uncovered->len; i++)
        g_ptr_array_add(parts, g_strdup_printf("%s (%s)", dict_string(uncovered->pdata[i], "path"),
                                               dict_string(uncovered->pdata[i], "reason")));
    return value_bytes_list(list_strv(parts));
}

/* The description with its usage as text, each figure under its own key. */
static GVariant *usage_show(GVariant *sandbox, char *cpu) {
    g_autoptr(GVariant) usage = dict_child(sandbox, "usage");
    return dict_with(sandbox, "cpu", value_take(cpu), "memory", value_take(size_format(dict_number(usage, "memory"))),
                     "tasks", value_take(value_show(usage, "tasks")), "disk",
                     value_take(size_format(dict_number(usage, "disk"))), "traffic",
                     value_take(size_format(dict_number(usage, "traffic"))), NULL);
}

static guint64 cpu_time(GVariant *sandbox) {
    g_autoptr(GVariant) usage = dict_child(sandbox, "usage");
    return dict_number(usage, "cpu-usec");
}

static void running_print(GVariant *sandbox) {
    g_autoptr(GPtrArray) lines = running_list(sandbox);
    if (str_equal(dict_string(sandbox, "audit-programs"), "none") && dict_number(sandbox, "commands") > 0)
        list_add(lines, "not known, since the policy has AuditPrograms=none");
    for (unsigned i = 0; i < lines->len; i++) {
        g_autofree char *shown = text_escape(lines->pdata[i]);
        printf("%11s %s\n", i == 0 ? "Running:" : "", shown);
    }
}

static void status_print(GVariant *sandbox) {
    static const char *const rows[][3] = {
        {"name", "Name"},           {"state", "State"},
        {"paused-by", "Paused by"}, {"operation", "Under way"},
        {"problem", "Problem"},     {"pending", "Pending"},
        {"next", "Next"},           {"template", "Template"},
        {"isolation", "Isolation"}, {"containers", "Containers"},
        {"image", "Image"},         {"image-digest", "Digest"},
        {"workspace", "Workspace"}, {"missing", "Missing"},
        {"workspace-mode", "Mode"}, {"checkpoints", "Undo"},
        {"uncovered", "Uncovered"}, {"parent", "Fork of"},
        {"hidden", "Hidden"},       {"project", "Project"},
        {"network", "Network"},     {"allow", "Allowed", "nothing"},
        {"deny", "Denied"},         {"ask", "Asks for"},
        {"allow-push", "Pushes"},   {"secrets", "Secrets"},
        {"ssh-keys", "SSH keys"},   {"host-ports", "Host ports"},
        {"ports", "Published"},     {"proxy", "Proxy"},
        {"read-write", "Writable"}, {"read-only", "Read-only"},
        {"volumes", "Volumes"},     {"devices", "Devices"},
        {"weakened", "Weakened"},   {"timers", "Timers"},
        {"limits", "Limits"},       {"services", "Services"},
        {"commands", "Commands"},   {"cpu", "CPU"},
        {"memory", "Memory"},       {"disk", "Disk"},
        {"traffic", "Traffic"},     {"id", "ID"},
        {"unit", "Unit"},           {"leader", "Leader"},
        {"labels", "Labels"},
    };
    g_autoptr(GVariant) used = g_variant_ref_sink(usage_show(sandbox, timespan_format(cpu_time(sandbox))));
    g_autoptr(GVariant) shown = g_variant_ref_sink(
        dict_with(used, "labels", labels_show(sandbox), "workspace", workspace_show(sandbox), "isolation",
                  isolation_show(sandbox), "containers", value_text(dict_flag(sandbox, "containers") ? "yes" : ""),
                  "checkpoints", checkpoints_show(sandbox), "uncovered", uncovered_show(sandbox), "ports",
                  ports_show(sandbox), "services", services_show(sandbox), "pending",
                  value_text(dict_flag(sandbox, "pending") ? "changes that apply at its next start" : NULL), "missing",
                  missing_show(sandbox), "next", next_show(sandbox), "timers",
                  settings_show(sandbox, "timers", SETTING_AUTO_STOP, SETTING_MAX_LIFETIME), "limits",
                  settings_show(sandbox, "limits", SETTING_MEMORY, SETTING_DISK), NULL));
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autofree char *value = value_show(shown, rows[i][0]);
        const char *text = *value && (i == 0 || !str_equal(value, "0")) ? value : rows[i][2];
        if (text)
            printf("%10s: %s\n", rows[i][1], text);
    }
    running_print(sandbox);
}

static GVariant *options_measure(void) {
    return dict_new("measure", value_flag(true), NULL);
}

int verb_status(const Arguments *arguments, GError **error) {
    g_autoptr(GVariant) found = sandbox_find(arguments_name(arguments), error);
    g_autoptr(GVariant) sandbox = found ? sandbox_call(found, "Describe", NULL, options_measure(), NULL, error) : NULL;
    if (sandbox && arguments_flag(arguments, OPTION_JSON))
        print_json(sandbox);
    else if (sandbox)
        status_print(sandbox);
    return EXIT_SUCCESS;
}

static void top_print(GVariant *before, GVariant *after, gint64 elapsed) {
    g_autoptr(GPtrArray) earlier = dicts_unpack(before);
    g_autoptr(GPtrArray) sandboxes = dicts_unpack(after);
    g_autoptr(GPtrArray) rows = dicts_new();
    for (unsigned i = 0; i < sandboxes->len; i++) {
        GVariant *sandbox = sandboxes->pdata[i];
        guint64 used = cpu_time(sandbox);
        for (unsigned j = 0; j < earlier->len; j++)
            if (str_equal(dict_string(earlier->pdata[j], "id"), dict_string(sandbox, "id")))
                used -= MIN(used, cpu_time(earlier->pdata[j]));
        char *cpu = g_strdup_printf("%.0f%%", 100 * (double)used / (double)elapsed);
        g_autoptr(GVariant) row = g_variant_ref_sink(usage_show(sandbox, cpu));
        dicts_add(rows, dict_with(row, "running", value_take(running_summarize(sandbox)), NULL));
    }
    print_table(rows, STRV("name", "state", "cpu", "memory", "tasks", "disk", "traffic", "running"));
    (void)fflush(stdout);
}

int verb_top(const Arguments *arguments, GError **error) {
    g_autoptr(GVariant) list = manager_call("List", NULL, options_measure(), NULL, error);
    bool json = arguments_flag(arguments, OPTION_JSON);
    bool repeats = isatty(STDOUT_FILENO);
    if (list && json)
        print_json(list);
    for (gint64 interval = TOP_FIRST_INTERVAL; list && !json && interval > 0; interval = repeats ? TOP_INTERVAL : 0) {
        g_autoptr(GVariant) before = list;
        gint64 began = g_get_monotonic_time();
        g_usleep((gulong)interval);
        list = manager_call("List", NULL, options_measure(), NULL, error);
        if (list && repeats)
            printf("\033[H\033[J");
        if (list)
            top_print(before, list, g_get_monotonic_time() - began);
    }
    return EXIT_SUCCESS;
}
