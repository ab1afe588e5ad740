/* The table of places, which places.c watches and mounts.c covers. */
#pragma once

#include "common/trees/named.h"
#include "helpers/guard/serve.h"

typedef enum {
    PLACE_GIT,     /* a git folder */
    PLACE_POINTER, /* a ".git" that leads to one */
    PLACE_HOOKS,   /* a folder of hooks elsewhere */
    PLACE_FILE,    /* a program or a file of settings */
} PlaceKind;

typedef struct {
    PlaceKind kind;
    char *path;
    char *key;        /* see place_key() */
    char *real;       /* without links; NULL while nothing is there */
    GPtrArray *way;   /* for hooks and files: the links that path leads through, and its end */
    guint64 identity; /* of what is there */
    guint64 accepted; /* the identity that it had while is_late */
    ino_t inode;
    Named named;
    Server *server;
    bool is_new;      /* the host has only just named or shared it */
    bool is_late;     /* a file that the host has named during a command: it stays, but vouches for no other */
    bool made_inside; /* it gets its mount only once it needs one, since a mount point is hard to remove */
    bool was_seen_idle;
    bool moved_in;  /* by the host, just now */
    bool is_linked; /* a file of it has another name, so it stays exposed */
    bool links_due; /* that may have changed */
    bool exposed;
    bool mounted;
    bool wanted; /* it needs its mount now */
    gint64 due_at;
    gint64 patient_until; /* for its mount; 0 if it hasn't waited yet */
} Place;

/* By key. */
GHashTable *place_table(void);
GList *place_list(void);
/* Its server goes on for as long as anything inside still uses the mount. */
void place_unserve(Place *place);
/* PLACE_GIT finds a pointer too. */
Place *place_find(PlaceKind kind, const char *path);
Place *place_add(PlaceKind kind, const char *path, bool is_new);
/* The git folder at or above path, if any is. */
Place *git_place_around(const char *path);
/* The git folder at or above path, if it is one that can get a mount. A work tree or a shared folder that lies in a git
 * folder is no part of it. */
const Place *mirrored_around(const char *path);
bool place_takes_mount(const Place *place);
