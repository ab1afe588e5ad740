#include "cli/image/build.h"

#include "cli/image/dockerfile.h"
#include "cli/image/pull.h"
#include "cli/image/scratch.h"
#include "cli/image/store.h"
#include "common/base/ini.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/client/daemon.h"
#include "common/client/print.h"
#include "common/protocol/image.h"

#define BASES_LIMIT 64

/* Whatever its encoding and line ends. */
static char *text_read(const char *path, GError **error) {
    g_auto(GStrv) lines = ini_read_lines(path, error);
    return lines ? g_strjoinv("\n", lines) : NULL;
}

/* NULL if neither exists. */
static char *path_choose(const char *first, const char *second) {
    return g_strdup(access(first, F_OK) == 0 ? first : access(second, F_OK) == 0 ? second : NULL);
}

static char *context_choose(const char *context, const char *first, const char *second) {
    g_autofree char *first_path = g_build_filename(context, first, NULL);
    g_autofree char *second_path = g_build_filename(context, second, NULL);
    return path_choose(first_path, second_path);
}

/* We read it with the user's rights, and a sandbox may have made the link. */
static bool link_check(const char *path, const char *context, GError **error) {
    g_autofree char *real = realpath(path, NULL);
    if (real && g_file_test(path, G_FILE_TEST_IS_SYMLINK) && !path_within(real, context))
        return error_set(error, ERROR_DENIED, "%s leads out of %s: replace the link with a copy", path, context);
    return true;
}

bool recipe_read(Recipe *recipe, const char *context, const char *path, GError **error) {
    recipe->context = realpath(context, NULL);
    if (!recipe->context || !g_file_test(recipe->context, G_FILE_TEST_IS_DIR))
        return error_set(error, ERROR_INVALID, "%s is not a folder: give the one whose files the build may use",
                         context);
    recipe->workspace = g_strdup(recipe->context);
    scratch_distrust(recipe->context);
    g_autofree char *chosen = path ? g_strdup(path) : context_choose(recipe->context, "Dockerfile", "Containerfile");
    if (!chosen)
        return error_set(error, ERROR_NOT_FOUND, "%s has no Dockerfile: name one with --file", recipe->context);
    g_autofree char *own = g_strconcat(chosen, ".dockerignore", NULL);
    g_autofree char *shared = context_choose(recipe->context, ".dockerignore", ".containerignore");
    g_autofree char *list = path_choose(own, shared ? shared : own);
    if ((!path && !link_check(chosen, recipe->context, error)) || (list && !link_check(list, recipe->context, error)))
        return false;
    recipe->dockerfile = text_read(chosen, error);
    recipe->ignored = !recipe->dockerfile ? NULL : list ? text_read(list, error) : g_strdup("");
    return recipe->ignored != NULL;
}

void recipe_clear(Recipe *recipe) {
    g_free(recipe->name);
    g_free(recipe->context);
    g_free(recipe->workspace);
    g_free(recipe->dockerfile);
    g_free(recipe->ignored);
    g_free(recipe->target);
    g_clear_pointer(&recipe->build_args, g_ptr_array_unref);
    g_clear_pointer(&recipe->rules, g_variant_unref);
}

/* Each base's description, with its keys from the Dockerfile. */
static GPtrArray *bases_obtain(const Recipe *recipe, GError **error) {
    g_autoptr(GPtrArray) named =
        dockerfile_list_bases(recipe->dockerfile, list_strv(recipe->build_args), recipe->target);
    g_autoptr(GPtrArray) bases = dicts_new();
    if (named->len > BASES_LIMIT) {
        error_format(error, ERROR_LIMIT, "a Dockerfile can name %d images: split it", BASES_LIMIT);
        return NULL;
    }
    for (unsigned i = 0; i < named->len; i++) {
        const char *reference = dict_string(named->pdata[i], "reference");
        g_autofree char *shown = text_quote(reference);
        if (!text_is_reference(reference)) {
            error_format(error, ERROR_INVALID,
                         "the Dockerfile names the image %s: write [REGISTRY/]NAME[:TAG][@DIGEST], "
                         "and give each argument in it a value",
                         shown);
            return NULL;
        }
        g_autoptr(GVariant) image = store_obtain(reference, error);
        if (!image)
            return NULL;
        dicts_add(bases, dict_with(image, "reference", value_bytes(reference), "written",
                                   value_bytes(dict_string(named->pdata[i], "written")), NULL));
    }
    return g_steal_pointer(&bases);
}

static void option_add(GPtrArray *words, const char *option, const char *value) {
    if (value && *value)
        g_ptr_array_add(words, g_strconcat(option, "=", value, NULL));
}

