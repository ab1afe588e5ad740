/* Shows a sandbox's network requests as the editor's permission prompts. What is asked comes from the daemon, and the
 * answer goes there: the agent sees neither. */
#pragma once

#include "cli/rpc.h"

typedef struct {
    Rpc *editor;
    gint64 *last_number; /* of the requests to the editor */
    GPtrArray *sessions; /* the open ones; the last gets the prompts */
    GPtrArray *shown;
    gint64 check_at; /* when to ask the daemon again */
} Prompts;

void prompts_init(Prompts *prompts, Rpc *editor, gint64 *last_number);
void prompts_clear(Prompts *prompts);
/* session may be NULL. */
void prompts_use_session(Prompts *prompts, const char *session);
void prompts_forget_session(Prompts *prompts, const char *session);
/* Shows the requests that are new, and withdraws those that wait no longer. */
void prompts_check(Prompts *prompts, GVariant *sandbox);
/* Takes an answer of the editor's, if it is to a prompt. result is NULL for an error. */
void prompts_answer(Prompts *prompts, json_object *id, json_object *result);
