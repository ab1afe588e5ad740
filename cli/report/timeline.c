#include "cli/report/timeline.h"

#include "cli/report/gaps.h"
#include "cli/trail/outline.h"
#include "cli/trail/story.h"
#include "common/base/quantity.h"

#define STEPS_LIMIT 2000
/* For one step. */
#define NAMES_LIMIT 100
#define SCRIPTS_LIMIT 3
#define HOSTS_LIMIT 100
#define ROWS_LIMIT 100
#define ROW_LENGTH 240
/* For all together. */
#define ALL_ROWS_LIMIT 10000

typedef struct {
    const Trail *trail;
    const Story *story;
    guint64 steps_to_skip;
    guint64 rows;
    guint64 hosts_cut;
} Builder;

typedef struct {
    const char *name;
    guint64 count;
    guint64 failed;
    GPtrArray *scripts;
} Tally;

typedef struct {
    Builder *builder;
    const Step *step;
    GPtrArray *rows;
    bool cut;
} Tree;

static GVariant *flag_if(bool flag) {
    return flag ? value_flag(true) : NULL;
}

static GVariant *number_if(guint64 number) {
    return number > 0 ? value_number(number) : NULL;
}

static GVariant *status_describe(const Span *span) {
    return value_number(span->status == STATUS_UNKNOWN ? QUANTITY_NONE : (guint64)span->status);
}

GVariant *span_describe(GVariant *row, const Span *span) {
    g_autoptr(GVariant) given = g_variant_ref_sink(row);
    return dict_with(given, "started", value_number((guint64)(span->started / SECONDS)), "exit-status",
                     status_describe(span), "ended", number_if((guint64)(span->ended / SECONDS)), "running",
                     flag_if(span->running), NULL);
}

/* Those that failed come first, and then those that ran least: a build's compilers must not crowd them out. */
static int tally_compare(const void *a, const void *b) {
    const Tally *first = *(Tally *const *)a;
    const Tally *second = *(Tally *const *)b;
    if ((first->failed > 0) != (second->failed > 0))
        return first->failed > 0 ? -1 : 1;
    return (first->count > second->count) - (first->count < second->count);
}

static void tally_free(void *data) {
    Tally *tally = data;
    g_ptr_array_unref(tally->scripts);
    g_free(tally);
}

static void tally_add(Tally *tally, const Program *program) {
    g_autofree char *script = invocation_script_name(program->file, program->line);
    tally->count += program->count;
    tally->failed += span_failed(&program->span) ? program->count : 0;
    if (script && tally->scripts->len <= SCRIPTS_LIMIT && !g_strv_contains(list_strv(tally->scripts), script))
        list_add(tally->scripts, tally->scripts->len < SCRIPTS_LIMIT ? script : "...");
}

/* Whether the step's own line, or that of its repeats, stands for it. */
static bool program_is_told(const Step *step, const Program *program) {
    if (program->is_helper || program == step->program || (program->is_first && program->fits))
        return true;
    if (!step->program)
        return false;
    return program == program_unwrap(step->program) || program->parent == step->program->parent ||
           program_is_probe(program);
}

static GPtrArray *tallies_count(const Step *step) {
    g_autoptr(GHashTable) named = g_hash_table_new(NULL, NULL);
    GPtrArray *tallies = g_ptr_array_new_with_free_func(tally_free);
    for (unsigned i = 0; i < step->members->len; i++) {
        const Program *program = step->members->pdata[i];
        if (program_is_told(step, program))
            continue;
        Tally *tally = g_hash_table_lookup(named, program->name);
        if (!tally) {
            tally = g_memdup2(&(Tally){program->name, .scripts = list_new()}, sizeof(Tally));
            g_hash_table_insert(named, (void *)program->name, tally);
            g_ptr_array_add(tallies, tally);
        }
        tally_add(tally, program);
    }
    g_ptr_array_sort(tallies, tally_compare);
    return tallies;
}

static GVariant *programs_describe(const Step *step, guint64 *count) {
    g_autoptr(GPtrArray) tallies = tallies_count(step);
    g_autoptr(GPtrArray) rows = dicts_new();
    for (unsigned i = 0; i < tallies->len; i++) {
        const Tally *tally = tallies->pdata[i];
        *count += tally->count;
        if (i < NAMES_LIMIT)
            dicts_add(rows, dict_new("name", value_text(tally->name), "count", value_number(tally->count), "failed",
                                     value_number(tally->failed), "scripts",
                                     tally->scripts->len > 0 ? value_texts(list_strv(tally->scripts)) : NULL, NULL));
    }
    return dicts_pack(rows);
}

static bool tree_includes(const Program *program, void *data) {
    const Tree *tree = data;
    return tree->builder->story->owners->pdata[program->index] == tree->step;
}

static bool tree_add(const Row *row, void *data) {
    Tree *tree = data;
    const Span *span = &row->program->span;
    tree->cut = tree->builder->rows >= ALL_ROWS_LIMIT || tree->rows->len >= ROWS_LIMIT;
    if (tree->cut)
        return false;
    tree->builder->rows++;
    dicts_add(tree->rows,
              dict_new("depth", value_number(row->depth), "text", value_take_bytes(row_show(row, ROW_LENGTH)),
                       "exit-status", row->is_rest ? NULL : status_describe(span), "running", flag_if(span->running),
                       NULL));
    return true;
}

