/* The jobs that make a layer. */
#include "files/progress.h"
#include "trees/copy.h"
#include "trees/folder.h"
#include "trees/jobs.h"
#include "trees/overlay.h"

/* The descriptors of a copy, which are opened as root. */
typedef struct {
    int target;
    int index;
    int earlier;
    int earlier_index;
} Ends;

static void ends_clear(Ends *ends) {
    fd_close(&ends->target);
    fd_close(&ends->index);
    fd_close(&ends->earlier);
    fd_close(&ends->earlier_index);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Ends, ends_clear)

static int index_open(const char *layer, int flags) {
    g_autofree char *path = layer ? g_strconcat(layer, ".index", NULL) : NULL;
    return path ? open(path, flags | O_CLOEXEC, 0600) : -1;
}

static bool ends_open(Ends *ends, const char *target, const char *earlier, bool indexed, GError **error) {
    g_autofree char *parent = g_path_get_dirname(target);
    *ends =
        (Ends){-1, -1, earlier ? open(earlier, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1, index_open(earlier, O_RDONLY)};
    return (g_mkdir_with_parents(parent, 0700) == 0 && mkdir(target, 0700) == 0 &&
            (ends->target = open(target, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) >= 0 &&
            (!indexed || (ends->index = index_open(target, O_WRONLY | O_CREAT | O_EXCL)) >= 0)) ||
           error_errno(error, "cannot make %s", target);
}

static Copy copy_between(int source, const Ends *ends) {
    umask(0);
    return (Copy){source, ends->target, ends->index, ends->earlier, ends->earlier_index};
}

/* Copies a project, with its owner's rights. */
GVariant *job_freeze(Wire *request, GError **error) {
    GVariant *body = request->body;
    g_autoptr(GVariant) user = dict_child(body, "user");
    g_autoptr(GVariant) about = dict_child(body, "project");
    g_auto(Ends) ends;
    if (!ends_open(&ends, dict_string(body, "target"), dict_string(body, "earlier"), true, error) ||
        (fchown(ends.target, (uid_t)dict_number(user, "uid"), (gid_t)dict_number(user, "gid")) < 0 &&
         !error_errno(error, "cannot make a layer")) ||
        !owner_become(request, error))
        return NULL;
    auto_fd int source = real_open(dict_string(about, "workspace"), error);
    g_autoptr(Project) project = project_new(about);
    g_autoptr(GPtrArray) hidden = list_new();
    g_autoptr(GPtrArray) unreadable = list_new();
    Copy copy = copy_between(source, &ends);
    copy.on_top = dict_flag(body, "on-top");
    copy.project = project;
    copy.hidden = hidden;
    copy.unreadable = unreadable;
    if (source < 0 || !copy_run(&copy, error))
        return NULL;
    return dict_new("on-top", value_flag(copy.on_top), "files", value_number(copy.files), "copied",
                    value_number(copy.copied), "hidden", value_bytes_list(list_strv(hidden)), "unreadable",
                    value_bytes_list(list_strv(unreadable)), NULL);
}

static bool raw_copy(int source, const char *target, const char *earlier, bool indexed, GError **error) {
    g_auto(Ends) ends;
    if (!ends_open(&ends, target, earlier, indexed, error))
        return false;
    Copy copy = copy_between(source, &ends);
    return copy_run(&copy, error);
}

static int raw_open(const char *path, GError **error) {
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0)
        error_format_errno(error, "cannot open %s", path);
    return folder;
}

bool layer_duplicate(const char *source, const char *target, GError **error) {
    auto_fd int folder = raw_open(source, error);
    return folder >= 0 && raw_copy(folder, target, NULL, false, error);
}

/* Copies a plain "source" folder, or a view's upper layer, or with "flatten", all that the view shows. */
GVariant *job_capture(Wire *request, GError **error) {
    GVariant *body = request->body;
    g_autoptr(GVariant) view = dict_child(body, "view");
    bool flatten = dict_flag(body, "flatten");
    g_autofree char *path = dict_has(body, "source") ? g_strdup(dict_string(body, "source"))
                                                     : g_build_filename(dict_string(view, "upper"), "data", NULL);
    if (!dict_has(body, "source") && !overlay_prepare(view, error))
        return NULL;
    auto_fd int mount = flatten ? overlay_open(view, false, error) : -1;
    auto_fd int source = !flatten ? raw_open(path, error) : mount >= 0 ? folder_open(mount, ".") : -1;
    if (mount >= 0 && source < 0)
        error_format_errno(error, "cannot read the layers");
    return source >= 0 && raw_copy(source, dict_string(body, "target"), dict_string(body, "earlier"), !flatten, error)
               ? dict_new(NULL)
               : NULL;
}

/* Gives the daemon a read-only mount, to pass on. */
GVariant *job_view(Wire *request, GError **error) {
    g_auto(Fds) fds = {0};
    int mount = overlay_open(request->body, false, error);
    if (mount < 0)
        return NULL;
    return wire_send(DAEMON_FD, "mount", 0, dict_new("mount", fds_give(&fds, &mount), NULL), &fds) ||
                   error_errno(error, "cannot pass a mount on")
               ? dict_new(NULL)
               : NULL;
}
