/* sandboxctl report: what a sandbox was allowed, and what it did. */
#pragma once

#include "cli/arguments.h"

int verb_report(const Arguments *arguments, GError **error);
