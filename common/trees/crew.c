#include "common/trees/crew.h"

#define THREADS_LIMIT 8

typedef struct {
    unsigned count;
    unsigned share;
    CrewFunc func;
    void *data;
    int next; /* atomic */
} Crew;

static void *crew_work(void *data) {
    Crew *crew = data;
    for (unsigned start; (start = (unsigned)g_atomic_int_add(&crew->next, (int)crew->share)) < crew->count;)
        for (unsigned i = start; i < MIN(start + crew->share, crew->count); i++)
            crew->func(i, crew->data);
    return NULL;
}

void crew_run(unsigned count, unsigned share, CrewFunc func, void *data) {
    Crew crew = {count, share, func, data};
    GThread *threads[THREADS_LIMIT] = {0};
    unsigned shares = (count + share - 1) / share;
    /* Two for each processor, since some wait for the disk. */
    unsigned wanted = shares > 1 ? 2 * g_get_num_processors() : 1;
    unsigned size = CLAMP(shares, 1, MIN(wanted, THREADS_LIMIT));
    for (unsigned i = 1; i < size; i++)
        threads[i] = g_thread_try_new("crew", crew_work, &crew, NULL);
    crew_work(&crew);
    for (unsigned i = 1; i < size; i++)
        if (threads[i])
            g_thread_join(threads[i]);
}
