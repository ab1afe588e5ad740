/* Stands between a command's output and the user's terminal. Some sequences read or set the clipboard, read files or
 * the screen, or run programs. So of the control strings (OSC, DCS, APC, PM and SOS), only those that are known to be
 * harmless pass. Its output never ends within a sequence, so two streams can't make one together. */
#pragma once

#include "common/base/util.h"

/* A longer string is dropped. An image in sixels is one string. */
#define STRING_LIMIT ((size_t)16 << 20)

typedef enum {
    AT_TEXT,
    AT_ESCAPE,
    AT_CONTROL, /* CSI */
    AT_STRING,
    AT_STRING_ESCAPE, /* which may end the string */
} FilterState;

/* It starts out zeroed, but for clipboard. */
typedef struct {
    bool clipboard; /* may be written */
    bool clipboard_refused;
    FilterState state;
    GString *held;     /* the sequence so far, without its ESC */
    bool spoiled;      /* it is too long, or has what no harmless one has */
    char character[4]; /* the UTF-8 so far */
    unsigned length;
} TerminalFilter;

void terminal_filter_clear(TerminalFilter *filter);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TerminalFilter, terminal_filter_clear)
/* Appends to out what may go to the terminal now. */
void terminal_filter_feed(TerminalFilter *filter, const char *data, size_t size, GString *out);
