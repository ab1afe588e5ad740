#include "cli/trail/trail.h"

#include "cli/trail/helpers.h"
#include "common/base/text.h"

#define CONNECTIONS_LIMIT 200000
#define EGRESS "egress-"
/* Removed sandboxes may have had the same name, so a key has its sandbox's number above the ID. */
#define KEY_ID_BITS 44

static const char *const LOSSES[][2] = {
    {"dropped", "the oldest were dropped to make room"},
    {"stopped", "they were killed before they ran, since sandboxd was stopped or behind"},
    {"unreported", "they came too fast to be recorded"},
};

typedef struct {
    Trail *trail;
    const TrailQuery *query;
    GPtrArray *sandboxes; /* the IDs so far */
    GHashTable *commands; /* by key */
    GHashTable *programs;
    guint64 lost[G_N_ELEMENTS(LOSSES)];
    guint64 connections_cut;
    gint64 switched_off; /* when running programs last stopped being recorded */
    bool folded;
} Reader;

Trail *trail_new(void) {
    Trail *trail = g_new(Trail, 1);
    *trail = (Trail){g_ptr_array_new_with_free_func(g_free), g_ptr_array_new_with_free_func(g_free),
                     g_ptr_array_new_with_free_func(g_free), list_new(), .texts = g_string_chunk_new(1 << 16)};
    return trail;
}

void trail_free(Trail *trail) {
    g_ptr_array_unref(trail->commands);
    g_ptr_array_unref(trail->programs);
    g_ptr_array_unref(trail->connections);
    g_ptr_array_unref(trail->gaps);
    g_string_chunk_free(trail->texts);
    g_free(trail);
}

/* Equal texts get the same address. */
static const char *text_keep(const Reader *reader, const char *text) {
    return text ? g_string_chunk_insert_const(reader->trail->texts, text) : NULL;
}

static const char *field_keep(const Reader *reader, json_object *entry, const char *key) {
    return text_keep(reader, entry_has(entry, key) ? entry_text(entry, key) : "");
}

static guint64 key_of(const Reader *reader, json_object *entry, const char *field) {
    const char *sandbox = reader->query->sandbox ? NULL : entry_text(entry, "id");
    unsigned number = reader->sandboxes->len;
    while (sandbox && number > 0 && !str_equal(reader->sandboxes->pdata[number - 1], sandbox))
        number--;
    if (sandbox && number == 0) {
        list_add(reader->sandboxes, sandbox);
        number = reader->sandboxes->len;
    }
    return (guint64)number << KEY_ID_BITS | entry_number(entry, field);
}

static void *table_find(GHashTable *table, guint64 key) {
    return g_hash_table_lookup(table, &key);
}

static void table_put(GHashTable *table, guint64 key, void *value) {
    g_hash_table_insert(table, g_memdup2(&key, sizeof key), value);
}

static void span_end(Span *span, json_object *entry, const char *time) {
    span->status = entry_has(entry, "exit_status") ? (int)entry_number(entry, "exit_status") : STATUS_UNKNOWN;
    span->ended = span->status == STATUS_UNKNOWN ? 0 : entry_time(entry, time);
    span->running = entry_has(entry, "running");
}

static Command *command_add(Reader *reader, json_object *entry) {
    guint64 key = key_of(reader, entry, "process");
    Command *command = g_new(Command, 1);
    *command = (Command){entry_number(entry, "process"),
                         {entry_time(entry, "time"), .status = STATUS_UNKNOWN},
                         .earlier = table_find(reader->commands, key)};
    table_put(reader->commands, key, command);
    g_ptr_array_add(reader->trail->commands, command);
    return command;
}

static bool entry_is_unrecorded(json_object *entry) {
    return str_equal(entry_text(entry, "audit_programs"), "none");
}

static void recording_end(Reader *reader, json_object *entry) {
    guint64 sandbox = key_of(reader, entry, "process");
    reader->switched_off = entry_time(entry, "time");
    for (unsigned i = 0; i < reader->trail->commands->len; i++) {
        Command *command = reader->trail->commands->pdata[i];
        command->unrecorded |= !command->reason && table_find(reader->commands, sandbox | command->id) == command;
    }
}

