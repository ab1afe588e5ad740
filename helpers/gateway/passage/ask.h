/* Connections and requests that wait for the owner's answer. Those that ask for the same share a question. */
#pragma once

#include "helpers/gateway/passage/passage.h"

/* Waits until the owner approves, or the rules decide it. Otherwise it returns the reason for the denial. request,
 * which is sunk, describes an HTTP request; it is NULL to ask for the connection. */
const char *question_ask(const Passage *passage, GVariant *request, bool (*is_undecided)(void *data), void *data,
                         bool *approved);
/* The daemon's "answer". */
void question_answer(GVariant *answer);
/* After the rules have changed. */
void questions_recheck(void);
/* For a daemon that has restarted. */
void questions_repeat(void);
