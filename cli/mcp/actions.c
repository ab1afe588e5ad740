#include "cli/mcp/actions.h"

#include "cli/mcp/command.h"
#include "common/base/text.h"
#include "common/client/daemon.h"
#include "common/client/print.h"
#include "common/protocol/file-jobs.h"
#include "common/protocol/layout.h"

#include <sys/stat.h>

/* Room for the most that sandbox-files gives. */
#define HELPER_LIMIT ((size_t)256 << 10)
/* An image may have no bash. */
#define BEST_SHELL "exec \"$(command -v bash || echo /bin/sh)\" -c -- \"$0\""
#define NO_INPUT ((Bytes){(const guint8 *)"", 0})

/* A NUL, or a byte that is not UTF-8, becomes U+FFFD. */
static GVariant *value_readable(const char *data, size_t size) {
    return g_variant_new_take_string(g_utf8_make_valid(data, (gssize)size));
}

/* NULL if value_readable() loses nothing. */
static GVariant *value_exact(const char *data, size_t size) {
    return g_utf8_validate_len(data, size, NULL) ? NULL
                                                 : g_variant_new_take_string(g_base64_encode((guchar *)data, size));
}

static GVariant *value_unless_zero(guint64 number) {
    return number > 0 ? value_number(number) : NULL;
}

GVariant *action_run_command(GVariant *sandbox, GVariant *arguments, GError **error) {
    guint64 seconds = dict_has(arguments, "timeout") ? dict_number(arguments, "timeout") : TIMEOUT_DEFAULT;
    GVariant *options = dict_new("cwd", value_bytes(dict_string(arguments, "cwd")), "timeout",
                                 value_number(seconds * SECONDS), "caller-env", value_environment(), NULL);
    g_auto(Outcome) outcome = {0};
    const char *command = dict_string(arguments, "command");
    const char *const *argv = dict_has(sandbox, "image") ? STRV("/bin/sh", "-c", BEST_SHELL, command)
                                                         : STRV("/bin/bash", "-c", "--", command);
    if (!command_capture(sandbox, argv, options, dict_blob(arguments, "stdin"), OUTPUT_LIMIT, &outcome, error))
        return NULL;
    const GString *out = outcome.out.kept;
    const GString *err = outcome.err.kept;
    return dict_new("exit-code", value_number((guint64)outcome.status),       //
                    "timed-out", outcome.timed_out ? value_flag(true) : NULL, //
                    "stdout", value_readable(out->str, out->len),             //
                    "stdout-base64", value_exact(out->str, out->len),         //
                    "stdout-cut", value_unless_zero(outcome.out.cut),         //
                    "stderr", value_readable(err->str, err->len),             //
                    "stderr-base64", value_exact(err->str, err->len),         //
                    "stderr-cut", value_unless_zero(outcome.err.cut), NULL);
}

/* Returns the output of one of sandbox-files' jobs. The sandbox can make that anything. */
static GString *helper_run(GVariant *sandbox, const char *job, const char *path, guint64 number, Bytes input,
                           GError **error) {
    g_autofree char *word = g_strdup_printf("%" G_GUINT64_FORMAT, number);
    g_auto(Outcome) outcome = {0};
    if (!command_capture(sandbox, STRV(FILES_INSIDE, job, path, word),
                         dict_new("timeout", value_number(TIMEOUT_DEFAULT * SECONDS), NULL), input, HELPER_LIMIT,
                         &outcome, error))
        return NULL;
    if (outcome.status == 0 && outcome.out.cut == 0)
        return g_steal_pointer(&outcome.out.kept);
    if (outcome.err.kept->len > 0)
        error_format(error, ERROR_FAILED, "%.8192s", g_strchomp(outcome.err.kept->str));
    else
        error_format(error, ERROR_FAILED, "cannot %s %s: the helper ended with status %d", job, path, outcome.status);
    return NULL;
}