bool command_is_covered(const Command *command, const Trail *trail) {
    return MAX(command->span.started, command->span.ended) >= trail->since || command->span.running ||
           command->programs.first;
}

bool command_is_routine(const Command *command) {
    return command->is_helper && !command->has_foreign && !(command->unrecorded && command_is_ssh(command->line));
}

static void command_begin(Reader *reader, json_object *entry) {
    Command *command = command_add(reader, entry);
    command->line = field_keep(reader, entry, "command");
    command->cwd = field_keep(reader, entry, "cwd");
    command->is_helper = command_is_helper(command->line);
    command->unrecorded = entry_is_unrecorded(entry);
    command->span.running = dict_number(reader->query->sandbox, "commands") > 0;
    if (command->earlier)
        command->earlier->span.running = false;
}

static void command_end(Reader *reader, json_object *entry) {
    Command *command = table_find(reader->commands, key_of(reader, entry, "process"));
    if (!command)
        return;
    span_end(&command->span, entry, "time");
    command->reason = field_keep(reader, entry, "reason");
}

static Command *command_of(Reader *reader, json_object *entry, gint64 time) {
    Command *command = table_find(reader->commands, key_of(reader, entry, "process"));
    while (command && command->earlier && command->span.started > time)
        command = command->earlier;
    return command ? command : command_add(reader, entry);
}

/* Any other file of that name may not be a shell at all. */
static bool program_has_script(const Program *program) {
    return program->kind == KIND_SHELL_COMMAND && program->fits && file_is_systems(program->file);
}

void program_classify(Program *program) {
    program->kind = invocation_kind(program->file, program->line);
    program->fits = invocation_fits(program->file, program->line, program->cwd);
    if (program_has_script(program))
        g_free(invocation_script(program->line, &program->wrapping));
}

const Program *program_unwrap(const Program *program) {
    const Program *last = program->children.last;
    return program->wrapping == WRAPPING_EXEC && last && last->replaces && program_has_script(last) ? last : program;
}

char *program_script(const Program *program) {
    const Program *inner = program_unwrap(program);
    /* No agent wraps twice, so the rest is the command's own text. */
    if (inner != program && inner->wrapping != WRAPPING_NONE)
        return g_strdup(inner->line);
    return program_has_script(inner) ? invocation_script(inner->line, NULL) : NULL;
}

bool program_is_probe(const Program *program) {
    const Program *parent = program->parent;
    return parent && parent->wrapping == WRAPPING_EVAL && parent->children.first == program &&
           program->kind == KIND_SHELL_SCRIPT && program->fits && file_is_systems(program->file) &&
           !program->children.first && program->count == 1 && invocation_is_probe(program->line);
}

void siblings_add(Siblings *siblings, Program *program) {
    if (siblings->last)
        siblings->last->next = program;
    else
        siblings->first = program;
    siblings->last = program;
}

static void program_link(Reader *reader, Program *program, json_object *entry) {
    Program *parent = table_find(reader->programs, key_of(reader, entry, "parent_id"));
    Command *command = command_of(reader, entry, program->span.started);
    program->command = command;
    program->parent = parent && parent->command == command ? parent : NULL;
    program->is_first = entry_number(entry, "parent_id") == 0 && command->line && !command->programs.first;
    program->index = reader->trail->programs->len;
    siblings_add(program->parent ? &parent->children : &command->programs, program);
    table_put(reader->programs, key_of(reader, entry, "program_id"), program);
    g_ptr_array_add(reader->trail->programs, program);
}

