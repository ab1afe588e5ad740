/* Stands in for an engine that can't run, so that Docker's clients print why. */
#pragma once

#include "common/base/util.h"

/* Answers requests with the message as an error, until the deadline. One that waits already is answered in any case. */
void clients_refuse(int listener, const char *message, gint64 deadline);
