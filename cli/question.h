/* A question on a raw terminal that a sandbox's program has been using, and may have set up to deceive. */
#pragma once

#include "common/base/util.h"

/* Between these, text is legible, lines end as usual, and keys arrive plain. */
void question_begin(void);
void question_end(void);
/* Only a typed "yes" agrees. It gives up after two minutes, or once cancel is readable. */
bool question_ask(const char *question, int cancel);
