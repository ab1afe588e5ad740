#include "cli/terminal-filter.h"

#define BEL '\a'
#define CAN '\030'
#define SUB '\032'
#define ESC '\033'
#define DEL '\177'
#define CONTROL_LIMIT 512
/* OSC, DCS, APC, PM, SOS, and the title of screen and tmux. */
#define STRING_OPENERS "]P_^Xk"

/* Each matches a whole string, from the character after its ESC. */
static const char harmless[] =
    "\\A(?:"
    "\\][012];.*|k.*"                                             /* titles */
    "|\\](?:4|5|1[0-9]|21|10[45]|11[0-9])(?:;[\\w#:/.,;=?@ -]*)?" /* colours */
    "|\\]8;[^;]*;(?:(?i:https?://|file://|mailto:).*)?"           /* links */
    "|\\]9;4(?:;\\d*)*|\\]9;(?!\\d+(?:;|\\z)).*" /* progress, and a notification; ConEmu's 9;N do more */
    "|\\]777;notify;.*|\\]99;[\\w=:,+-]*;.*"     /* notifications */
    "|\\]22;[\\w,<>=?-]*|\\]66;[\\w=:]*;.*"      /* the pointer's shape, and the size of text */
    "|\\]133;[A-D](?:;(?:\\d+|(?:aid|k|cl|redraw|click_events)=[\\w-]*))*" /* where a prompt is */
    "|\\]1337;File=(?:(?:name|size|width|height|preserveAspectRatio)=[\\w%+/=]*;)*inline=1"
    "(?:;(?:name|size|width|height|preserveAspectRatio)=[\\w%+/=]*)*:[\\w+/=]*" /* an image, and no download */
    "|P[\\d;]*q[ -~]*"                                                          /* sixels */
    "|P\\$q[ \"$*]?[mpqrstx|}~]|P\\+q[[:xdigit:];]*"                     /* questions about the terminal's abilities */
    "|P=[12]s"                                                           /* a frame's start and end */
    "|_G(?:(?:t=d|[a-su-zA-Z]=[\\w-]++)(?:,|(?=;|\\z)))*(?:;[\\w+/=]*)?" /* kitty's images, but none from a file */
    ")\\z";
static const char clipboard_write[] = "\\A\\]52;[cpqs0-7]*;[A-Za-z0-9+/=]*\\z";
/* Reports of the title, printing, and checksums of what is on the screen. */
static const char harmful_control[] = "\\A\\[(?:0*2[01](?:[;:][\\d;:]*)?t|[?\\d;:]*i|.*\\*y)\\z";

static bool text_matches(GRegex **compiled, const char *pattern, const GString *text) {
    if (g_once_init_enter(compiled))
        g_once_init_leave(compiled, g_regex_new(pattern, G_REGEX_RAW | G_REGEX_DOTALL, 0, NULL));
    return g_regex_match_full(*compiled, text->str, (gssize)text->len, 0, 0, NULL, NULL);
}

static bool string_may_pass(TerminalFilter *filter) {
    static GRegex *compiled[2];
    if (filter->spoiled)
        return false;
    if (!text_matches(&compiled[0], clipboard_write, filter->held))
        return text_matches(&compiled[1], harmless, filter->held);
    filter->clipboard_refused = !filter->clipboard;
    return filter->clipboard;
}

static bool control_may_pass(const TerminalFilter *filter) {
    static GRegex *compiled;
    char final = filter->held->str[filter->held->len - 1];
    return !filter->spoiled && !(strchr("tiy", final) && text_matches(&compiled, harmful_control, filter->held));
}

static void sequence_begin(TerminalFilter *filter) {
    filter->state = AT_ESCAPE;
    filter->spoiled = false;
    filter->held = g_string_truncate(filter->held ? filter->held : g_string_new(NULL), 0);
}

static void sequence_hold(TerminalFilter *filter, const char *data, size_t size, size_t limit) {
    filter->spoiled = filter->spoiled || filter->held->len + size > limit;
    if (!filter->spoiled)
        g_string_append_len(filter->held, data, (gssize)size);
}

static void sequence_end(TerminalFilter *filter, bool passes, const char *ending, GString *out) {
    filter->state = AT_TEXT;
    if (passes)
        g_string_append(g_string_append_len(g_string_append_c(out, ESC), filter->held->str, (gssize)filter->held->len),
                        ending);
}

/* Outside UTF-8, a part of an ordinary character could begin a string. */
static bool escape_changes_coding(const char *sequence) {
    return (sequence[0] == '%' && !str_equal(sequence, "%G")) || str_equal(sequence, " 7");
}

