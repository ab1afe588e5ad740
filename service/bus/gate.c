#include "service/bus/gate.h"

#include "common/base/text.h"
#include "service/bus/senders.h"
#include "service/bus/unread.h"
#include "service/model/audit.h"
#include "service/model/heap.h"
#include "units/systemd.h"

#define SANDBOX_PREFIX BUS_MANAGER_PATH "/sandbox"
#define CALLS_PER_USER 512
#define PROMPTS_PER_USER 4
#define REPLY_LIMIT ((size_t)8 << 20)
#define BYTES_PER_USER ((size_t)32 << 20)
#define REQUEST_LIMIT ((size_t)4 << 20)
#define UNREAD_PATIENCE (5 * SECONDS)
#define LATE_ERROR_SIZE 2048

typedef struct {
    unsigned calls;
    unsigned prompts;
    size_t bytes;
} Load;

static Load *load_of(uid_t uid) {
    static GHashTable *loads;
    return user_table_ensure(&loads, uid, &(Load){0}, sizeof(Load));
}

static bool refusal_explain(const char *action, GError **error) {
    if (str_equal(action, ACTION_MANAGE_OTHERS))
        return error_set(error, ERROR_DENIED, "that belongs to another user, or to an administrator (polkit action %s)",
                         action);
    if (str_equal(action, ACTION_WEAKEN_RESTRICTED))
        return error_set(error, ERROR_DENIED,
                         "the policy leaves that to an administrator, who must authorise it (polkit action %s)",
                         action);
    return error_set(error, ERROR_DENIED,
                     "you may not %s: log in at the machine, or ask an administrator to add you to the group "
                     "'sandbox' (polkit action %s)",
                     str_equal(action, ACTION_CREATE) ? "create sandboxes" : "weaken a sandbox", action);
}

bool gate_authorize(const Call *call, const char *action, bool may_prompt, GError **error) {
    if (call->caller.uid == 0)
        return true;
    Load *load = load_of(call->caller.uid);
    may_prompt = may_prompt && sd_bus_message_get_allow_interactive_authorization(call->message) > 0 &&
                 load->prompts < PROMPTS_PER_USER;
    GVariant *question = g_variant_new_parsed("(('system-bus-name', {'name': <%s>}), %s, @a{ss} {}, %u, '')",
                                              sd_bus_message_get_sender(call->message), action, (guint32)may_prompt);
    const BusPeer polkit = {"org.freedesktop.PolicyKit1", "/org/freedesktop/PolicyKit1/Authority",
                            "org.freedesktop.PolicyKit1.Authority", may_prompt ? LANE_PROMPT : LANE_POLKIT};
    load->prompts += may_prompt;
    g_autoptr(GVariant) reply = bus_call(&polkit, "CheckAuthorization", question, NULL, error);
    load->prompts -= may_prompt;
    gboolean allowed = false;
    if (!reply)
        return error_prefix(error, "cannot ask polkit for permission; is it installed and running? ");
    if (g_variant_is_of_type(reply, G_VARIANT_TYPE("((bba{ss}))")))
        g_variant_get(reply, "((bba{ss}))", &allowed, NULL, NULL);
    if (allowed)
        return true;
    return refusal_explain(action, error);
}

static bool call_authorize(void *call, const char *action, GError **error) {
    return gate_authorize(call, action, true, error);
}

Request gate_request(Call *call) {
    return (Request){&call->caller, call->options, call_authorize, call};
}

GVariant *reply_if(bool done) {
    return done ? g_variant_new("()") : NULL;
}

/* Below SANDBOX_PREFIX: ID, ID/process/NUMBER or ID/job/NUMBER. */
static const struct {
    const char *part;
    const char *interface;
    const Method *methods;
} kinds[] = {
    {NULL, BUS_SANDBOX, sandbox_methods}, {"process", BUS_PROCESS, process_methods}, {"job", BUS_JOB, job_methods}};

typedef struct {
    Sandbox *sandbox;
    const char *interface;
    const Method *methods;
    guint64 number;
} Object;

static Object object_at(const char *path) {
    g_auto(GStrv) parts =
        g_strsplit(g_str_has_prefix(path, SANDBOX_PREFIX "/") ? path + strlen(SANDBOX_PREFIX "/") : "", "/", 3);
    Object object = {.methods = manager_methods};
    for (size_t i = 0; parts[0] && i < G_N_ELEMENTS(kinds); i++)
        if (str_equal(parts[1], kinds[i].part) && (!parts[1] || text_to_number(parts[2], G_MAXUINT64, &object.number)))
            object = (Object){sandboxes_get(parts[0]), kinds[i].interface, kinds[i].methods, object.number};
    return object;
}

