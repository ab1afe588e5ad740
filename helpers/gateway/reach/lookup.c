#include "helpers/gateway/reach/lookup.h"

#include "common/base/budget.h"
#include "helpers/gateway/base/quota.h"
#include "helpers/gateway/reach/time-to-live.h"

#include <pthread.h>
#include <resolv.h>
#include <sys/eventfd.h>

#define RESOLVERS_LIMIT 32
#define TURN_PATIENCE (120 * SECONDS)
/* For lookups that no connection has asked for. */
#define QUERIES_BURST 1000
#define QUERIES_PER_SECOND 100

static Quota resolvers = {.size = RESOLVERS_LIMIT};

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

/* Runs a blocking lookup on a thread, unless its turn never comes. */
static void query_run(const char *name, FiberFunc func, void *data) {
    static Budget queries;
    while (!budget_take(&queries, QUERIES_BURST, QUERIES_PER_SECOND))
        fiber_sleep(50 * MSEC);
    if (!quota_take(&resolvers, name, deadline_in(TURN_PATIENCE)))
        return;
    fiber_offload(func, data);
    quota_return(&resolvers, name);
}

typedef struct {
    const char *name;
    const GArray *addresses;
    guint32 seconds;
} LifeQuery;

static void life_run(void *data) {
    LifeQuery *query = data;
    query->seconds = time_to_live_find(query->name, query->addresses);
}

guint32 lookup_time_to_live(const char *name, const GArray *addresses) {
    LifeQuery query = {name, addresses};
    query_run(name, life_run, &query);
    return query.seconds;
}

typedef struct {
    const char *name;
    const GArray *completions;
    char *full;
} Search;

static void search_run(void *data) {
    Search *search = data;
    search->full = search_complete(search->name, search->completions);
}

char *lookup_complete(const char *name, const GArray *completions) {
    Search search = {name, completions};
    query_run(name, search_run, &search);
    return search.full;
}

typedef struct {
    const char *name;
    guint16 type;
    GByteArray *response;
    int failure;
} RecordQuery;

/* Not GResolver: it cuts a TXT record at a NUL, and gives a value that crashes its reader for one that isn't UTF-8. */
static void records_run(void *data) {
    RecordQuery *query = data;
    struct __res_state resolver = {0};
    if (res_ninit(&resolver) < 0)
        return;
    g_autoptr(GByteArray) response = g_byte_array_set_size(g_byte_array_new(), NS_MAXMSG);
    int size = res_nquery(&resolver, query->name, ns_c_in, query->type, response->data, NS_MAXMSG);
    query->failure = size < 0 ? resolver.res_h_errno : 0;
    res_nclose(&resolver);
    if (size >= 0)
        query->response = g_byte_array_set_size(g_steal_pointer(&response), (guint)MIN(size, NS_MAXMSG));
}

GByteArray *lookup_records(const char *name, guint16 type, int *failure) {
    RecordQuery query = {name, type, .failure = TRY_AGAIN};
    query_run(name, records_run, &query);
    *failure = query.failure;
    return query.response;
}