/* Its name in buildah's cache, which the progress shows. */
static char *base_alias(GVariant *base) {
    g_autoptr(GRegex) other = g_regex_new("[^a-z0-9]+", G_REGEX_RAW, 0, NULL);
    g_autofree char *lower = g_ascii_strdown(dict_string(base, "name"), -1);
    g_autofree char *tag = g_regex_replace_literal(other, lower, -1, 0, "_", 0, NULL);
    return g_strdup_printf("localhost/stored:%.80s.%.32s", tag, dict_string(base, "digest") + strlen(DIGEST_PREFIX));
}

/* Copies a stored image to buildah's cache, unless it is there. */
static bool base_hand_over(const Builder *builder, GVariant *base, const char *alias, GError **error) {
    g_autofree char *cached = builder_ask(builder, STRV("has", alias), error);
    if (!cached || *cached)
        return cached != NULL;
    print_message("unpacking %s for the build", dict_string(base, "name"));
    g_autofree char *archive = g_build_filename(builder->folder, "base.tar", NULL);
    g_autoptr(GVariant) reply = manager_call("ExportImage", value_text(dict_string(base, "name")),
                                             dict_new("target", value_bytes(archive), NULL), NULL, error);
    if (!reply)
        return false;
    g_autoptr(GPtrArray) step = list_from(STRV("base", alias, archive));
    g_auto(GStrv) env = dict_strings(base, "env");
    for (char **assignment = env; *assignment; assignment++) {
        g_autoptr(GString) literal = g_string_new(*assignment);
        g_string_replace(literal, "$", "$$", 0);
        option_add(step, "--env", literal->str);
    }
    option_add(step, "--user", dict_string(base, "user"));
    option_add(step, "--workingdir", dict_string(base, "workdir"));
    option_add(step, "--label=devcontainer.metadata", dict_string(base, "devcontainer"));
    bool added = builder_run(builder, list_strv(step), -1, error);
    scratch_remove_part(archive);
    return added;
}

/* Returns the image's ID. */
static char *dockerfile_build(const Builder *builder, const Recipe *recipe, GPtrArray *bases, GError **error) {
    g_autofree char *ignored = builder_put(builder, "ignored", recipe->ignored, error);
    g_autofree char *dockerfile = ignored ? builder_put(builder, "Dockerfile", recipe->dockerfile, error) : NULL;
    if (!dockerfile)
        return NULL;
    g_autoptr(GPtrArray) step = list_from(STRV("build", recipe->context, ignored, dockerfile));
    for (unsigned i = 0; i < bases->len; i++) {
        GVariant *base = bases->pdata[i];
        g_autofree char *alias = base_alias(base);
        if (!base_hand_over(builder, base, alias, error))
            return NULL;
        /* Some versions of buildah look a name up before they fill in its arguments, and some after. */
        for (const char *const *key = STRV("written", "reference"); *key; key++)
            g_ptr_array_add(step,
                            g_strdup_printf("--build-context=%s=docker-image://%s", dict_string(base, *key), alias));
    }
    for (const char *const *assignment = list_strv(recipe->build_args); *assignment; assignment++)
        option_add(step, "--build-arg", *assignment);
    option_add(step, "--target", recipe->target);
    return builder_ask(builder, list_strv(step), error);
}

/* An image's ID is the digest of the archive's config, so an unchanged image is known without saving it. */
static GVariant *result_store(const Builder *builder, const char *name, const char *id, GError **error) {
    g_autoptr(GVariant) stored = store_find(name);
    if (str_equal(dict_string(stored, "name"), name) && str_equal(dict_string(stored, "digest"), id))
        return g_steal_pointer(&stored);
    print_message("storing %s", name);
    g_autofree char *path = g_strconcat(builder->folder, ".image", NULL);
    auto_fd int archive = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (archive < 0) {
        error_format_errno(error, "cannot make %s", path);
        return NULL;
    }
    return builder_run(builder, STRV("save", id), archive, error) ? store_import(name, path, error) : NULL;
}

GVariant *image_build(const Recipe *recipe, GError **error) {
    if (!assignments_check(list_strv(recipe->build_args), error) || !builder_check(error) ||
        !store_check(recipe->name, error))
        return NULL;
    g_autoptr(GPtrArray) bases = bases_obtain(recipe, error);
    g_auto(Builder) builder = {0};
    if (!bases || !builder_start(&builder, recipe->workspace, recipe->rules, bases, error))
        return NULL;
    if (recipe->no_cache && !builder_run(&builder, STRV("forget"), -1, error))
        return NULL;
    g_autofree char *built = dockerfile_build(&builder, recipe, bases, error);
    if (!built)
        return NULL;
    g_autofree char *id = recipe->extend ? recipe->extend(&builder, built, recipe->data, error) : g_strdup(built);
    return id ? result_store(&builder, recipe->name, id, error) : NULL;
}
