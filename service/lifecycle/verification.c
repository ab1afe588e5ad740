#include "service/lifecycle/verification.h"

#include "service/model/audit.h"
#include "service/model/store.h"

#define VERIFICATIONS_KEPT 64

static void note_main(void *data) {
    g_autoptr(Sandbox) parent = data;
    if (parent->state != STATE_REMOVED)
        store_save(parent, NULL);
}

void verification_note(const Sandbox *sandbox, guint64 process, const char *command, guint64 status) {
    GVariant *verifies = sandbox->record->verifies;
    Sandbox *parent = process == 1 && dict_has(verifies, "id") ? sandboxes_get(dict_string(verifies, "id")) : NULL;
    if (!parent || parent->state == STATE_DAMAGED)
        return;
    const char *hash = dict_string(verifies, "hash");
    g_autoptr(GVariant) result =
        g_variant_ref_sink(dict_new("hash", value_text(hash), "command", value_text(command), "exit-status",
                                    value_number(status), "verifier", value_text(sandbox->name), NULL));
    GPtrArray *all = parent->record->verifications;
    audit(parent, EVENT_VERIFY, result, "exit status %u from %s, on the diff %.12s", (unsigned)status,
          command ? command : "", hash);
    dicts_add(all, dict_with(result, "time", value_number((guint64)(g_get_real_time() / SECONDS)), NULL));
    g_ptr_array_remove_range(all, 0, all->len - MIN(all->len, VERIFICATIONS_KEPT));
    parent->revision++;
    fiber_spawn(note_main, sandbox_ref(parent));
}
