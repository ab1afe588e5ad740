#include "service/model/history.h"

#include "service/model/store.h"

#define HISTORY_LIMIT 64
#define STREAMS STRV("stdout", "stderr")

static char *output_name(guint64 id, const char *stream) {
    return g_strdup_printf("output-%" G_GUINT64_FORMAT ".%s", id, stream);
}

static char *output_path(const Sandbox *sandbox, guint64 id, const char *stream) {
    g_autofree char *name = output_name(id, stream);
    return g_build_filename(sandbox->folder, name, NULL);
}

typedef struct {
    const char *folder;
    const char *name;
    GVariant *bytes;
    bool written;
} Output;

static void output_write(void *data) {
    Output *output = data;
    output->written = file_replace(output->folder, output->name, g_variant_get_data(output->bytes),
                                   g_variant_get_size(output->bytes), NULL);
}

/* Returns how many bytes of the stream are not kept. */
static guint64 output_store(const Sandbox *sandbox, guint64 id, GVariant *report, const char *stream) {
    g_autoptr(GVariant) bytes = report ? g_variant_lookup_value(report, stream, G_VARIANT_TYPE_BYTESTRING) : NULL;
    g_autofree char *name = output_name(id, stream);
    g_autofree char *cut = g_strconcat(stream, "-cut", NULL);
    size_t size = bytes ? g_variant_get_size(bytes) : 0;
    Output output = {sandbox->folder, name, bytes, false};
    if (size > 0)
        fiber_offload(output_write, &output);
    return dict_number(report, cut) + (output.written ? 0 : size);
}

static void entry_drop(Sandbox *sandbox, unsigned index) {
    GPtrArray *entries = sandbox->record->finished;
    for (const char *const *stream = STREAMS; *stream; stream++) {
        g_autofree char *path = output_path(sandbox, dict_number(entries->pdata[index], "id"), *stream);
        unlink(path);
    }
    g_ptr_array_remove_index(entries, index);
}

/* Of a service, only the last run is kept. */
void history_add(Sandbox *sandbox, GVariant *entry, GVariant *report) {
    guint64 id = dict_number(entry, "id");
    guint64 out_cut = output_store(sandbox, id, report, "stdout");
    guint64 err_cut = output_store(sandbox, id, report, "stderr");
    GPtrArray *entries = sandbox->record->finished;
    const char *service = dict_string(entry, "service");
    for (unsigned i = entries->len; i-- > 0;) {
        if (dict_number(entries->pdata[i], "id") == id)
            g_ptr_array_remove_index(entries, i);
        else if (service && str_equal(dict_string(entries->pdata[i], "service"), service))
            entry_drop(sandbox, i);
    }
    dicts_add(entries,
              dict_with(entry, "stdout-cut", value_number(out_cut), "stderr-cut", value_number(err_cut), NULL));
    while (entries->len > HISTORY_LIMIT)
        entry_drop(sandbox, 0);

    store_save(sandbox, NULL);
}

GPtrArray *history_list(const Sandbox *sandbox) {
    GPtrArray *entries = dicts_copy(sandbox->record->finished);
    for (unsigned i = 0; i < entries->len; i++) {
        g_autoptr(GVariant) stored = entries->pdata[i];
        entries->pdata[i] = g_variant_ref_sink(dict_without(stored, STRV("notes")));
    }
    return entries;
}

static int output_open(const Sandbox *sandbox, GVariant *entry, const char *stream, GString *lines) {
    g_autofree char *path = output_path(sandbox, dict_number(entry, "id"), stream);
    g_autofree char *key = g_strconcat(stream, "-cut", NULL);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (dict_number(entry, key) > 0)
        g_string_append_printf(lines, "cut %s %" G_GUINT64_FORMAT "\n", stream, dict_number(entry, key));
    return fd >= 0 ? fd : open("/dev/null", O_RDONLY | O_CLOEXEC);
}

Wire *history_open(const Sandbox *sandbox, guint64 id, bool output, GError **error) {
    GPtrArray *entries = sandbox->record->finished;
    g_autoptr(GString) lines = g_string_new(NULL);
    GVariant *entry = NULL;
    int control[2];
    for (unsigned i = 0; i < entries->len; i++)
        entry = dict_number(entries->pdata[i], "id") == id ? entries->pdata[i] : entry;
    if (!entry) {
        error_format(error, ERROR_NOT_FOUND, "the command has ended, and its own client has its output");
        return NULL;
    }
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, control) < 0) {
        error_format_errno(error, "cannot open a socket");
        return NULL;
    }
    auto_fd int ours = control[0];
    int out = output ? output_open(sandbox, entry, "stdout", lines) : -1;
    int err = output ? output_open(sandbox, entry, "stderr", lines) : -1;
    g_string_append_printf(lines, "%sexit %u %s\n", dict_string(entry, "notes"),
                           (unsigned)dict_number(entry, "exit-status"), dict_string(entry, "reason"));
    send(ours, lines->str, lines->len, MSG_DONTWAIT | MSG_NOSIGNAL);
    Wire *reply = g_new0(Wire, 1);
    reply->body =
        g_variant_ref_sink(dict_new("stdout", fds_give(&reply->fds, &out), "stderr", fds_give(&reply->fds, &err),
                                    "control", fds_give(&reply->fds, &control[1]), NULL));
    return reply;
}