static void program_begin(Reader *reader, json_object *entry) {
    gint64 started = entry_time(entry, "time");
    if (started < reader->query->since)
        return;
    Program *program = g_new(Program, 1);
    *program = (Program){entry_number(entry, "program_id"),
                         MAX(entry_number(entry, "count"), 1),
                         {started},
                         field_keep(reader, entry, "program"),
                         field_keep(reader, entry, "command"),
                         field_keep(reader, entry, "cwd"),
                         .replaces = entry_has(entry, "replaced_parent")};
    g_autofree char *name = invocation_name(program->file, program->line);
    program->name = text_keep(reader, name);
    program_classify(program);
    span_end(&program->span, entry, entry_has(entry, "ended") ? "ended" : "time");
    program_link(reader, program, entry);
    program->is_helper = program_is_helper(program);
    program->command->has_foreign |= !program->is_helper;
    reader->trail->from_guest |= str_equal(entry_text(entry, "source"), "guest");
    reader->folded |= program->count > 1;
}

static void program_end(Reader *reader, json_object *entry) {
    Program *program = table_find(reader->programs, key_of(reader, entry, "program_id"));
    if (program)
        span_end(&program->span, entry, "time");
}

static void connection_add(Reader *reader, json_object *entry) {
    Connection connection = {entry_time(entry, "time"),
                             text_keep(reader, entry_text(entry, "event") + strlen(EGRESS)),
                             field_keep(reader, entry, "host"),
                             (guint16)entry_number(entry, "port"),
                             text_keep(reader, entry_text(entry, "reason")),
                             MAX(entry_number(entry, "count"), 1),
                             key_of(reader, entry, "program_id")};
    if (connection.time < reader->query->since || str_equal(entry_text(entry, "protocol"), "inbound"))
        return;
    if (reader->trail->connections->len < CONNECTIONS_LIMIT)
        g_ptr_array_add(reader->trail->connections, g_memdup2(&connection, sizeof connection));
    else
        reader->connections_cut += connection.count;
}

static void loss_add(Reader *reader, json_object *entry) {
    for (size_t i = 0; i < G_N_ELEMENTS(LOSSES); i++)
        if (str_equal(entry_text(entry, "reason"), LOSSES[i][0]))
            reader->lost[i] += entry_number(entry, "count");
}

static void program_take(json_object *entry, void *data) {
    const char *event = entry_text(entry, "event");
    if (str_equal(event, "program"))
        program_begin(data, entry);
    else if (str_equal(event, "program-exit"))
        program_end(data, entry);
    else if (str_equal(event, "lost"))
        loss_add(data, entry);
}

static void entry_take(json_object *entry, void *data) {
    Reader *reader = data;
    const TrailQuery *query = reader->query;
    const char *event = entry_text(entry, "event");
    /* It may have been removed meanwhile, and its name taken. */
    if (!event || (query->sandbox && !str_equal(entry_text(entry, "id"), dict_string(query->sandbox, "id"))))
        return;
    if (str_equal(event, "exec"))
        command_begin(reader, entry);
    else if (str_equal(event, "exit"))
        command_end(reader, entry);
    else if (str_equal(event, "policy") && entry_is_unrecorded(entry))
        recording_end(reader, entry);
    else if (g_str_has_prefix(event, EGRESS))
        connection_add(reader, entry);
    else if (!query->sandbox)
        program_take(entry, reader);
    if (query->visit)
        query->visit(entry, query->data);
}

static bool sources_read(Reader *reader, GError **error) {
    const TrailQuery *query = reader->query;
    g_autoptr(GPtrArray) events =
        list_from(STRV("exec", "exit", "policy", "egress-allow", "egress-deny", "egress-fail"));
    const char *const *more = query->sandbox ? query->more_events : STRV(PROGRAM_EVENTS);
    for (; more && *more; more++)
        list_add(events, *more);
    if (!entries_read(query->name, dict_new("events", value_texts(list_strv(events)), NULL), entry_take, reader, error))
        return false;
    if (!query->sandbox)
        return true;
    GVariant *options = dict_new("programs", value_flag(true), "since", value_number((guint64)query->since), NULL);
    return entries_read(query->name, options, program_take, reader, error);
}

static int command_compare(const void *a, const void *b) {
    gint64 first = (*(Command *const *)a)->span.started;
    gint64 second = (*(Command *const *)b)->span.started;
    return (first > second) - (first < second);
}

