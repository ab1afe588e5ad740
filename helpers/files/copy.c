/* The two halves of a copy. Each runs with the rights of whoever owns its side. */
#include "common/base/text.h"
#include "helpers/files/files.h"
#include "helpers/files/tree.h"

#include <pthread.h>
#include <signal.h>

static bool path_pack(const char *path, const char *name, int output, GError **error) {
    auto_fd int top = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat st;
    if (top < 0 || fstat(top, &st) < 0)
        return path_fail("read", path, error);
    if (S_ISSOCK(st.st_mode) || S_ISCHR(st.st_mode) || S_ISBLK(st.st_mode))
        return error_set(error, ERROR_INVALID, "a device or a socket cannot be copied");
    g_autoptr(Walk) walk = walk_new(top, name, false);
    g_autoptr(Stream) stream = stream_new_writer(output, false, error);
    if (!stream)
        return false;
    return tree_pack(walk, stream, error);
}

bool job_pack(const char *path, const char *name, GError **error) {
    return path_pack(path, name, STDOUT_FILENO, error);
}

bool job_unpack(const char *path, const char *name, GError **error) {
    /* An interrupted client cuts the stream, and that way the unfinished file is removed. */
    (void)signal(SIGINT, SIG_IGN);
    (void)signal(SIGHUP, SIG_IGN);
    (void)signal(SIGTERM, SIG_IGN);
    struct stat st;
    bool into = stat(path, &st) == 0 && S_ISDIR(st.st_mode);
    /* An earlier copy may have brought this link from a sandbox. */
    if (into && lstat(path, &st) == 0 && S_ISLNK(st.st_mode)) {
        g_autofree char *shown = text_quote(path);
        return error_set(error, ERROR_INVALID, "%s is a link to a folder; end it with / to copy there", shown);
    }
    g_autofree char *trimmed = g_strdup(path);
    for (size_t length = strlen(trimmed); length > 1 && trimmed[length - 1] == '/';)
        trimmed[--length] = '\0';
    g_autofree char *folder = into ? g_strdup(path) : g_path_get_dirname(trimmed);
    g_autofree char *base = into ? g_strdup(name) : g_path_get_basename(trimmed);
    auto_fd int parent = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (parent < 0)
        return path_fail("open the folder", folder, error);
    Destination destination = {.parent = parent,
                               .name = base,
                               .expected = name,
                               .folder_only = str_equal(name, ".") || (!into && g_str_has_suffix(path, "/"))};
    g_autoptr(Stream) stream = stream_new_reader(STDIN_FILENO, false, error);
    if (!stream)
        return false;
    return tree_unpack(stream, &destination, error);
}

/* The half of tree_copy() that has a thread of its own. */
typedef struct {
    const char *path;
    const char *name;
    int output; /* which it closes */
    GError *error;
} Packer;

static void *packer_main(void *data) {
    Packer *packer = data;
    path_pack(packer->path, packer->name, packer->output, &packer->error);
    fd_close(&packer->output);
    return NULL;
}

static bool pipe_unpack(int input, const Destination *destination, GError **error) {
    g_autoptr(Stream) stream = stream_new_reader(input, false, error);
    if (!stream || !tree_unpack(stream, destination, error))
        return false;
    /* The packer may still be writing the archive's padding. */
    char padding[4096];
    while (read(input, padding, sizeof padding) > 0)
        continue;
    return true;
}

bool tree_copy(const char *path, const char *folder, const char *name, GError **error) {
    auto_fd int parent = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (parent < 0)
        return path_fail("open the folder", folder, error);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return path_fail("copy", path, error);
    auto_fd int input = ends[0];
    Packer packer = {.path = path, .name = name, .output = ends[1]};
    pthread_t thread;
    (void)signal(SIGPIPE, SIG_IGN);
    errno = pthread_create(&thread, NULL, packer_main, &packer);
    if (errno != 0) {
        fd_close(&packer.output);
        return path_fail("copy", path, error);
    }

    g_autoptr(GError) unpack_error = NULL;
    bool unpacked = pipe_unpack(input, &(Destination){.parent = parent, .name = name, .expected = name}, &unpack_error);
    fd_close(&input);
    pthread_join(thread, NULL);
    g_autoptr(GError) pack_error = packer.error;
    /* When one half fails, so does the other. An errno marks the cause. */
    if (pack_error && !failure_has_errno(unpack_error))
        return error_move(error, &pack_error);
    if (!unpacked)
        return error_move(error, &unpack_error);
    return true;
}
