#include "service/model/commands.h"

#include "common/base/text.h"

#define SCREENED_LIMIT 4
#define NOTES_LIMIT 32

static void process_free(Process *process) {
    g_variant_unref(process->about);
    g_ptr_array_unref(process->notes);
    g_free(process);
}

GHashTable *process_table_new(void) {
    return g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, (GDestroyNotify)process_free);
}

bool process_is_service(const Sandbox *sandbox, guint64 id) {
    const Process *process = g_hash_table_lookup(sandbox->processes, &id);
    return process ? dict_has(process->about, "service") : id != 0 && id == sandbox->record->on_start_process;
}

unsigned processes_count_ordinary(const Sandbox *sandbox) {
    g_autoptr(GList) all = g_hash_table_get_values(sandbox->processes);
    unsigned count = 0;
    for (GList *link = all; link; link = link->next)
        count += !dict_has(((const Process *)link->data)->about, "service");
    return count;
}

void processes_note(Sandbox *sandbox, const char *line) {
    g_autoptr(GList) all = g_hash_table_get_values(sandbox->processes);
    for (GList *link = all; link; link = link->next) {
        Process *process = link->data;
        if (process->notes->len < NOTES_LIMIT)
            list_add_unique(process->notes, line);
        else
            process->more_notes = process->more_notes || !list_has(process->notes, line);
    }
}

void processes_note_foreign_abi(Sandbox *sandbox, const char *program) {
    g_autofree char *shown = text_escape(program ? program : "a program");
    g_autofree char *line = g_strdup_printf("foreign-abi %.1024s", shown);
    processes_note(sandbox, line);
}

void processes_note_screened(Sandbox *sandbox, const char *path) {
    g_autofree char *shown = text_escape(path ? path : "");
    g_autofree char *line = g_strdup_printf("screened %.1024s", shown);
    g_autoptr(GList) all = g_hash_table_get_values(sandbox->processes);
    /* They must not take the room of what the network blocked. */
    for (GList *link = all; link; link = link->next) {
        Process *process = link->data;
        if (process->notes->len < SCREENED_LIMIT)
            list_add_unique(process->notes, line);
    }
}