static bool call_admit(Call *call, const Method *method, GError **error) {
    if (method->access == ACCESS_OWN_THINGS)
        return true;
    if (method->access == ACCESS_ADMIN)
        return gate_authorize(call, ACTION_MANAGE_OTHERS, true, error);
    Object object = object_at(sd_bus_message_get_path(call->message));
    Sandbox *sandbox = object.sandbox;
    call->number = object.number;
    if (method->access != ACCESS_OWNER || !sandbox)
        return error_set(error, ERROR_NOT_FOUND, "the sandbox has been removed");
    call->sandbox = sandbox_ref(sandbox);
    if (call->caller.uid == sandbox->owner)
        return true;
    return gate_authorize(call, ACTION_MANAGE_OTHERS, true, error);
}

/* This comes before any wait, since the message stays in our memory as long as the call lasts. */
static GVariant *call_read(Call *call, GError **error) {
    Load *load = load_of(call->caller.uid);
    g_autoptr(GVariant) arguments = bus_read(call->message, NULL, error);
    if (!arguments)
        return NULL;
    if (g_variant_get_size(arguments) > REQUEST_LIMIT) {
        error_format(error, ERROR_LIMIT, "the request is larger than 4 MiB");
        return NULL;
    }
    if (load->bytes > BYTES_PER_USER) {
        error_format(error, ERROR_LIMIT, "you have 32 MiB of requests under way already");
        return NULL;
    }
    call->size = g_variant_get_size(arguments);
    load->bytes += call->size;
    return g_steal_pointer(&arguments);
}

static bool call_parse(Call *call, const Method *method, GVariant *arguments, GError **error) {
    size_t count = g_variant_n_children(arguments);
    g_autoptr(GVariant) first = g_variant_get_child_value(arguments, 0);
    g_autoptr(GVariant) options = g_variant_get_child_value(arguments, count - 1);
    if (count > 1 && !(call->first = value_check(first, g_variant_get_type_string(first), error)))
        return error_prefix(error, "the first argument: ");
    call->options = dict_check(options, method->keys, error);
    return call->options != NULL;
}

static const Method *method_find(sd_bus_message *message) {
    const Method *method = object_at(sd_bus_message_get_path(message)).methods;
    while (method->name && !str_equal(method->name, sd_bus_message_get_member(message)))
        method++;
    return method;
}

/* The reply must then be sent without a wait. Until then it is in our memory, and counts like a request. */
static bool reply_admit(Call *call, size_t size, unsigned descriptors, GError **error) {
    Receiver receiver = {sd_bus_message_get_sender(call->message), call->caller.uid};
    if (sd_bus_message_get_expect_reply(call->message) <= 0)
        return true;
    load_of(receiver.uid)->bytes += size;
    bool room = unread_await_room(receiver, size, descriptors, deadline_in(UNREAD_PATIENCE));
    load_of(receiver.uid)->bytes -= size;
    if (room)
        unread_add(receiver, size, descriptors);
    if (room)
        return true;
    return unread_refuse(receiver.uid, error);
}

static bool reply_send(Call *call, GVariant *result, GError **error) {
    g_autoptr(GVariant) held = g_variant_ref_sink(result);
    g_autoptr(sd_bus_message) reply = NULL;
    /* The bus would disconnect us for one that is too large. */
    if (g_variant_get_size(held) > REPLY_LIMIT)
        return error_set(error, ERROR_LIMIT, "the answer would be larger than 8 MiB");
    if (!reply_admit(call, g_variant_get_size(held), call->fds.count, error))
        return false;
    int r = sd_bus_message_new_method_return(call->message, &reply);
    if (r >= 0)
        r = bus_append(reply, held, &call->fds);
    if (r >= 0)
        r = sd_bus_send(NULL, reply, NULL);
    if (r < 0)
        return error_set(error, ERROR_FAILED, "cannot send the reply: %s", strerror(-r));
    return true;
}

static void error_send(Call *call, const GError *error) {
    Receiver receiver = {sd_bus_message_get_sender(call->message), call->caller.uid};
    g_autofree char *text = g_utf8_make_valid(error->message, -1);
    if (!reply_admit(call, strlen(text), 0, NULL)) {
        /* Nothing can take the place of this, so it goes however late, cut to what needs no share. */
        g_autofree char *whole = text;
        text = g_utf8_make_valid(whole, (gssize)strnlen(whole, LATE_ERROR_SIZE));
        unread_await_room(receiver, 0, 0, DEADLINE_NEVER);
        unread_add(receiver, strlen(text), 0);
    }
    sd_bus_reply_method_errorf(call->message, bus_error_name(error), "%s", text);
}

