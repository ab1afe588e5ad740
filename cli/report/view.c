#include "cli/report/view.h"

#include "cli/report/gaps.h"
#include "common/base/quantity.h"
#include "common/client/print.h"
#include "common/rules/rule.h"

#define HASH_SHOWN 12

static GVariant *value_time(GVariant *item, const char *key) {
    return value_take_bytes(time_show(dict_number(item, key)));
}

char *host_show(GVariant *item) {
    guint16 port = (guint16)dict_number(item, "port");
    return port ? host_with_port(dict_string(item, "host"), port) : g_strdup(dict_string(item, "host"));
}

char *file_lines_show(GVariant *file) {
    guint64 added = dict_number(file, "added");
    guint64 deleted = dict_number(file, "deleted");
    if (dict_flag(file, "binary") || added + deleted == 0)
        return g_strdup(dict_flag(file, "binary") ? "binary" : "");
    return g_strdup_printf("+%" G_GUINT64_FORMAT " -%" G_GUINT64_FORMAT, added, deleted);
}

char *denial_target_show(GVariant *denial) {
    return dict_has(denial, "host") ? host_show(denial) : value_show(denial, "request");
}

static GVariant *file_show(GVariant *file) {
    const char *from = dict_string(file, "from");
    return dict_with(file, "path",
                     from ? value_take_bytes(g_strconcat(from, " -> ", dict_string(file, "path"), NULL)) : NULL,
                     "lines", value_take_bytes(file_lines_show(file)), "risk", value_text(dict_string(file, "reason")),
                     "tone", value_text(dict_flag(file, "risky") ? "warning" : NULL), NULL);
}

static GVariant *commit_show(GVariant *commit) {
    return dict_with(commit, "tip", value_take_bytes(g_strndup(dict_string(commit, "id"), HASH_SHOWN)), NULL);
}

static GVariant *verification_show(GVariant *run) {
    bool passed = dict_flag(run, "passed");
    bool counts = str_equal(dict_string(run, "diff"), "present") && !dict_flag(run, "superseded");
    char *result =
        passed ? g_strdup("passed") : g_strdup_printf("failed (%u)", (unsigned)dict_number(run, "exit-status"));
    return dict_with(run, "time", value_time(run, "time"), "result", value_take_bytes(result), "hash",
                     value_take_bytes(g_strndup(dict_string(run, "hash"), HASH_SHOWN)), "tone",
                     value_text(!counts  ? NULL
                                : passed ? "good"
                                         : "bad"),
                     NULL);
}

static GVariant *denial_show(GVariant *denial) {
    const char *detail = dict_string(denial, "detail");
    char *reason = detail && *detail ? g_strconcat(dict_string(denial, "reason"), ": ", detail, NULL) : NULL;
    return dict_with(denial, "first", value_time(denial, "first"), "target",
                     value_take_bytes(denial_target_show(denial)), "kind",
                     value_text(dict_has(denial, "host") ? dict_string(denial, "protocol") : "request"), "reason",
                     value_take_bytes(reason), NULL);
}

static GVariant *traffic_show(GVariant *host) {
    return dict_with(host, "host", value_take_bytes(host_show(host)), "sent",
                     value_take_bytes(size_format(dict_number(host, "sent"))), "received",
                     value_take_bytes(size_format(dict_number(host, "received"))), "tone",
                     value_text(str_equal(dict_string(host, "verdict"), "deny") ? "warning" : NULL), NULL);
}

static GVariant *command_show(GVariant *command) {
    const char *reason = dict_string(command, "reason");
    unsigned status = (unsigned)dict_number(command, "exit-status");
    char *shown = !reason                       ? g_strdup("none")
                  : str_equal(reason, "exited") ? g_strdup_printf("%u", status)
                                                : g_strdup_printf("%u (%s)", status, reason);
    return dict_with(command, "started", value_time(command, "started"), "exit", value_take_bytes(shown), "tone",
                     value_text(reason && status != 0 ? "bad" : NULL), NULL);
}

static GVariant *rule_show(GVariant *rule) {
    return dict_with(rule, NULL, NULL);
}

const Section REPORT_SECTIONS[] = {
    {"files", "Changed files", STRV("status", "path", "lines", "risk"), file_show},
    {"commits", "Unapplied commits", STRV("ref", "tip", "branch"), commit_show},
    {"verifications", "Verifications", STRV("result", "diff", "hash", "time", "command"), verification_show},
    {"denials", "Denials", STRV("target", "kind", "count", "first", "reason"), denial_show},
    {"hosts", "Hosts", STRV("verdict", "host", "count", "sent", "received", "reason"), traffic_show},
    {"commands", "Commands", STRV("exit", "started", "command"), command_show},
    {"policy", "Policy", STRV("kind", "value", "origin", "note"), rule_show},
    {NULL},
};

bool section_applies(const Section *section, GVariant *report) {
    g_autoptr(GVariant) sandbox = dict_child(report, "sandbox");
    return !str_equal(section->part, "commits") || !str_equal(dict_string(sandbox, "workspace-mode"), "direct");
}

GPtrArray *section_rows(const Section *section, GVariant *report) {
    g_autoptr(GPtrArray) items = dict_children(report, section->part);
    GPtrArray *rows = dicts_new();
    for (unsigned i = 0; i < items->len; i++)
        dicts_add(rows, section->show(items->pdata[i]));
    return rows;
}

const char *section_blank(const Section *section, GVariant *report) {
    return report_lacks(report, section->part) ? "None known." : "None.";
}
