#include "service/secrets/values.h"

#include "common/rules/known-secrets.h"
#include "service/model/project.h"
#include "service/model/workers.h"

#include <sys/mman.h>

#define KEPT_SECONDS 300
/* A sandbox decides when a command runs, and each run may disturb its owner. */
#define REST (5 * SECONDS)
#define PATIENCE (70 * SECONDS)

/* One revision of one secret. */
typedef struct {
    char *key;
    int file;
    const KeyShape *shape;
    GError *failure;
    gint64 read_at; /* wall clock, since tokens also expire during a suspend */
    unsigned users;
    FiberLock reading;
} Cached;

static GHashTable *cache;

static gboolean cached_expire(void *data) {
    Cached *cached = data;
    if (cached->users > 0 || g_get_real_time() - cached->read_at < KEPT_SECONDS * SECONDS)
        return G_SOURCE_CONTINUE;
    g_hash_table_remove(cache, cached->key);
    fd_close(&cached->file);
    g_clear_error(&cached->failure);
    g_free(cached->key);
    g_free(cached);
    return G_SOURCE_REMOVE;
}

static Cached *cached_get(uid_t owner, GVariant *entry) {
    g_autofree char *key =
        g_strdup_printf("%u %s %" G_GUINT64_FORMAT, owner, dict_string(entry, "name"), dict_number(entry, "revision"));
    cache = cache ? cache : g_hash_table_new(g_str_hash, g_str_equal);
    Cached *cached = g_hash_table_lookup(cache, key);
    if (cached)
        return cached;
    cached = g_memdup2(&(Cached){g_steal_pointer(&key), -1}, sizeof(Cached));
    g_hash_table_insert(cache, cached->key, cached);
    g_timeout_add_seconds(KEPT_SECONDS + 1, cached_expire, cached);
    return cached;
}

static bool is_command(GVariant *entry) {
    return str_equal(dict_string(entry, "source"), "command");
}

static int value_read(uid_t owner, GVariant *entry, const KeyShape **shape, GError **error) {
    auto_fd int file = memfd_create("secret", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    g_auto(Fds) fds = {0};
    GVariant *request = dict_with(entry, "uid", value_number(owner), "untrusted", sandboxes_writable_folders(owner),
                                  "out", fds_copy(&fds, file), NULL);
    const char *job = is_command(entry) ? "secret-command" : "secret-value";
    g_autoptr(GVariant) reply =
        workers_run(&(Job){.name = job, .user = owner, .request = request, .fds = &fds, .timeout = PATIENCE}, error);
    *shape = key_shape_find(dict_string(reply, "prefix"));
    /* Several gateways will have it. */
    bool sealed = reply && (fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE) == 0 ||
                            error_errno(error, "cannot seal it"));
    return sealed ? fd_steal(&file) : -1;
}

int value_open(uid_t owner, GVariant *given, bool doubted, gint64 *expires, GError **error) {
    g_autoptr(GVariant) entry = g_variant_ref(given);
    Cached *cached = cached_get(owner, entry);
    bool changes = is_command(entry);
    cached->users++;
    g_autoptr(FiberLock) held = fiber_lock(&cached->reading);
    gint64 age = g_get_real_time() - cached->read_at;
    if (age < 0 || age >= (cached->failure || (doubted && changes) ? REST : KEPT_SECONDS * SECONDS)) {
        fd_close(&cached->file);
        g_clear_error(&cached->failure);
        cached->file = value_read(owner, entry, &cached->shape, &cached->failure);
        cached->read_at = g_get_real_time();
    }
    cached->users--;
    *expires = changes ? cached->read_at + KEPT_SECONDS * SECONDS : G_MAXINT64;
    int copy = fcntl(cached->file, F_DUPFD_CLOEXEC, 3);
    if (copy < 0)
        error_format(error, ERROR_FAILED, "cannot read the secret '%s': %s", dict_string(entry, "name"),
                     cached->failure ? cached->failure->message : strerror(errno));
    return copy;
}

const char *value_prefix(uid_t owner, GVariant *entry) {
    const KeyShape *shape = cached_get(owner, entry)->shape;
    return shape ? shape->prefix : NULL;
}
