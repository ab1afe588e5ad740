#include "service/backend/freeze.h"

#include "service/backend/backend.h"

Freeze *freeze_begin(Sandbox *sandbox, GError **error) {
    if (sandbox->state == STATE_RUNNING && !backend_of(sandbox)->quiesce(sandbox, error))
        return NULL;
    sandbox->freezes++;
    return sandbox;
}

void freeze_end(Freeze *sandbox) {
    /* writers_thaw() also comes for those that a failure kept from beginning. */
    if (sandbox->freezes > 0)
        sandbox->freezes--;
    if (sandbox->freezes == 0 && sandbox->state == STATE_RUNNING)
        backend_of(sandbox)->resume(sandbox, NULL);
}
