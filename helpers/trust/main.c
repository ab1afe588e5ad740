/* sandbox-trust: gives a running sandbox its live folder and its certificate authority. Each list of trusted
 * certificates inside is covered with a copy that has the authority too, so no program needs a setting. */
#include "common/certificate/certificate.h"
#include "common/protocol/layout.h"
#include "common/system/account.h"
#include "common/system/dispatch.h"
#include "common/system/inside.h"
#include "common/system/mount.h"
#include "common/system/privilege.h"
#include "common/system/public.h"
#include "helpers/trust/keystore.h"

#include <linux/openat2.h>
#include <openssl/pem.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#define LIST_LIMIT ((size_t)4 << 20)
#define COVERS_LIMIT 32
#define MOUNT_FLAGS (MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC)

typedef struct {
    const char *folder; /* the sandbox's, below RUN_FOLDER */
    GVariant *user;
    int root;
    const char *certificate;
    GString *bundle;
    GPtrArray *seen;
    int targets[COVERS_LIMIT];
    int mounts[COVERS_LIMIT];
    unsigned count;
    size_t size; /* of the copies, which lie in the host's /run */
} Trust;

/* The key, and then the certificate. */
static GString *authority_get(const char *folder, const char *name, GError **error) {
    g_autofree char *path = g_build_filename(folder, "authority", NULL);
    GString *stored = file_read(AT_FDCWD, path, LIST_LIMIT);
    if (stored)
        return stored;
    g_autoptr(EVP_PKEY) key = key_generate();
    g_autoptr(X509) certificate = key ? certificate_make_authority(key, name) : NULL;
    g_autoptr(BIO) text = BIO_new(BIO_s_mem());
    char *data = NULL;
    if (!certificate || !PEM_write_bio_PrivateKey(text, key, NULL, NULL, 0, NULL, NULL) ||
        !PEM_write_bio_X509(text, certificate)) {
        error_format(error, ERROR_FAILED, "OpenSSL cannot make a certificate authority");
        return NULL;
    }
    long size = BIO_get_mem_data(text, &data);
    return file_replace(folder, "authority", data, (size_t)size, error) ? g_string_new_len(data, size) : NULL;
}

/* As the owner, and as the sandbox sees it. What the sandbox could write is its own business. */
static GString *list_read(const Trust *trust, const char *path, int *target) {
    struct statvfs mount;
    struct stat st;
    if (!privilege_borrow(trust->user))
        return NULL;
    *target = file_open(trust->root, path, O_PATH, RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);
    g_autofree char *opened = g_strdup_printf("/proc/self/fd/%d", *target);
    bool fixed = *target >= 0 && fstat(*target, &st) == 0 && S_ISREG(st.st_mode) && fstatvfs(*target, &mount) == 0 &&
                 (mount.f_flag & ST_RDONLY) && !mount_is_kernel(*target);
    GString *text = fixed ? file_read(AT_FDCWD, opened, LIST_LIMIT) : NULL;
    privilege_return();
    return text;
}

static bool live_write(const Trust *trust, const char *name, const void *data, size_t size, int *mount,
                       GError **error) {
    g_autofree char *path = g_build_filename(trust->folder, "live", name, NULL);
    if (!file_publish(path, data, size, error))
        return false;
    auto_fd int file = mount ? open(path, O_PATH | O_CLOEXEC) : -1;
    if (!mount || (*mount = mount_clone(file, MOUNT_FLAGS)) >= 0)
        return true;
    return error_errno(error, "cannot mount %s", path);
}

static bool list_cover(Trust *trust, const char *path, bool java, GError **error) {
    auto_fd int target = -1;
    auto_fd int mount = -1;
    g_autoptr(GString) text = list_read(trust, path, &target);
    struct stat st;
    if (!text || fstat(target, &st) < 0 || trust->count == COVERS_LIMIT || trust->size + text->len > LIST_LIMIT)
        return true;
    g_autofree char *place =
        g_strdup_printf("list-%" G_GUINT64_FORMAT "-%lu", mount_id(target), (unsigned long)st.st_ino);
    if (list_has(trust->seen, place))
        return true;
    list_add(trust->seen, place);
    trust->size += text->len;
    /* One list may be mounted under several names. */
    if (!java && !strstr(trust->bundle->str, text->str))
        g_string_append_printf(trust->bundle, "%s\n", text->str);
    /* An earlier daemon has covered it. */
    if (java ? memmem(text->str, text->len, "sandboxd-", strlen("sandboxd-")) != NULL
             : strstr(text->str, trust->certificate) != NULL)
        return true;
    g_autoptr(GByteArray) store = java ? keystore_extend(text, trust->certificate, trust->bundle->str) : NULL;
    trust->size += java && store->len > text->len ? store->len - text->len : 0;
    g_string_append_printf(text, "\n%s", trust->certificate);
    if (!live_write(trust, place, java ? (char *)store->data : text->str, java ? store->len : text->len, &mount, error))
        return false;
    trust->targets[trust->count] = fd_steal(&target);
    trust->mounts[trust->count++] = fd_steal(&mount);
    return true;
}

