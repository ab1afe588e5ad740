/* Encrypts and reads secrets. A value that has been read travels in a memory file, which the daemon only passes on. */
#include "common/base/path.h"
#include "common/base/text.h"
#include "helpers/planner/plan.h"
#include "helpers/worker/worker.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define VALUE_LIMIT 8192
#define PAYLOAD_LIMIT ((size_t)256 * 1024)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Also for what we run. A limit of one byte is the only one that stops a dump into a pipe. */
static void dumps_forbid(void) {
    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
    prlimit(0, RLIMIT_CORE, &(struct rlimit){1, 1}, NULL);
}

static GString *memory_read(int fd, size_t limit) {
    return lseek(fd, 0, SEEK_SET) == 0 ? fd_read_all(fd, limit) : NULL;
}

/* The name is checked when it is decrypted, which binds it to its user. A TPM would lose it at a firmware update. */
static GString *creds_run(const char *verb, GVariant *request, const char *input, GError **error) {
    g_autofree char *name =
        g_strdup_printf("--name=sandboxd.%u.%s", (unsigned)dict_number(request, "uid"), dict_string(request, "name"));
    const char *const *argv =
        STRV("/usr/bin/systemd-creds", verb, name, "-", "-", str_equal(verb, "encrypt") ? "--with-key=host" : NULL);
    auto_fd int in = memfd_create("secret", MFD_CLOEXEC);
    auto_fd int out = memfd_create("secret", MFD_CLOEXEC);
    auto_fd int said = memfd_create("errors", MFD_CLOEXEC);
    GPid pid = 0;
    int status = -1;
    if (out < 0 || said < 0 || !fd_write_all(in, input, strlen(input)) || lseek(in, 0, SEEK_SET) < 0) {
        error_format_errno(error, "cannot make a memory file");
        return NULL;
    }
    if (!g_spawn_async_with_fds("/", (char **)argv, (char **)STRV("SYSTEMD_LOG_LEVEL=err"), G_SPAWN_DO_NOT_REAP_CHILD,
                                NULL, NULL, &pid, in, out, said, error))
        return NULL;
    waitpid(pid, &status, 0);
    GString *output = status == 0 ? memory_read(out, 2 * PAYLOAD_LIMIT) : NULL;
    g_autoptr(GString) complaint = memory_read(said, VALUE_LIMIT);
    if (!output)
        error_format(error, ERROR_FAILED, "systemd-creds cannot %s it: %s", verb,
                     complaint ? g_strstrip(complaint->str) : "");
    return output;
}

