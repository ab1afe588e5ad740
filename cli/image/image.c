#include "cli/image/image.h"

#include "cli/image/pull.h"
#include "cli/image/scratch.h"
#include "cli/job.h"
#include "common/base/quantity.h"
#include "common/client/daemon.h"
#include "common/client/print.h"
#include "common/protocol/image.h"

#include <sys/stat.h>

static void import_draw(void) {
    g_autoptr(GVariant) list = manager_call("ListImports", NULL, NULL, NULL, NULL);
    g_autoptr(GPtrArray) imports = dicts_unpack(list);
    if (imports->len > 0)
        progress_draw(imports->pdata[0]);
}

/* Ctrl-C needs no handling here: the daemon cancels when our connection closes. */
static bool image_import(const char *name, const char *source, GError **error) {
    daemon_meanwhile = isatty(STDERR_FILENO) ? import_draw : NULL;
    g_autoptr(GVariant) image =
        manager_call("ImportImage", value_text(name), dict_new("source", value_bytes(source), NULL), NULL, error);
    if (isatty(STDERR_FILENO))
        (void)fputs("\r\033[K", stderr);
    g_auto(GStrv) digests = dict_strings(image, "digests");
    print_notices(image);
    /* The outermost is the one that a registry shows, and that fits every platform. */
    if (digests[0])
        puts(digests[g_strv_length(digests) - 1]);
    return image != NULL;
}

/* A refusal should come before a long download. */
static bool import_check(const char *name, GError **error) {
    g_autoptr(GVariant) reply =
        manager_call("ImportImage", value_text(name), dict_new("dry-run", value_flag(true), NULL), NULL, error);
    daemon_disconnect();
    return reply != NULL;
}

static bool stream_copy(int input, int output, GError **error) {
    static char buffer[1 << 16];
    guint64 total = 0;
    gint64 next = isatty(STDERR_FILENO) ? 0 : DEADLINE_NEVER;
    for (ssize_t size; (size = read(input, buffer, sizeof buffer)) != 0;) {
        if (size < 0 || !fd_write_all(output, buffer, (size_t)size))
            return error_errno(error, "cannot copy the image to a temporary file (TMPDIR says where)");
        if ((total += (guint64)size) > IMAGE_SIZE_LIMIT)
            return error_set(error, ERROR_LIMIT, "the image is larger than %u GiB, which is the limit",
                             (unsigned)(IMAGE_SIZE_LIMIT >> 30));
        if (!deadline_passed(next))
            continue;
        g_autoptr(GVariant) job =
            g_variant_ref_sink(dict_new("phase", value_text("receiving"), "done", value_number(total), NULL));
        progress_draw(job);
        next = deadline_in(200 * MSEC);
    }
    return true;
}

/* The daemon takes only paths, so what comes through a pipe is put in a file. */
static char *stream_spool(const char *source, GError **error) {
    auto_fd int input = str_equal(source, "-") ? dup(STDIN_FILENO) : open(source, O_RDONLY | O_CLOEXEC);
    if (input < 0 || isatty(input)) {
        error_format(error, ERROR_INVALID, "cannot read an image from %s: pipe one in, or give its path", source);
        return NULL;
    }
    const char *scratch = scratch_make(error);
    g_autofree char *path = scratch ? g_build_filename(scratch, "image", NULL) : NULL;
    auto_fd int output = path ? open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600) : -1;
    return path && stream_copy(input, output, error) ? g_steal_pointer(&path) : NULL;
}

static char *source_settle(const char *name, const char *source, GError **error) {
    struct stat st;
    if (str_equal(source, "-") || (stat(source, &st) == 0 && S_ISFIFO(st.st_mode)))
        return import_check(name, error) ? stream_spool(source, error) : NULL;
    char *path = realpath(source, NULL);
    if (!path)
        error_format_errno(error, "cannot open %s", source);
    return path;
}

static void images_print(bool json, GError **error) {
    g_autoptr(GVariant) list = manager_call("ListImages", NULL, NULL, NULL, error);
    g_autoptr(GPtrArray) images = dicts_unpack(list);
    g_autoptr(GPtrArray) rows = dicts_new();
    for (unsigned i = 0; i < images->len; i++) {
        GVariant *image = images->pdata[i];
        g_auto(GStrv) digests = dict_strings(image, "digests");
        g_autofree char *size = size_format(dict_number(image, "size"));
        g_autofree char *created = time_show(dict_number(image, "created"));
        dicts_add(rows, dict_with(image, "size", value_text(size), "imported", value_text(created), "digest",
                                  value_text(digests[MAX(g_strv_length(digests), 1) - 1]), NULL));
    }
    if (list && json)
        print_json(list);
    else if (list)
        print_table(rows, STRV("name", "size", "imported", "digest"));
}

int verb_image(const Arguments *arguments, GError **error) {
    const char *const *words = list_strv(arguments->names);
    unsigned count = arguments->names->len;
    g_autofree char *source = NULL;
    if (str_equal(words[0], "import") && count == 3)
        source = source_settle(words[1], words[2], error);
    else if (str_equal(words[0], "pull") && count == 2)
        source = import_check(words[1], error) ? pull_fetch(words[1], error) : NULL;
    else if (str_equal(words[0], "list") && count == 1)
        images_print(arguments_flag(arguments, OPTION_JSON), error);
    else if (!str_equal(words[0], "rm") || count < 2)
        error_format(error, ERROR_INVALID,
                     "the usage is `sandboxctl image import NAME SOURCE`, `image pull REFERENCE`, `image list` or "
                     "`image rm NAME...`");
    for (unsigned i = 1; str_equal(words[0], "rm") && !*error && i < count; i++) {
        g_autoptr(GVariant) reply = manager_call("RemoveImage", value_text(words[i]), NULL, NULL, error);
    }
    if (source)
        image_import(words[1], source, error);
    scratch_remove();
    return EXIT_SUCCESS;
}
