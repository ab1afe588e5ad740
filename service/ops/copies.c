#include "service/ops/copies.h"

#include "common/base/text.h"
#include "common/protocol/layout.h"
#include "common/protocol/settings.h"
#include "service/ops/inside.h"
#include "service/ops/planner.h"

#define PATIENCE ((guint64)120 * SECONDS)
#define REPORT_LIMIT 1000

static GVariant *copies_gather(const Sandbox *sandbox, const Request *request, bool is_new, GError **error) {
    const Plan *plan = sandbox->record->plan;
    g_autoptr(GVariant) env = dict_lookup(request->options, "caller-env", NULL);
    g_autoptr(GPtrArray) shared = list_new();
    for (unsigned i = 0; i < plan->shares->len; i++)
        list_add(shared, ((const Share *)plan->shares->pdata[i])->path);
    VolumeUse use;
    for (const char *const *volume = list_strv(plan->volumes); *volume; volume++)
        if (volume_use_parse(*volume, NULL, &use, NULL))
            list_add(shared, use.path);
    g_autoptr(GVariant) options = g_variant_ref_sink(dict_new("copy", value_bytes_list(list_strv(plan->copies)),
                                                              "shared", value_bytes_list(list_strv(shared)), "is-new",
                                                              value_flag(is_new), "caller-env", env, NULL));
    return planner_ask("copies", request->caller, options, false, error);
}

/* Once is enough, unless there is news. */
static void remarks_tell(Sandbox *sandbox, GVariant *gathered, GPtrArray *notices) {
    g_auto(GStrv) remarks = dict_strings(gathered, "remarks");
    g_autofree char *joined = g_strjoinv("\n", remarks);
    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, joined, -1);
    for (char **remark = remarks; *remark && !str_equal(hash, sandbox->copies_told); remark++)
        g_ptr_array_add(notices, text_escape(*remark));
    string_set(&sandbox->copies_told, hash);
}

static bool copies_write(Sandbox *sandbox, const Request *request, Bytes input, GPtrArray *notices, GError **error) {
    g_autoptr(GString) report = g_string_new(NULL);
    InsideCommand command = {STRV(FILES_INSIDE, "furnish"), .timeout = PATIENCE, .input = input, .kept = REPORT_LIMIT,
                             .output = report};
    if (!inside_run(sandbox, request->caller, &command, error))
        return false;
    g_auto(GStrv) lines = g_strsplit(report->str, "\n", -1);
    for (char **line = lines; *line && **line; line++) {
        g_autofree char *shown = text_escape(*line);
        g_ptr_array_add(notices, g_strconcat("not copied: ", shown, NULL));
    }
    if (command.status != 0)
        return error_set(error, ERROR_FAILED, "writing them ended with status %d", command.status);
    return true;
}

void copies_bring(Sandbox *sandbox, const Request *request, bool is_new, GPtrArray *notices) {
    g_autoptr(GError) error = NULL;
    g_autoptr(GVariant) gathered = copies_gather(sandbox, request, is_new, &error);
    if (gathered)
        remarks_tell(sandbox, gathered, notices);
    if (dict_has(gathered, "input"))
        copies_write(sandbox, request, dict_blob(gathered, "input"), notices, &error);
    if (error)
        g_ptr_array_add(notices,
                        g_strconcat("the sandbox may lack the files that Copy= names: ", error->message, NULL));
}
