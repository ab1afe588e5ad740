/* The verbs cp and watch. sandbox-files does the work: inside a sandbox as an ordinary command, so it reaches only
 * what the sandbox can, and on the host as the caller. Whatever comes from inside is untrusted. */
#include "cli/verbs/verbs.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/client/daemon.h"
#include "common/client/print.h"
#include "common/protocol/exit-line.h"
#include "common/protocol/layout.h"

#include <json.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

#define MESSAGE_LIMIT 65536
#define RELAY_SIZE (1 << 20)

/* One side of a copy, and the sandbox-files that serves it. */
typedef struct {
    GVariant *sandbox; /* NULL on the host */
    char *path;
    int input, output, errors;
    int control; /* inside; closing it ends the command */
    GPid pid;    /* on the host */
} Side;

#define SIDE_INIT                                                                                                      \
    { .input = -1, .output = -1, .errors = -1, .control = -1 }

static void side_clear(Side *side) {
    g_clear_pointer(&side->sandbox, g_variant_unref);
    g_free(side->path);
    fd_close(&side->input);
    fd_close(&side->output);
    fd_close(&side->errors);
    fd_close(&side->control);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Side, side_clear)

static bool side_parse(Side *side, const char *word, GError **error) {
    size_t length = strcspn(word, ":/");
    if (word[length] != ':') {
        side->path = g_strconcat(word[0] == '~' ? "./" : "", word, NULL);
        return true;
    }
    g_autofree char *name = g_strndup(word, length);
    side->path = g_strdup(word[length + 1] ? word + length + 1 : ".");
    if (!name_check("sandbox", name, error) || !(side->sandbox = sandbox_find(name, error)))
        return error_prefix(error, "%s (a local path with a colon begins with ./): ", word);
    return true;
}

static bool side_start(Side *side, const char *job, const char *name, GError **error) {
    const char *argv[] = {side->sandbox ? FILES_INSIDE : LIBEXEC_FOLDER "/sandbox-files", job, side->path, name, NULL};
    if (!side->sandbox)
        return g_spawn_async_with_pipes(NULL, (char **)argv, NULL, G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_CLOEXEC_PIPES,
                                        NULL, NULL, &side->pid, &side->input, &side->output, &side->errors, error);
    g_auto(Fds) fds = {0};
    g_autoptr(GVariant) process = sandbox_call(side->sandbox, "Exec", value_bytes_list(argv), NULL, &fds, error);
    if (!process)
        return false;
    side->input = fds_take(&fds, process, "stdin");
    side->output = fds_take(&fds, process, "stdout");
    side->errors = fds_take(&fds, process, "stderr");
    side->control = fds_take(&fds, process, "control");
    return true;
}

/* The exit status, or -1 if none arrives. */
static int side_wait(const Side *side) {
    int status = 0;
    if (!side->sandbox && waitpid(side->pid, &status, 0) < 0)
        return -1;
    if (!side->sandbox)
        return WIFEXITED(status) ? WEXITSTATUS(status) : STATUS_SIGNAL + WTERMSIG(status);
    g_autoptr(GString) line = g_string_new(NULL);
    for (char c; line->len < MESSAGE_LIMIT && read(side->control, &c, 1) == 1;) {
        if (c != '\n') {
            g_string_append_c(line, c);
            continue;
        }
        ExitLine ending;
        if (exit_line_parse(line->str, &ending))
            return ending.status;
        g_string_truncate(line, 0);
    }
    return -1;
}

/* A side that lost its reader has not failed by itself. Errors are escaped when they are printed. */
static bool side_finish(Side *side, bool reader_left, GError **error) {
    g_autoptr(GString) said = fd_read_all(side->errors, MESSAGE_LIMIT);
    fd_close(&side->errors);
    int status = side_wait(side);
    if (status == 0 || (reader_left && status >= 0))
        return true;
    if (said && said->len > 0)
        error_format(error, ERROR_FAILED, "%s", g_strchomp(said->str));
    else if (status < 0)
        error_format(error, ERROR_FAILED, "the sandbox has ended");
    else
        error_format(error, ERROR_FAILED, "sandbox-files ended with status %d", status);
    if (!side->sandbox)
        return false;
    return error_prefix(error, "in the sandbox '%s': ", dict_string(side->sandbox, "name"));
}

/* What the copy is called in a folder; "." to copy a folder's contents. */
static char *source_name(const char *path) {
    g_autofree char *name = g_path_get_basename(path);
    bool nameless = g_strv_contains(STRV("/", ".."), name) || (path[0] == '~' && !path[1 + strspn(path + 1, "/")]);
    return g_strdup(nameless ? "." : name);
}

static bool side_has_project(const Side *side) {
    const char *workspace = dict_string(side->sandbox, "workspace");
    return workspace && *workspace;
}

static char *side_locate(const Side *side) {
    if (side->sandbox && (str_equal(side->path, "~") || g_str_has_prefix(side->path, "~/")))
        return g_canonicalize_filename(side->path, "/");
    if (!side->sandbox)
        return g_canonicalize_filename(side->path, NULL);
    return g_canonicalize_filename(side->path,
                                   side_has_project(side) ? dict_string(side->sandbox, "workspace") : OWN_WORKSPACE);
}

static bool side_shares(const Side *side, const char *path) {
    return !side->sandbox || (side_has_project(side) && path_within(path, dict_string(side->sandbox, "workspace")));
}

