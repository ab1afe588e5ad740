/* All that init's session knows of the commands' processes. Requests go to a spawner and events come back, and both are
 * plain data: a command's ID, numbers and bytes. No PID or credential crosses, and the session never holds a descriptor
 * of a command's terminal or output. One spawner forks the commands itself (processes.h). The other passes all this on
 * to the agent in a virtual machine, which uses the first.
 *
 * A command's events come in this order: any number of STOPPED; EXITED or KILLED; SEALED; each stream's COMPLETE. */
#pragma once

#include "common/base/util.h"

#define STREAM_NAMES STRV("stdin", "stdout", "stderr")

typedef struct {
    guint64 id;
    GVariant *program;   /* a dictionary with "argv", "env", "cwd" and "umask" */
    bool on_terminal[3]; /* stdin, stdout and stderr */
    guint16 rows;
    guint16 columns;
} SpawnCommand;

/* The result borrows request. */
SpawnCommand spawn_command_parse(GVariant *request);

typedef enum {
    SPAWN_RUN,
    SPAWN_DISCARD, /* it dies without having run */
    SPAWN_ABANDON, /* the same, because whoever was to decide has gone */
} SpawnVerdict;

typedef enum {
    SPAWN_STDOUT,
    SPAWN_STDERR,
} SpawnStream;

/* Each ID is that of a command that was started and is not yet forgotten. */
typedef struct {
    /* Makes the command's process, which waits for release(). Unless stdin is the terminal, its bytes come from the
     * pipe input, which the caller may close at once. Only the bytes are promised: the command may get another pipe. */
    bool (*start)(const SpawnCommand *command, int input, GError **error);
    void (*release)(guint64 id, SpawnVerdict verdict);
    /* Signals its process group, unless it has exited. */
    void (*signal)(guint64 id, int signal);
    /* SIGTERM now and SIGKILL shortly. Its children get no time to finish their output. */
    void (*terminate)(guint64 id);
    void (*resize)(guint64 id, guint16 rows, guint16 columns);
    /* Types on its terminal. Returns how many bytes were taken; if not all, the loop wakes when there is room. */
    size_t (*type)(guint64 id, const char *keys, size_t size);
    /* Takes output. Returns its size, 0 at the stream's end, or -1 if there is none now. */
    ssize_t (*read)(guint64 id, SpawnStream stream, char *buffer, size_t size);
    /* Flow control: the output of a paused stream doesn't wake the loop. */
    void (*pause_output)(guint64 id, SpawnStream stream, bool paused);
    /* Whoever writes to the stream from now on gets SIGPIPE. */
    void (*close_output)(guint64 id, SpawnStream stream);
    /* For a command that has exited. */
    void (*forget)(guint64 id);
    /* Whether what the last command left behind may be about to finish, so that a stop should wait. */
    bool (*is_lingering)(void);
    /* The frames of the events that are waiting. The reader removes those that it has handled. */
    GByteArray *(*events)(void);
} Spawner;

typedef enum {
    SPAWN_STOPPED = 1,     /* as by Ctrl-Z */
    SPAWN_EXITED,          /* value: its exit code */
    SPAWN_KILLED,          /* value: the signal */
    SPAWN_SEALED,          /* later output is not its own. value: 1 if its children were still writing */
    SPAWN_STDOUT_COMPLETE, /* all of its own output has been read. value: the size of that */
    SPAWN_STDERR_COMPLETE,
} SpawnEventKind;

typedef struct {
    SpawnEventKind kind;
    guint64 id;
    guint64 value;
} SpawnEvent;

/* A frame has the kind in one byte, and then the ID and the value in eight each, little-endian. */
#define SPAWN_FRAME_SIZE 17

void spawn_event_encode(const SpawnEvent *event, GByteArray *frames);
/* Reads the first frame and returns its size: 0 if it is not whole yet, and -1 if its kind or value is impossible. */
ssize_t spawn_event_decode(const guint8 *frames, size_t size, SpawnEvent *event);
