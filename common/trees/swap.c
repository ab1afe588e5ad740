#include "common/trees/swap.h"

#include "common/trees/folder.h"
#include "common/trees/writers.h"

#define KEEP_TRIES 100
/* Leaves room for what is put before or after it. */
#define NAME_PART_LIMIT 200

/* A draft that is being written. It is never the user's file. */
#define ROLE_PART "part"
/* A whole draft, or what came out in exchange for it. */
#define ROLE_SWAP "swap"
/* What came out, on a file system that cannot exchange. */
#define ROLE_OUT "out"

static char *role_name(const Swap *swap, const char *role) {
    const char *name = path_name(swap->path);
    g_autofree char *hash =
        strlen(name) > NAME_PART_LIMIT ? g_compute_checksum_for_string(G_CHECKSUM_SHA256, name, -1) : NULL;
    return g_strconcat(SWAP_PREFIX, role, "-", hash ? hash : name, NULL);
}

static bool name_is_taken(int folder, const char *name) {
    struct stat st;
    return fstatat(folder, name, &st, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool fail_with(int failure) {
    errno = failure;
    return false;
}

/* NFS and many FUSE file systems know no flag of renameat2(). */
static bool flag_is_unknown(void) {
    return errno == EINVAL || errno == EOPNOTSUPP || errno == ENOSYS;
}

bool rename_unless_taken(int from_folder, const char *from, int to_folder, const char *to) {
    if (renameat2(from_folder, from, to_folder, to, RENAME_NOREPLACE) == 0)
        return true;
    if (!flag_is_unknown())
        return false;
    if (linkat(from_folder, from, to_folder, to, 0) == 0)
        return unlinkat(from_folder, from, 0) == 0;
    /* Without hard links either, a look is all that is left. */
    if (name_is_taken(to_folder, to))
        return fail_with(EEXIST);
    return renameat(from_folder, from, to_folder, to) == 0;
}

bool swap_keep(const Swap *swap, const char *name) {
    const char *own = path_name(swap->path);
    int length = (int)(own - swap->path) + (int)MIN(strlen(own), NAME_PART_LIMIT);
    for (unsigned n = 1; n <= KEEP_TRIES; n++) {
        g_autofree char *path = n == 1 ? g_strdup_printf("%.*s.kept", length, swap->path)
                                       : g_strdup_printf("%.*s.kept-%u", length, swap->path, n);
        if (rename_unless_taken(swap->folder, name, swap->folder, path_name(path))) {
            list_add(swap->kept, path);
            return true;
        }
        if (errno != EEXIST)
            return false;
    }
    return false;
}

/* Deletes a file that is out of the way, unless it holds, or may come to hold, something of the user's. */
static bool known_delete(const Swap *swap, const char *name) {
    g_auto(WriterWatch) watch;
    if (!writers_watch(&watch, swap->folder, name, swap->sandboxes_frozen))
        return fail_with(ETXTBSY);
    if (!swap->is_known(swap->folder, name, swap->data))
        return fail_with(ESTALE);
    if (writers_have_come(&watch))
        return fail_with(ETXTBSY);
    return unlinkat(swap->folder, name, 0) == 0;
}

/* Frees one of our names. */
static bool leftover_clear(const Swap *swap, const char *name) {
    if (!name_is_taken(swap->folder, name) || known_delete(swap, name))
        return true;
    return swap_keep(swap, name);
}

static bool leftover_return(const Swap *swap, const char *name) {
    if (rename_unless_taken(swap->folder, name, swap->folder, path_name(swap->path)))
        return true;
    return errno == EEXIST && leftover_clear(swap, name);
}

/* In three renames, between which the file is missing for a moment. */
static bool exchange_slowly(const Swap *swap, const char *name) {
    g_autofree char *out = role_name(swap, ROLE_OUT);
    if (!leftover_clear(swap, out) || renameat(swap->folder, path_name(swap->path), swap->folder, out) < 0)
        return false;
    if (rename_unless_taken(swap->folder, name, swap->folder, path_name(swap->path)))
        return renameat(swap->folder, out, swap->folder, name) == 0;
    int failure = errno == EEXIST ? ESTALE : errno;
    leftover_return(swap, out);
    return fail_with(failure);
}

static bool exchange(const Swap *swap, const char *name) {
    if (renameat2(swap->folder, name, swap->folder, path_name(swap->path), RENAME_EXCHANGE) == 0)
        return true;
    return flag_is_unknown() && exchange_slowly(swap, name);
}

/* The user's file has come out. It gets its place back, unless they have saved there again. */
static bool exchange_undo(const Swap *swap, const char *name) {
    const char *own = path_name(swap->path);
    if (!name_is_taken(swap->folder, own))
        return leftover_return(swap, name);
    if (swap->is_known(swap->folder, own, swap->data))
        exchange(swap, name);
    return leftover_clear(swap, name);
}

static bool draft_write_named(const Swap *swap, const char *name, bool (*fill)(int file, const void *data)) {
    g_autofree char *part = role_name(swap, ROLE_PART);
    unlinkat(swap->folder, part, 0);
    auto_fd int file = openat(swap->folder, part, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file >= 0 && fill(file, swap->data) && renameat(swap->folder, part, swap->folder, name) == 0)
        return true;
    int failure = errno;
    unlinkat(swap->folder, part, 0);
    return fail_with(failure);
}

static bool draft_name(const Swap *swap, int file, const char *name) {
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", file);
    return linkat(AT_FDCWD, path, swap->folder, name, AT_SYMLINK_FOLLOW) == 0;
}

bool swap_draft_file(const Swap *swap, bool (*fill)(int file, const void *data)) {
    g_autofree char *name = role_name(swap, ROLE_SWAP);
    if (!leftover_clear(swap, name))
        return false;
    auto_fd int file = openat(swap->folder, ".", O_WRONLY | O_TMPFILE | O_CLOEXEC, 0600);
    if (file < 0)
        return draft_write_named(swap, name, fill);
    return fill(file, swap->data) && draft_name(swap, file, name);
}

bool swap_draft_unnamed(const Swap *swap, int file) {
    g_autofree char *name = role_name(swap, ROLE_SWAP);
    return leftover_clear(swap, name) && draft_name(swap, file, name);
}

bool swap_draft_link(const Swap *swap, const char *target) {
    g_autofree char *name = role_name(swap, ROLE_SWAP);
    return leftover_clear(swap, name) && symlinkat(target, swap->folder, name) == 0;
}

bool swap_draft_fifo(const Swap *swap, mode_t mode) {
    g_autofree char *name = role_name(swap, ROLE_SWAP);
    return leftover_clear(swap, name) && mkfifoat(swap->folder, name, mode) == 0;
}

/* For a draft that has not gone in. Always false. */
static bool draft_drop(const Swap *swap, const char *name) {
    int failure = errno == EEXIST || errno == ENOENT ? ESTALE : errno;
    leftover_clear(swap, name);
    return fail_with(failure);
}

bool swap_create(const Swap *swap) {
    g_autofree char *name = role_name(swap, ROLE_SWAP);
    if (!rename_unless_taken(swap->folder, name, swap->folder, path_name(swap->path)))
        return draft_drop(swap, name);
    return true;
}

bool swap_replace(const Swap *swap) {
    g_autofree char *name = role_name(swap, ROLE_SWAP);
    if (!exchange(swap, name))
        return draft_drop(swap, name);
    if (known_delete(swap, name))
        return true;
    int failure = errno;
    if (!exchange_undo(swap, name))
        return false;
    return fail_with(failure);
}

bool swap_remove(const Swap *swap) {
    g_autofree char *name = role_name(swap, ROLE_SWAP);
    if (!leftover_clear(swap, name))
        return false;
    if (renameat(swap->folder, path_name(swap->path), swap->folder, name) < 0)
        return errno == ENOENT;
    if (known_delete(swap, name))
        return true;
    int failure = errno;
    if (!leftover_return(swap, name))
        return false;
    return fail_with(failure);
}

bool swap_recover(const Swap *swap) {
    g_autofree char *part = role_name(swap, ROLE_PART);
    unlinkat(swap->folder, part, 0);
    for (const char *const *role = STRV(ROLE_OUT, ROLE_SWAP); *role; role++) {
        g_autofree char *name = role_name(swap, *role);
        if (!name_is_taken(swap->folder, name))
            continue;
        if (name_is_taken(swap->folder, path_name(swap->path)) && known_delete(swap, name))
            continue;
        if (!exchange_undo(swap, name))
            return false;
    }
    return true;
}
