/* Connections and HTTP requests that wait for their owner's decision: `requests`, `approve` and `reject`. The gateway
 * holds them, and tells a restarted daemon again. */
#pragma once

#include "service/model/request.h"

/* The gateway's "question" and "settled". */
void question_received(Sandbox *sandbox, GVariant *report);
void question_settled(Sandbox *sandbox, GVariant *report);
/* When its gateway has gone. */
void questions_drop(Sandbox *sandbox);

/* A floating aa{sv}, oldest first. */
GVariant *questions_describe(uid_t owner);
/* Adds the rules of an approval that lasts. */
typedef bool (*GrantKeeper)(Sandbox *sandbox, const Request *request, GVariant *grant, bool until_stopped,
                            GError **error);
/* answer is "once", "run", "always" or "reject". Only the caller's own can be found. */
bool question_answer(const char *id, const char *answer, const Request *request, GrantKeeper keep, GError **error);
