/* The verb serve. The server is a program of its own, so that its libraries don't slow the start of other verbs. */
#pragma once

#include "cli/arguments.h"

int verb_serve(const Arguments *arguments, GError **error);
