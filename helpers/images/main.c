/* sandbox-image: unpacks one untrusted image into a new layer, or packs a layer again, for the daemon. */
#include "common/protocol/progress.h"
#include "common/system/account.h"
#include "common/system/dispatch.h"
#include "common/system/userns.h"
#include "helpers/images/apt.h"
#include "helpers/images/confine.h"
#include "helpers/images/manifest.h"
#include "helpers/images/pack.h"
#include "helpers/images/unpack.h"

#include <fts.h>
#include <sys/stat.h>

static int target_make(const char *path, guint32 block, GError **error) {
    g_autofree char *parent = g_path_get_dirname(path);
    bool made = g_mkdir_with_parents(parent, 0700) == 0 && mkdir(path, 0700) == 0 && chown(path, block, block) == 0 &&
                chmod(path, 0755) == 0;
    int folder = made ? open(path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (folder < 0)
        error_format_errno(error, "cannot make %s", path);
    return folder;
}

/* Leaves the descriptor of the image's user namespace. */
static bool namespace_prepare(JobContext *job, GError **error) {
    GVariant *block = value_number(dict_number(job->request, "block"));
    g_autoptr(GVariant) user = g_variant_ref_sink(dict_with(job->owner, "block", block, NULL));
    int namespace = userns_for_image(user, error);
    if (namespace < 0)
        return false;
    job->prepared = g_memdup2(&namespace, sizeof namespace);
    return true;
}

/* These two also leave the layer as the folder. */
static bool root_make_layer(JobContext *job, GError **error) {
    if (!namespace_prepare(job, error))
        return false;
    job->folder = target_make(dict_string(job->request, "target"), (guint32)dict_number(job->request, "block"), error);
    return job->folder >= 0;
}

static bool root_open_layer(JobContext *job, GError **error) {
    if (!namespace_prepare(job, error))
        return false;
    job->folder = open(dict_string(job->request, "source"), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (job->folder < 0)
        return error_errno(error, "cannot open the image's files");
    return true;
}

static bool layer_apply(const Layer *layer, Tally *tally, GError **error) {
    g_autoptr(Stream) stream = stream_new(layer->blob);
    g_autoptr(GError) failure = NULL;
    g_autofree char *plain = unpack_tar(stream, false, tally, &failure) ? stream_plain_digest(stream, &failure) : NULL;
    if (error_is(failure, ERROR_LIMIT))
        return error_move(error, &failure);
    /* A wrong digest explains whatever else went wrong. */
    g_autofree char *stored = stream_stored_digest(stream);
    bool altered = layer->stored_digest && !str_equal(stored, layer->stored_digest);
    if (altered || (plain && !str_equal(plain, layer->plain_digest)))
        return error_set(error, ERROR_INVALID, "it does not match its digest %s: fetch the image again",
                         altered ? layer->stored_digest : layer->plain_digest);
    if (!plain)
        return error_move(error, &failure);
    return true;
}

static bool layers_apply(Manifest *manifest, GHashTable *blobs, GVariant *request, GError **error) {
    g_auto(Tally) tally = {.room = dict_number(request, "room")};
    guint64 total = 0;
    if (!manifest_read(manifest, blobs, dict_string(request, "name"), error))
        return false;
    for (unsigned i = 0; i < manifest->layers->len; i++)
        total += ((const Layer *)manifest->layers->pdata[i])->blob->size;
    progress_begin("unpacking", total);
    for (unsigned i = 0; i < manifest->layers->len; i++)
        if (!layer_apply(manifest->layers->pdata[i], &tally, error))
            return error_prefix(error, "layer %u: ", i + 1);
    return true;
}

/* Only its contents tell a root from an image's archive, so either is unpacked first. */
static bool file_apply(Manifest *manifest, const Blob *file, GVariant *request, GError **error) {
    g_autoptr(Stream) stream = stream_new(file);
    g_auto(Tally) tally = {.room = dict_number(request, "room")};
    progress_begin("reading", file->size);
    g_autofree char *plain = unpack_tar(stream, true, &tally, error) ? stream_plain_digest(stream, error) : NULL;
    if (!plain)
        return false;
    if (!folder_is_image("/") || access("/etc", F_OK) == 0 || access("/bin", F_OK) == 0) {
        g_ptr_array_add(manifest->digests, stream_stored_digest(stream));
        return true;
    }
    g_autoptr(GHashTable) blobs = source_open("/", error);
    if (!blobs)
        return false;
    if (!unpack_clear(error))
        return false;
    return layers_apply(manifest, blobs, request, error);
}

static bool program_exists(const char *path) {
    struct stat st;
    return stat(path, &st) == 0 && S_ISREG(st.st_mode) && (st.st_mode & S_IXOTH);
}

static GVariant *root_describe(const Manifest *manifest) {
    g_autoptr(GPtrArray) apt = apt_rules();
    const char *shell = program_exists("/bin/bash") ? "/bin/bash" : program_exists("/bin/sh") ? "/bin/sh" : NULL;
    guint64 size = 0;
    guint64 files = 0;
    FTS *walk = fts_open((char *[]){"/", NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    for (const FTSENT *node; walk && (node = fts_read(walk));) {
        if (node->fts_level == 0 || node->fts_info == FTS_DP || node->fts_info == FTS_NS)
            continue;
        size += node->fts_info == FTS_F ? (guint64)node->fts_statp->st_size / MAX(node->fts_statp->st_nlink, 1) : 0;
        files++;
    }
    if (walk)
        fts_close(walk);
    return dict_new("digests", value_texts(list_strv(manifest->digests)), "env",
                    value_bytes_list(list_strv(manifest->env)), "shell", value_text(shell), "apt",
                    value_texts(list_strv(apt)), "size", value_number(size), "files", value_number(files), "user",
                    value_text(manifest->user), "workdir", value_text(manifest->workdir), "devcontainer",
                    value_text(manifest->devcontainer), NULL);
}

/* Opens the source with the owner's rights, and spends the reserve on confining the process, all before reading it. */
static GVariant *job_import(JobContext *job, GError **error) {
    g_autofree int *prepared = job->prepared;
    auto_fd int namespace = *prepared;
    g_autoptr(GHashTable) blobs = source_open(dict_string(job->request, "source"), error);
    if (!blobs)
        return NULL;
    umask(0);
    if (!confine_to(job->folder, namespace, error))
        return NULL;
    fd_close(&job->folder);
    fd_close(&namespace);
    g_autoptr(Manifest) manifest = manifest_new();
    progress_connect(DAEMON_FD);
    const Blob *file = g_hash_table_lookup(blobs, SOURCE_WHOLE);
    if (file ? file_apply(manifest, file, job->request, error) : layers_apply(manifest, blobs, job->request, error))
        return root_describe(manifest);
    g_prefix_error(error, "cannot import the image: ");
    return NULL;
}

/* Makes the file with the owner's rights, and then confines the process in the same way. */
static GVariant *job_export(JobContext *job, GError **error) {
    g_autofree int *prepared = job->prepared;
    auto_fd int namespace = *prepared;
    auto_fd int target = open(dict_string(job->request, "target"), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (target < 0) {
        error_format_errno(error, "cannot make the file for the image");
        return NULL;
    }
    if (!confine_to(job->folder, namespace, error))
        return NULL;
    fd_close(&job->folder);
    fd_close(&namespace);
    return pack_root(target, error) ? dict_new(NULL) : NULL;
}

static const JobSpec jobs[] = {
    {"export", RUN_AS_OWNER_WITH_RESERVE, account_lookup, root_open_layer, job_export},
    {"import", RUN_AS_OWNER_WITH_RESERVE, account_lookup, root_make_layer, job_import},
    {NULL},
};

int main(void) {
    dispatch_serve(&(JobProgram){"sandbox-image", jobs, .ends_with_daemon = true});
}
