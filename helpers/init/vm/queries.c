#include "helpers/init/vm/queries.h"

#include "common/base/text.h"
#include "common/spawn/loop.h"
#include "helpers/init/session/daemon.h"

#define COMPLAINT_LIMIT 400
#define BRIEF_PATIENCE (1500 * MSEC)

typedef struct {
    guint64 id;
    Ticket ticket;
    gint64 deadline;
    QueryFinish finish;
    int fd;
} Open;

static GQueue open_queries;

guint64 query_send(Channel *channel, Wire *request, const Query *query) {
    static guint64 last_id;
    /* A saved guest may yet answer the queries of the init before us. */
    if (last_id == 0)
        last_id = (guint64)g_get_real_time();
    gint64 patience = dict_flag(request->body, "brief") ? BRIEF_PATIENCE : query->patience;
    Open open = {++last_id, daemon_defer(request), deadline_in(patience), query->finish, query->fd};
    g_queue_push_tail(&open_queries, g_memdup2(&open, sizeof open));
    channel_send(channel, query->type, open.id, query->body);
    return open.id;
}

static void query_finish(GList *link, GVariant *answer) {
    g_autofree Open *open = link->data;
    g_autoptr(Wire) reply = g_new0(Wire, 1);
    g_autoptr(GError) error = NULL;
    g_queue_delete_link(&open_queries, link);
    if (!answer) {
        error_format(&error, ERROR_FAILED, "the virtual machine does not answer");
    } else if (dict_string(answer, "error")) {
        g_autofree char *complaint = g_strndup(dict_string(answer, "error"), COMPLAINT_LIMIT);
        g_autofree char *shown = text_escape(complaint);
        error_format(&error, dict_flag(answer, "busy") ? ERROR_BUSY : ERROR_FAILED, "%s", shown);
    }
    if (open->finish)
        open->finish(answer, &open->fd, reply, &error);
    fd_close(&open->fd);
    daemon_answer(open->ticket, reply->body, &reply->fds, error);
}

void query_take_answer(guint64 id, GVariant *answer) {
    for (GList *link = open_queries.head; link; link = link->next) {
        if (((Open *)link->data)->id == id) {
            query_finish(link, answer);
            return;
        }
    }
}

void queries_expire(void) {
    while (open_queries.head)
        query_finish(open_queries.head, NULL);
}

void queries_prepare(void) {
    for (GList *link = open_queries.head; link; link = link->next)
        loop_wake_at(((Open *)link->data)->deadline);
}

void queries_dispatch(void) {
    for (GList *link = open_queries.head; link;) {
        if (!deadline_passed(((Open *)link->data)->deadline)) {
            link = link->next;
            continue;
        }
        query_finish(link, NULL);
        link = open_queries.head;
    }
}