/* Without what editors and `echo` add. It goes into a header, so it must be one line. */
static const char *value_settle(GString *text, GError **error) {
    bool whole = strlen(text->str) == text->len;
    const char *value =
        g_strstrip(text->str + (g_str_has_prefix(text->str, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0));
    for (const char *c = value; *c; c++)
        whole = whole && g_ascii_isprint(*c);
    if (!whole)
        error_format(error, ERROR_INVALID, "the value must be one line of printable ASCII, as an HTTP header needs it");
    else if (strlen(value) > VALUE_LIMIT)
        error_format(error, ERROR_LIMIT, "the value is longer than %d bytes", VALUE_LIMIT);
    else if (!*value)
        error_format(error, ERROR_INVALID, "the value is empty");
    else
        return value;
    return NULL;
}

static GVariant *payload_build(Wire *request, GError **error) {
    g_autoptr(GVariant) env = g_variant_lookup_value(request->body, "caller-env", NULL);
    if (dict_has(request->body, "command"))
        return dict_new("command", value_bytes(dict_string(request->body, "command")), "env", env, NULL);
    g_autoptr(GVariant) given = g_variant_lookup_value(request->body, "value", G_VARIANT_TYPE_BYTESTRING);
    size_t size = 0;
    const char *bytes = given ? g_variant_get_fixed_array(given, &size, 1) : NULL;
    g_autoptr(GString) text = g_string_new_len(bytes, (gssize)(size > 0 && !bytes[size - 1] ? size - 1 : size));
    const char *value = value_settle(text, error);
    return value ? dict_new("value", value_text(value), NULL) : NULL;
}

GVariant *job_secret_seal(Wire *request, GError **error) {
    dumps_forbid();
    GVariant *built = payload_build(request, error);
    g_autoptr(GVariant) payload = built ? g_variant_ref_sink(built) : NULL;
    g_autofree char *text = payload ? g_variant_print(payload, true) : NULL;
    if (text && strlen(text) > PAYLOAD_LIMIT) {
        error_format(error, ERROR_LIMIT, "the command and your environment are larger than 256 KiB");
        return NULL;
    }
    g_autoptr(GString) sealed = text ? creds_run("encrypt", request->body, text, error) : NULL;
    return sealed ? dict_new("sealed", value_text(sealed->str), NULL) : NULL;
}

/* Each step counts: a sandbox can make what is missing, and put a link where .. starts from. */
static bool path_is_tainted(const Plan *plan, const char *path) {
    g_autofree char *full = g_strconcat(*path == '/' ? "" : plan->home, "/", path, "/", NULL);
    g_autofree char *plain = g_canonicalize_filename(full, NULL);
    struct stat st;
    for (const char *end = full; (end = strchr(end + 1, '/'));) {
        g_autofree char *step = g_strndup(full, (size_t)(end - full));
        if (lstat(step, &st) < 0)
            break;
        g_autofree char *trusted = plan_resolve(plan, step, NULL);
        if (!trusted)
            return true;
    }
    return path_within_any(plain, list_strv(plan->untrusted));
}

/* With a leading ~ or variable replaced. */
static char *word_expand(const Plan *plan, GStrv env, const char *word) {
    const char *rest = word + strcspn(word, "/");
    const char *start = word + strspn(word, "${~");
    g_autofree char *name = g_strndup(start, strcspn(start, "}/"));
    bool home = *word == '~' ? !*name || str_equal(name, dict_string(plan->user, "name"))
                             : *word == '$' && str_equal(name, "HOME");
    const char *value = home ? plan->home : *word == '$' ? g_environ_getenv(env, name) : NULL;
    return value ? g_strconcat(value, rest, NULL) : g_strdup(word);
}

/* `npm link` and the like put links to a project in a folder of the user's own. */
static bool program_is_tainted(const Plan *plan, GStrv env, const char *name) {
    g_auto(GStrv) folders = g_strsplit(g_environ_getenv(env, "PATH"), ":", -1);
    for (char **folder = folders; *folder; folder++) {
        g_autofree char *path = g_build_filename(*folder, name, NULL);
        if (path_is_tainted(plan, path))
            return true;
    }
    return false;
}

/* The first path in text that a sandbox can write to. Only a command has an env, and with it programs and relative
 * paths, which start at the home. */
static char *taint_find(const Plan *plan, const char *text, GStrv env) {
    /* A space may be part of a path. */
    for (const char *const *separators = STRV(" \t\n:;|&<>()`'\"=,", "\n:;|&<>()`=,"); *separators; separators++) {
        g_auto(GStrv) words = g_strsplit_set(text, *separators, -1);
        const char *before = "";
        for (char **word = words; *word; before = **word ? *word : before, word++) {
            g_autofree char *path = word_expand(plan, env, *word);
            bool relative = env && (strchr(path, '/') || g_strv_contains(STRV("cd", "-C"), before));
            if (*path == '/' || relative ? path_is_tainted(plan, path) : env && program_is_tainted(plan, env, path))
                return text_quote(*word);
        }
    }
    return NULL;
}

/* As it is written, and without its quotes. This catches mistakes: what a program goes on to load can't be known. */
static char *command_taint_find(const Plan *plan, const char *command, GStrv env) {
    g_auto(GStrv) words = NULL;
    char *tainted = taint_find(plan, command, env);
    if (tainted || !g_shell_parse_argv(command, NULL, &words, NULL))
        return tainted;
    g_autofree char *unquoted = g_strjoinv("\n", words);
    return taint_find(plan, unquoted, env);
}

/* It runs on the host whenever a sandbox asks, so nothing that a sandbox can write may decide what it runs. */
static GPtrArray *environment_clean(const Plan *plan, GVariant *payload) {
    g_auto(GStrv) stored = dict_strings(payload, "env");
    const char *search = g_environ_getenv(stored, "PATH");
    g_auto(GStrv) folders = g_strsplit(search ? search : "", ":", -1);
    GString *path = g_string_new("PATH=");
    GPtrArray *env = list_new();
    for (char **folder = folders; *folder; folder++)
        if (**folder == '/' && !path_is_tainted(plan, *folder))
            g_string_append_printf(path, "%s:", *folder);
    for (char **assignment = stored; *assignment; assignment++) {
        g_autofree char *tainted = taint_find(plan, *assignment, NULL);
        if (!tainted)
            list_add(env, *assignment);
    }
    g_autofree char *searched = g_string_free(g_string_append(path, "/usr/bin:/bin"), false);
    g_autofree char *home = g_strconcat("HOME=", plan->home, NULL);
    /* Other users can read a process's arguments. */
    g_autofree char *command = g_strconcat("SANDBOXD_COMMAND=", dict_string(payload, "command"), NULL);
    for (const char *const *assignment = STRV(searched, home, command); *assignment; assignment++)
        assignments_set(env, *assignment);
    return env;
}

/* Its first line. Nothing else that it prints is kept, since that may be a secret too. */
static GString *command_run(Wire *request, GVariant *payload, GError **error) {
    g_auto(Plan) plan;
    if (!plan_begin(&plan, request, error))
        return NULL;
    g_autoptr(GPtrArray) env = environment_clean(&plan, payload);
    g_autofree char *tainted = command_taint_find(&plan, dict_string(payload, "command"), (GStrv)list_strv(env));
    if (tainted) {
        error_format(error, ERROR_DENIED,
                     "its command names %s, which one of your sandboxes can write to: move that out", tainted);
        return NULL;
    }
    GString *output = plan_ask(STRV("/bin/sh", "-c", "cd; eval \"$SANDBOXD_COMMAND\""), list_strv(env));
    if (!output)
        error_format(error, ERROR_FAILED, "its command failed: it runs in your home, without a terminal");
    return output ? g_string_truncate(output, strcspn(output->str, "\n")) : NULL;
}

GVariant *job_secret_read(Wire *request, GError **error) {
    dumps_forbid();
    auto_fd int out = wire_take_fd(request, "out");
    g_autoptr(GString) text = creds_run("decrypt", request->body, dict_string(request->body, "sealed"), error);
    if (!text)
        return NULL;
    g_autoptr(GVariant) payload = g_variant_parse(G_VARIANT_TYPE_VARDICT, text->str, NULL, NULL, NULL);
    g_autoptr(GString) found = dict_has(payload, "command") ? command_run(request, payload, error)
                                                            : g_string_new(dict_string(payload, "value"));
    const char *value = found ? value_settle(found, error) : NULL;
    return value && (fd_write_all(out, value, strlen(value)) || error_errno(error, "cannot pass it on"))
               ? dict_new(NULL)
               : NULL;
}
