#include "service/audit/programs.h"

#include "common/base/text.h"
#include "service/audit/recorder.h"
#include "service/backend/backend.h"
#include "service/model/audit.h"
#include "service/model/workers.h"
#include "service/policy/policy.h"

#define DESCRIBED_LIMIT 64
/* Each holds a sandbox's files in memory. */
#define READERS 32

static FiberPool readers;

static void entries_catch_up(Sandbox *sandbox, EntriesWanted wanted) {
    if (!sandbox->trail)
        return;
    recorder_drain();
    entries_write(sandbox->trail->entries, wanted);
}

/* So a program's entry comes before those of what it did. */
static void entry_precede(Sandbox *sandbox) {
    entries_catch_up(sandbox, ENTRIES_SINGLE);
}

void programs_init(void) {
    audit_before = entry_precede;
    recorder_adopt();
}

void programs_flush(Sandbox *sandbox) {
    entries_catch_up(sandbox, ENTRIES_ALL);
}

/* What the kernel reports from here on waits for the next daemon. */
void programs_finish(void) {
    g_autoptr(GPtrArray) all = sandboxes_of(ANY_OWNER);
    recorder_leave();
    for (unsigned i = 0; i < all->len; i++) {
        programs_flush(all->pdata[i]);
        trail_save(all->pdata[i]);
    }
}

bool programs_check(GError **error) {
    return policy_audit_programs() == AUDIT_PROGRAMS_NONE || recorder_ensure(error);
}

void programs_begin(Sandbox *sandbox) {
    Trail *trail = trail_open(sandbox);
    trail_boot(trail);
    trail->new_guest = true;
}

void programs_adopt(Sandbox *sandbox) {
    trail_open(sandbox);
    recorder_catch_up();
    if (!sandbox_has_processes(sandbox) && !backend_of(sandbox)->resident) {
        trail_boot(sandbox->trail);
        return;
    }
    trail_recall(sandbox->trail);
    programs_follow_policy(sandbox);
}

static void watch_end(Sandbox *sandbox) {
    if (sandbox->trail)
        recorder_unwatch(sandbox->trail);
    recorder_catch_up();
}

bool programs_enforce(Sandbox *sandbox, GError **error) {
    g_autoptr(GError) failure = NULL;
    if (policy_audit_programs() == AUDIT_PROGRAMS_NONE) {
        watch_end(sandbox);
        /* Their ends will go unseen. */
        if (sandbox->trail && sandbox->trail->table.running.length > 0)
            trail_boot(sandbox->trail);
        return true;
    }
    if (!backend_of(sandbox)->commands_group)
        return true;
    if (!recorder_ensure(&failure))
        return error_set(
            error, ERROR_UNSUPPORTED,
            "programs can't be recorded here, so no command starts: %s; an administrator can mend that, or "
            "set AuditPrograms=none in the policy",
            failure->message);
    return recorder_watch(sandbox, error);
}

GVariant *programs_unrecorded_mark(void) {
    return policy_audit_programs() == AUDIT_PROGRAMS_NONE ? value_text("none") : NULL;
}

void programs_follow_policy(Sandbox *sandbox) {
    g_autoptr(GError) error = NULL;
    if (policy_audit_programs() == AUDIT_PROGRAMS_NONE && sandbox->trail && sandbox->trail->table.running.length > 0)
        audit(sandbox, EVENT_POLICY, dict_new("audit-programs", programs_unrecorded_mark(), NULL),
              "its programs are no longer recorded");
    if (!programs_enforce(sandbox, &error) && sandbox_has_runtime(sandbox))
        audit(sandbox, EVENT_FAILED, dict_new("reason", value_text(error->message), NULL), "%s", error->message);
}

void programs_end(Sandbox *sandbox) {
    if (!sandbox->trail || !sandbox->trail->open)
        return;
    watch_end(sandbox);
    if (sandbox->trail)
        trail_close(sandbox->trail);
    /* Its folder may move to the trash next. */
    if (sandbox_is_durable(sandbox))
        trail_save(sandbox);
}

const ProgramStart *programs_find(Sandbox *sandbox, guint32 mark) {
    if (mark == 0 || !sandbox->trail)
        return NULL;
    recorder_drain();
    const Program *program = program_table_find(&sandbox->trail->table, mark);
    return program ? program->start : NULL;
}

static GVariant *program_describe(const ProgramStart *start) {
    return dict_new("id", value_number(start->id), "parent", value_number(start->parent), "process",
                    value_number(start->process), "started", value_number((guint64)(start->time / SECONDS)), "program",
                    g_variant_new_take_string(text_escape(start->file)), "command",
                    g_variant_new_take_string(program_command(start)), NULL);
}

GVariant *programs_describe(Sandbox *sandbox) {
    if (!sandbox->trail || !sandbox_is_up(sandbox))
        return NULL;
    recorder_drain();
    g_autoptr(GPtrArray) described = dicts_new();
    for (const GList *link = sandbox->trail->table.running.head; link && described->len < DESCRIBED_LIMIT;
         link = link->next)
        dicts_add(described, program_describe(((const Program *)link->data)->start));
    return dicts_pack(described);
}

GVariant *programs_count(const Sandbox *sandbox) {
    if (!sandbox->trail || !sandbox_is_up(sandbox))
        return NULL;
    return value_number(sandbox->trail->table.running.length);
}

typedef struct {
    Sandbox *sandbox;
    guint64 since;
    int out;
} Reader;

static void reader_main(void *data) {
    g_autofree Reader *reader = data;
    g_autoptr(Sandbox) sandbox = reader->sandbox;
    g_auto(Fds) fds = {0};
    recorder_catch_up();
    trail_save(sandbox);
    GVariant *request = dict_new("user", coded_encode(sandbox->record->user), "folder", value_bytes(sandbox->folder),
                                 "since", value_number(reader->since), "alive",
                                 value_flag(sandbox_is_up(sandbox) || sandbox_is_suspended(sandbox)), "out",
                                 fds_give(&fds, &reader->out), NULL);
    Job job = {.name = "list",
               .program = "sandbox-recorder",
               .asks_for_scope = true,
               .user = sandbox->owner,
               .request = request,
               .fds = &fds};
    g_autoptr(GError) error = NULL;
    g_autoptr(GVariant) reply = workers_run(&job, &error);
    if (!reply)
        g_message("sandbox %s: %s", sandbox->id, error->message);
    fiber_pool_return(&readers);
}

int programs_read(Sandbox *sandbox, guint64 since, GError **error) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) {
        error_format_errno(error, "cannot open a pipe");
        return -1;
    }
    auto_fd int reading = ends[0];
    auto_fd int writing = ends[1];
    if (!sandbox || sandbox->state == STATE_DAMAGED)
        return fd_steal(&reading);
    if (!fiber_pool_take(&readers, READERS, 0)) {
        error_format(error, ERROR_LIMIT, "you are reading too many lists of programs already");
        return -1;
    }
    Reader reader = {sandbox_ref(sandbox), since, fd_steal(&writing)};
    fiber_spawn(reader_main, g_memdup2(&reader, sizeof reader));
    return fd_steal(&reading);
}
