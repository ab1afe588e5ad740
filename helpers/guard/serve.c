#include "helpers/guard/serve.h"

#include "common/trees/folder.h"
#include "common/trees/private.h"
#include "helpers/guard/roots.h"

#define FUSE_USE_VERSION 35
#include <fuse_lowlevel.h>
#include <sys/statvfs.h>

/* The host changes files at any time, so the kernel looks a file up at each use, which also renews its attributes. A
 * folder is only a step on the way to one. */
#define CACHE_SECONDS 1.0
/* What a sandbox has open takes our descriptors and our memory. */
#define FILES_LIMIT 8192
#define LISTINGS_LIMIT 1024
#define DRAFTS_LIMIT 16

/* A file that is replaced gets a new node, so that whoever has the old one open keeps its pages. */
typedef struct {
    char *path; /* NULL once it has lost its name */
    mode_t type;
    dev_t device;
    ino_t inode;
    guint64 lookups;
    GList *files; /* of MirrorFile */
} Node;

struct Server {
    Mirror *mirror;
    struct fuse_session *session;
    Node root;
    GHashTable *nodes;
    GHashTable *named; /* by path */
    unsigned listings; /* of the top, that are open */
    char *last_name;   /* of the folder, once the sandbox has emptied it */
};

static unsigned open_files;
static unsigned open_listings;
static unsigned open_drafts;

static Server *server_of(fuse_req_t request) {
    return fuse_req_userdata(request);
}

static Mirror *mirror_of(fuse_req_t request) {
    return server_of(request)->mirror;
}

static Node *node_of(fuse_req_t request, fuse_ino_t id) {
    return id == FUSE_ROOT_ID ? &server_of(request)->root : (Node *)(uintptr_t)id;
}

static MirrorFile *file_of(const struct fuse_file_info *info) {
    return (MirrorFile *)(uintptr_t)info->fh;
}

static void file_free(void *data) {
    MirrorFile *file = data;
    open_files--;
    open_drafts -= file->draft_of != NULL;
    mirror_close(file);
    g_free(file);
}

static void node_free(void *data) {
    Node *node = data;
    g_list_free_full(node->files, file_free);
    g_free(node->path);
    g_free(node);
}

static void name_drop(Server *server, const char *path) {
    Node *node = g_hash_table_lookup(server->named, path);
    g_hash_table_remove(server->named, path);
    if (node)
        g_clear_pointer(&node->path, g_free);
}

static bool node_is(const Node *node, const struct stat *st) {
    return node->type == (st->st_mode & S_IFMT) &&
           (S_ISDIR(st->st_mode) || (node->device == st->st_dev && node->inode == st->st_ino));
}

static struct fuse_entry_param entry_make(Server *server, const char *path, const struct stat *st) {
    Node *node = g_hash_table_lookup(server->named, path);
    if (!node || !node_is(node, st)) {
        name_drop(server, path);
        node = g_memdup2(&(Node){g_strdup(path), st->st_mode & S_IFMT, st->st_dev, st->st_ino}, sizeof(Node));
        g_hash_table_add(server->nodes, node);
        g_hash_table_insert(server->named, node->path, node);
    }
    node->lookups++;
    bool folder = S_ISDIR(st->st_mode);
    return (struct fuse_entry_param){.ino = (uintptr_t)node,
                                     .attr = *st,
                                     .attr_timeout = folder ? 0 : CACHE_SECONDS,
                                     .entry_timeout = folder ? CACHE_SECONDS : 0};
}

/* NULL, after a reply, if the folder is gone. */
static char *child_path(fuse_req_t request, fuse_ino_t parent, const char *name) {
    const char *folder = node_of(request, parent)->path;
    if (folder && strlen(folder) < PATH_MAX / 2)
        return path_join(folder, name);
    fuse_reply_err(request, folder ? ENAMETOOLONG : ENOENT);
    return NULL;
}

static void entry_reply(fuse_req_t request, const char *path, int failure) {
    struct stat st;
    failure = failure ? failure : mirror_stat(mirror_of(request), path, &st);
    if (failure) {
        fuse_reply_err(request, failure);
        return;
    }
    struct fuse_entry_param entry = entry_make(server_of(request), path, &st);
    fuse_reply_entry(request, &entry);
}

