#include "service/ops/trust.h"

#include "common/base/ini.h"
#include "common/protocol/layout.h"
#include "service/model/audit.h"
#include "service/model/project.h"
#include "service/ops/planner.h"

#include <sys/stat.h>

#define PROJECTS_PER_USER 1024

static FiberLock writing;

int trust_open(uid_t uid) {
    g_autofree char *folder = project_trusted_folder(uid);
    return open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

GVariant *trust_review(const Request *request, GError **error) {
    const char *workspace =
        dict_string(request->options, dict_has(request->options, "workspace") ? "workspace" : "directory");
    g_autoptr(GVariant) options =
        g_variant_ref_sink(dict_with(request->options, "workspace", value_bytes(workspace), NULL));
    return planner_ask("project", request->caller, options, false, error);
}

typedef struct {
    const char *folder;
    const char *name;
    GVariant *text;
    GError *error;
} Copy;

/* The worker reads them as the user, through a descriptor. The folders above keep everybody else out. */
static bool copy_write(const Copy *copy, GError **error) {
    g_autofree char *path = g_build_filename(copy->folder, copy->name, NULL);
    if (g_mkdir_with_parents(copy->folder, 0700) < 0 || chmod(copy->folder, 0755) < 0)
        return error_errno(error, "cannot make %s", copy->folder);
    g_autoptr(GDir) listing = g_dir_open(copy->folder, 0, NULL);
    unsigned others = 0;
    for (const char *name; listing && (name = g_dir_read_name(listing));)
        others += !str_equal(name, copy->name);
    if (others >= PROJECTS_PER_USER)
        return error_set(error, ERROR_LIMIT, "you trust %d projects, which is the limit: revoke some",
                         PROJECTS_PER_USER);
    if (!file_replace(copy->folder, copy->name, g_variant_get_data(copy->text), g_variant_get_size(copy->text), error))
        return false;
    if (chmod(path, 0644) != 0)
        return error_errno(error, "cannot write %s", path);
    return true;
}

static void copy_run(void *data) {
    Copy *copy = data;
    copy_write(copy, &copy->error);
}

bool trust_record(const Request *request, GError **error) {
    uid_t uid = request->caller->uid;
    bool revoke = dict_flag(request->options, "revoke");
    g_autoptr(GVariant) project =
        revoke || request_authorize(request, ACTION_CREATE, error) ? trust_review(request, error) : NULL;
    const char *workspace = dict_string(project, "workspace");
    const char *hash = dict_string(project, "hash");
    if (!workspace)
        return false;
    if (!revoke && !str_equal(hash, dict_string(request->options, "hash")))
        return error_set(error, ERROR_CONFLICT, PROJECT_FILE " has changed since it was shown: review it again");
    g_autofree char *folder = project_trusted_folder(uid);
    g_autofree char *path = project_trusted_path(uid, workspace);
    g_autofree char *name = g_path_get_basename(path);
    g_autoptr(GVariant) text = g_variant_lookup_value(project, "text", G_VARIANT_TYPE_BYTESTRING);
    g_autoptr(FiberLock) held = fiber_lock(&writing);
    Copy copy = {folder, name, text, NULL};
    if (revoke && unlink(path) < 0)
        return error_set(error, ERROR_NOT_FOUND, "you have not trusted a " PROJECT_FILE " there");
    if (!revoke)
        fiber_offload(copy_run, &copy);
    if (copy.error)
        return error_move(error, &copy.error);
    audit_user(uid, EVENT_TRUST, dict_new("workspace", value_bytes(workspace), "hash", value_text(hash), NULL),
               "%s %s/" PROJECT_FILE, revoke ? "no longer trusts" : "trusted", workspace);
    return true;
}

bool trust_copy(uid_t uid, const char *from, const char *to, const char *hash, GError **error) {
    g_autofree char *folder = project_trusted_folder(uid);
    g_autofree char *path = project_trusted_path(uid, from);
    g_autofree char *new_path = project_trusted_path(uid, to);
    g_autofree char *new_name = g_path_get_basename(new_path);
    g_autoptr(FiberLock) held = fiber_lock(&writing);
    g_autoptr(GString) text = file_read(AT_FDCWD, path, INI_LIMIT);
    g_autofree char *found =
        text ? g_compute_checksum_for_data(G_CHECKSUM_SHA256, (const guchar *)text->str, text->len) : NULL;
    if (!text || !str_equal(found, hash))
        return error_set(error, ERROR_CONFLICT, "what you trust has changed meanwhile");
    g_autoptr(GVariant) bytes =
        g_variant_ref_sink(g_variant_new_fixed_array(G_VARIANT_TYPE_BYTE, text->str, text->len, 1));
    Copy copy = {folder, new_name, bytes, NULL};
    fiber_offload(copy_run, &copy);
    if (copy.error)
        return error_move(error, &copy.error);
    audit_user(uid, EVENT_TRUST, dict_new("workspace", value_bytes(to), "hash", value_text(hash), NULL),
               "trusted %s/" PROJECT_FILE ", as it was in %s", to, from);
    return true;
}
