#include "helpers/init/session/modes.h"

/* The alternate screens, then the cursor's visibility, its keys, the mouse, focus and bracketed paste. */
static const unsigned followed[] = {1049, 1047, 47, 25, 1, 1000, 1002, 1003, 1004, 1006, 2004};
#define SCREENS 7U
#define ON_AT_FIRST 8U

static const char introducer[] = "\033[?";

static void parameter_end(Modes *modes) {
    for (unsigned i = 0; i < G_N_ELEMENTS(followed); i++)
        modes->named |= (unsigned)(followed[i] == modes->number) << i;
    modes->number = 0;
}

void modes_scan(Modes *modes, const char *data, size_t size, guint64 position) {
    for (size_t i = 0; i < size; i++) {
        char c = data[i];
        if (introducer[modes->stage]) {
            modes->stage = c == introducer[modes->stage] ? modes->stage + 1 : c == introducer[0];
            modes->named = modes->number = 0;
        } else if (g_ascii_isdigit(c)) {
            modes->number = MIN(modes->number * 10 + (unsigned)(c - '0'), 100000);
        } else {
            parameter_end(modes);
            if (c == 'h' || c == 'l')
                modes->changed =
                    (modes->changed & ~modes->named) | (modes->named & (c == 'h' ? ~ON_AT_FIRST : ON_AT_FIRST));
            if (c == 'l' && (modes->named & SCREENS))
                modes->screen_left = position + i + 1;
            modes->stage = c == ';' ? modes->stage : c == introducer[0];
        }
    }
}

bool modes_full_screen(const Modes *modes) {
    return modes->changed & SCREENS;
}

GString *modes_sequence(const Modes *modes, bool enter) {
    GString *sequence = g_string_new(enter ? "" : "\033[m");
    for (unsigned i = 0; i < G_N_ELEMENTS(followed); i++)
        if (modes->changed >> i & 1)
            g_string_append_printf(sequence, "%s%u%c", introducer, followed[i],
                                   enter != (ON_AT_FIRST >> i & 1) ? 'h' : 'l');
    return sequence;
}