GVariant *action_read_file(GVariant *sandbox, GVariant *arguments, GError **error) {
    guint64 offset = dict_number(arguments, "offset");
    guint64 length = dict_has(arguments, "length") ? dict_number(arguments, "length") : READ_LIMIT;
    g_autoptr(GString) said = helper_run(sandbox, "read", dict_string(arguments, "path"), offset, NO_INPUT, error);
    if (!said)
        return NULL;
    guint64 total = g_ascii_strtoull(said->str, NULL, 10);
    g_string_erase(said, 0, (gssize)MIN(strcspn(said->str, "\n") + 1, said->len));
    size_t size = MIN(said->len, length);
    /* Text stays text from one part to the next. */
    size_t whole = whole_characters(said->str, size);
    if (offset + size < total && whole > 0 && g_utf8_validate_len(said->str, whole, NULL))
        size = whole;
    GVariant *exact = value_exact(said->str, size);
    return dict_new("content", exact ? exact : value_readable(said->str, size), "encoding",
                    value_text(exact ? "base64" : "utf-8"), "size", value_number(total), "next-offset",
                    size > 0 && offset + size < total ? value_number(offset + size) : NULL, NULL);
}

/* GLib skips whatever it doesn't know, which would write a wrong file without a word. */
static bool base64_decode(GString *text, GError **error) {
    size_t length = 0;
    for (size_t i = 0; i < text->len; i++)
        if (!g_ascii_isspace(text->str[i]))
            text->str[length++] = text->str[i];
    g_string_truncate(text, length);
    size_t digits = strspn(text->str, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "+/");
    if (length % 4 != 0 || length - digits > 2 || digits + strspn(text->str + digits, "=") != length)
        return error_set(error, ERROR_INVALID, "content is not base64 with its padding");
    if (length > 0)
        g_base64_decode_inplace(text->str, &length);
    g_string_truncate(text, length);
    return true;
}

GVariant *action_write_file(GVariant *sandbox, GVariant *arguments, GError **error) {
    const char *encoding = dict_string(arguments, "encoding");
    Bytes given = dict_blob(arguments, "content");
    g_autoptr(GString) content = g_string_new_len((const char *)given.at, (gssize)given.left);
    bool valid = str_equal(encoding, "base64") ? base64_decode(content, error)
                                               : !encoding || str_equal(encoding, "utf-8") ||
                                                     error_set(error, ERROR_INVALID, "encoding is utf-8 or base64");
    valid = valid && (content->len <= WRITE_LIMIT ||
                      error_set(error, ERROR_LIMIT, "a file can have at most 1 MiB: write parts, and join them"));
    g_autoptr(GString) said = valid ? helper_run(sandbox, "write", dict_string(arguments, "path"), content->len,
                                                 (Bytes){(const guint8 *)content->str, content->len}, error)
                                    : NULL;
    return said ? dict_new("size", value_number(content->len), NULL) : NULL;
}

static void entry_add(GPtrArray *entries, const char *record) {
    g_auto(GStrv) words = g_strsplit(record, " ", 3);
    guint64 size = 0;
    if (g_strv_length(words) == 3 && text_to_number(words[1], G_MAXINT64, &size))
        dicts_add(entries, dict_new("name", value_text(words[2]), "name-base64",
                                    value_exact(words[2], strlen(words[2])), "type", value_text(words[0]), "size",
                                    str_equal(words[0], "file") ? value_number(size) : NULL, NULL));
}

GVariant *action_list_files(GVariant *sandbox, GVariant *arguments, GError **error) {
    const char *path = dict_has(arguments, "path") ? dict_string(arguments, "path") : ".";
    guint64 offset = dict_number(arguments, "offset");
    g_autoptr(GString) said = helper_run(sandbox, "list", path, offset, NO_INPUT, error);
    g_autoptr(GPtrArray) entries = dicts_new();
    if (!said)
        return NULL;
    guint64 count = g_ascii_strtoull(said->str, NULL, 10);
    for (size_t at = strlen(said->str) + 1; at < said->len && entries->len < LIST_LIMIT;
         at += strlen(said->str + at) + 1)
        entry_add(entries, said->str + at);
    return dict_new("entries", dicts_pack(entries), "count", value_number(count), "next-offset",
                    offset + entries->len < count ? value_number(offset + entries->len) : NULL, NULL);
}

