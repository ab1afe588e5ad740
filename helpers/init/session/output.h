/* One output stream of a command, with its most recent bytes. */
#pragma once

#include "common/spawn/spawn.h"
#include "helpers/init/session/modes.h"

/* Where the commands run. */
extern const Spawner *spawner;

/* Positions count every byte that the command ever wrote to the stream. */
typedef struct {
    guint64 command_id;
    SpawnStream stream;
    bool closed; /* no more bytes will come */
    char *ring;
    size_t size;
    Modes *modes; /* for a terminal */
    guint64 end;
    guint64 final; /* where the command's own output ends; OUTPUT_OPEN until all of that is read */
} Output;

#define OUTPUT_OPEN G_MAXUINT64

bool output_init(Output *output, guint64 command_id, SpawnStream stream, size_t size);
void output_clear(Output *output);
/* The oldest position that is still kept. */
guint64 output_start(const Output *output);
/* How much can be read without overwriting anything from position keep on. */
size_t output_room(const Output *output, guint64 keep);
/* Reads from spawn straight into the ring. Returns whether there was anything. */
bool output_fill(Output *output, guint64 keep);
/* Tells the command that nobody reads. */
void output_close(Output *output);
/* The command's own output ends at final, whatever its children write later. */
void output_complete(Output *output, guint64 final);
bool output_is_complete(const Output *output);
/* Writes from *position on, up to limit at most, and advances it. False if the reader is gone. */
bool output_send(const Output *output, int fd, guint64 *position, guint64 limit);
/* Where the first whole line at or after position starts. */
guint64 output_line_start(const Output *output, guint64 position);
/* All that is kept, as a floating ay. */
GVariant *output_copy(const Output *output);
/* A floating dictionary, from which output_restore() makes it again, but for its modes. */
GVariant *output_save(const Output *output);
bool output_restore(Output *output, guint64 command_id, SpawnStream stream, GVariant *saved);
