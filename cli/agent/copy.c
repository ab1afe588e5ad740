#include "cli/agent/copy.h"

#include "cli/agent/host.h"
#include "cli/agent/inside.h"
#include "cli/agent/note.h"
#include "common/base/path.h"
#include "common/client/print.h"
#include "common/protocol/layout.h"
#include "common/system/copies.h"

#define REPORTS_LIMIT 5

static char *source_trace(const Gathering *gathering, const char *path) {
    return host_trace(path, (GPtrArray *)gathering->data);
}

static void report_print(const GString *report) {
    g_auto(GStrv) lines = g_strsplit(report->str, "\n", REPORTS_LIMIT + 1);
    for (unsigned i = 0; i < REPORTS_LIMIT && lines[i] && *lines[i]; i++)
        print_message("not copied: %.500s", lines[i]);
}

void home_furnish(const Launch *launch) {
    const Agent *agent = &launch->agent;
    GVariant *sandbox = launch->sandbox;
    g_autoptr(GPtrArray) paths = list_from(agent_words(agent, AGENT_COPY));
    g_ptr_array_extend_and_steal(paths, list_from(list_strv(launch->scripts)));
    g_autoptr(GPtrArray) shared = inside_list_shared(sandbox);
    g_autoptr(GError) error = NULL;
    g_auto(Gathering) gathering = {source_trace, NULL, launch->untrusted, host_home(), shared};
    gathering_run(&gathering, list_strv(paths));
    for (const char *const *remark = list_strv(gathering.remarks); *remark; remark++)
        print_message("%s", *remark);
    const char *note_path = agent_word(agent, AGENT_NOTE);
    if (note_path && path_within_any(note_path, list_strv(shared))) {
        print_message("%s gets no note about the sandbox, since %s is shared", agent_title(agent), note_path);
        note_path = NULL;
    }
    g_autofree char *note = note_write(sandbox);
    g_autoptr(GVariant) files = g_variant_ref_sink(gathering_describe(&gathering));
    g_autoptr(GVariant) request =
        g_variant_ref_sink(dict_with(files, "note-path", value_bytes(note_path), "note", value_text(note), NULL));
    g_autoptr(GString) report = inside_run(sandbox, STRV(FILES_INSIDE, "furnish"), NULL, request, &error);
    if (report)
        report_print(report);
    else
        print_message("%s may lack your instructions or its note: %s", agent_title(agent), error->message);
}
