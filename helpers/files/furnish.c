/* Puts the user's dotfiles or instructions, and a note, in the private home. It remembers what it put there, so that it
 * replaces or deletes only what nobody inside has changed since. */
#include "common/base/bytes.h"
#include "common/base/dict.h"
#include "common/base/path.h"
#include "helpers/files/files.h"
#include "helpers/files/stream.h"

#define INPUT_LIMIT ((size_t)64 << 20)
#define RECORD_HEAD "sandboxd copies 1"
#define NOTE_BEGIN "<!-- sandboxd: begin -->\n"
#define NOTE_END "<!-- sandboxd: end -->\n"

static bool file_write(const char *path, const void *data, size_t size, bool executable, GError **error) {
    g_autofree char *folder = g_path_get_dirname(path);
    if (g_mkdir_with_parents(folder, 0700) < 0)
        return path_fail("make the folder", folder, error);
    return g_file_set_contents_full(path, size ? data : "", (gssize)size, G_FILE_SET_CONTENTS_CONSISTENT,
                                    executable ? 0700 : 0600, error);
}

/* Whether it leads, by whatever links, to the user's real files. It need not exist yet. */
static bool path_is_shared(const char *path, GVariant *request) {
    g_auto(GStrv) shared = dict_strings(request, "shared");
    g_autofree char *known = g_strdup(path);
    g_autofree char *real = NULL;
    for (char *slash; !(real = realpath(known, NULL)) && (slash = strrchr(known, '/'));)
        *slash = '\0';
    return real && path_within_any(real, (const char *const *)shared);
}

static bool target_check(const char *path, GVariant *request) {
    if (!path_is_shared(path, request))
        return true;
    printf("%s leads into a shared path\n", path);
    return false;
}

static void note_strip(GString *text) {
    const char *begin = strstr(text->str, NOTE_BEGIN);
    const char *end = begin ? strstr(begin, NOTE_END) : NULL;
    if (end)
        g_string_erase(text, begin - text->str, end + strlen(NOTE_END) - begin);
}

/* NULL if there is nothing to lose at that path. */
static char *contents_hash(const char *path) {
    g_autoptr(GString) text = file_read(AT_FDCWD, path, INPUT_LIMIT);
    if (!text)
        return errno == ENOENT ? NULL : g_strdup("unreadable");
    note_strip(text);
    return text->len ? g_compute_checksum_for_data(G_CHECKSUM_SHA256, (guchar *)text->str, text->len) : NULL;
}

/* The hash of each file as it was last offered, by its path. */
static GHashTable *record_read(const char *path) {
    GHashTable *record = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(GString) text = file_read(AT_FDCWD, path, INPUT_LIMIT);
    g_auto(GStrv) lines = g_strsplit(text ? text->str : "", "\n", -1);
    for (char **line = lines; str_equal(lines[0], RECORD_HEAD) && *++line;) {
        const char *space = strchr(*line, ' ');
        if (space)
            g_hash_table_insert(record, g_strdup(space + 1), g_strndup(*line, (size_t)(space - *line)));
    }
    return record;
}

/* An image or a template's Setup= may have put a toolchain's settings there. The shell reads them before the user's. */
static void shell_settings_keep(const char *path) {
    for (const char *const *name = STRV(".bashrc", ".zshrc"); *name; name++) {
        g_autofree char *usual = g_build_filename(g_get_home_dir(), *name, NULL);
        g_autofree char *kept = g_strconcat(g_get_home_dir(), "/.sandbox/original", *name, NULL);
        g_autoptr(GString) text = str_equal(path, usual) ? file_read(AT_FDCWD, path, INPUT_LIMIT) : NULL;
        if (text)
            file_write(kept, text->str, text->len, false, NULL);
    }
}

/* Takes the file out of the old record, and adds it to the new one. */
static void copy_update(GVariant *file, bool replaces, GHashTable *before, GString *after) {
    const char *path = dict_string(file, "path");
    Bytes data = dict_blob(file, "data");
    g_autofree char *wanted = g_compute_checksum_for_data(G_CHECKSUM_SHA256, data.at, data.left);
    g_autofree char *present = contents_hash(path);
    const char *offered = g_hash_table_lookup(before, path);
    bool current = str_equal(present, wanted);
    g_autoptr(GError) error = NULL;
    /* A new sandbox's home has only what an image or a template gave it. A link there leads to one of our own files. */
    bool is_initial = replaces && !g_file_test(path, G_FILE_TEST_IS_SYMLINK);
    if (!current && is_initial && !offered)
        shell_settings_keep(path);
    if (!current && (!present || str_equal(present, offered) || is_initial))
        file_write(path, data.at, data.left, dict_flag(file, "executable"), &error);
    else if (!current && !str_equal(offered, wanted))
        printf("%s was changed inside, so it stays; delete it there to get yours\n", path);
    if (error)
        printf("%s\n", error->message);
    const char *noted = error ? offered : wanted;
    if (noted)
        g_string_append_printf(after, "%s %s\n", noted, path);
    g_hash_table_remove(before, path);
}

/* What lies outside the roots is another agent's. */
static void leftovers_remove(GHashTable *before, GVariant *request, GString *after) {
    g_auto(GStrv) roots = dict_strings(request, "roots");
    GHashTableIter iter;
    g_hash_table_iter_init(&iter, before);
    for (void *path, *offered; g_hash_table_iter_next(&iter, &path, &offered);) {
        bool ours = path_within_any(path, (const char *const *)roots) && !path_is_shared(path, request);
        g_autofree char *present = ours ? contents_hash(path) : NULL;
        if (!ours)
            g_string_append_printf(after, "%s %s\n", (char *)offered, (char *)path);
        else if (str_equal(present, offered))
            unlink(path);
    }
}

static bool copies_update(GVariant *request, GError **error) {
    g_autofree char *path = g_build_filename(g_get_home_dir(), ".sandbox", "copies", NULL);
    g_autoptr(GHashTable) before = record_read(path);
    g_autoptr(GPtrArray) files = dict_children(request, "files");
    g_autoptr(GString) after = g_string_new(RECORD_HEAD "\n");
    if (files->len == 0 && g_hash_table_size(before) == 0)
        return true;
    for (unsigned i = 0; i < files->len; i++)
        if (target_check(dict_string(files->pdata[i], "path"), request))
            copy_update(files->pdata[i], dict_flag(request, "replaces"), before, after);
    leftovers_remove(before, request, after);
    return file_write(path, after->str, after->len, false, error);
}

static bool note_update(const char *path, const char *note, GError **error) {
    g_autoptr(GString) text = file_read(AT_FDCWD, path, INPUT_LIMIT);
    g_autofree char *block = g_strconcat(NOTE_BEGIN, note, NOTE_END, NULL);
    if (!text && errno != ENOENT)
        return path_fail("read", path, error);
    text = text ? text : g_string_new(NULL);
    if (strstr(text->str, block))
        return true;
    note_strip(text);
    g_string_prepend(text, block);
    return file_write(path, text->str, text->len, false, error);
}

bool job_furnish(GError **error) {
    g_autoptr(GString) input = fd_read_all(STDIN_FILENO, INPUT_LIMIT);
    if (!input)
        return error_errno(error, "cannot read the files");
    g_autoptr(GVariant) request =
        g_variant_ref_sink(g_variant_new_from_data(G_VARIANT_TYPE_VARDICT, input->str, input->len, false, NULL, NULL));
    const char *note_path = dict_string(request, "note-path");
    if (!copies_update(request, error))
        return false;
    if (!note_path || !target_check(note_path, request))
        return true;
    return note_update(note_path, dict_string(request, "note"), error);
}