static void on_init(void *server, struct fuse_conn_info *connection) {
    connection->want &= ~(unsigned)(FUSE_CAP_AUTO_INVAL_DATA | FUSE_CAP_SPLICE_READ | FUSE_CAP_ASYNC_READ);
}

static void on_lookup(fuse_req_t request, fuse_ino_t parent, const char *name) {
    g_autofree char *path = child_path(request, parent, name);
    if (path)
        entry_reply(request, path, 0);
}

static void on_forget(fuse_req_t request, fuse_ino_t id, uint64_t count) {
    Server *server = server_of(request);
    Node *node = node_of(request, id);
    node->lookups -= MIN(count, node->lookups);
    if (id != FUSE_ROOT_ID && node->lookups == 0) {
        if (node->path)
            name_drop(server, node->path);
        g_hash_table_remove(server->nodes, node);
    }
    fuse_reply_none(request);
}

/* ESTALE has the kernel look the path up again. */
static int node_stat(fuse_req_t request, const Node *node, struct stat *st) {
    if (node->files)
        return fstat(((const MirrorFile *)node->files->data)->fd, st) < 0 ? errno : 0;
    int failure = node->path ? mirror_stat(mirror_of(request), node->path, st) : ESTALE;
    return !failure && node->type != (st->st_mode & S_IFMT) ? ESTALE : failure;
}

static void attributes_reply(fuse_req_t request, const Node *node, int failure) {
    struct stat st;
    failure = failure ? failure : node_stat(request, node, &st);
    if (failure)
        fuse_reply_err(request, failure);
    else
        fuse_reply_attr(request, &st, 0);
}

static void on_getattr(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info) {
    attributes_reply(request, node_of(request, id), 0);
}

static int file_truncate(MirrorFile *file, off_t size) {
    file->changed = true;
    errno = EFBIG;
    return (file->draft_of && size > DRAFT_LIMIT) || ftruncate(file->fd, size) < 0 ? errno : 0;
}

static int path_truncate(Mirror *mirror, const char *path, off_t size) {
    MirrorFile file = {-1};
    int failure = path ? mirror_open(mirror, path, O_WRONLY, 0, &file) : ESTALE;
    failure = failure ? failure : file_truncate(&file, size);
    failure = failure ? failure : mirror_flush(mirror, &file);
    mirror_close(&file);
    return failure;
}

static struct timespec time_wanted(struct timespec time, int changes, int set, int now) {
    time.tv_nsec = changes & now ? UTIME_NOW : changes & set ? time.tv_nsec : UTIME_OMIT;
    return time;
}

static int node_change(Mirror *mirror, const Node *node, const struct stat *wanted, int changes) {
    struct timespec times[] = {time_wanted(wanted->st_atim, changes, FUSE_SET_ATTR_ATIME, FUSE_SET_ATTR_ATIME_NOW),
                               time_wanted(wanted->st_mtim, changes, FUSE_SET_ATTR_MTIME, FUSE_SET_ATTR_MTIME_NOW)};
    if ((changes & FUSE_SET_ATTR_UID) && wanted->st_uid != getuid())
        return EPERM;
    int failure =
        node->path && (changes & FUSE_SET_ATTR_MODE) ? mirror_set_mode(mirror, node->path, wanted->st_mode) : 0;
    bool timed = (times[0].tv_nsec != UTIME_OMIT || times[1].tv_nsec != UTIME_OMIT) && !(changes & FUSE_SET_ATTR_SIZE);
    return failure || !node->path || !timed ? failure : mirror_set_times(mirror, node->path, times);
}

static void on_setattr(fuse_req_t request, fuse_ino_t id, struct stat *wanted, int changes,
                       struct fuse_file_info *info) {
    const Node *node = node_of(request, id);
    int failure = node_change(mirror_of(request), node, wanted, changes);
    if (!failure && (changes & FUSE_SET_ATTR_SIZE))
        failure = info ? file_truncate(file_of(info), wanted->st_size)
                       : path_truncate(mirror_of(request), node->path, wanted->st_size);
    attributes_reply(request, node, failure);
}

/* Git asks whether it can run a hook. */
static void on_access(fuse_req_t request, fuse_ino_t id, int mask) {
    struct stat st;
    int failure = node_stat(request, node_of(request, id), &st);
    fuse_reply_err(request, !failure && (mask & X_OK) && !(st.st_mode & 0111) ? EACCES : failure);
}

