#include "helpers/gateway/inspect/push.h"

#define HEX G_CSET_DIGITS "abcdef"
#define LENGTH_DIGITS 4

static const char *object_skip(const char *text) {
    size_t digits = strspn(text, HEX);
    return digits == 40 || digits == 64 ? text + digits : NULL;
}

/* "OLD NEW REF", or "shallow OBJECT". A signed push has its commands in another form, and so is not understood. */
static bool command_parse(Bytes line, GPtrArray *refs) {
    g_autofree char *text = g_strndup((const char *)line.at, line.left);
    if (strlen(text) == line.left && g_str_has_suffix(text, "\n"))
        text[line.left - 1] = '\0';
    if (g_str_has_prefix(text, "shallow "))
        return str_equal(object_skip(text + strlen("shallow ")), "");
    const char *after_old = object_skip(text);
    const char *after_new = after_old && *after_old == ' ' ? object_skip(after_old + 1) : NULL;
    if (!after_new || !g_str_has_prefix(after_new, " refs/") || !g_utf8_validate(after_new, -1, NULL))
        return false;
    const char *ref = after_new + 1;
    for (const char *c = ref; *c; c++)
        if (g_ascii_iscntrl(*c) || strchr(" ~^:?*[\\", *c))
            return false;
    list_add(refs, ref);
    return !strstr(ref, "..") && !strstr(ref, "//") && !strstr(ref, "/.");
}

bool push_parse(Bytes body, bool whole, GStrv *refs) {
    g_autoptr(GPtrArray) found = list_new();
    bool final = whole || body.left >= PUSH_LIMIT;
    size_t size = body.left;
    *refs = NULL;
    for (Bytes prefix, line; bytes_take(&body, LENGTH_DIGITS, &prefix);) {
        g_autofree char *digits = g_strndup((const char *)prefix.at, LENGTH_DIGITS);
        size_t length = g_ascii_strtoull(digits, NULL, 16);
        if (strspn(digits, HEX) != LENGTH_DIGITS || (length > 0 && length <= LENGTH_DIGITS))
            return true;
        /* One without commands counts as harmless, so it must have nothing else either. */
        if (length == 0 && found->len == 0 && (size > LENGTH_DIGITS || !whole))
            return size > LENGTH_DIGITS;
        if (length == 0) {
            *refs = g_strdupv((char **)list_strv(found));
            return true;
        }
        if (!bytes_take(&body, length - LENGTH_DIGITS, &line))
            break;
        if (!command_parse(line, found))
            return true;
    }
    return final;
}
