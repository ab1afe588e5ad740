#include "cli/trail/story.h"

/* Of the runs of one file that a script makes in a row, so many are steps. */
#define STREAK_LIMIT 5
/* How many of the latest steps or commands are asked whether they ran at some time. */
#define SEARCH_LIMIT 500
/* A program can end on a denial before that is logged. */
#define DENIAL_DELAY (500 * MSEC)

/* Which of a program's children are steps. */
typedef enum {
    REACH_NONE,
    REACH_SHELLS,
    REACH_ALL,
} Reach;

typedef struct {
    Reach reach;
    bool is_head; /* it is its command's first program, or one that took its place, as after sudo */
} Role;

static Step *step_new(const Command *command, const Program *program, const Span *span) {
    Step *step = g_new(Step, 1);
    *step = (Step){command,
                   program,
                   *span,
                   .roots = g_ptr_array_new(),
                   .members = g_ptr_array_new(),
                   .contacts = g_ptr_array_new_with_free_func(g_free),
                   .steps = g_ptr_array_new()};
    return step;
}

static void step_free(void *data) {
    Step *step = data;
    g_ptr_array_unref(step->roots);
    g_ptr_array_unref(step->members);
    g_ptr_array_unref(step->contacts);
    g_ptr_array_unref(step->steps);
    g_free(step);
}

void story_free(Story *story) {
    g_ptr_array_unref(story->commands);
    g_ptr_array_unref(story->owners);
    g_ptr_array_unref(story->steps);
    step_free(story->outside);
    g_free(story);
}

static bool program_is_shell(const Program *program) {
    return program->kind != KIND_OTHER && program->kind != KIND_BUILDER;
}

static Role role_find(const Program *program, Role above) {
    const Program *parent = program->parent;
    bool is_head = program->is_first || (parent && above.is_head && program->replaces && !program_is_shell(parent));
    if (program->is_helper)
        return (Role){REACH_ALL};
    if (above.reach == REACH_NONE || program->kind == KIND_BUILDER)
        return (Role){REACH_NONE, is_head};
    if (program->kind == KIND_SHELL_INPUT || (is_head && program_is_shell(program)))
        return (Role){REACH_ALL, is_head};
    /* What comes through ssh may well be an agent. */
    if (program->kind == KIND_SHELL_COMMAND && !(parent && parent->is_helper))
        return (Role){REACH_NONE};
    return (Role){REACH_SHELLS, is_head};
}

static bool program_is_step(const Program *program, Role role, Role above) {
    if (program->is_helper || role.is_head || above.reach == REACH_NONE)
        return false;
    return above.reach == REACH_ALL || program->kind == KIND_SHELL_COMMAND || program->kind == KIND_SHELL_INPUT;
}

static bool step_is_like(const Step *step, const Program *program) {
    return step && step->program->parent == program->parent && step->program->file == program->file &&
           step->program->name == program->name && step->span.status == program->span.status;
}

/* A script's loop is one step. What a person or an agent asked for is never folded. */
static bool step_absorbs(const Step *step, const Program *program) {
    if (!step_is_like(step, program) || step->streak < STREAK_LIMIT || program_is_shell(program))
        return false;
    if (!program->parent || program->parent->kind == KIND_SHELL_INPUT)
        return false;
    return !program->troubled || program->line == step->program->line;
}

static Step *step_begin(Story *story, const Step *within, const Program *program) {
    Step *whole = story->commands->pdata[program->command->index];
    Step *last = whole->steps->len > 0 ? whole->steps->pdata[whole->steps->len - 1] : NULL;
    if (last && step_absorbs(last, program)) {
        last->repeats += program->count;
        last->last_repeat = program;
        last->span.ended = program->span.ended;
        return last;
    }
    Step *step = step_new(program->command, program, &program->span);
    step->depth = within->depth + 1;
    step->streak = last && step_is_like(last, program) ? last->streak + 1 : 1;
    g_ptr_array_add(whole->steps, step);
    g_ptr_array_add(story->steps, step);
    return step;
}

static void programs_assign(Story *story, const Trail *trail) {
    g_autofree Role *roles = g_new0(Role, trail->programs->len + 1);
    for (unsigned i = 0; i < trail->programs->len; i++) {
        Program *program = trail->programs->pdata[i];
        const Program *parent = program->parent;
        Role above = parent ? roles[parent->index] : (Role){REACH_SHELLS};
        Step *within = parent ? story->owners->pdata[parent->index] : story->commands->pdata[program->command->index];
        roles[i] = role_find(program, above);
        Step *step = program_is_step(program, roles[i], above) ? step_begin(story, within, program) : within;
        if (!parent || step != within)
            g_ptr_array_add(step->roots, program);
        g_ptr_array_add(step->members, program);
        g_ptr_array_add(story->owners, step);
    }
}

/* The step that began last, of those that were running at that time or had ended within the delay. */
static Step *step_find(GPtrArray *steps, gint64 time, gint64 delay) {
    unsigned begun = 0;
    for (unsigned end = steps->len; begun < end;) {
        unsigned middle = begun + (end - begun) / 2;
        if (((Step *)steps->pdata[middle])->span.started <= time)
            begun = middle + 1;
        else
            end = middle;
    }
    for (unsigned i = begun; i-- > 0 && begun - i <= SEARCH_LIMIT;) {
        Step *step = steps->pdata[i];
        bool is_helper = !step->program && step->command->is_helper;
        if (!is_helper && (step->span.running || step->span.ended + delay >= time))
            return step;
    }
    return NULL;
}

static Step *step_guess(const Story *story, const Connection *connection) {
    gint64 delay = str_equal(connection->verdict, "allow") ? 0 : DENIAL_DELAY;
    Step *step = step_find(story->steps, connection->time, 0);
    if (!step)
        step = step_find(story->steps, connection->time, delay);
    if (!step)
        step = step_find(story->commands, connection->time, delay);
    return step ? step : story->outside;
}

static void connections_assign(Story *story, const Trail *trail) {
    g_autoptr(GHashTable) contacts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (unsigned i = 0; i < trail->connections->len; i++) {
        const Connection *connection = trail->connections->pdata[i];
        const Program *program = connection->program;
        Step *step = program ? story->owners->pdata[program->index] : step_guess(story, connection);
        g_autofree char *key =
            g_strdup_printf("%p %s %s %u %s %s", (void *)step, connection->verdict, connection->host, connection->port,
                            connection->reason ? connection->reason : "", program ? program->file : "");
        Contact *contact = g_hash_table_lookup(contacts, key);
        if (!contact) {
            contact = g_memdup2(&(Contact){connection, .by_time = !program}, sizeof(Contact));
            g_ptr_array_add(step->contacts, contact);
            g_hash_table_insert(contacts, g_steal_pointer(&key), contact);
        }
        contact->count += connection->count;
    }
}

Story *story_tell(const Trail *trail) {
    Story *story = g_new(Story, 1);
    *story = (Story){g_ptr_array_new_with_free_func(step_free), step_new(NULL, NULL, &(Span){.status = STATUS_UNKNOWN}),
                     g_ptr_array_new(), g_ptr_array_new_with_free_func(step_free)};
    for (unsigned i = 0; i < trail->commands->len; i++) {
        const Command *command = trail->commands->pdata[i];
        g_ptr_array_add(story->commands, step_new(command, NULL, &command->span));
    }
    programs_assign(story, trail);
    connections_assign(story, trail);
    return story;
}