static bool lists_cover(Trust *trust, GVariant *request, GError **error) {
    g_auto(GStrv) own = dict_strings(request, "lists");
    g_auto(GStrv) programs = dict_strings(request, "search-path");
    g_autoptr(GPtrArray) stores = java_stores_list((const char *const *)programs);
    for (const char *const **paths =
             (const char *const *[]){CERTIFICATE_BUNDLES, STRV(BUNDLE_INSIDE), (const char *const *)own, NULL};
         *paths; paths++)
        for (const char *const *path = *paths; *path; path++)
            if (!list_cover(trust, *path, certificates_are_javas(*path), error))
                return false;
    for (const char *const *path = list_strv(stores); *path; path++)
        if (!list_cover(trust, *path, true, error))
            return false;
    g_autoptr(GString) none = g_string_new(NULL);
    bool has_images = dict_has(trust->user, "block") || dict_flag(request, "containers");
    g_autoptr(GByteArray) store = has_images ? keystore_extend(none, trust->certificate, trust->bundle->str) : NULL;
    if (store && !live_write(trust, "cacerts", store->data, store->len, NULL, error))
        return false;
    g_string_append(trust->bundle, trust->certificate);
    if (!live_write(trust, "ca.pem", trust->certificate, strlen(trust->certificate), NULL, error))
        return false;
    return live_write(trust, "bundle.pem", trust->bundle->str, trust->bundle->len, NULL, error);
}

/* As the owner, and on the host: inside, the sandbox decides where a path in its home leads. */
static GString *anchor_read(const Trust *trust, const char *path) {
    if (!privilege_borrow(trust->user))
        return NULL;
    auto_fd int file = file_open(AT_FDCWD, path, O_PATH, RESOLVE_NO_SYMLINKS);
    g_autofree char *opened = g_strdup_printf("/proc/self/fd/%d", file);
    GString *text = file >= 0 && !mount_is_kernel(file) ? file_read(AT_FDCWD, opened, LIST_LIMIT) : NULL;
    privilege_return();
    return text;
}

/* For the gateway. */
static bool anchors_store(const Trust *trust, GVariant *request, GError **error) {
    g_auto(GStrv) paths = dict_strings(request, "anchors");
    g_autoptr(GString) all = g_string_new(NULL);
    g_autofree char *stored = g_build_filename(trust->folder, "anchors", NULL);
    if (access(stored, F_OK) == 0)
        return true;
    for (char **path = paths; *path && all->len < LIST_LIMIT; path++) {
        g_autoptr(GString) text = anchor_read(trust, *path);
        g_string_append_printf(all, "%s\n", text ? text->str : "");
    }
    return file_replace(trust->folder, "anchors", all->str, all->len, error);
}

static bool mounts_attach(const Trust *trust, Wire *request, GError **error) {
    g_autofree char *live = g_build_filename(trust->folder, "live", NULL);
    auto_fd int source = open(live, O_PATH | O_CLOEXEC);
    auto_fd int mount = mount_clone(source, MOUNT_FLAGS);
    auto_fd int root = root_enter(request, error);
    if (root < 0)
        return false;
    root_prepare(root, LIVE_INSIDE, true);
    auto_fd int target = file_open(root, LIVE_INSIDE, O_PATH, RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
    auto_fd int parent = openat(target, "..", O_PATH | O_CLOEXEC);
    if (target < 0 || (mount_id(target) == mount_id(parent) && !mount_move(mount, target)))
        return error_errno(error, "cannot mount " LIVE_INSIDE);
    for (unsigned i = 0; i < trust->count; i++)
        if (!mount_move(trust->mounts[i], trust->targets[i]))
            return error_errno(error, "cannot cover a list of certificates");
    return true;
}

static GVariant *job_furnish(JobContext *job, GError **error) {
    g_autoptr(GString) bundle = g_string_new(NULL);
    g_autoptr(GString) authority = NULL;
    g_autoptr(GPtrArray) seen = list_new();
    auto_fd int root = wire_take_fd(job->message, "root");
    Trust trust = {dict_string(job->request, "folder"), job->owner, root, NULL, bundle, seen};
    if (dict_has(job->request, "authority")) {
        authority = authority_get(trust.folder, dict_string(job->request, "authority"), error);
        if (!authority)
            return NULL;
        trust.certificate = strstr(authority->str, "-----BEGIN CERTIFICATE");
        if (!anchors_store(&trust, job->request, error))
            return NULL;
        if (!lists_cover(&trust, job->request, error))
            return NULL;
    }
    return mounts_attach(&trust, job->message, error) ? dict_new(NULL) : NULL;
}

static GVariant *job_authority(JobContext *job, GError **error) {
    g_autoptr(GString) authority =
        authority_get(dict_string(job->request, "folder"), dict_string(job->request, "authority"), error);
    return authority ? dict_new(NULL) : NULL;
}

static const JobSpec jobs[] = {
    {"authority", RUN_AS_ROOT, .run = job_authority},
    /* It goes back and forth between root's files and the owner's, whose rights it borrows to read each. */
    {"furnish", RUN_AS_ROOT, account_given, .run = job_furnish},
    {NULL},
};

int main(void) {
    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
    umask(022);
    dispatch_serve(&(JobProgram){"sandbox-trust", jobs});
}
