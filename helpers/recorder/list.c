/* Reads the files that have a sandbox's programs (common/protocol/program-file.h), and joins each start to its end. */
#include "common/base/quantity.h"
#include "common/base/text.h"
#include "common/protocol/program-file.h"
#include "helpers/recorder/jobs.h"

#include <json.h>
#include <sys/stat.h>

/* The memory for a larger file counts towards the owner's. */
#define UNCHARGED_LIMIT (1 << 20)
/* Enough for the daemon to name them, and few enough for one message. */
#define RUNNING_LIMIT 2048
#define RUNNING_TEXT_LIMIT 256

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_object, json_object_put)

/* What became of a process. The programs that it ran one after the other share this. */
typedef struct {
    guint64 last_id;
    unsigned boot;
    gint64 ended; /* 0 if no end was recorded */
    guint64 status;
} Fate;

typedef struct {
    ProgramStart *start;
    Fate *fate;
} Program;

typedef struct {
    GPtrArray *programs;
    GHashTable *by_id;
    GPtrArray *losses; /* of json_object */
    unsigned boot;
    guint64 last_id;
    guint64 unreported;
} Sequence;

static void program_free(Program *program) {
    g_free(program->start);
    g_rc_box_release(program->fate);
    g_free(program);
}

static void sequence_clear(Sequence *sequence) {
    g_hash_table_unref(sequence->by_id);
    g_ptr_array_unref(sequence->programs);
    g_ptr_array_unref(sequence->losses);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Sequence, sequence_clear)

static json_object *time_json(gint64 time) {
    g_autofree char *text = moment_format(time);
    return json_object_new_string(text);
}

static json_object *text_json(const char *text) {
    g_autofree char *shown = text_escape(text);
    return json_object_new_string(shown);
}

static json_object *loss_json(guint64 count, gint64 time, const char *reason) {
    json_object *entry = json_object_new_object();
    json_object_object_add(entry, "event", json_object_new_string("lost"));
    json_object_object_add(entry, "time", time_json(time));
    json_object_object_add(entry, "count", json_object_new_uint64(count));
    json_object_object_add(entry, "reason", text_json(reason));
    return entry;
}

/* Takes start. */
static void start_add(Sequence *sequence, ProgramStart *start) {
    if (g_hash_table_contains(sequence->by_id, &start->id)) {
        g_free(start);
        return;
    }
    const Program *replaced = start->replaces ? g_hash_table_lookup(sequence->by_id, &start->parent) : NULL;
    Program *program = g_new(Program, 1);
    *program = (Program){start, replaced ? g_rc_box_acquire(replaced->fate) : g_rc_box_new0(Fate)};
    program->fate->last_id = start->id;
    program->fate->boot = sequence->boot;
    sequence->last_id = MAX(sequence->last_id, start->id);
    g_ptr_array_add(sequence->programs, program);
    g_hash_table_insert(sequence->by_id, &start->id, program);
}

static void line_read(Sequence *sequence, const char *line, gint64 since) {
    ProgramStart *start = program_parse(line);
    if (start) {
        start_add(sequence, start);
        return;
    }
    sequence->boot += str_equal(line, "boot");
    g_auto(GStrv) fields = g_strsplit(line, "\t", 4);
    if (g_strv_length(fields) != 4)
        return;
    guint64 number = g_ascii_strtoull(fields[1], NULL, 10);
    gint64 time = g_ascii_strtoll(fields[2], NULL, 10);
    Program *ended = str_equal(fields[0], "end") ? g_hash_table_lookup(sequence->by_id, &number) : NULL;
    if (ended && !ended->fate->ended) {
        ended->fate->ended = time;
        ended->fate->status = g_ascii_strtoull(fields[3], NULL, 10);
    }
    if (!str_equal(fields[0], "lost"))
        return;
    sequence->unreported += str_equal(fields[3], "unreported") ? number : 0;
    if (time >= since)
        g_ptr_array_add(sequence->losses, loss_json(number, time, fields[3]));
}

static void loss_free(void *loss) {
    json_object_put(loss);
}

static Sequence sequence_read(JobContext *job) {
    g_autoptr(GPtrArray) parts = job->prepared;
    Sequence sequence = {g_ptr_array_new_with_free_func((GDestroyNotify)program_free),
                         g_hash_table_new(g_int64_hash, g_int64_equal), g_ptr_array_new_with_free_func(loss_free)};
    for (unsigned i = 0; i < parts->len; i++) {
        GString *part = parts->pdata[i];
        char *line = part->str;
        /* A last line without its newline is still being written. */
        for (char *end; (end = memchr(line, '\n', part->len - (size_t)(line - part->str))); line = end + 1) {
            *end = '\0';
            line_read(&sequence, line, (gint64)dict_number(job->request, "since"));
        }
    }
    return sequence;
}

static void part_free(void *part) {
    g_string_free(part, true);
}

