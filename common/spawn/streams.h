/* Spawn's ends of a command's pipes and terminal. A stream can outlast the command, since its children inherit it. So
 * at some moment after the exit it is sealed: what has been written by then counts as the command's own output. */
#pragma once

#include "common/spawn/child.h"
#include "common/spawn/spawn.h"

typedef struct {
    int fd;        /* a pipe or a pty's master; -1 after the end */
    guint64 taken; /* bytes read so far */
    guint64 final; /* once it is sealed: where the command's own output ends */
    bool sealed;
    bool paused;
    bool announced; /* its COMPLETE event has been sent */
} Stream;

typedef struct {
    int terminal; /* a pty's master, or -1 */
    Stream output[2];
} Streams;

#define STREAMS_CLOSED ((Streams){.terminal = -1, .output = {{.fd = -1}, {.fd = -1}}})

/* Sets errno on failure. The caller closes both streams and child, whatever the result. */
bool streams_open(Streams *streams, const SpawnCommand *command, int input, ChildFds *child);
void streams_close(Streams *streams);
void streams_resize(const Streams *streams, guint16 rows, guint16 columns);

/* Returns what spawn_read() does. */
ssize_t stream_read(Stream *stream, char *buffer, size_t size);
/* Whether some process still holds the other end. */
bool stream_has_writer(const Stream *stream);
void stream_seal(Stream *stream);
/* Whether it is sealed, and all of the command's own output has been read. */
bool stream_is_complete(const Stream *stream);