static void escape_take(TerminalFilter *filter, char c, GString *out) {
    bool first = filter->held->len == 0;
    sequence_hold(filter, &c, 1, CONTROL_LIMIT);
    if (first && c == '[')
        filter->state = AT_CONTROL;
    else if (first && strchr(STRING_OPENERS, c))
        filter->state = AT_STRING;
    /* Terminals disagree about whether a string can begin after other bytes. */
    else if (c >= '0')
        sequence_end(filter,
                     !filter->spoiled && !strchr("[" STRING_OPENERS, c) && !escape_changes_coding(filter->held->str),
                     "", out);
}

/* A parameter after an intermediate byte, or a private mark in the middle, is read differently by each terminal. */
static void control_take(TerminalFilter *filter, char c, GString *out) {
    char last = filter->held->str[filter->held->len - 1];
    bool misplaced = c >= '0' && c <= '?' && (last < '0' || (c >= '<' && filter->held->len > 1));
    filter->spoiled = filter->spoiled || misplaced;
    sequence_hold(filter, &c, 1, CONTROL_LIMIT);
    if (c >= '@')
        sequence_end(filter, control_may_pass(filter), "", out);
}

/* base64 and sixel encoders break their lines. */
static void string_take(TerminalFilter *filter, char c, GString *out) {
    if (c == ESC)
        filter->state = AT_STRING_ESCAPE;
    else if (c == BEL)
        sequence_end(filter, filter->held->str[0] == ']' && string_may_pass(filter), "\a", out);
    else if (c >= ' ' && c != DEL)
        sequence_hold(filter, &c, 1, STRING_LIMIT);
}

static void ascii_take(TerminalFilter *filter, char c, GString *out) {
    if (filter->state == AT_STRING_ESCAPE && c == '\\') {
        sequence_end(filter, string_may_pass(filter), "\033\\", out);
        return;
    }
    if (filter->state == AT_STRING_ESCAPE)
        sequence_begin(filter);
    if (filter->state != AT_TEXT && (c == CAN || c == SUB))
        filter->state = AT_TEXT;
    else if (filter->state == AT_STRING)
        string_take(filter, c, out);
    else if (c == ESC)
        sequence_begin(filter);
    /* A terminal obeys a control character at once, also within a sequence. */
    else if (filter->state == AT_TEXT || c < ' ')
        g_string_append_c(out, c);
    else if (c != DEL)
        (filter->state == AT_ESCAPE ? escape_take : control_take)(filter, c, out);
}

/* The controls from 0x80 to 0x9f each stand for ESC and a letter, also in UTF-8. */
static void character_take(TerminalFilter *filter, GString *out) {
    guchar second = (guchar)filter->character[1];
    if ((guchar)filter->character[0] == 0xc2 && second < 0xa0) {
        ascii_take(filter, ESC, out);
        ascii_take(filter, (char)(second - 0x40), out);
    } else if (filter->state == AT_STRING) {
        sequence_hold(filter, filter->character, filter->length, STRING_LIMIT);
    } else {
        filter->state = AT_TEXT;
        g_string_append_len(out, filter->character, filter->length);
    }
}

/* What is no UTF-8 may be Latin-1, unless it would be a control there, or could begin one with the next byte. */
static void strays_take(TerminalFilter *filter, GString *out) {
    filter->state = filter->state == AT_STRING ? AT_STRING : AT_TEXT;
    filter->spoiled = true;
    for (unsigned i = 0; filter->state == AT_TEXT && i < filter->length; i++)
        if ((guchar)filter->character[i] >= 0xa0)
            g_string_append_c(out, filter->character[i]);
    filter->length = 0;
}

static void byte_take(TerminalFilter *filter, char c, GString *out) {
    bool continues = ((guchar)c & 0xc0) == 0x80;
    if (filter->length > 0 && !continues)
        strays_take(filter, out);
    if ((guchar)c < 0x80) {
        ascii_take(filter, c, out);
        return;
    }
    filter->character[filter->length++] = c;
    gunichar found = g_utf8_get_char_validated(filter->character, filter->length);
    if (found == (gunichar)-2 && filter->length < sizeof filter->character)
        return;
    if (found >= (gunichar)-2)
        strays_take(filter, out);
    else
        character_take(filter, out);
    filter->length = 0;
}

void terminal_filter_feed(TerminalFilter *filter, const char *data, size_t size, GString *out) {
    for (const char *end = data + size; data < end;) {
        const char *plain = data;
        while (filter->state == AT_TEXT && filter->length == 0 && data < end && (guchar)*data < 0x80 && *data != ESC)
            data++;
        g_string_append_len(out, plain, data - plain);
        if (data < end)
            byte_take(filter, *data++, out);
    }
}

void terminal_filter_clear(TerminalFilter *filter) {
    if (filter->held)
        g_string_free(g_steal_pointer(&filter->held), true);
}
