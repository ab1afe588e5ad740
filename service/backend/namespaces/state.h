/* What this back end keeps of a sandbox. */
#pragma once

#include "service/backend/backend.h"
#include "service/backend/link.h"

struct BackendState {
    Link *init; /* NULL unless it runs */
    const BackendListener *listener;
    UnitLimits limits; /* as systemd has them; zero if we don't know */
    bool frozen;
    guint64 spare; /* the ID of the command that a parked child waits for; 0 for none */
    bool spare_pending;
    FiberCond spare_due;
    GVariant *guest;       /* what a virtual machine last said of its commands: see helpers/init/vm/status.h */
    gint64 guest_wrote_at; /* monotonic */
    bool guest_unsynced;   /* it was frozen before it had written out its caches */
};

/* Borrowed, so whoever waits takes a reference. NULL unless it runs. */
static inline Link *init_of(const Sandbox *sandbox) {
    return sandbox->backend_state ? sandbox->backend_state->init : NULL;
}

static inline guint64 spare_of(const Sandbox *sandbox) {
    return sandbox->backend_state ? sandbox->backend_state->spare : 0;
}

/* A reference; NULL, with an error, unless it runs. */
static inline Link *init_get(const Sandbox *sandbox, GError **error) {
    if (init_of(sandbox))
        return link_ref(init_of(sandbox));
    error_format(error, ERROR_FAILED, "the sandbox's init has exited: try again");
    return NULL;
}