static void on_readlink(fuse_req_t request, fuse_ino_t id) {
    const char *path = node_of(request, id)->path;
    char target[PATH_MAX];
    int failure = path ? mirror_read_link(mirror_of(request), path, target) : ESTALE;
    if (failure)
        fuse_reply_err(request, failure);
    else
        fuse_reply_readlink(request, target);
}

static void on_mkdir(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode) {
    g_autofree char *path = child_path(request, parent, name);
    if (path)
        entry_reply(request, path, mirror_make_folder(mirror_of(request), path, mode));
}

static void on_symlink(fuse_req_t request, const char *target, fuse_ino_t parent, const char *name) {
    g_autofree char *path = child_path(request, parent, name);
    if (path)
        entry_reply(request, path, mirror_make_link(mirror_of(request), path, target));
}

static void on_link(fuse_req_t request, fuse_ino_t id, fuse_ino_t parent, const char *name) {
    const char *from = node_of(request, id)->path;
    g_autofree char *path = child_path(request, parent, name);
    if (path)
        entry_reply(request, path, from ? mirror_link(mirror_of(request), from, path) : ESTALE);
}

/* The sandbox can't remove a mount point, but the mount goes when we remove the folder from here. Whoever has emptied
 * it may still need its "..", so until they have closed it, it only gives up its name, to a plain empty folder. */
static void folder_finish(Server *server) {
    auto_fd int parent =
        server->last_name && server->listings == 0 ? openat(server->mirror->host, "..", O_PATH | O_CLOEXEC) : -1;
    if (parent < 0)
        return;
    entry_destroy(parent, server->last_name);
    g_clear_pointer(&server->last_name, g_free);
}

static void folder_give_up(Server *server) {
    Mirror *mirror = server->mirror;
    g_autofree char *above = g_path_get_dirname(mirror->path);
    g_autofree char *name = g_strdup_printf(".removed-%08x", g_random_int());
    auto_fd int parent = openat(mirror->host, "..", O_PATH | O_CLOEXEC);
    struct stat st;
    struct stat named;
    if (!path_is_writable(above) || fstat(mirror->host, &st) < 0 ||
        fstatat(parent, path_name(mirror->path), &named, AT_SYMLINK_NOFOLLOW) < 0 || st.st_ino != named.st_ino ||
        renameat2(parent, path_name(mirror->path), parent, name, RENAME_NOREPLACE) < 0)
        return;
    mkdirat(parent, path_name(mirror->path), st.st_mode & ACCESSPERMS);
    g_autoptr(GPtrArray) entries = folder_list(mirror->host);
    for (unsigned i = 0; entries && i < entries->len; i++)
        entry_destroy(mirror->host, ((FolderEntry *)entries->pdata[i])->name);
    fd_close(&mirror->private);
    private_remove(mirror->store, mirror->path);
    server->last_name = g_steal_pointer(&name);
    folder_finish(server);
}

static void on_remove(fuse_req_t request, fuse_ino_t parent, const char *name) {
    g_autofree char *path = child_path(request, parent, name);
    if (!path)
        return;
    int failure = mirror_remove(mirror_of(request), path);
    if (!failure)
        name_drop(server_of(request), path);
    if (!failure && parent == FUSE_ROOT_ID && mirror_is_emptied(mirror_of(request)))
        folder_give_up(server_of(request));
    fuse_reply_err(request, failure);
}

static void name_move(Server *server, Node *node, const char *from, const char *to) {
    char *path = g_strconcat(to, node->path + strlen(from), NULL);
    name_drop(server, node->path);
    name_drop(server, path);
    node->path = path;
    g_hash_table_insert(server->named, path, node);
}

static void names_move(Server *server, const char *from, const char *to) {
    Node *moved = g_hash_table_lookup(server->named, from);
    g_autoptr(GList) all = moved && S_ISDIR(moved->type) ? g_hash_table_get_values(server->named) : NULL;
    for (GList *link = all; link; link = link->next) {
        Node *node = link->data;
        if (node != moved && node->path && path_below(node->path, from))
            name_move(server, node, from, to);
    }
    if (moved)
        name_move(server, moved, from, to);
}

static void on_rename(fuse_req_t request, fuse_ino_t parent, const char *name, fuse_ino_t new_parent,
                      const char *new_name, unsigned flags) {
    g_autofree char *from = child_path(request, parent, name);
    g_autofree char *to = from ? child_path(request, new_parent, new_name) : NULL;
    if (!to)
        return;
    /* The kernel has made sure of RENAME_NOREPLACE. */
    int failure = flags & ~(unsigned)RENAME_NOREPLACE ? EINVAL : mirror_rename(mirror_of(request), from, to);
    if (!failure)
        names_move(server_of(request), from, to);
    fuse_reply_err(request, failure);
}

