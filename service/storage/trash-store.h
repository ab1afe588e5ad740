/* The trash: what users have thrown away, and can still restore. An entry is the folder of a sandbox, with a note that
 * says what it holds. It comes and goes by one rename. store.h has the queue for what is really deleted. */
#pragma once

#include "service/model/sandbox.h"

/* The verb that made an entry. */
typedef enum {
    TRASH_RM,
    TRASH_RUN,
    TRASH_DISCARD,
    TRASH_RESTORE,
    TRASH_KINDS
} TrashKind;
extern const char *const TRASH_KIND_NAMES[TRASH_KINDS];

typedef struct {
    uid_t owner;
    char *id; /* for a whole sandbox, the ID that it had */
    char *name;
    char *folder;
    TrashKind kind;
    gint64 time;     /* wall clock */
    gint64 undone;   /* the earliest time that its project has gone back to since; 0 if it hasn't */
    char *holds;     /* in words */
    char *workspace; /* NULL if it had no project, or its record can't be read */
    GStrv layers;    /* those that its record names; NULL likewise */

    bool measured;
    guint64 own_size; /* of its folder */
    guint64 size;     /* with the layers that nothing else needs */
    bool restoring;   /* nothing may delete it meanwhile */
} TrashEntry;

/* One that is not in the trash yet. record is NULL if it is damaged. */
TrashEntry *trash_entry_new(uid_t owner, const char *id, const char *name, TrashKind kind, const Record *record);
TrashEntry *trash_entry_ref(TrashEntry *entry);
void trash_entry_unref(TrashEntry *entry);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TrashEntry, trash_entry_unref)
void trash_entry_set_holds(TrashEntry *entry, const char *holds);

void trash_load(void);
/* References, oldest first. owner may be ANY_OWNER. */
GPtrArray *trash_entries_of(uid_t owner);
/* Borrowed; NULL if the owner has no such entry. */
TrashEntry *trash_find(uid_t owner, const char *id);
bool trash_has(const TrashEntry *entry);
/* For all users. */
bool trash_is_empty(void);

/* The rest waits. */

/* An empty folder in which to put an entry together. The next daemon deletes it. */
char *trash_draft_make(const TrashEntry *entry, GError **error);
/* Makes folder the entry's. On a full disk it goes without its note. */
bool trash_add(TrashEntry *entry, const char *folder, GError **error);
bool trash_save_note(const TrashEntry *entry, GError **error);
/* Notes in the entries at or below a folder that an undo has taken that back to a time. */
void trash_note_undo(uid_t owner, const char *folder, gint64 time);
/* Takes the entry out of the trash, and moves its files to folder. */
bool trash_take(TrashEntry *entry, const char *folder, GError **error);
/* Moves the entry to the deletion queue. This one doesn't wait, and the caller empties the queue. */
bool trash_forget(TrashEntry *entry, GError **error);
