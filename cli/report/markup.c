#include "cli/report/markup.h"

#include "common/base/text.h"

void markup_text(GString *page, const char *text, size_t length) {
    for (size_t start = 0, end = 0; start < length; start = ++end) {
        while (end < length && text[end] != '\t' && text[end] != '\0')
            end++;
        g_autofree char *run = g_strndup(text + start, end - start);
        g_autofree char *visible = text_escape(run);
        g_autofree char *inert = g_markup_escape_text(visible, -1);
        g_string_append(page, inert);
        if (end < length)
            g_string_append(page, text[end] == '\t' ? "\t" : "\\x00");
    }
}

void markup_element(GString *page, const char *tag, const char *class, const char *text) {
    g_string_append_printf(page, "<%s", tag);
    if (class)
        g_string_append_printf(page, " class=\"%s\"", class);
    g_string_append_c(page, '>');
    markup_text(page, text, text ? strlen(text) : 0);
    g_string_append_printf(page, "</%s>", tag);
}