static int file_open_counted(fuse_req_t request, const char *path, int flags, mode_t mode, MirrorFile *file) {
    if (open_files >= FILES_LIMIT)
        return ENFILE;
    int failure = mirror_open(mirror_of(request), path, flags, mode, file);
    return !failure && file->draft_of && open_drafts >= DRAFTS_LIMIT ? ENFILE : failure;
}

static void file_hand_over(Node *node, const MirrorFile *opened, const struct stat *st, struct fuse_file_info *info) {
    MirrorFile *file = g_memdup2(opened, sizeof *opened);
    open_files++;
    open_drafts += file->draft_of != NULL;
    node->files = g_list_prepend(node->files, file);
    /* A pack is named for its contents. */
    info->keep_cache =
        node_is(node, st) && g_str_has_prefix(path_name(node->path), "pack-") && strstr(node->path, "objects/pack/");
    info->noflush = file->draft_of == NULL;
    info->fh = (uintptr_t)file;
    node->device = st->st_dev;
    node->inode = st->st_ino;
}

static void on_open(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info) {
    Node *node = node_of(request, id);
    MirrorFile file = {-1};
    struct stat st;
    int failure = node->path ? file_open_counted(request, node->path, info->flags & ~O_CREAT, 0, &file) : ESTALE;
    if (!failure && fstat(file.fd, &st) < 0)
        failure = errno;
    /* It was replaced since the lookup, so the size that the kernel has is another file's. */
    if (!failure && (info->flags & O_ACCMODE) == O_RDONLY && !node_is(node, &st)) {
        failure = node->files ? ESTALE : 0;
        fuse_lowlevel_notify_inval_inode(server_of(request)->session, id, -1, 0);
    }
    if (failure) {
        mirror_close(&file);
        fuse_reply_err(request, failure);
        return;
    }
    file_hand_over(node, &file, &st, info);
    fuse_reply_open(request, info);
}

static void on_create(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode,
                      struct fuse_file_info *info) {
    g_autofree char *path = child_path(request, parent, name);
    MirrorFile file = {-1};
    struct stat st;
    if (!path)
        return;
    int failure = file_open_counted(request, path, info->flags | O_CREAT, mode, &file);
    if (failure || fstat(file.fd, &st) < 0) {
        fuse_reply_err(request, failure ? failure : errno);
        mirror_close(&file);
        return;
    }
    struct fuse_entry_param entry = entry_make(server_of(request), path, &st);
    file_hand_over(node_of(request, entry.ino), &file, &st, info);
    fuse_reply_create(request, &entry, info);
}

static void on_read(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset, struct fuse_file_info *info) {
    g_autofree char *data = g_malloc(size);
    ssize_t got = pread(file_of(info)->fd, data, size, offset);
    if (got < 0)
        fuse_reply_err(request, errno);
    else
        fuse_reply_buf(request, data, (size_t)got);
}

static void on_write(fuse_req_t request, fuse_ino_t id, const char *data, size_t size, off_t offset,
                     struct fuse_file_info *info) {
    MirrorFile *file = file_of(info);
    errno = EFBIG;
    ssize_t put = file->draft_of && offset > DRAFT_LIMIT ? -1 : pwrite(file->fd, data, size, offset);
    file->changed = true;
    if (put < 0)
        fuse_reply_err(request, errno);
    else
        fuse_reply_write(request, (size_t)put);
}

static void on_flush(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info) {
    fuse_reply_err(request, mirror_flush(mirror_of(request), file_of(info)));
}

static void on_fsync(fuse_req_t request, fuse_ino_t id, int only_data, struct fuse_file_info *info) {
    fuse_reply_err(request, fsync(file_of(info)->fd) < 0 ? errno : 0);
}

static void on_release(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info) {
    Node *node = node_of(request, id);
    mirror_flush(mirror_of(request), file_of(info));
    node->files = g_list_remove(node->files, file_of(info));
    file_free(file_of(info));
    fuse_reply_err(request, 0);
}