static void call_main(void *data) {
    g_autofree Call *call = data;
    const Method *method = method_find(call->message);
    g_autoptr(GVariant) arguments = g_steal_pointer(&call->arguments);
    g_autoptr(GError) error = NULL;
    fiber_work_for(call->caller.uid);
    sandboxes_await_reconciled();
    GVariant *result = call_admit(call, method, &error) && call_parse(call, method, arguments, &error)
                           ? method->run(call, &error)
                           : NULL;
    if (result)
        reply_send(call, result, &error);
    else if (method->changes || error_is(error, ERROR_DENIED))
        audit_refusal(call->sandbox, dict_string(call->options, "name"), call->caller.uid, method->name, error);
    /* The error may have to wait, and a command must not wait with it for a reader. */
    fds_clear(&call->fds);
    if (error)
        error_send(call, error);
    load_of(call->caller.uid)->calls--;
    load_of(call->caller.uid)->bytes -= call->size;
    g_clear_pointer(&call->caller.groups, g_variant_unref);
    g_clear_pointer(&call->sandbox, sandbox_unref);
    g_clear_pointer(&call->first, g_variant_unref);
    g_clear_pointer(&call->options, g_variant_unref);
    sd_bus_message_unref(call->message);
    heap_trim_when_quiet();
}

static int call_received(sd_bus_message *message, void *data, sd_bus_error *refusal) {
    const Caller *caller = senders_caller(message);
    Call call = {.message = message, .caller = *caller};
    g_autoptr(GError) error = NULL;
    if (load_of(caller->uid)->calls >= CALLS_PER_USER)
        error_format(&error, ERROR_LIMIT, "you have %d requests under way already", CALLS_PER_USER);
    else if (!(call.arguments = call_read(&call, &error)) && method_find(message)->changes)
        audit_refusal(NULL, NULL, caller->uid, sd_bus_message_get_member(message), error);
    if (error)
        return sd_bus_error_set(refusal, bus_error_name(error), error->message);
    sd_bus_message_ref(message);
    call.caller.groups = caller->groups ? g_variant_ref(caller->groups) : NULL;
    load_of(caller->uid)->calls++;
    fiber_spawn(call_main, g_memdup2(&call, sizeof call));
    return 1;
}

/* sd-bus keeps the table for good. It checks each call's signature against it, and builds the introspection from it. */
static const sd_bus_vtable *vtable_build(const Method *methods) {
    GArray *table = g_array_new(false, false, sizeof(sd_bus_vtable));
    g_array_append_vals(table, &(sd_bus_vtable)SD_BUS_VTABLE_START(0), 1);
    for (const Method *method = methods; method->name; method++) {
        sd_bus_vtable entry =
            SD_BUS_METHOD(method->name, method->in, method->out, call_received, SD_BUS_VTABLE_UNPRIVILEGED);
        entry.x.method.names = method->names;
        g_array_append_val(table, entry);
    }
    if (methods == manager_methods)
        g_array_append_vals(table, &(sd_bus_vtable)SD_BUS_SIGNAL_WITH_NAMES("Event", "sa{sv}", "event\0fields\0", 0),
                            1);
    g_array_append_vals(table, &(sd_bus_vtable)SD_BUS_VTABLE_END, 1);
    return (const sd_bus_vtable *)g_array_free(table, false);
}

static int sandbox_exists(sd_bus *bus, const char *path, const char *interface, void *data, void **found,
                          sd_bus_error *unused) {
    Object object = object_at(path);
    *found = str_equal(object.interface, interface) ? object.sandbox : NULL;
    return *found != NULL;
}

bool gate_serve(sd_bus *bus, GError **error) {
    if (!senders_watch(bus, error))
        return false;
    int r = sd_bus_add_object_vtable(bus, NULL, BUS_MANAGER_PATH, BUS_MANAGER, vtable_build(manager_methods), NULL);
    for (size_t i = 0; r >= 0 && i < G_N_ELEMENTS(kinds); i++)
        r = sd_bus_add_fallback_vtable(bus, NULL, SANDBOX_PREFIX, kinds[i].interface, vtable_build(kinds[i].methods),
                                       sandbox_exists, NULL);
    if (r < 0)
        return error_set(error, ERROR_FAILED, "cannot export the bus objects: %s", strerror(-r));
    return true;
}
