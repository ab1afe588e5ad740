/* One output stream of a command, with its most recent bytes. */
#pragma once

#include "helpers/init/modes.h"

/* Positions count every byte that the command ever wrote to the stream. */
typedef struct {
    int fd; /* a pipe or a pty's master; -1 after the end */
    char *ring;
    size_t size;
    Modes *modes; /* for a terminal */
    guint64 end;
    guint64 final; /* where the command's own output ends; OUTPUT_OPEN until it is sealed */
} Output;

#define OUTPUT_OPEN G_MAXUINT64

bool output_init(Output *output, size_t size);
void output_clear(Output *output);
/* The oldest position that is still kept. */
guint64 output_start(const Output *output);
/* How much can be read without overwriting anything from position keep on. */
size_t output_room(const Output *output, guint64 keep);
void output_fill(Output *output, guint64 keep);
/* Whether some process still holds the other end. */
bool output_has_writer(const Output *output);
/* What is in the pipe by now is the command's last output, whatever its children write later. */
void output_seal(Output *output);
bool output_is_sealed(const Output *output);
bool output_is_complete(const Output *output);
/* Writes from *position on, up to limit at most, and advances it. False if the reader is gone. */
bool output_send(const Output *output, int fd, guint64 *position, guint64 limit);
/* Where the first whole line at or after position starts. */
guint64 output_line_start(const Output *output, guint64 position);
/* All that is kept, as a floating ay. */
GVariant *output_copy(const Output *output);