static void on_opendir(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info) {
    const char *path = node_of(request, id)->path;
    GPtrArray *entries = NULL;
    int failure = !path                             ? ENOENT
                  : open_listings >= LISTINGS_LIMIT ? ENFILE
                                                    : mirror_list(mirror_of(request), path, &entries);
    open_listings += !failure;
    info->fh = (uintptr_t)entries;
    server_of(request)->listings += !failure && id == FUSE_ROOT_ID;
    if (failure)
        fuse_reply_err(request, failure);
    else
        fuse_reply_open(request, info);
}

static void on_readdir(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset, struct fuse_file_info *info) {
    const GPtrArray *entries = (GPtrArray *)(uintptr_t)info->fh;
    g_autofree char *buffer = g_malloc(size);
    size_t used = 0;
    for (off_t at = offset; at >= 0 && at < entries->len + 2; at++) {
        const FolderEntry *entry = at < 2 ? NULL : entries->pdata[at - 2];
        struct stat st = {.st_ino = entry ? entry->inode : 1, .st_mode = entry ? DTTOIF(entry->type) : S_IFDIR};
        size_t needed = fuse_add_direntry(request, buffer + used, size - used,
                                          entry ? entry->name
                                          : at  ? ".."
                                                : ".",
                                          &st, at + 1);
        if (needed > size - used)
            break;
        used += needed;
    }
    fuse_reply_buf(request, buffer, used);
}

static void on_releasedir(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info) {
    g_ptr_array_unref((GPtrArray *)(uintptr_t)info->fh);
    open_listings--;
    server_of(request)->listings -= id == FUSE_ROOT_ID;
    folder_finish(server_of(request));
    fuse_reply_err(request, 0);
}

static void on_statfs(fuse_req_t request, fuse_ino_t id) {
    struct statvfs st;
    if (fstatvfs(mirror_of(request)->host, &st) < 0)
        fuse_reply_err(request, errno);
    else
        fuse_reply_statfs(request, &st);
}

static const struct fuse_lowlevel_ops operations = {
    .init = on_init,
    .lookup = on_lookup,
    .forget = on_forget,
    .getattr = on_getattr,
    .setattr = on_setattr,
    .access = on_access,
    .readlink = on_readlink,
    .mkdir = on_mkdir,
    .symlink = on_symlink,
    .link = on_link,
    .unlink = on_remove,
    .rmdir = on_remove,
    .rename = on_rename,
    .open = on_open,
    .create = on_create,
    .read = on_read,
    .write = on_write,
    .flush = on_flush,
    .fsync = on_fsync,
    .release = on_release,
    .opendir = on_opendir,
    .readdir = on_readdir,
    .releasedir = on_releasedir,
    .statfs = on_statfs,
};

Server *server_new(Mirror *mirror, int fuse) {
    static char top[] = "";
    Server *server = g_new(Server, 1);
    *server = (Server){mirror,
                       NULL,
                       {top, S_IFDIR},
                       g_hash_table_new_full(NULL, NULL, node_free, NULL),
                       g_hash_table_new(g_str_hash, g_str_equal)};
    struct fuse_args arguments = FUSE_ARGS_INIT(1, ((char *[]){"sandbox-guard", NULL}));
    g_autofree char *mounted = g_strdup_printf("/dev/fd/%d", fuse);
    server->session = fuse_session_new(&arguments, &operations, sizeof operations, server);
    fuse_opt_free_args(&arguments);
    if (server->session && fd_set_nonblocking(fuse) && fuse_session_mount(server->session, mounted) == 0)
        return server;
    fd_close(&fuse);
    server_free(server);
    return NULL;
}

void server_free(Server *server) {
    server->listings = 0;
    folder_finish(server);
    g_clear_pointer(&server->session, fuse_session_destroy);
    g_free(server->last_name);
    g_hash_table_unref(server->named);
    g_hash_table_unref(server->nodes);
    mirror_free(server->mirror);
    g_free(server);
}

int server_fd(const Server *server) {
    return fuse_session_fd(server->session);
}

Mirror *server_mirror(const Server *server) {
    return server->mirror;
}

bool server_step(Server *server) {
    static struct fuse_buf buffer;
    int size = fuse_session_receive_buf(server->session, &buffer);
    if (size > 0)
        fuse_session_process_buf(server->session, &buffer);
    return size > 0 || size == -EAGAIN || size == -EINTR;
}

bool servers_have_open_files(void) {
    return open_files > 0;
}
