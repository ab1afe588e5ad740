#include "cli/image/image.h"

#include "cli/devcontainer/launch.h"
#include "cli/exec.h"
#include "cli/image/build.h"
#include "cli/image/scratch.h"
#include "cli/image/store.h"
#include "cli/job.h"
#include "common/base/quantity.h"
#include "common/client/daemon.h"
#include "common/client/print.h"
#include "common/protocol/image.h"

#include <sys/stat.h>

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
        return store_check(name, error) ? stream_spool(source, error) : NULL;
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

static GVariant *image_import(const char *name, const char *given, GError **error) {
    g_autofree char *source = source_settle(name, given, error);
    return source ? store_import(name, source, error) : NULL;
}

static GVariant *dockerfile_build(const Arguments *arguments, const char *name, const char *folder, GError **error) {
    GVariant *hidden = value_bytes_list(arguments_values(arguments, OPTION_HIDE));
    g_auto(Recipe) recipe = {.name = g_strdup(name),
                             .target = g_strdup(arguments_value(arguments, OPTION_TARGET)),
                             .build_args = assignments_collect(arguments, OPTION_BUILD_ARG),
                             .rules =
                                 g_variant_ref_sink(arguments_add_settings(arguments, dict_new("hide", hidden, NULL))),
                             .no_cache = arguments_flag(arguments, OPTION_NO_CACHE)};
    if (!recipe_read(&recipe, folder ? folder : ".", arguments_value(arguments, OPTION_FILE), error))
        return NULL;
    return image_build(&recipe, error);
}

static bool options_check(const Arguments *arguments, GError **error) {
    bool builds = str_equal(arguments_name(arguments), "build");
    for (const Option *option = TAKES(OPTION_FILE, OPTION_BUILD_ARG, OPTION_TARGET, OPTION_NO_CACHE, OPTION_ALLOW,
                                      OPTION_HIDE, OPTION_DEVCONTAINER, OPTION_YES);
         *option != OPTION_HELP; option++)
        if (!builds && arguments_flag(arguments, *option))
            return error_set(error, ERROR_INVALID, "%s is only for `sandboxctl image build`", option_name(*option));
    for (const Option *option = TAKES(OPTION_FILE, OPTION_BUILD_ARG, OPTION_TARGET); *option != OPTION_HELP; option++)
        if (arguments_flag(arguments, OPTION_DEVCONTAINER) && arguments_flag(arguments, *option))
            return error_set(error, ERROR_INVALID, "with --devcontainer, the file says what to build: leave %s out",
                             option_name(*option));
    return true;
}

int verb_image(const Arguments *arguments, GError **error) {
    const char *const *words = list_strv(arguments->names);
    unsigned count = arguments->names->len;
    bool for_container = arguments_flag(arguments, OPTION_DEVCONTAINER);
    g_autoptr(GVariant) image = NULL;
    if (!options_check(arguments, error))
        return STATUS_FAILURE;
    if (str_equal(words[0], "import") && count == 3)
        image = image_import(words[1], words[2], error);
    else if (str_equal(words[0], "pull") && count == 2)
        image = store_pull(words[1], error);
    else if (str_equal(words[0], "build") && for_container && count <= 2)
        image = devcontainer_build(arguments, words[1], error);
    else if (str_equal(words[0], "build") && !for_container && (count == 2 || count == 3))
        image = dockerfile_build(arguments, words[1], words[2], error);
    else if (str_equal(words[0], "list") && count == 1)
        images_print(arguments_flag(arguments, OPTION_JSON), error);
    else if (!str_equal(words[0], "rm") || count < 2)
        error_format(error, ERROR_INVALID,
                     "the usage is `sandboxctl image import NAME SOURCE`, `image pull REFERENCE`, `image build NAME "
                     "[DIR]`, `image list` or `image rm NAME...`");
    for (unsigned i = 1; str_equal(words[0], "rm") && !*error && i < count; i++) {
        g_autoptr(GVariant) reply = manager_call("RemoveImage", value_text(words[i]), NULL, NULL, error);
    }
    /* The outermost is the one that a registry shows, and that fits every platform. */
    g_auto(GStrv) digests = dict_strings(image, "digests");
    if (digests[0])
        puts(digests[g_strv_length(digests) - 1]);
    scratch_remove();
    return EXIT_SUCCESS;
}
