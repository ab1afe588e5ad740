/* Runs a command in a sandbox, and keeps a bounded part of its output. */
#pragma once

#include "common/base/bytes.h"
#include "common/base/dict.h"

typedef struct {
    GString *kept; /* the start and the end, with a mark between them if something is cut */
    guint64 cut;
} Captured;

typedef struct {
    Captured out, err;
    int status;
    bool timed_out;
} Outcome;

void outcome_clear(Outcome *outcome);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Outcome, outcome_clear)

/* Sinks options, which are those of Exec. limit is for each stream. It prints the notes, such as what was blocked. */
bool command_capture(GVariant *sandbox, const char *const *argv, GVariant *options, Bytes input, size_t limit,
                     Outcome *outcome, GError **error);
/* size, less the start of a UTF-8 character that it would split. */
size_t whole_characters(const char *text, size_t size);
