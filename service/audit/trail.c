#include "service/audit/trail.h"

#include "service/model/audit.h"
#include "service/model/commands.h"
#include "service/model/workers.h"
#include "service/policy/policy.h"

#define WRITE_INTERVAL (250 * MSEC)
#define RECALL_PATIENCE (30 * SECONDS)
#define EARLY_LIMIT 4096

static void trail_clear(void *data) {
    Trail *trail = data;
    program_table_clear(&trail->table);
    program_file_clear(&trail->file);
    entries_free(trail->entries);
    g_clear_pointer(&trail->ended_early, g_hash_table_unref);
    g_clear_pointer(&trail->mounts, g_ptr_array_unref);
    sandbox_unref(trail->sandbox);
}

static void trail_unref(Trail *trail) {
    g_rc_box_release_full(trail, trail_clear);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Trail, trail_unref)

Trail *trail_open(Sandbox *sandbox) {
    if (!sandbox->trail) {
        Trail *trail = sandbox->trail = g_rc_box_new0(Trail);
        trail->sandbox = sandbox_ref(sandbox);
        trail->entries = entries_new(sandbox);
        trail->ended_early = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
        program_table_init(&trail->table);
        program_file_init(&trail->file, sandbox->state == STATE_DAMAGED ? NULL : sandbox->folder);
    }
    sandbox->trail->open = true;
    return sandbox->trail;
}

static GString *running_lines(const Trail *trail) {
    GString *lines = g_string_new(NULL);
    for (const GList *link = trail->table.running.head; link; link = link->next)
        program_append(lines, ((const Program *)link->data)->start);
    return lines;
}

void trail_save(Sandbox *sandbox) {
    g_autoptr(Trail) trail = sandbox->trail ? g_rc_box_acquire(sandbox->trail) : NULL;
    if (!trail)
        return;
    g_autoptr(FiberLock) held = fiber_lock(&trail->saving);
    g_autoptr(GString) running = program_file_is_full(&trail->file) ? running_lines(trail) : NULL;
    if (sandbox->state == STATE_REMOVED)
        g_string_truncate(trail->file.lines, 0);
    program_file_write(&trail->file, running);
}

static void keeper_main(void *data) {
    g_autoptr(Trail) trail = data;
    fiber_work_for(trail->sandbox->owner);
    do {
        if (trail->open)
            fiber_cond_wait(&trail->hurry, deadline_in(WRITE_INTERVAL));
        trail_save(trail->sandbox);
    } while (entries_write(trail->entries, trail->open ? ENTRIES_DUE : ENTRIES_ALL) || trail->file.lines->len > 0);
    trail->kept = false;
    if (!trail->open)
        g_clear_pointer(&trail->sandbox->trail, trail_unref);
}

static void keeper_ensure(Trail *trail) {
    if (!trail->kept)
        fiber_spawn(keeper_main, g_rc_box_acquire(trail));
    trail->kept = true;
}

void trail_boot(Trail *trail) {
    program_table_end_all(&trail->table);
    program_file_add_boot(&trail->file);
    g_clear_pointer(&trail->mounts, g_ptr_array_unref);
    g_clear_pointer(&trail->ended_early, g_hash_table_unref);
}

static void recalled_add(Trail *trail, const char *text) {
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line; line++) {
        g_autofree ProgramStart *start = program_parse(*line);
        bool runs = start && !g_hash_table_contains(trail->ended_early, &start->id);
        Program *program = runs ? program_table_add(&trail->table, start) : NULL;
        if (program)
            program->logged = true;
    }
}

static void recall_main(void *data) {
    g_autoptr(Trail) trail = data;
    Sandbox *sandbox = trail->sandbox;
    GVariant *request =
        dict_new("user", coded_encode(sandbox->record->user), "folder", value_bytes(sandbox->folder), NULL);
    Job job = {.name = "running",
               .program = "sandbox-recorder",
               .asks_for_scope = true,
               .user = sandbox->owner,
               .request = request,
               .timeout = RECALL_PATIENCE};
    g_autoptr(GVariant) reply = workers_run(&job, NULL);
    if (trail->open && trail->ended_early && dict_string(reply, "lines"))
        recalled_add(trail, dict_string(reply, "lines"));
    g_clear_pointer(&trail->ended_early, g_hash_table_unref);
}

void trail_recall(Trail *trail) {
    if (!trail->ended_early)
        trail->ended_early = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    fiber_spawn(recall_main, g_rc_box_acquire(trail));
}

void trail_close(Trail *trail) {
    trail->open = false;
    entries_write(trail->entries, ENTRIES_ALL);
    program_table_end_all(&trail->table);
    keeper_ensure(trail);
    fiber_cond_broadcast(&trail->hurry);
}

/* A program that is yet to be recalled must not come back after its end. Returns whether this may be one. */
static bool early_note(Trail *trail, guint64 id) {
    if (!trail->ended_early || g_hash_table_size(trail->ended_early) >= EARLY_LIMIT)
        return false;
    return g_hash_table_add(trail->ended_early, g_memdup2(&id, sizeof id));
}

void trail_add_start(Trail *trail, const ProgramStart *start) {
    const Program *parent = program_table_find(&trail->table, start->parent);
    bool folds = policy_audit_programs() != AUDIT_PROGRAMS_ALL;
    if (start->replaces)
        early_note(trail, start->parent);
    program_file_add_start(&trail->file, start);
    bool logged = entries_add_start(trail->entries, start, parent ? parent->start->file : "", folds);
    Program *program = program_table_add(&trail->table, start);
    if (program)
        program->logged = logged;
    keeper_ensure(trail);
}

void trail_add_end(Trail *trail, guint64 id, gint64 time, unsigned status) {
    Program *program = program_table_find(&trail->table, id);
    bool early = early_note(trail, id);
    program_file_add_end(&trail->file, id, time, status);
    keeper_ensure(trail);
    if (!program && early)
        entries_add_end(trail->entries, id, NULL, status);
    if (!program || program->ended)
        return;
    program_table_end(&trail->table, program);
    if (program->logged)
        entries_add_end(trail->entries, id, program->start->file, status);
    for (unsigned i = program->replaced_count; i-- > 0;)
        entries_add_end(trail->entries, program->replaced[i], NULL, status);
}

void trail_add_loss(Trail *trail, guint64 count, const char *reason) {
    program_file_add_loss(&trail->file, count, reason);
    entries_add_loss(trail->entries, count, reason);
    keeper_ensure(trail);
    if (str_equal(reason, "stopped"))
        processes_note(trail->sandbox, "unrecorded");
}
