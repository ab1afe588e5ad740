#include "service/audit/guest.h"

#include "common/protocol/programs.h"
#include "service/audit/trail.h"
#include "service/policy/policy.h"

static char *path_take(GVariant *event, const char *key) {
    return g_strndup(dict_string(event, key) ? dict_string(event, key) : "", PROGRAM_PATH_LIMIT);
}

/* A guest counts from 1 at each boot, and from any number when it goes on from saved memory. */
static void offset_follow(Trail *trail, guint32 id) {
    if (!trail->new_guest && trail->file.offset + id > trail->file.last_id)
        return;
    trail->new_guest = false;
    trail->file.offset = trail->file.last_id + 1 - id;
    trail_boot(trail);
}

static void start_take(Trail *trail, guint32 id, GVariant *event) {
    g_auto(GStrv) words = dict_strings(event, "arguments");
    g_autoptr(GString) arguments = g_string_new(NULL);
    for (char **word = words; *word; word++)
        g_string_append_len(arguments, *word, (gssize)strlen(*word) + 1);
    g_autofree char *file = path_take(event, "program");
    g_autofree char *cwd = path_take(event, "cwd");
    guint64 parent = dict_number(event, "parent");
    offset_follow(trail, id);
    trail_add_start(trail, &(ProgramStart){.id = trail->file.offset + id,
                                           .time = g_get_real_time(),
                                           .parent = parent > 0 && parent < id ? trail->file.offset + parent : 0,
                                           .process = dict_number(event, "process"),
                                           .replaces = dict_flag(event, "replaces"),
                                           .cut = dict_flag(event, "cut") || arguments->len > PROGRAM_ARGUMENTS_LIMIT,
                                           .guest = true,
                                           .file = file,
                                           .cwd = cwd,
                                           .arguments = arguments->str,
                                           .size = MIN(arguments->len, PROGRAM_ARGUMENTS_LIMIT)});
}

void guest_programs_take(Sandbox *sandbox, GVariant *report) {
    Trail *trail = sandbox->trail;
    /* Where the kernel reports, nobody else's word counts. */
    if (!trail || !trail->open || plan_isolation(sandbox->record->plan) == ISOLATION_NAMESPACES ||
        policy_audit_programs() == AUDIT_PROGRAMS_NONE)
        return;
    g_autoptr(GPtrArray) events = dict_children(report, "events");
    for (unsigned i = 0; i < MIN(events->len, PROGRAMS_BATCH); i++) {
        GVariant *event = events->pdata[i];
        guint32 id = (guint32)dict_number(event, "id");
        if (id > 0 && dict_has(event, "status"))
            trail_add_end(trail, trail->file.offset + id, g_get_real_time(), dict_number(event, "status") & 0xff);
        else if (id > 0)
            start_take(trail, id, event);
    }
    if (dict_number(report, "lost") > 0)
        trail_add_loss(trail, MIN(dict_number(report, "lost"), G_MAXUINT32), "unreported");
}
