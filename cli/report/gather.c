#include "cli/report/gather.h"

#include "cli/report/gaps.h"
#include "cli/report/log.h"
#include "common/base/quantity.h"
#include "common/client/daemon.h"
#include "common/protocol/verifications.h"

/* Where the daemon stops listing, and what it calls the hosts beyond its table. */
#define BRANCHES_LISTED 100
#define OTHER_HOSTS "(others)"

static GPtrArray *list_fetch(GVariant *sandbox, const char *method, const char *part, GPtrArray *gaps) {
    g_autoptr(GError) error = NULL;
    g_autoptr(GVariant) list = sandbox_call(sandbox, method, NULL, NULL, NULL, &error);
    if (!list)
        gaps_add(gaps, part, "%s", error->message);
    return dicts_unpack(list);
}

static GPtrArray *hosts_fetch(GVariant *sandbox, GPtrArray *gaps) {
    GPtrArray *hosts = list_fetch(sandbox, "ListHosts", "hosts", gaps);
    for (unsigned i = 0; i < hosts->len; i++)
        if (str_equal(dict_string(hosts->pdata[i], "host"), OTHER_HOSTS))
            gaps_add(gaps, "hosts", "too many have the verdict '%s', so the rest are summed up as " OTHER_HOSTS,
                     dict_string(hosts->pdata[i], "verdict"));
    return hosts;
}

#define NO_PROJECT "the sandbox has no project to compare its files with"

/* In Unix seconds, as a checkpoint's time is. */
static guint64 timeline_start(GVariant *timeline, guint64 since) {
    g_autoptr(GPtrArray) commands = dicts_unpack(timeline);
    if (commands->len == 0 || !dict_has(commands->pdata[0], "started"))
        return G_MAXUINT64;
    return MAX(dict_number(commands->pdata[0], "started"), since);
}

/* The checkpoint that has the files as the timeline found them: the sandbox's first from that time, or if a command ran
 * sooner, the one before. NULL if it has none. */
static GVariant *baseline_find(GVariant *sandbox, guint64 since, guint64 start, GPtrArray *gaps) {
    const char *name = dict_string(sandbox, "name");
    if (!str_equal(dict_string(sandbox, "workspace-mode"), "direct") || !dict_flag(sandbox, "checkpoints"))
        return NULL;
    g_autoptr(GVariant) list = manager_call("ListCheckpoints", value_text(name), NULL, NULL, NULL);
    g_autoptr(GPtrArray) checkpoints = dicts_unpack(list);
    GVariant *found = NULL;
    for (unsigned i = 0; i < checkpoints->len && !(found && dict_number(found, "time") >= since); i++) {
        GVariant *checkpoint = checkpoints->pdata[i];
        guint64 time = dict_number(checkpoint, "time");
        if (str_equal(dict_string(checkpoint, "sandbox"), name) && time >= dict_number(sandbox, "created") &&
            (!found || time <= start))
            found = checkpoint;
    }
    if (found && dict_number(found, "time") > start)
        gaps_add(gaps, "files",
                 "no checkpoint is kept from before the first command, so the earliest changes are missing");
    return found ? g_variant_ref(found) : NULL;
}

/* One call gives both, so that the patch is the one that the hash stands for. */
static GVariant *diff_call(GVariant *sandbox, GVariant *baseline, int *patch, GError **error) {
    g_auto(Fds) fds = {0};
    GVariant *since = baseline ? value_number(dict_number(baseline, "id")) : NULL;
    GVariant *diff = sandbox_call(sandbox, "Diff", NULL,
                                  dict_new("patch", value_flag(patch != NULL), "since", since, NULL), &fds, error);
    if (patch)
        *patch = diff ? fds_take(&fds, diff, "patch") : -1;
    return diff;
}

static GVariant *diff_fetch(GVariant *sandbox, GVariant *baseline, int *patch, GPtrArray *gaps) {
    g_autoptr(GError) error = NULL;
    GVariant *diff = diff_call(sandbox, baseline, patch, &error);
    /* The list of files takes far less room than their patch. */
    if (!diff && patch && (diff = diff_call(sandbox, baseline, NULL, NULL)))
        gaps_add(gaps, "patch", "%s", error->message);
    g_autoptr(GPtrArray) files = dict_children(diff, "files");
    if (!diff)
        gaps_add(gaps, "files", "%s",
                 str_equal(dict_string(sandbox, "workspace-mode"), "none") ? NO_PROJECT : error->message);
    else if (str_equal(dict_string(sandbox, "workspace-mode"), "direct") && !dict_has(diff, "since"))
        gaps_add(gaps, "files",
                 "the workspace is shared directly and has no checkpoints, so only the risky files that "
                 "changed since its last start are known");
    else if (dict_number(diff, "count") > files->len)
        gaps_add(gaps, "files", "%" G_GUINT64_FORMAT " more are left out", dict_number(diff, "count") - files->len);
    if (dict_has(diff, "since"))
        gaps_add(gaps, "files",
                 "the workspace is shared directly, so these are the changes since a checkpoint, "
                 "whoever made them, and its commits are not listed");
    if (dict_flag(diff, "interrupted"))
        gaps_add(gaps, "files", "an apply was interrupted, so the project may have some of these changes already");
    return diff;
}

