#include "cli/image/builder.h"

#include "cli/image/scratch.h"
#include "cli/job.h"
#include "common/client/daemon.h"
#include "common/client/print.h"
#include "common/protocol/image.h"
#include "common/protocol/layout.h"

#include <sys/stat.h>

#define PROGRAM_FOLDERS STRV("bin", "lib", "lib64", "libexec", "sbin")

bool builder_check(GError **error) {
    for (const char *const *path = STRV("/usr/bin/buildah", "/usr/bin/crun"); *path; path++)
        if (access(*path, X_OK) < 0)
            return error_set(error, ERROR_UNSUPPORTED, "building needs %s: install the packages buildah and crun",
                             *path);
    return true;
}

static bool file_put(const char *root, const char *name, const char *text, GError **error) {
    g_autofree char *path = g_build_filename(root, name, NULL);
    g_autofree char *folder = g_path_get_dirname(path);
    if (g_mkdir_with_parents(folder, 0755) < 0)
        return error_errno(error, "cannot make %s", folder);
    return g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_NONE, 0644, error);
}

static bool links_make(const char *root, GError **error) {
    auto_fd int top = open(root, O_PATH | O_CLOEXEC);
    bool made = mkdirat(top, "usr", 0755) == 0;
    for (const char *const *name = PROGRAM_FOLDERS; *name && made; name++) {
        g_autofree char *below = g_strconcat("usr/", *name, NULL);
        g_autofree char *target = g_strconcat(HOST_PROGRAMS "/", below, NULL);
        made = symlinkat(target, top, below) == 0 && symlinkat(below, top, *name) == 0;
    }
    if (!made)
        return error_errno(error, "cannot make a link in %s", root);
    return true;
}

static char *apt_sources(GPtrArray *bases) {
    GString *text = g_string_new(NULL);
    for (unsigned i = 0; i < bases->len; i++) {
        g_auto(GStrv) hosts = dict_strings(bases->pdata[i], "apt");
        for (char **host = hosts; *host; host++)
            g_string_append_printf(text, "deb http://%s/ ./\n", *host);
    }
    return g_string_free(text, false);
}

static GVariant *root_import(const char *name, GPtrArray *bases, GError **error) {
    g_autofree char *root = scratch_subfolder(error);
    g_autofree char *sources = apt_sources(bases);
    if (!root || !links_make(root, error) || !file_put(root, "etc/passwd", "root:x:0:0::/root:/bin/sh\n", error) ||
        !file_put(root, "etc/group", "root:x:0:\n", error) || !file_put(root, "etc/apt/sources.list", sources, error))
        return NULL;
    /* It sees only the images that we hand it. */
    if (!file_put(root, "etc/containers/policy.json", "{\"default\": [{\"type\": \"insecureAcceptAnything\"}]}", error))
        return NULL;
    g_autofree char *archive = g_strconcat(root, ".tar", NULL);
    if (!scratch_run(STRV("/usr/bin/tar", "--owner=0", "--group=0", "--mode=a+rX", "-cf", archive, "-C", root, ".",
                          "-C", LIBEXEC_FOLDER, "sandbox-build", "sandbox-crun"),
                     -1, error))
        return NULL;
    return manager_call("ImportImage", value_text(name), dict_new("source", value_bytes(archive), NULL), NULL, error);
}

/* Returns it as a value of --volume. */
static char *cache_provide(const char *workspace, GError **error) {
    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, workspace, -1);
    g_autofree char *base = g_strcanon(g_path_get_basename(workspace), G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS, '-');
    g_autofree char *name = g_strdup_printf("build-%.32s-%.12s", base, hash);
    return volume_ensure(name, error) ? g_strconcat(name, ":/cache:owners", NULL) : NULL;
}

