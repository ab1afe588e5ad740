/* The files that Copy= names, without their credentials. */
#include "common/system/copies.h"
#include "common/base/bytes.h"
#include "common/system/credentials.h"
#include "common/system/never.h"
#include "helpers/planner/jobs.h"
#include "helpers/planner/template.h"

typedef struct {
    const Planner *planner;
    GPtrArray *never;
} Copier;

static char *source_trace(const Gathering *gathering, const char *path) {
    return planner_resolve(((const Copier *)gathering->data)->planner, path, NULL);
}

static bool source_is_barred(const Gathering *gathering, const char *real) {
    return never_find(((const Copier *)gathering->data)->never, real) != NULL;
}

GVariant *job_copies(JobContext *job, GError **error) {
    g_auto(Planner) planner;
    planner_init(&planner, job);
    g_autoptr(GVariant) options = dict_child(job->request, "options");
    g_auto(GStrv) planned = dict_strings(options, "copy");
    g_auto(GStrv) shared_paths = dict_strings(options, "shared");
    g_autoptr(GPtrArray) paths = credentials_load(error) ? defaults_list_copies(&planner, error) : NULL;
    if (!paths)
        return NULL;
    g_ptr_array_extend_and_steal(paths, list_from((const char *const *)planned));
    if (paths->len == 0)
        return dict_new(NULL);

    g_autoptr(GPtrArray) never = never_expand(planner.policy, planner.home);
    g_autoptr(GPtrArray) shared = list_from((const char *const *)shared_paths);
    Copier copier = {&planner, never};
    g_auto(Gathering) gathering = {source_trace, source_is_barred, &copier, planner.home, shared, .dotfiles = true};
    gathering_run(&gathering, list_strv(paths));
    g_autoptr(GVariant) files = g_variant_ref_sink(gathering_describe(&gathering));
    g_autoptr(GVariant) input =
        g_variant_ref_sink(dict_with(files, "replaces", value_flag(dict_flag(options, "is-new")), NULL));
    return dict_new("input", value_blob((Bytes){g_variant_get_data(input), g_variant_get_size(input)}), "remarks",
                    value_bytes_list(list_strv(gathering.remarks)), NULL);
}
