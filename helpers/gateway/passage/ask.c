#include "helpers/gateway/passage/ask.h"

#include "common/base/fiber.h"
#include "helpers/gateway/base/daemon.h"

#define PATIENCE (120 * SECONDS)
#define QUESTIONS_LIMIT 32
/* The rest of the relay's connections stay free for allowed hosts. */
#define WAITERS_LIMIT 256

typedef struct {
    guint64 token; /* names it towards the daemon */
    GVariant *subject;
    GVariant *about;
    gint64 deadline;
    unsigned waiters;
    bool settled;
    bool approved;
    const char *refusal;
} Question;

static GQueue questions;
static unsigned waiters;
static FiberCond changed;

static Question *question_find(GVariant *subject) {
    for (GList *link = questions.head; link; link = link->next)
        if (g_variant_equal(((Question *)link->data)->subject, subject))
            return link->data;
    return NULL;
}

static Question *question_new(const Passage *passage, GVariant *subject) {
    SocketAddress from = {0};
    socklen_t size = sizeof from;
    Address address;
    guint16 source = 0;
    if (getpeername(passage->client, &from.any, &size) == 0)
        address_from_socket(&from.any, &address, &source);
    guint16 port = 0;
    g_autofree char *dialled = client_destination(passage->client, &address, &port) ? address_format(&address) : NULL;
    Question *question = g_new0(Question, 1);
    question->token = (guint64)g_random_int() << 32 | g_random_int();
    question->deadline = deadline_in(PATIENCE);
    question->subject = g_variant_ref(subject);
    question->about = g_variant_ref_sink(
        dict_with(subject, "token", value_number(question->token), "source-port", value_number(source), "dialled",
                  value_text(dialled), "mark", value_number(passage->mark), "expires",
                  value_number((guint64)((g_get_real_time() + PATIENCE) / SECONDS)), NULL));
    g_queue_push_tail(&questions, question);
    return question;
}

static void question_send(const Question *question) {
    daemon_tell("question", dict_with(question->about, "count", value_number(question->waiters), NULL));
}

static void question_settle(Question *question, bool approved, const char *refusal) {
    if (question->settled)
        return;
    question->settled = true;
    question->approved = approved;
    question->refusal = refusal;
    g_queue_remove(&questions, question);
    daemon_tell("settled", dict_new("token", value_number(question->token), "reason", value_text(refusal), NULL));
    fiber_cond_broadcast(&changed);
}

const char *question_ask(const Passage *passage, GVariant *request, bool (*is_undecided)(void *data), void *data,
                         bool *approved) {
    g_autoptr(GVariant) subject = g_variant_ref_sink(
        dict_new("host", value_text(passage->host), "port", value_number(passage->port), "request", request, NULL));
    Question *question = question_find(subject);
    if (waiters >= WAITERS_LIMIT || (!question && questions.length >= QUESTIONS_LIMIT))
        return "too-many-requests";
    question = question ? question : question_new(passage, subject);
    question->waiters++;
    waiters++;
    question_send(question);
    while (!question->settled) {
        if (!is_undecided(data))
            question_settle(question, false, NULL);
        else if (!fiber_cond_wait(&changed, question->deadline))
            question_settle(question, false, "unanswered");
    }
    waiters--;
    *approved = question->approved;
    const char *refusal = question->refusal;
    if (--question->waiters == 0) {
        g_variant_unref(question->subject);
        g_variant_unref(question->about);
        g_free(question);
    }
    return refusal;
}

void question_answer(GVariant *answer) {
    for (GList *link = questions.head; link; link = link->next) {
        Question *question = link->data;
        if (question->token != dict_number(answer, "token"))
            continue;
        question_settle(question, dict_flag(answer, "allow"),
                        dict_flag(answer, "capped")  ? "too-many-requests"
                        : dict_flag(answer, "allow") ? NULL
                                                     : "rejected");
        return;
    }
}

void questions_recheck(void) {
    fiber_cond_broadcast(&changed);
}

void questions_repeat(void) {
    for (GList *link = questions.head; link; link = link->next)
        question_send(link->data);
}
