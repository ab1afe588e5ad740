/* What another sandbox's settings ask for, in no format's terms, and the template that comes of it. */
#pragma once

#include "common/base/dict.h"

typedef enum {
    WISH_ALLOW_HOST,
    WISH_DENY_HOST,
    WISH_ALLOW_READ, /* also inside a path of WISH_DENY_READ */
    WISH_DENY_READ,
    WISH_ALLOW_WRITE,
    WISH_DENY_WRITE,
    WISH_KINDS,
} WishKind;

typedef struct {
    char *place; /* in the file, such as network.allowedDomains[2] */
    char *text;
    char *base; /* where a relative path starts; NULL for the project */
} Wish;

typedef struct {
    const char *path;
    char *project;           /* the folder that is taken to be the workspace */
    char *base;              /* for the wishes that are added next */
    bool writes_need_a_wish; /* even in the project */
    GPtrArray *wishes[WISH_KINDS];
    GPtrArray *lines;
    GPtrArray *notes;
} Draft;

Draft draft_new(const char *path);
void draft_clear(Draft *draft);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Draft, draft_clear)

bool draft_wish(Draft *draft, WishKind kind, const char *place, const char *text, GError **error);
/* Adds KEY=WORD, spelled so that a template reads the word back as it is. */
void draft_set(Draft *draft, const char *key, const char *word);
/* The same for a word in which %h, %u and %% are meant as specifiers. */
void draft_set_specified(Draft *draft, const char *key, const char *word);

/* How a note starts. */
#define NOTE_OMITTED "not carried over"
#define NOTE_WIDER "NOT ENFORCED"
#define NOTE_PLAIN "note"
void draft_note(Draft *draft, const char *kind, const char *place, const char *format, ...) G_GNUC_PRINTF(4, 5);

/* These turn the wishes into lines and notes. */
void draft_settle_hosts(Draft *draft);
void draft_settle_paths(Draft *draft);
/* The template's text. source is for its description. */
GString *draft_format(const Draft *draft, const char *source, GError **error);
/* Prints all or nothing. */
bool draft_print(const Draft *draft, const char *source, GError **error);