static GVariant *label_options(GVariant *arguments) {
    return dict_new("label", value_text(dict_string(arguments, "label")), NULL);
}

static GVariant *snapshot_result(GVariant *snapshot, const char *key) {
    if (!snapshot)
        return NULL;
    if (!dict_flag(snapshot, "workspace"))
        print_message("the workspace is shared with the user, so snapshots hold only the home");
    return dict_new(key, value_text(dict_string(snapshot, "label")), "workspace",
                    value_flag(dict_flag(snapshot, "workspace")), NULL);
}

GVariant *action_snapshot(GVariant *sandbox, GVariant *arguments, GError **error) {
    g_autoptr(GVariant) taken = sandbox_call(sandbox, "Snapshot", NULL, label_options(arguments), NULL, error);
    return snapshot_result(taken, "label");
}

GVariant *action_list_snapshots(GVariant *sandbox, GVariant *arguments, GError **error) {
    g_autoptr(GVariant) list = sandbox_call(sandbox, "ListSnapshots", NULL, NULL, NULL, error);
    return list ? dict_new("snapshots", list, NULL) : NULL;
}

GVariant *action_restore(GVariant *sandbox, GVariant *arguments, GError **error) {
    g_autoptr(GVariant) kept =
        sandbox_call(sandbox, "RestoreSnapshot", value_text(dict_string(arguments, "label")), NULL, NULL, error);
    return snapshot_result(kept, "kept");
}

/* The daemon chooses the name, so that the model can neither take one that the user relies on nor probe for one. */
GVariant *action_fork(GVariant *sandbox, GVariant *arguments, GError **error) {
    g_autoptr(GVariant) reply = sandbox_call(sandbox, "Fork", NULL, label_options(arguments), NULL, error);
    g_autoptr(GPtrArray) forks = dict_children(reply, "forks");
    print_notices(reply);
    return forks->len > 0 ? dict_new("fork", forks->pdata[0], NULL) : NULL;
}

/* Returns how many bytes were left out. */
static guint64 patch_read(int fd, GString *patch) {
    struct stat st;
    g_string_set_size(patch, PATCH_LIMIT);
    ssize_t size = pread(fd, patch->str, PATCH_LIMIT, 0);
    g_string_truncate(patch, (size_t)MAX(size, 0));
    if (fstat(fd, &st) < 0 || (guint64)st.st_size <= patch->len)
        return 0;
    g_string_truncate(patch, whole_characters(patch->str, patch->len));
    guint64 cut = (guint64)st.st_size - patch->len;
    g_string_append_printf(patch, "\n[... %" G_GUINT64_FORMAT " bytes cut; ask for one path ...]\n", cut);
    return cut;
}

GVariant *action_diff(GVariant *sandbox, GVariant *arguments, GError **error) {
    g_auto(Fds) fds = {0};
    GVariant *paths = dict_has(arguments, "path") ? value_bytes_list(STRV(dict_string(arguments, "path"))) : NULL;
    g_autoptr(GVariant) diff =
        sandbox_call(sandbox, "Diff", NULL, dict_new("paths", paths, "patch", value_flag(true), NULL), &fds, error);
    if (!diff)
        return NULL;
    auto_fd int fd = fds_take(&fds, diff, "patch");
    g_autoptr(GString) patch = g_string_new(NULL);
    guint64 cut = patch_read(fd, patch);
    g_autoptr(GPtrArray) files = dict_children(diff, "files");
    if (!dict_has(diff, "hash"))
        print_message("the workspace is shared with the user and has no checkpoints, so there is no patch, and files "
                      "has only the risky ones "
                      "that changed: run `git diff` instead");
    if (files->len > CHANGES_LIMIT) {
        print_message("files is cut after %d; ask for one path", CHANGES_LIMIT);
        g_ptr_array_set_size(files, CHANGES_LIMIT);
    }
    return dict_new("count", value_number(dict_number(diff, "count")), "hash", value_text(dict_string(diff, "hash")),
                    "files", dicts_pack(files), "patch", value_readable(patch->str, patch->len), "patch-base64",
                    value_exact(patch->str, patch->len), "patch-cut", value_unless_zero(cut), NULL);
}
