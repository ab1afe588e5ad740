#include "service/net/questions.h"

#include "common/base/text.h"
#include "common/rules/web-verdict.h"
#include "service/backend/backend.h"
#include "service/model/audit.h"
#include "service/net/egress.h"
#include "service/net/network.h"
#include "service/net/origin.h"

#define PER_SANDBOX 32
#define ID_DIGITS 8
#define REFS_LIMIT 64
#define PATH_LIMIT 4096
#define LINE_TARGET_LIMIT 200
/* New questions, each of which disturbs a person. */
#define BURST 64
#define PER_SECOND 1

typedef struct {
    char id[ID_DIGITS + 1];
    Sandbox *sandbox;
    guint64 token;
    guint64 count;
    GVariant *about;
    GVariant *grant;
    Origin origin;  /* of the first connection */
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
                    value_text(dict_string(question->about, "program")), "program-id",
                    question->origin.id ? value_number(question->origin.id) : NULL, "method",
                    value_text(dict_string(question->about, "method")), "path",
                    value_text(dict_string(question->about, "path")), NULL);
}

static const char *question_target(const Question *question) {
    return dict_string(question->about, "target");
}

/* What the owner sees of an HTTP request, and in *grant, the rules that approve it for good. NULL if it is malformed.
 */
static GVariant *request_describe(const char *host, guint16 port, GVariant *report, GVariant **grant) {
    const char *method = dict_string(report, "method");
    const char *text = dict_string(report, "path");
    g_auto(GStrv) refs = dict_strings(report, "refs");
    g_auto(WebPath) path = {0};
    if (!method || !text || strlen(text) > PATH_LIMIT || g_variant_get_size(report) > REFS_LIMIT * PATH_LIMIT ||
        g_strv_length(refs) > REFS_LIMIT || !web_path_parse(text, &path))
        return NULL;
    WebRequest request = {host, port, method, &path};
    bool push = request_is_push(&request);
    g_autoptr(GPtrArray) rules = list_new();
    for (char **ref = push ? refs : (char *[]){"", NULL}; *ref; ref++) {
        char *rule = request_suggest(&request, push ? *ref : NULL);
        if (rule)
            g_ptr_array_add(rules, rule);
    }
    g_autofree char *place = rule_suggest(host, port);
    g_autofree char *listed = g_strjoinv(", ", refs);
    g_autofree char *folder = g_path_get_dirname(text);
    g_autofree char *target = push ? g_strdup_printf("a push to %s%s (%s)", place, folder,
                                                     refs[0] ? listed : "of refs that could not be listed")
                                   : g_strconcat(method, " ", place, text, NULL);
    *grant = g_variant_ref_sink(dict_new(push ? "allow-push" : "allow", value_texts(list_strv(rules)), NULL));
    return dict_new("target", g_variant_new_take_string(text_escape(target)), "method", value_text(method), "path",
                    value_text(text), "refs", push ? value_texts((const char *const *)refs) : NULL, NULL);
}

static GVariant *subject_describe(const char *host, GVariant *report, GVariant **grant) {
    guint16 port = (guint16)dict_number(report, "port");
    g_autoptr(GVariant) request = dict_child(report, "request");
    g_autofree char *rule = rule_suggest(host, port);
    if (dict_has(report, "request"))
        return request_describe(host, port, request, grant);
    *grant = g_variant_ref_sink(dict_new("allow", value_texts(STRV(rule)), NULL));
    return dict_new("target", g_variant_new_take_string(host_with_port(host, port)), NULL);
}

static void question_end(Question *question, const char *answer, const Caller *caller) {
    g_autoptr(GVariant) fields = g_variant_ref_sink(question_fields(question));
    const char *target = question_target(question);
    g_queue_remove(&questions, question);
    if (question->announced)
        audit(question->sandbox, EVENT_ANSWER,
              dict_with(fields, "answer", value_text(answer), "caller-uid", caller ? value_number(caller->uid) : NULL,
                        NULL),
              "request %s for %s, by %s: %s", question->id, target, dict_string(question->about, "program"), answer);
    sandbox_unref(question->sandbox);
    g_variant_unref(question->about);
    g_variant_unref(question->grant);
    origin_clear(&question->origin);
    g_free(question);
}