static GVariant *hosts_describe(Builder *builder, const Step *step) {
    g_autoptr(GPtrArray) rows = dicts_new();
    for (unsigned i = 0; i < MIN(step->contacts->len, HOSTS_LIMIT); i++) {
        const Contact *contact = step->contacts->pdata[i];
        const Connection *first = contact->first;
        dicts_add(rows, dict_new("verdict", value_text(first->verdict), "host", value_text(first->host), "port",
                                 value_number(first->port), "reason", value_text(first->reason), "count",
                                 value_number(contact->count), "program",
                                 value_text(first->program ? first->program->name : NULL), "by-time",
                                 flag_if(contact->by_time), NULL));
    }
    builder->hosts_cut += step->contacts->len - rows->len;
    return dicts_pack(rows);
}

/* Adds what commands and steps have in common. Sinks row. */
static GVariant *doings_describe(Builder *builder, const Step *step, GVariant *row) {
    g_autoptr(GVariant) timed = g_variant_ref_sink(step->command ? span_describe(row, &step->span) : row);
    g_autoptr(GPtrArray) rows = dicts_new();
    Tree tree = {builder, step, rows};
    guint64 count = 0;
    GVariant *programs = programs_describe(step, &count);
    outline_walk(&(Outline){false, tree_includes, tree_add, &tree}, step->roots);
    return dict_with(timed, "hosts", hosts_describe(builder, step), "programs", programs, "program-count",
                     value_number(count), "tree", dicts_pack(rows), "tree-cut", flag_if(tree.cut), NULL);
}

static GVariant *repeat_describe(const Program *program) {
    return dict_new("name", value_text(program->name), "text",
                    value_take_bytes(row_show(&(Row){program, .count = 1}, ROW_LENGTH)), NULL);
}

static GVariant *step_describe(Builder *builder, const Step *step) {
    const Program *program = step->program;
    g_autofree char *script = program_script(program);
    bool is_wrapped = program->wrapping == WRAPPING_EVAL || program->wrapping == WRAPPING_EXEC;
    GVariant *row = dict_new("program-id", value_number(program->id),                  //
                             "command", value_text(script ? script : program->line),   //
                             "wrapped", value_text(is_wrapped ? program->line : NULL), //
                             "setup", flag_if(program->wrapping == WRAPPING_SETUP),    //
                             "program", value_text(program->file),                     //
                             "other-name", flag_if(!program->fits),                    //
                             "cwd", value_text(program->cwd),                          //
                             "depth", value_number(step->depth),                       //
                             "repeats", number_if(step->repeats),                      //
                             "last-repeat", step->last_repeat ? repeat_describe(step->last_repeat) : NULL, NULL);
    return doings_describe(builder, step, row);
}

static GVariant *command_describe(Builder *builder, const Step *whole) {
    const Command *command = whole->command;
    g_autoptr(GPtrArray) steps = dicts_new();
    unsigned skipped = (unsigned)MIN(builder->steps_to_skip, whole->steps->len);
    builder->steps_to_skip -= skipped;
    for (unsigned i = skipped; i < whole->steps->len; i++)
        dicts_add(steps, step_describe(builder, whole->steps->pdata[i]));
    const char *source = !command->programs.first ? NULL : builder->trail->from_guest ? "guest" : "kernel";
    return doings_describe(builder, whole,
                           dict_new("id", value_number(command->id), "command", value_text(command->line), "cwd",
                                    value_text(command->cwd), "reason", value_text(command->reason), "helper",
                                    flag_if(command->is_helper), "unrecorded", flag_if(command->unrecorded), "source",
                                    value_text(source), "steps", dicts_pack(steps), NULL));
}

static GPtrArray *commands_choose(const Trail *trail, const Story *story, GPtrArray *gaps) {
    GPtrArray *chosen = g_ptr_array_new();
    for (unsigned i = 0; i < story->commands->len; i++) {
        Step *whole = story->commands->pdata[i];
        if ((command_is_covered(whole->command, trail) && !command_is_routine(whole->command)) ||
            whole->contacts->len > 0)
            g_ptr_array_add(chosen, whole);
    }
    if (chosen->len > COMMANDS_LIMIT) {
        gaps_add(gaps, "timeline", "the earliest %u commands are left out", chosen->len - COMMANDS_LIMIT);
        g_ptr_array_remove_range(chosen, 0, chosen->len - COMMANDS_LIMIT);
    }
    return chosen;
}

GVariant *timeline_build(const Trail *trail, GPtrArray *gaps) {
    g_autoptr(Story) story = story_tell(trail);
    g_autoptr(GPtrArray) chosen = commands_choose(trail, story, gaps);
    g_autoptr(GPtrArray) rows = dicts_new();
    guint64 steps = 0;
    for (unsigned i = 0; i < chosen->len; i++)
        steps += ((Step *)chosen->pdata[i])->steps->len;
    Builder builder = {trail, story, steps - MIN(steps, STEPS_LIMIT)};
    for (const char *const *gap = list_strv(trail->gaps); *gap; gap++)
        gaps_add(gaps, "timeline", "%s", *gap);
    if (builder.steps_to_skip > 0)
        gaps_add(gaps, "timeline", "the earliest %" G_GUINT64_FORMAT " steps are only in `sandboxctl log --tree`",
                 builder.steps_to_skip);
    for (unsigned i = 0; i < chosen->len; i++)
        dicts_add(rows, command_describe(&builder, chosen->pdata[i]));
    if (story->outside->contacts->len > 0)
        dicts_add(rows,
                  doings_describe(&builder, story->outside,
                                  dict_new("id", value_number(0), "steps", dicts_pack(story->outside->steps), NULL)));
    if (builder.hosts_cut > 0)
        gaps_add(gaps, "timeline", "%" G_GUINT64_FORMAT " more hosts are only in `sandboxctl log`", builder.hosts_cut);
    return dicts_pack(rows);
}
