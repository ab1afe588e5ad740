/* What an agent is told about its sandbox. */
#pragma once

#include "common/base/util.h"

/* A few paragraphs of Markdown. */
char *note_write(GVariant *sandbox);
