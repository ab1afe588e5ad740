/* Encrypts and reads secrets. A value that has been read travels in a memory file, which the daemon only passes on. */
#include "common/rules/known-secrets.h"
#include "helpers/worker/jobs.h"
#include "helpers/worker/secret-command.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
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
        STRV(SYSTEMD_CREDS_PATH, verb, name, "-", "-", str_equal(verb, "encrypt") ? "--with-key=host" : NULL);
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

/* All that the daemon learns of a value. NULL if it is of no known kind. */
static GVariant *prefix_of(const char *value) {
    const KeyShape *shape = key_shape_find(value);
    return shape ? value_text(shape->prefix) : NULL;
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

GVariant *job_secret_seal(JobContext *job, GError **error) {
    dumps_forbid();
    GVariant *built = payload_build(job->message, error);
    g_autoptr(GVariant) payload = built ? g_variant_ref_sink(built) : NULL;
    g_autofree char *text = payload ? g_variant_print(payload, true) : NULL;
    if (text && strlen(text) > PAYLOAD_LIMIT) {
        error_format(error, ERROR_LIMIT, "the command and your environment are larger than 256 KiB");
        return NULL;
    }
    g_autoptr(GString) sealed = text ? creds_run("encrypt", job->request, text, error) : NULL;
    if (!sealed)
        return NULL;
    return dict_new("sealed", value_text(sealed->str), "prefix", prefix_of(dict_string(payload, "value")), NULL);
}

/* Leaves the payload that was sealed, or NULL if it is malformed. */
bool root_decrypt_secret(JobContext *job, GError **error) {
    dumps_forbid();
    g_autoptr(GString) text = creds_run("decrypt", job->request, dict_string(job->request, "sealed"), error);
    if (!text)
        return false;
    job->prepared = g_variant_parse(G_VARIANT_TYPE_VARDICT, text->str, NULL, NULL, NULL);
    return true;
}

static GVariant *value_deliver(JobContext *job, GString *found, GError **error) {
    auto_fd int out = wire_take_fd(job->message, "out");
    const char *value = value_settle(found, error);
    if (!value)
        return NULL;
    if (!fd_write_all(out, value, strlen(value))) {
        error_format_errno(error, "cannot pass it on");
        return NULL;
    }
    return dict_new("prefix", prefix_of(value), NULL);
}

/* It needs no user, so it works while the user database is out of reach. */
GVariant *job_secret_value(JobContext *job, GError **error) {
    g_autoptr(GVariant) payload = job->prepared;
    g_autoptr(GString) stored = g_string_new(dict_string(payload, "value"));
    return value_deliver(job, stored, error);
}

GVariant *job_secret_command(JobContext *job, GError **error) {
    g_autoptr(GVariant) payload = job->prepared;
    if (!dict_has(payload, "command")) {
        error_format(error, ERROR_FAILED, "it is damaged: set it again");
        return NULL;
    }
    g_auto(GStrv) writable = dict_strings(job->request, "untrusted");
    g_autoptr(GString) printed = secret_command_run(payload, job->owner, (const char *const *)writable, error);
    return printed ? value_deliver(job, printed, error) : NULL;
}