typedef struct {
    Sandbox *sandbox;
    char *id;
    GVariant *connection;
} Inquiry;

/* The socket's mark outweighs the search for its holder, which may have inherited it. Only the search finds a command,
 * or anything in a guest. holder may be NULL. */
static GVariant *asker_describe(const Question *question, GVariant *holder) {
    g_autofree char *marked = origin_name(&question->origin);
    const char *found = dict_string(holder, "program");
    const char *program = marked ? marked : found ? found : "unknown";
    const char *command = str_equal(program, found) ? dict_string(holder, "command") : "";
    return dict_with(question->about, "program", value_text(program), "command", value_text(command), NULL);
}

static void inquiry_main(void *data) {
    g_autofree Inquiry *inquiry = data;
    g_autoptr(Sandbox) sandbox = inquiry->sandbox;
    g_autofree char *id = inquiry->id;
    g_autoptr(GVariant) connection = inquiry->connection;
    g_autoptr(GPtrArray) holders =
        dict_number(connection, "source-port") ? network_sockets(sandbox, connection) : dicts_new();
    GVariant *holder = holders->len > 0 ? holders->pdata[0] : NULL;
    Question *question = question_find(sandbox->owner, id);
    if (!question || question->announced)
        return;
    g_autoptr(GVariant) about = question->about;
    question->about = g_variant_ref_sink(asker_describe(question, holder));
    question->announced = true;
    const char *target = question_target(question);
    g_autofree char *line = g_strdup_printf("waiting %s %.*s\n", id, LINE_TARGET_LIMIT + HOST_LIMIT, target);
    audit(sandbox, EVENT_REQUEST, question_fields(question), "%s asks for %s (request %s)",
          dict_string(question->about, "program"), target, id);
    backend_of(sandbox)->tell(sandbox, line);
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
    g_autoptr(GVariant) grant = NULL;
    bool room = !question && host && open < PER_SANDBOX && budget_take(&sandbox->questions, BURST, PER_SECOND);
    g_autoptr(GVariant) subject = room ? subject_describe(host, report, &grant) : NULL;
    if (!subject) {
        network_tell(sandbox, "answer",
                     dict_new("token", value_number(dict_number(report, "token")), "capped", value_flag(true), NULL));
        return;
    }
    question = g_new0(Question, 1);
    *question = (Question){.sandbox = sandbox_ref(sandbox),
                           .token = dict_number(report, "token"),
                           .count = dict_number(report, "count"),
                           .grant = g_steal_pointer(&grant),
                           .origin = origin_find(sandbox, report)};
    g_strlcpy(question->id, id, sizeof question->id);
    question->about = g_variant_ref_sink(dict_with(g_variant_ref_sink(subject), "host", value_text(host), "port",
                                                   value_number((guint16)dict_number(report, "port")), "expires",
                                                   value_number((guint32)dict_number(report, "expires")), NULL));
    g_queue_push_tail(&questions, question);
    Inquiry inquiry = {sandbox_ref(sandbox), g_steal_pointer(&id), g_variant_ref(report)};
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

bool question_answer(const char *id, const char *answer, const Request *request, GrantKeeper keep, GError **error) {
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
    g_autoptr(GVariant) grant = g_variant_ref(question->grant);
    guint64 token = question->token;
    question_end(question, answer, request->caller);
    /* The rule comes first, so that the program's next connection doesn't ask again. Whatever becomes of it, the
     * connections that wait have been approved. */
    bool lasting = str_equal(answer, "run") || str_equal(answer, "always");
    bool kept = !lasting || keep(sandbox, request, grant, str_equal(answer, "run"), error);
    network_tell(sandbox, "answer",
                 dict_new("token", value_number(token), "allow", value_flag(!str_equal(answer, "reject")), NULL));
    if (!kept)
        return error_prefix(error, "approved, but only this once: ");
    return true;
}