static GVariant *commits_describe(GVariant *diff, bool has_project, GPtrArray *gaps) {
    g_autoptr(GPtrArray) commits = dict_children(diff, "commits");
    if (!diff)
        gaps_add(gaps, "commits", "%s", has_project ? "they are found with the diff, which failed" : NO_PROJECT);
    else if (commits->len >= BRANCHES_LISTED)
        gaps_add(gaps, "commits", "only the first %u branches are listed", commits->len);
    return dicts_pack(commits);
}

static GVariant *sandbox_outline(GVariant *sandbox) {
    GVariantDict outline;
    g_variant_dict_init(&outline, NULL);
    for (const char *const *key =
             STRV("name", "id", "state", "template", "workspace", "workspace-mode", "network", "created");
         *key; key++) {
        g_autoptr(GVariant) value = g_variant_lookup_value(sandbox, *key, NULL);
        if (value)
            g_variant_dict_insert_value(&outline, *key, value);
    }
    return g_variant_dict_end(&outline);
}

static GVariant *diff_outline(GVariant *diff) {
    g_autoptr(GVariant) since = dict_child(diff, "since");
    return dict_new("available", value_flag(diff != NULL), "hash", value_text(dict_string(diff, "hash")), "count",
                    dict_has(diff, "count") ? value_number(dict_number(diff, "count")) : NULL, "ignored",
                    dict_has(diff, "ignored") ? value_number(dict_number(diff, "ignored")) : NULL, "since",
                    dict_has(diff, "since") ? since : NULL, NULL);
}

GVariant *report_gather(GVariant *sandbox, gint64 since, int *patch) {
    guint64 seconds = (guint64)(since / SECONDS);
    g_autoptr(GPtrArray) gaps = dicts_new();
    g_autoptr(GPtrArray) commands = dicts_new();
    g_autoptr(GPtrArray) denials = dicts_new();
    g_autoptr(GVariant) timeline = g_variant_ref_sink(report_log_read(sandbox, since, commands, denials, gaps));
    g_autoptr(GPtrArray) policy = list_fetch(sandbox, "ListPolicy", "policy", gaps);
    g_autoptr(GPtrArray) hosts = hosts_fetch(sandbox, gaps);
    if (since > 0 && hosts->len > 0)
        gaps_add(gaps, "hosts", "they are counted without times, so --since doesn't apply to them");
    bool has_project = !str_equal(dict_string(sandbox, "workspace-mode"), "none");
    g_autoptr(GVariant) baseline = baseline_find(sandbox, seconds, timeline_start(timeline, seconds), gaps);
    g_autoptr(GVariant) diff = diff_fetch(sandbox, baseline, patch, gaps);
    g_autoptr(GPtrArray) files = dict_children(diff, "files");
    g_autoptr(GPtrArray) verifications = dict_children(sandbox, "verifications");
    g_autoptr(GPtrArray) runs = verifications_mark(verifications, dict_string(diff, "hash"));
    GVariant *commits = commits_describe(diff, has_project, gaps);
    return g_variant_ref_sink(dict_new("sandbox", sandbox_outline(sandbox),                                          //
                                       "time", value_number((guint64)(g_get_real_time() / SECONDS)),                 //
                                       "since", value_number(since > 0 ? seconds : QUANTITY_NONE),                   //
                                       "gaps", dicts_pack(gaps),                                                     //
                                       "timeline", timeline,                                                         //
                                       "diff", diff_outline(diff),                                                   //
                                       "files", dicts_pack(files),                                                   //
                                       "commits", commits,                                                           //
                                       "verified", value_text(verifications_judge(runs, dict_string(diff, "hash"))), //
                                       "verifications", dicts_pack(runs),                                            //
                                       "denials", dicts_pack(denials),                                               //
                                       "hosts", dicts_pack(hosts),                                                   //
                                       "commands", dicts_pack(commands),                                             //
                                       "policy", dicts_pack(policy), NULL));
}