/* Such a copy would feed on its own output. The workspace is the same folder inside and outside. */
static bool copy_is_into_itself(const Side *from, const Side *to) {
    g_autofree char *source = side_locate(from);
    g_autofree char *target = side_locate(to);
    bool same_sandbox =
        from->sandbox && to->sandbox && str_equal(dict_string(from->sandbox, "id"), dict_string(to->sandbox, "id"));
    return !str_equal(source, target) && path_within(target, source) &&
           (same_sandbox || (side_shares(from, target) && side_shares(to, target)));
}

static bool copy_run(Side *from, Side *to, GError **error) {
    g_autofree char *name = source_name(from->path);
    if (copy_is_into_itself(from, to))
        return error_set(error, ERROR_INVALID, "cannot copy a folder into itself");
    if (!side_start(from, "pack", name, error) || !side_start(to, "unpack", name, error))
        return false;
    daemon_disconnect();
    (void)signal(SIGPIPE, SIG_IGN);
    /* Only a receiver that leaves with data still to come is the one to blame. */
    ssize_t moved = 1;
    while (moved > 0 && poll(&(struct pollfd){.fd = from->output, .events = POLLIN}, 1, -1) > 0)
        moved = splice(from->output, NULL, to->input, NULL, RELAY_SIZE, 0);
    fd_close(&from->output);
    fd_close(&to->input);
    g_autoptr(GError) refusal = NULL;
    bool received = side_finish(to, false, &refusal);
    if (!side_finish(from, moved != 0 && !received, error))
        return false;
    if (!received)
        return error_move(error, &refusal);
    return true;
}

int verb_cp(const Arguments *arguments, GError **error) {
    g_auto(Side) from = SIDE_INIT;
    g_auto(Side) to = SIDE_INIT;
    const char *const *words = list_strv(arguments->names);
    if (arguments->names->len != 2)
        error_format(error, ERROR_INVALID, "name a source and a destination, as in `sandboxctl cp NAME:PATH .`");
    else if (side_parse(&from, words[0], error) && side_parse(&to, words[1], error) && copy_run(&from, &to, error))
        return EXIT_SUCCESS;
    return STATUS_FAILURE;
}

static void event_print_json(const char *event, const char *path) {
    g_autofree char *text = g_utf8_make_valid(path, -1);
    g_autoptr(GString) line = g_string_new(NULL);
    json_object *json = json_object_new_object();
    json_object_object_add(json, "event", json_object_new_string(event));
    json_object_object_add(json, "path", json_object_new_string(text));
    /* json-c lets through the controls from DEL to U+009F, which a terminal obeys. */
    for (const char *at = json_object_to_json_string_ext(json, JSON_C_TO_STRING_NOSLASHESCAPE); *at;
         at = g_utf8_next_char(at)) {
        gunichar c = g_utf8_get_char(at);
        if (g_unichar_iscntrl(c))
            g_string_append_printf(line, "\\u%04x", c);
        else
            g_string_append_unichar(line, c);
    }
    json_object_put(json);
    puts(line->str);
}

static void record_print(const char *record, bool json) {
    g_auto(GStrv) words = g_strsplit(record, " ", 2);
    if (g_strv_length(words) != 2)
        return;
    if (str_equal(words[0], "ready"))
        print_message("watching %s", words[1]);
    if (!g_strv_contains(STRV("create", "modify", "delete", "overflow"), words[0]))
        return;
    g_autofree char *shown = text_escape(words[1]);
    if (json)
        event_print_json(words[0], words[1]);
    else
        printf("%s%s%s\n", words[0], *shown ? " " : "", shown);
}

/* False if our own reader has left, as in `watch . | head -1`. */
static bool records_relay(int from, bool json) {
    g_autoptr(GString) heard = g_string_new(NULL);
    while (fflush(stdout) == 0) {
        struct pollfd fds[] = {{.fd = from, .events = POLLIN}, {.fd = STDOUT_FILENO}};
        char chunk[4096];
        if (poll(fds, G_N_ELEMENTS(fds), -1) < 0 || fds[1].revents)
            break;
        ssize_t size = read(from, chunk, sizeof chunk);
        if (size <= 0 || heard->len > MESSAGE_LIMIT)
            return true;
        g_string_append_len(heard, chunk, size);
        for (size_t length; (length = strlen(heard->str)) < heard->len; g_string_erase(heard, 0, (gssize)length + 1))
            record_print(heard->str, json);
    }
    return false;
}

int verb_watch(const Arguments *arguments, GError **error) {
    g_auto(Side) side = SIDE_INIT;
    unsigned count = arguments->names->len;
    if (count == 0) {
        error_format(error, ERROR_INVALID, "name a path to watch, as in `sandboxctl watch .`");
        return STATUS_FAILURE;
    }
    side.path = g_strdup(arguments->names->pdata[count - 1]);
    side.sandbox = sandbox_find(count > 1 ? arguments_name(arguments) : NULL, error);
    if (!side.sandbox || !side_start(&side, "watch", NULL, error))
        return STATUS_FAILURE;
    daemon_disconnect();
    if (!records_relay(side.output, arguments_flag(arguments, OPTION_JSON)))
        return ferror(stdout) ? STATUS_FAILURE : EXIT_SUCCESS;
    fd_close(&side.output);
    return side_finish(&side, false, error) ? EXIT_SUCCESS : STATUS_FAILURE;
}
