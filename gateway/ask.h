/* Connections that wait for the owner's answer. Those to one host and port share a question. */
#pragma once

#include "gateway/passage.h"

/* Waits until the passage is approved or the rules decide it. Otherwise it returns the reason for the denial. */
const char *question_ask(Passage *passage);
/* The daemon's "answer". */
void question_answer(GVariant *answer);
/* After the rules have changed. */
void questions_review(void);
/* For a daemon that has restarted. */
void questions_repeat(void);
