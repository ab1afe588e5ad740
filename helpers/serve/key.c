#include "helpers/serve/key.h"

#include "common/base/text.h"

#include <sys/file.h>
#include <sys/random.h>

#define KEY_PREFIX "e2b_"
#define KEY_DIGITS 40
#define FILE_LIMIT 4096

static char *folder;
static char *key;

char *token_draw(size_t digits) {
    guint8 noise[32];
    if (getrandom(noise, sizeof noise, 0) != sizeof noise)
        g_error("cannot get random numbers: %s", strerror(errno));
    g_autofree char *all = g_compute_checksum_for_data(G_CHECKSUM_SHA256, noise, sizeof noise);
    return g_strndup(all, digits);
}

static char *line_read(const char *name) {
    g_autofree char *path = g_build_filename(folder, name, NULL);
    GString *text = file_read(AT_FDCWD, path, FILE_LIMIT);
    return text ? g_strstrip(g_string_free(text, false)) : NULL;
}

static bool key_is_valid(const char *text) {
    return g_str_has_prefix(text, KEY_PREFIX) && strlen(text) == strlen(KEY_PREFIX) + KEY_DIGITS &&
           strspn(text + strlen(KEY_PREFIX), "0123456789abcdef") == KEY_DIGITS;
}

bool key_load(GError **error) {
    folder = g_build_filename(g_get_user_state_dir(), "sandboxd/serve-1", NULL);
    if (g_mkdir_with_parents(folder, 0700) < 0)
        return error_errno(error, "cannot make %s", folder);
    /* `serve` and `serve --env` often start together. */
    auto_fd int lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock < 0 || flock(lock, LOCK_EX) < 0)
        return error_errno(error, "cannot lock %s", folder);
    key = line_read("key");
    if (!key && errno != ENOENT)
        return error_errno(error, "cannot read %s/key", folder);
    if (key && !key_is_valid(key))
        return error_set(error, ERROR_INVALID, "%s/key holds no key: delete the file to get a new one", folder);
    if (key)
        return true;
    g_autofree char *digits = token_draw(KEY_DIGITS);
    key = g_strconcat(KEY_PREFIX, digits, NULL);
    return file_replace(folder, "key", key, strlen(key), error);
}

const char *key_get(void) {
    return key;
}

guint16 key_last_port(void) {
    g_autofree char *text = line_read("port");
    guint64 port = 0;
    return text && text_to_number(text, G_MAXUINT16, &port) ? (guint16)port : 0;
}

bool key_note_port(guint16 port, GError **error) {
    g_autofree char *text = g_strdup_printf("%u\n", port);
    return file_replace(folder, "port", text, strlen(text), error);
}

char *token_derive(const char *kind, const char *subject) {
    g_autofree char *text = g_strconcat(kind, ":", subject, NULL);
    return g_compute_hmac_for_string(G_CHECKSUM_SHA256, (const guchar *)key, strlen(key), text, -1);
}

bool token_equal(const char *given, const char *wanted) {
    if (!given || strlen(given) != strlen(wanted))
        return false;
    volatile int difference = 0;
    for (size_t i = 0; wanted[i]; i++)
        difference |= given[i] ^ wanted[i];
    return difference == 0;
}
