/* What stands between an editor and an adapter. No message passes as it came: each is built anew, and each request
 * gets a number of ours, so that neither side can answer a question that was not put to it.
 *
 * An editor says `initialize` before it names its project. Unless the arguments name one, an adapter in a bare sandbox
 * answers that. The first request with a cwd then starts the project's adapter, which is told what the first was. */
#pragma once

#include "cli/acp/adapter.h"
#include "cli/acp/display.h"
#include "cli/acp/prompts.h"
#include "cli/acp/schema.h"

/* A request that waits for its answer. */
typedef struct {
    gint64 number;   /* the ID that we sent it with */
    json_object *id; /* the one that it came with; NULL if it is our own */
    const Method *method;
    json_object *params;
    json_object *opened; /* for our session/set_mode: the result of the session/new that waits for it */
} Call;

typedef struct {
    const Arguments *arguments;
    Rpc editor;
    Adapter *adapter;
    bool has_project;      /* and the adapter is in its sandbox */
    GPtrArray *folders;    /* the real paths of those that the editor has named */
    json_object *greeting; /* the params of initialize */
    json_object *auth;     /* those of an authenticate that came before the project */
    bool is_replaying;     /* these two, to the project's adapter */
    GPtrArray *held;       /* the editor's calls that wait for that */
    GPtrArray *to_agent;   /* calls */
    GPtrArray *to_editor;  /* calls */
    gint64 last_number;
    Display display;
    Prompts prompts;
} Relay;

void relay_init(Relay *relay, const Arguments *arguments);
void relay_clear(Relay *relay);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Relay, relay_clear)
/* The folder of the host that the adapter shares; NULL if there is none. */
const char *relay_workspace(const Relay *relay);

/* Takes over params. */
Call *call_new(json_object *id, const Method *method, json_object *params);
void call_release(Call *call);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Call, call_release)
/* Each takes over the call. */
void relay_ask_agent(Relay *relay, Call *call);
void relay_ask_editor(Relay *relay, Call *call);
/* Removes and returns the call that an answer's ID means; NULL if there is none. */
Call *calls_take(GPtrArray *calls, json_object *number);
/* By the ID that it came with, or that we sent it with. */
Call *calls_find_id(GPtrArray *calls, json_object *id);
Call *calls_find_number(GPtrArray *calls, json_object *number);
/* Passes $/cancel_request on, if it means one of those calls. */
void calls_cancel(GPtrArray *calls, json_object *params, Rpc *receiver);