static bool program_was_asked(const Program *program) {
    const Program *parent = program->parent;
    if (parent && parent->kind == KIND_SHELL_INPUT)
        return true;
    return program->kind == KIND_SHELL_COMMAND && !(parent && parent->kind == KIND_BUILDER);
}

static void links_complete(const Reader *reader) {
    Trail *trail = reader->trail;
    g_ptr_array_sort(trail->commands, command_compare);
    for (unsigned i = 0; i < trail->commands->len; i++)
        ((Command *)trail->commands->pdata[i])->index = i;
    for (unsigned i = trail->programs->len; i-- > 0;) {
        Program *program = trail->programs->pdata[i];
        program->troubled |= span_failed(&program->span) || program->span.running;
        program->is_asked |= program_was_asked(program);
        if (!program->parent)
            continue;
        program->parent->is_asked |= program->is_asked;
        program->parent->troubled |= program->troubled;
        program->parent->beneath += program->count + program->beneath;
    }
    for (unsigned i = 0; i < trail->connections->len; i++) {
        Connection *connection = trail->connections->pdata[i];
        connection->program = table_find(reader->programs, connection->program_key);
    }
}

static void policy_gap_note(const Reader *reader) {
    const Trail *trail = reader->trail;
    GPtrArray *gaps = trail->gaps;
    guint64 unrecorded = 0;
    for (unsigned i = 0; i < trail->commands->len; i++) {
        const Command *command = trail->commands->pdata[i];
        unrecorded += command->unrecorded && command_is_covered(command, trail) && !command_is_routine(command);
    }
    g_autofree char *amount = text_count(unrecorded, "command");
    if (str_equal(dict_string(reader->query->sandbox, "audit-programs"), "none"))
        list_add(gaps, "programs are not recorded, since the policy has AuditPrograms=none");
    else if (unrecorded > 0)
        g_ptr_array_add(gaps,
                        g_strdup_printf("the record lacks programs of %s: the policy had AuditPrograms=none", amount));
    else if (reader->switched_off > trail->since)
        list_add(gaps, "the record lacks what programs in the background ran while the policy had AuditPrograms=none");
    else if (!reader->query->sandbox && reader->trail->programs->len == 0 && reader->query->since == 0)
        list_add(gaps, "the journal has none of its programs, as with AuditPrograms=none in the policy");
}

static void gaps_note(const Reader *reader) {
    GPtrArray *gaps = reader->trail->gaps;
    policy_gap_note(reader);
    if (reader->folded)
        list_add(gaps, "the sandbox is removed, and the journal has only the first of each count of repeats");
    for (size_t i = 0; i < G_N_ELEMENTS(LOSSES); i++) {
        g_autofree char *amount = text_count(reader->lost[i], "program");
        if (reader->lost[i] > 0)
            g_ptr_array_add(gaps, g_strdup_printf("the record lacks %s: %s", amount, LOSSES[i][1]));
    }
    if (reader->connections_cut > 0)
        g_ptr_array_add(
            gaps, g_strdup_printf("the last %" G_GUINT64_FORMAT " connections are left out", reader->connections_cut));
}

bool trail_read(Trail *trail, const TrailQuery *query, GError **error) {
    g_autoptr(GPtrArray) sandboxes = list_new();
    g_autoptr(GHashTable) commands = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    g_autoptr(GHashTable) programs = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    Reader reader = {trail, query, sandboxes, commands, programs};
    trail->since = query->since;
    bool read = sources_read(&reader, error);
    links_complete(&reader);
    gaps_note(&reader);
    return read;
}

char *status_show(int status, bool running) {
    if (status == STATUS_UNKNOWN)
        return g_strdup(running ? "running" : "?");
    return g_strdup_printf("%d", status);
}

char *clock_show(guint64 seconds) {
    g_autoptr(GDateTime) local = g_date_time_new_from_unix_local((gint64)seconds);
    return local ? g_date_time_format(local, "%H:%M:%S") : g_strdup("");
}
