#include "helpers/gateway/inspect/scrub.h"

#define SLACK 4
/* The base64 form of a shorter key would turn up by chance. */
#define ENCODED_MINIMUM 12

typedef struct {
    char *text;
    size_t size;
    char *replacement;
    size_t next; /* its next place in the piece at hand */
} Needle;

struct Scrubber {
    GArray *needles;
    Buffer held;  /* the end of the stream so far, which may begin a needle */
    size_t shown; /* how much of that has been passed on all the same */
    bool keeps_length;
};

static void needle_clear(void *data) {
    Needle *needle = data;
    explicit_bzero(needle->text, needle->size);
    g_free(needle->text);
    g_free(needle->replacement);
}

Scrubber *scrubber_new(void) {
    Scrubber *scrubber = g_new0(Scrubber, 1);
    scrubber->needles = g_array_new(false, false, sizeof(Needle));
    g_array_set_clear_func(scrubber->needles, needle_clear);
    return scrubber;
}

void scrubber_free(Scrubber *scrubber) {
    g_array_unref(scrubber->needles);
    buffer_clear(&scrubber->held);
    g_free(scrubber);
}

static Needle *needle_at(const Scrubber *scrubber, unsigned index) {
    return &g_array_index(scrubber->needles, Needle, index);
}

void scrubber_add(Scrubber *scrubber, const char *text, const char *replacement) {
    for (unsigned i = 0; i < scrubber->needles->len; i++)
        if (str_equal(needle_at(scrubber, i)->text, text))
            return;
    if (*text)
        g_array_append_vals(scrubber->needles, &(Needle){g_strdup(text), strlen(text), g_strdup(replacement)}, 1);
}

static char *text_fit(const char *text, size_t size) {
    char *fitted = g_strnfill(size, 'x');
    memcpy(fitted, text, strnlen(text, size));
    return fitted;
}

/* The digits that depend on text alone, when it comes after that many other bytes. */
static char *base64_core(const char *text, size_t offset) {
    g_autofree char *shifted = g_strconcat(&"  "[2 - offset], text, NULL);
    g_autofree char *encoded = g_base64_encode((const guchar *)shifted, strlen(shifted));
    size_t first = (offset * 8 + 5) / 6;
    return g_strndup(encoded + first, strlen(shifted) * 8 / 6 - first);
}

void scrubber_add_key(Scrubber *scrubber, const char *key, const char *placeholder) {
    g_autofree char *in_url = g_uri_escape_string(key, NULL, false);
    g_autofree char *fitted = text_fit(placeholder, strlen(key));
    g_autoptr(GString) in_json = g_string_new(key);
    scrubber_add(scrubber, key, placeholder);
    scrubber_add(scrubber, in_url, placeholder);
    g_string_replace(in_json, "\\", "\\\\", 0);
    g_string_replace(in_json, "\"", "\\\"", 0);
    scrubber_add(scrubber, in_json->str, placeholder);
    g_string_replace(in_json, "/", "\\/", 0);
    scrubber_add(scrubber, in_json->str, placeholder);
    for (size_t offset = 0; offset < 3 && strlen(key) >= ENCODED_MINIMUM; offset++) {
        g_autofree char *core = base64_core(key, offset);
        g_autofree char *replacement = base64_core(fitted, offset);
        scrubber_add(scrubber, core, replacement);
    }
}

void scrubber_keep_length(Scrubber *scrubber) {
    scrubber->keeps_length = true;
    for (unsigned i = 0; i < scrubber->needles->len; i++) {
        g_autofree char *whole = needle_at(scrubber, i)->replacement;
        needle_at(scrubber, i)->replacement = text_fit(whole, needle_at(scrubber, i)->size);
    }
}

/* The earliest at or after from, and of two there, the longer. */
static const Needle *needle_find(Scrubber *scrubber, const guint8 *data, size_t size, size_t from) {
    const Needle *best = NULL;
    for (unsigned i = 0; i < scrubber->needles->len; i++) {
        Needle *needle = needle_at(scrubber, i);
        if (from == 0 || needle->next < from) {
            const guint8 *found = memmem(data + from, size - from, needle->text, needle->size);
            needle->next = found ? (size_t)(found - data) : SIZE_MAX;
        }
        if (needle->next != SIZE_MAX &&
            (!best || needle->next < best->next || (needle->next == best->next && needle->size > best->size)))
            best = needle;
    }
    return best;
}

static bool needle_may_have(const Needle *needle, guint8 byte) {
    return g_ascii_isalnum(byte) || (byte && strchr("-_+/=%.", byte)) || memchr(needle->text, byte, needle->size);
}

/* Where the longest end of the data starts that may begin a needle. *safe is how far it can be passed on. The reader
 * sees what is held back, and can have a host serve its guesses, so only a needle's first bytes are compared. */
static size_t tail_find(const Scrubber *scrubber, const guint8 *data, size_t size, size_t from, size_t *safe) {
    size_t start = size;
    *safe = size;
    for (unsigned i = 0; i < scrubber->needles->len; i++) {
        const Needle *needle = needle_at(scrubber, i);
        /* What the replacement begins with as well, such as sk-ant-, gives nothing away. */
        size_t common = 0;
        while (common < needle->size && needle->replacement[common] == needle->text[common])
            common++;
        size_t shown = MAX(common, MIN(SLACK, needle->size / 4));
        size_t at = size;
        while (at > from && size - at < needle->size - 1 && needle_may_have(needle, data[at - 1]))
            at--;
        while (at < size && memcmp(data + at, needle->text, MIN(MAX(shown, 1), size - at)) != 0)
            at++;
        start = MIN(start, at);
        *safe = MIN(*safe, at + (scrubber->keeps_length ? shown : common));
    }
    return start;
}

void scrubber_feed(Scrubber *scrubber, const guint8 *data, size_t size, Buffer *out) {
    g_auto(Buffer) joined = scrubber->held;
    scrubber->held = (Buffer){0};
    if (buffer_size(&joined) > 0) {
        buffer_add(&joined, data, size);
        data = buffer_data(&joined);
        size = buffer_size(&joined);
    }
    size_t shown = scrubber->shown;
    size_t from = 0;
    for (const Needle *needle; (needle = needle_find(scrubber, data, size, from)); shown = MAX(shown, from)) {
        size_t length = strlen(needle->replacement);
        size_t skipped = MIN(shown - MIN(shown, needle->next), length);
        buffer_add(out, data + shown, needle->next - MIN(shown, needle->next));
        buffer_add(out, needle->replacement + skipped, length - skipped);
        from = needle->next + needle->size;
    }
    size_t safe = 0;
    size_t tail = tail_find(scrubber, data, size, from, &safe);
    buffer_add(out, data + shown, safe - MIN(shown, safe));
    buffer_add(&scrubber->held, data + tail, size - tail);
    scrubber->shown = MAX(shown, safe) - tail;
}

void scrubber_finish(Scrubber *scrubber, Buffer *out) {
    buffer_add(out, buffer_data(&scrubber->held) + scrubber->shown, buffer_size(&scrubber->held) - scrubber->shown);
    buffer_clear(&scrubber->held);
    scrubber->shown = 0;
}

void scrubber_apply(Scrubber *scrubber, char **text) {
    g_auto(Buffer) out = {0};
    if (!needle_find(scrubber, (const guint8 *)*text, strlen(*text), 0))
        return;
    scrubber_feed(scrubber, (const guint8 *)*text, strlen(*text), &out);
    scrubber_finish(scrubber, &out);
    g_free(*text);
    *text = g_strndup((const char *)buffer_data(&out), buffer_size(&out));
}