/* The newer file is read first. If it becomes the older one meanwhile, its programs are merely read twice. */
bool root_read_programs(JobContext *job, GError **error) {
    g_autoptr(GPtrArray) parts = g_ptr_array_new_with_free_func(part_free);
    for (const char *const *name = STRV(PROGRAMS_FILE, PROGRAMS_OLDER); *name; name++) {
        g_autofree char *path = g_build_filename(dict_string(job->request, "folder"), *name, NULL);
        struct stat st;
        if (stat(path, &st) == 0 && st.st_size > UNCHARGED_LIMIT && !task_enter_scope())
            return error_errno(error, "cannot enter the user's slice");
        GString *part = file_read(AT_FDCWD, path, 2 * PROGRAMS_FILE_LIMIT);
        if (!part && errno != ENOENT)
            return error_errno(error, "cannot read %s", path);
        if (part)
            g_ptr_array_insert(parts, 0, part);
        if (part && !g_str_has_prefix(part->str, PROGRAMS_HEADER))
            g_string_truncate(part, 0);
    }
    job->prepared = g_steal_pointer(&parts);
    return true;
}

static bool program_is_open(const Program *program, const Sequence *sequence) {
    const Fate *fate = program->fate;
    return !fate->ended && fate->last_id == program->start->id && fate->boot == sequence->boot;
}

static json_object *program_json(const Program *program, bool running) {
    const ProgramStart *start = program->start;
    g_autofree char *command = program_command(start);
    json_object *entry = json_object_new_object();
    json_object_object_add(entry, "event", json_object_new_string("program"));
    json_object_object_add(entry, "time", time_json(start->time));
    json_object_object_add(entry, "program_id", json_object_new_uint64(start->id));
    json_object_object_add(entry, "parent_id", json_object_new_uint64(start->parent));
    json_object_object_add(entry, "process", json_object_new_uint64(start->process));
    json_object_object_add(entry, "program", text_json(start->file));
    json_object_object_add(entry, "command", json_object_new_string(command));
    json_object_object_add(entry, "cwd", text_json(start->cwd));
    json_object_object_add(entry, "source", json_object_new_string(start->guest ? "guest" : "kernel"));
    if (start->replaces)
        json_object_object_add(entry, "replaced_parent", json_object_new_boolean(true));
    if (running)
        json_object_object_add(entry, "running", json_object_new_boolean(true));
    if (program->fate->ended) {
        json_object_object_add(entry, "exit_status", json_object_new_uint64(program->fate->status));
        json_object_object_add(entry, "ended", time_json(program->fate->ended));
    }
    return entry;
}

static bool entry_write(json_object *entry, FILE *out) {
    return fprintf(out, "%s\n", json_object_to_json_string_ext(entry, JSON_C_TO_STRING_NOSLASHESCAPE)) > 0;
}

/* IDs follow each other, so each that is missing was dropped. The time of that is the start of the last one after a
 * gap. NULL if none is missing since then. */
static json_object *dropped_json(const Sequence *sequence, gint64 since) {
    guint64 known = sequence->programs->len + sequence->unreported;
    gint64 time = 0;
    for (unsigned i = 0; i < sequence->programs->len; i++) {
        const ProgramStart *start = ((const Program *)sequence->programs->pdata[i])->start;
        if (start->id > 1 && !g_hash_table_contains(sequence->by_id, &(guint64){start->id - 1}))
            time = MAX(time, start->time);
    }
    return sequence->last_id > known && time >= since ? loss_json(sequence->last_id - known, time, "dropped") : NULL;
}

GVariant *job_list(JobContext *job, GError **error) {
    g_auto(Sequence) sequence = sequence_read(job);
    gint64 since = (gint64)dict_number(job->request, "since");
    FILE *out = fdopen(wire_take_fd(job->message, "out"), "w");
    if (!out) {
        error_format_errno(error, "cannot write the list of programs");
        return NULL;
    }
    g_autoptr(json_object) dropped = dropped_json(&sequence, since);
    bool wanted = !dropped || entry_write(dropped, out);
    for (unsigned i = 0; wanted && i < sequence.losses->len; i++)
        wanted = entry_write(sequence.losses->pdata[i], out);
    for (unsigned i = 0; wanted && i < sequence.programs->len; i++) {
        const Program *program = sequence.programs->pdata[i];
        if (program->start->time < since)
            continue;
        g_autoptr(json_object) entry =
            program_json(program, dict_flag(job->request, "alive") && program_is_open(program, &sequence));
        wanted = entry_write(entry, out);
    }
    (void)fclose(out);
    return dict_new(NULL);
}

GVariant *job_running(JobContext *job, GError **error) {
    g_auto(Sequence) sequence = sequence_read(job);
    g_autoptr(GString) lines = g_string_new(NULL);
    for (unsigned i = 0, count = 0; i < sequence.programs->len && count < RUNNING_LIMIT; i++) {
        const Program *program = sequence.programs->pdata[i];
        if (!program_is_open(program, &sequence))
            continue;
        g_autofree ProgramStart *brief = program_copy(program->start, RUNNING_TEXT_LIMIT);
        program_append(lines, brief);
        count++;
    }
    return dict_new("lines", value_bytes(lines->str), NULL);
}
