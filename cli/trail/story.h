/* A trail as a story: each command, the steps that it took, and the programs and hosts that belong to each.
 *
 * A step is what somebody asked for: a shell command that an agent ran, or a program that the command's own shell ran.
 * Every program and connection belongs to exactly one step, or to its command. */
#pragma once

#include "cli/trail/trail.h"

/* Like connections, taken together. */
typedef struct {
    const Connection *first;
    guint64 count;
    bool by_time; /* no program is known, so it goes with what was running */
} Contact;

typedef struct Step Step;
struct Step {
    const Command *command; /* NULL for the connections that belong to no command */
    const Program *program; /* NULL for the command itself */
    Span span;
    unsigned depth;  /* 0 for the command, and one more than that of the step which it is part of */
    guint64 repeats; /* further runs of the same file, which were folded into it */
    const Program *last_repeat;
    unsigned streak;    /* how many steps in a row have run that file */
    GPtrArray *roots;   /* the programs that belong to it, and whose parents don't */
    GPtrArray *members; /* all that belong to it */
    GPtrArray *contacts;
    GPtrArray *steps; /* of a command, at every depth */
};

typedef struct {
    GPtrArray *commands; /* a step for each of the trail's, and at the same index */
    Step *outside;
    GPtrArray *owners; /* for each of the trail's programs, its step */
    GPtrArray *steps;  /* all but those of commands, in the order of time */
} Story;

/* It refers to the trail. */
Story *story_tell(const Trail *trail);
void story_free(Story *story);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Story, story_free)
