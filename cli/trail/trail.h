/* What a sandbox did, read from its audit trail: its commands, the tree of programs under each, and its connections.
 * Times are in microseconds since 1970, and all text is escaped. A tree may be of any depth, so nothing recurses. */
#pragma once

#include "cli/trail/entries.h"
#include "cli/trail/invocation.h"

#define STATUS_UNKNOWN (-1)
/* The events from which the programs of a removed sandbox are known. */
#define PROGRAM_EVENTS "program", "program-exit", "lost"
#define GUEST_CAVEAT "the programs are the guest's own word, which code inside can falsify"
#define UNRECORDED_CAVEAT "some or all of its programs were not recorded, since the policy had AuditPrograms=none"

typedef struct Command Command;
typedef struct Program Program;

typedef struct {
    gint64 started;
    gint64 ended; /* 0 if no end is known */
    int status;
    bool running;
} Span;

typedef struct {
    Program *first;
    Program *last;
} Siblings;

struct Program {
    guint64 id;
    guint64 count; /* more than 1 for a folded entry of the journal */
    Span span;
    const char *file;
    const char *line;
    const char *cwd;
    const char *name;
    ProgramKind kind;
    Wrapping wrapping;
    bool fits;     /* the line tells which file ran */
    bool replaces; /* its parent ran it without a fork */
    bool is_first; /* of its command */
    bool is_helper;
    bool troubled;   /* it, or a program under it, has failed or still runs */
    bool is_asked;   /* it, or a program under it, is what a person or an agent asked a shell for */
    guint64 beneath; /* the programs under it */
    unsigned index;  /* in the trail's list */
    Command *command;
    Program *parent; /* NULL also if that is not in the trail */
    Program *next;
    Siblings children;
};

struct Command {
    guint64 id;
    Span span;
    const char *line; /* NULL if only its programs are known */
    const char *cwd;
    const char *reason;
    bool is_helper;   /* one of sandboxd's own */
    bool has_foreign; /* a program that is no helper ran under it */
    bool unrecorded;  /* the policy had AuditPrograms=none for some of its time */
    unsigned index;
    Siblings programs; /* those without a parent */
    Command *earlier;  /* with the same ID, which a crash can bring about */
};

typedef struct {
    gint64 time;
    const char *verdict; /* "allow", "deny" or "fail" */
    const char *host;
    guint16 port;
    const char *reason;
    guint64 count;
    guint64 program_key;
    Program *program; /* NULL if it is not known */
} Connection;

typedef struct {
    GPtrArray *commands; /* each list is in the order of time, so a parent comes before its children */
    GPtrArray *programs;
    GPtrArray *connections;
    GPtrArray *gaps; /* sentences on what is missing */
    gint64 since;
    bool from_guest;
    GStringChunk *texts;
} Trail;

typedef struct {
    const char *name;
    GVariant *sandbox; /* its description; NULL if it is removed, so that only the journal has its programs */
    gint64 since;      /* earlier programs and connections are left out */
    const char *const *more_events;
    EntryVisit *visit; /* if set, it sees each entry of the journal, with those of more_events */
    void *data;
} TrailQuery;

Trail *trail_new(void);
void trail_free(Trail *trail);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Trail, trail_free)
/* After a failure, the trail has what could be read. */
bool trail_read(Trail *trail, const TrailQuery *query, GError **error);

/* Sets kind, wrapping and fits. */
void program_classify(Program *program);
/* The shell that took its place, if it is only a wrapping for that; otherwise itself. */
const Program *program_unwrap(const Program *program);
/* What a shell command was asked to run, without an agent's wrapping. NULL if only its whole line tells. */
char *program_script(const Program *program);
/* Whether it is a wrapping's try of the guard for rm, which was given no file and ran nothing. */
bool program_is_probe(const Program *program);
/* Whether any of it falls in the time that the trail covers. */
bool command_is_covered(const Command *command, const Trail *trail);
/* Whether it is one of sandboxd's own, with no sign that anything else ran under it. */
bool command_is_routine(const Command *command);
void siblings_add(Siblings *siblings, Program *program);

static inline bool span_failed(const Span *span) {
    return span->status > 0;
}

/* The exit status, "running", or "?". */
char *status_show(int status, bool running);
/* Such as "14:00:00", in local time. */
char *clock_show(guint64 seconds);
