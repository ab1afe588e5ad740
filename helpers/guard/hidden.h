/* The files that are hidden, or may come to be. Each is known by its inode, which a rename doesn't change. Call these
 * with the watch's lock, except where it says otherwise. */
#pragma once

#include "common/base/dict.h"

#include <sys/stat.h>

#define HIDDEN_LIMIT 4096

typedef enum {
    FILE_SAVING,  /* the host has just made it under a plain name, and may be about to rename it */
    FILE_SUSPECT, /* it has a hidden name, and is refused until we know who made it, and whether git tracks it */
    FILE_SHOWN,   /* the sandbox made it, or git tracks it */
    FILE_HIDDEN,
} FileState;

typedef struct {
    struct stat st; /* its device and inode are the key */
    int fd;
    FileState state;
    char *path;
    char *origin;    /* the path by which it is hidden */
    bool host_wrote; /* so it is not the sandbox's own */
    bool marked;     /* every open of it comes to us */
    gint64 made_at;
    gint64 due_at; /* when it leaves FILE_SAVING or FILE_SUSPECT */
    bool cover_sent;
    bool covered;
    bool listed;

    bool searched;  /* its contents decide its state, as redacted.h describes */
    bool key;       /* its origin is a name of keys, and otherwise one of settings */
    bool own;       /* the sandbox has written what is in it */
    int copy;       /* that covers it; -1 for none */
    gint64 read_at; /* its ctime when it was last searched */
} Tracked;

/* about is as for project_new(). A standby stores nothing until hidden_claim(). */
void hidden_begin(GVariant *about, bool standby);

/* What the watch has seen. hidden_see() returns whether it is a folder that is hidden whole. */
bool hidden_see(int folder, const char *path, unsigned char type, ino_t inode);
void hidden_see_folder(int folder, const char *path, bool hidden);
/* For a name that was gone again before it could be looked at. */
void hidden_miss(const char *path);
void hidden_follow(const char *from, const char *to);
void hidden_note_close(const char *path);

/* For the verdicts. path is where the kernel says that the open file is. */
Tracked *hidden_find(const struct stat *st);
/* Whether that path alone forbids an open of a file that isn't tracked here. */
bool hidden_by_path(const char *path);
void hidden_note_host_write(Tracked *tracked, int file, const struct stat *st, const char *path);
/* Whether the sandbox may open it, which can settle that it is the sandbox's own. */
bool hidden_allows(Tracked *tracked, const struct stat *st);
/* Whether git tracked a file of its name, when that was last looked up. */
bool hidden_was_in_git(const Tracked *tracked);
/* So that later sandboxes know a settings file with a login under any name. */
void hidden_remember(const Tracked *tracked);
/* Ends the saves that are over. */
void hidden_expire(void);
gint64 hidden_next_deadline(void);

/* For the main thread, without the lock. Settles the suspects that are due, or with all, every one. Returns when the
 * next is due. */
gint64 hidden_settle(bool all, GError **error);
/* After the first walk: searches for remembered files that have been moved away, and forgets those that are gone. */
bool hidden_finish_start(GError **error);
/* False if a start would hide or remember other files by now. */
bool hidden_claim(void);
/* The Tracked items that are FILE_HIDDEN, sorted by path, borrowed. It needs the lock. */
GPtrArray *hidden_list(void);
/* Those that are searched, borrowed. It needs the lock. */
GPtrArray *hidden_list_searched(void);
/* Whether it can keep track of no more files, so that the sandbox must end. It needs the lock. */
bool hidden_is_full(void);
const char *hidden_top(void);
