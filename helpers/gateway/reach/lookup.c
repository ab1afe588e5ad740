#include "helpers/gateway/reach/lookup.h"

#include "helpers/gateway/base/quota.h"

#include <pthread.h>
#include <resolv.h>
#include <sys/eventfd.h>

#define RESOLVERS_LIMIT 32
#define TURN_PATIENCE (120 * SECONDS)

typedef struct {
    const char *name;
    GArray *addresses;
    int result;
} Lookup;

static void lookup_run(void *data) {
    Lookup *lookup = data;
    lookup->addresses = name_resolve(lookup->name, &lookup->result);
}

/* Starting a thread costs more than a nearby name server takes to answer, so one stays. */
static struct {
    bool started;
    int asked;
    int answered;
    Lookup *lookup; /* NULL while it is free */
} resident;

static void *resident_main(void *unused) {
    for (eventfd_t count = 0;;) {
        if (eventfd_read(resident.asked, &count) < 0)
            continue;
        gint64 slow = deadline_in(SECONDS / 2);
        lookup_run(resident.lookup);
        eventfd_write(resident.answered, 1);
        /* After a timeout, glibc can switch a thread to slower queries for good, and stop following resolv.conf. */
        if (deadline_passed(slow))
            res_init();
    }
    return NULL;
}

static bool resident_start(void) {
    pthread_t thread;
    resident.asked = eventfd(0, EFD_CLOEXEC);
    resident.answered = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    resident.started =
        resident.asked >= 0 && resident.answered >= 0 && pthread_create(&thread, NULL, resident_main, NULL) == 0;
    if (!resident.started) {
        fd_close(&resident.asked);
        fd_close(&resident.answered);
    }
    return resident.started;
}

/* False if it is busy, since one slow name must not hold up the others. */
static bool resident_run(Lookup *lookup) {
    eventfd_t count = 0;
    if (resident.lookup || !(resident.started || resident_start()))
        return false;
    resident.lookup = lookup;
    eventfd_write(resident.asked, 1);
    while (eventfd_read(resident.answered, &count) < 0)
        fiber_wait_fd(resident.answered, POLLIN, DEADLINE_NEVER);
    resident.lookup = NULL;
    return true;
}

GArray *lookup_name(const char *name, int *failure) {
    static Quota resolvers = {.size = RESOLVERS_LIMIT};
    Lookup lookup = {.name = name};
    if (!quota_take(&resolvers, name, deadline_in(TURN_PATIENCE))) {
        *failure = EAI_AGAIN;
        return NULL;
    }
    if (!resident_run(&lookup))
        fiber_offload(lookup_run, &lookup);
    quota_return(&resolvers, name);
    *failure = lookup.result;
    return lookup.addresses;
}
