#include "service/net/questions.h"

#include "common/layout.h"
#include "common/text.h"
#include "service/audit.h"
#include "service/change.h"
#include "service/net/egress.h"
#include "service/net/network.h"
#include "service/process.h"

#define PER_SANDBOX 32
#define ID_DIGITS 8
/* New questions, each of which disturbs a person. */
#define BURST 64
#define PER_SECOND 1

typedef struct {
    char id[ID_DIGITS + 1];
    Sandbox *sandbox;
    guint64 token;
    guint64 count;
    GVariant *about;
    bool announced; /* once its program is known */
} Question;

static GQueue questions;

/* It follows from the gateway's token, so that it outlasts a restart of the daemon. */
static char *id_of(const Sandbox *sandbox, GVariant *report) {
    g_autofree char *seed = g_strdup_printf("%s %" G_GUINT64_FORMAT, sandbox->id, dict_number(report, "token"));
    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, seed, -1);
    return g_strndup(hash, ID_DIGITS);
}

static Question *question_find(uid_t owner, const char *id) {
    for (GList *link = questions.head; link; link = link->next) {
        Question *question = link->data;
        if (question->sandbox->owner == owner && str_equal(question->id, id))
            return question;
    }
    return NULL;
}

static GVariant *question_fields(const Question *question) {
    return dict_new("request-id", value_text(question->id), "host", value_text(dict_string(question->about, "host")),
                    "port", value_number(dict_number(question->about, "port")), "program",
                    value_text(dict_string(question->about, "program")), NULL);
}

static char *question_target(const Question *question) {
    return host_with_port(dict_string(question->about, "host"), (guint16)dict_number(question->about, "port"));
}

static void question_end(Question *question, const char *answer, const Caller *caller) {
    g_autoptr(GVariant) fields = g_variant_ref_sink(question_fields(question));
    g_autofree char *target = question_target(question);
    g_queue_remove(&questions, question);
    if (question->announced)
        audit(question->sandbox, EVENT_ANSWER,
              dict_with(fields, "answer", value_text(answer), "caller-uid", caller ? value_number(caller->uid) : NULL,
                        NULL),
              "request %s for %s: %s", question->id, target, answer);
    sandbox_unref(question->sandbox);
    g_variant_unref(question->about);
    g_free(question);
}

typedef struct {
    Sandbox *sandbox;
    char *id;
    guint16 source_port;
} Inquiry;

static void inquiry_main(void *data) {
    g_autofree Inquiry *inquiry = data;
    g_autoptr(Sandbox) sandbox = inquiry->sandbox;
    g_autofree char *id = inquiry->id;
    g_autoptr(GPtrArray) holders = inquiry->source_port ? network_sockets(sandbox, inquiry->source_port) : dicts_new();
    GVariant *holder = holders->len > 0 ? holders->pdata[0] : NULL;
    Question *question = question_find(sandbox->owner, id);
    if (!question || question->announced)
        return;
    g_autoptr(GVariant) about = question->about;
    question->about =
        g_variant_ref_sink(dict_with(about, "program", value_text(holder ? dict_string(holder, "program") : "unknown"),
                                     "command", value_text(holder ? dict_string(holder, "command") : ""), NULL));
    question->announced = true;
    g_autofree char *target = question_target(question);
    g_autofree char *line = g_strdup_printf("waiting %s %s\n", id, target);
    audit(sandbox, EVENT_REQUEST, question_fields(question), "%s asks for %s (request %s)",
          dict_string(question->about, "program"), target, id);
    processes_tell(sandbox, line);
}

void question_received(Sandbox *sandbox, GVariant *report) {
    g_autofree char *id = id_of(sandbox, report);
    g_autofree char *host = egress_host_check(dict_string(report, "host"));
    Question *question = question_find(sandbox->owner, id);
    unsigned open = 0;
    if (question && question->sandbox == sandbox) {
        question->count = dict_number(report, "count");
        return;
    }
    for (GList *link = questions.head; link; link = link->next)
        open += ((Question *)link->data)->sandbox == sandbox;
    if (question || !host || open >= PER_SANDBOX || !budget_take(&sandbox->questions, BURST, PER_SECOND)) {
        network_tell(sandbox, "answer",
                     dict_new("token", value_number(dict_number(report, "token")), "capped", value_flag(true), NULL));
        return;
    }
    question = g_new0(Question, 1);
    *question = (Question){
        .sandbox = sandbox_ref(sandbox), .token = dict_number(report, "token"), .count = dict_number(report, "count")};
    g_strlcpy(question->id, id, sizeof question->id);
    question->about = g_variant_ref_sink(dict_new("host", value_text(host), "port",
                                                  value_number((guint16)dict_number(report, "port")), "expires",
                                                  value_number((guint32)dict_number(report, "expires")), NULL));
    g_queue_push_tail(&questions, question);
    Inquiry inquiry = {sandbox_ref(sandbox), g_steal_pointer(&id), (guint16)dict_number(report, "source-port")};
    fiber_spawn(inquiry_main, g_memdup2(&inquiry, sizeof inquiry));
}

void question_settled(Sandbox *sandbox, GVariant *report) {
    g_autofree char *id = id_of(sandbox, report);
    Question *question = question_find(sandbox->owner, id);
    if (question && question->sandbox == sandbox)
        question_end(question, str_equal(dict_string(report, "reason"), "unanswered") ? "unanswered" : "superseded",
                     NULL);
}

void questions_drop(Sandbox *sandbox) {
    g_autoptr(GList) all = g_list_copy(questions.head);
    for (GList *link = all; link; link = link->next)
        if (((Question *)link->data)->sandbox == sandbox)
            question_end(link->data, "abandoned", NULL);
}

GVariant *questions_describe(uid_t owner) {
    g_autoptr(GPtrArray) rows = dicts_new();
    for (GList *link = questions.head; link; link = link->next) {
        const Question *question = link->data;
        if (question->announced && question->sandbox->owner == owner)
            dicts_add(rows,
                      dict_with(question->about, "id", value_text(question->id), "sandbox",
                                value_text(question->sandbox->name), "count", value_number(question->count), NULL));
    }
    return dicts_pack(rows);
}

bool question_answer(const char *id, const char *answer, const Request *request, GError **error) {
    g_autofree char *shown = text_quote(id);
    Question *question = question_find(request->caller->uid, id);
    if (!g_strv_contains(STRV("once", "run", "always", "reject"), answer))
        return error_set(error, ERROR_INVALID, "an answer is once, run, always or reject");
    if (!question)
        return error_set(error, ERROR_NOT_FOUND,
                         "you have no request %s: it may have been answered, or have run out; `sandboxctl requests` "
                         "lists those that wait",
                         shown);
    g_autoptr(Sandbox) sandbox = sandbox_ref(question->sandbox);
    g_autofree char *rule =
        rule_suggest(dict_string(question->about, "host"), (guint16)dict_number(question->about, "port"));
    guint64 token = question->token;
    question_end(question, answer, request->caller);
    /* The rule comes first, so that the program's next connection doesn't ask again. Whatever becomes of it, the
     * connections that wait have been approved. */
    bool lasting = str_equal(answer, "run") || str_equal(answer, "always");
    bool kept = !lasting || sandbox_grant(sandbox, request, rule, str_equal(answer, "run"), error);
    network_tell(sandbox, "answer",
                 dict_new("token", value_number(token), "allow", value_flag(!str_equal(answer, "reject")), NULL));
    return kept || error_prefix(error, "approved, but only this once: ");
}