static bool programs_share(GVariant *sandbox, GError **error) {
    for (const char *const *name = PROGRAM_FOLDERS; *name; name++) {
        g_autofree char *path = g_strconcat("/usr/", *name, NULL);
        if (!g_file_test(path, G_FILE_TEST_IS_DIR))
            continue;
        g_autoptr(GVariant) reply = sandbox_call(sandbox, "Mount", value_bytes(path),
                                                 dict_new("automatic", value_flag(true), NULL), NULL, error);
        if (!reply)
            return false;
    }
    return true;
}

bool builder_start(Builder *builder, const char *workspace, GVariant *rules, GPtrArray *bases, GError **error) {
    g_autofree char *name = g_strdup_printf("build-%08x", g_random_int());
    builder->folder = scratch_subfolder(error);
    g_autofree char *cache = builder->folder ? cache_provide(workspace, error) : NULL;
    g_autoptr(GVariant) root = cache ? root_import(name, bases, error) : NULL;
    if (!root)
        return false;
    GVariant *options =
        dict_with(rules, "name", value_text(name), "image", value_text(name),                          //
                  "workspace", value_bytes(workspace), "review", value_flag(true),                     //
                  "ephemeral", value_flag(true), "nested", value_flag(true), "bare", value_flag(true), //
                  "volume", value_bytes_list(STRV(cache)),                                             //
                  "read-only", value_bytes_list(STRV(builder->folder)),                                //
                  "directory", value_directory(), "caller-env", value_environment(), NULL);
    builder->sandbox = job_create(options, &builder->lease, error);
    g_autoptr(GVariant) removed = manager_call("RemoveImage", value_text(name), NULL, NULL, NULL);
    if (!builder->sandbox)
        return error_prefix(error, "cannot make a sandbox to build in: ");
    print_notices(builder->sandbox);
    const char *isolation = dict_string(builder->sandbox, "isolation");
    if (!str_equal(isolation, "namespaces"))
        return error_set(
            error, ERROR_UNSUPPORTED,
            "images are built in a sandbox on namespaces, but this folder's settings or the policy ask for "
            "%s: use `docker build` in a sandbox with --isolation vm --containers",
            isolation);
    return programs_share(builder->sandbox, error);
}

void builder_clear(Builder *builder) {
    g_autoptr(GVariant) sandbox = builder->sandbox;
    g_autoptr(GVariant) how = g_variant_ref_sink(dict_new("force", value_flag(true), "purge", value_flag(true), NULL));
    g_autoptr(GVariant) removed = sandbox ? sandbox_call(sandbox, "Remove", NULL, how, NULL, NULL) : NULL;
    fds_clear(&builder->lease);
    g_free(builder->folder);
}

/* `sandboxctl exec` keeps the output from driving the terminal, and names the hosts that were blocked. */
static GPtrArray *step_command(const Builder *builder, const char *const *step) {
    GPtrArray *argv = list_from(STRV("/proc/self/exe", "exec", dict_string(builder->sandbox, "name"), "--root", "--cwd",
                                     "/", "--", "/usr/bin/unshare", "--mount", "/sandbox-build"));
    g_ptr_array_extend_and_steal(argv, list_from(step));
    return argv;
}

static bool step_fail(GError **error) {
    g_clear_error(error);
    return error_set(error, ERROR_FAILED, "the build failed, as shown above");
}

bool builder_run(const Builder *builder, const char *const *step, int output, GError **error) {
    g_autoptr(GPtrArray) argv = step_command(builder, step);
    if (!scratch_run(list_strv(argv), output, error))
        return step_fail(error);
    return true;
}

char *builder_ask(const Builder *builder, const char *const *step, GError **error) {
    g_autoptr(GPtrArray) argv = step_command(builder, step);
    GString *result = scratch_capture(list_strv(argv), IMAGE_JSON_LIMIT, error);
    if (!result) {
        step_fail(error);
        return NULL;
    }
    return g_strchomp(g_string_free(result, false));
}

char *builder_put(const Builder *builder, const char *name, const char *text, GError **error) {
    return file_put(builder->folder, name, text, error) ? g_build_filename(builder->folder, name, NULL) : NULL;
}
