#include "common/trees/hiding.h"

#include "common/base/path.h"
#include "common/base/pattern.h"
#include "common/system/credentials.h"
#include "common/trees/folder.h"

#define MEMORY_FOLDER ".local/state/sandboxd/hidden-1"
#define BACKUP_ENDINGS STRV("~", ".bak", ".orig", ".save", ".tmp", "___jb_tmp___", "___jb_old___")
#define SWAP_ENDINGS STRV(".swp", ".swo", ".swn", ".swx", ".kate-swp")

typedef struct {
    char *path;
    bool seen;
} Memory;

struct Hiding {
    char *workspace;
    char *top;
    char *folder;        /* of the memories; NULL for none */
    GPtrArray *patterns; /* from the workspace */
    GPtrArray *top_patterns;
    GHashTable *memories; /* by the link's name */
    GHashTable *inodes;   /* theirs, to spare most files a closer look */
    GHashTable *paths;
    bool tentative;
};

guint64 file_identity(int fd, const char *name) {
    union {
        struct file_handle handle;
        char room[sizeof(struct file_handle) + MAX_HANDLE_SZ];
    } named = {.handle.handle_bytes = MAX_HANDLE_SZ};
    struct statx st = {0};
    int mount = 0;
    statx(fd, name, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW, STATX_INO | STATX_BTIME, &st);
    guint64 identity = st.stx_ino;
    if (st.stx_mask & STATX_BTIME)
        identity = (identity * 1000003 + (guint64)st.stx_btime.tv_sec) * 1000000007 + st.stx_btime.tv_nsec;
    /* A handle has the inode's generation, where the file system keeps one. */
    bool handled = name_to_handle_at(fd, name, &named.handle, &mount, AT_EMPTY_PATH) == 0;
    for (unsigned i = 0; handled && i < named.handle.handle_bytes; i++)
        identity = (identity ^ named.handle.f_handle[i]) * 1099511628211;
    return identity;
}

static char *memory_name(ino_t inode, guint64 identity) {
    return g_strdup_printf("%ju-%016" G_GINT64_MODIFIER "x", (uintmax_t)inode, identity);
}

static void memory_free(void *data) {
    Memory *memory = data;
    g_free(memory->path);
    g_free(memory);
}

static void memory_add(Hiding *hiding, const char *name, const char *path, bool seen) {
    g_hash_table_insert(hiding->memories, g_strdup(name), g_memdup2(&(Memory){g_strdup(path), seen}, sizeof(Memory)));
    g_hash_table_add(hiding->inodes, GSIZE_TO_POINTER(g_ascii_strtoull(name, NULL, 10)));
    g_hash_table_add(hiding->paths, g_strdup(path));
}

static void memories_load(Hiding *hiding) {
    g_autoptr(GDir) listing = hiding->folder ? g_dir_open(hiding->folder, 0, NULL) : NULL;
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *link = g_build_filename(hiding->folder, name, NULL);
        g_autofree char *path = g_file_read_link(link, NULL);
        if (path_is_clean(path))
            memory_add(hiding, name, path, false);
    }
}

static GPtrArray *patterns_from(GVariant *dict, const char *key) {
    g_auto(GStrv) lines = dict_strings(dict, key);
    GPtrArray *patterns = patterns_new();
    for (char **line = lines; *line; line++)
        patterns_add(patterns, *line, NULL);
    return patterns;
}

Hiding *hiding_new(GVariant *about) {
    g_autoptr(GVariant) git = dict_child(about, "git");
    const char *home = dict_string(about, "home");
    Hiding *hiding = g_new(Hiding, 1);
    *hiding = (Hiding){
        .workspace = g_strdup(dict_string(about, "workspace")),
        .top = g_strdup(dict_has(git, "top") ? dict_string(git, "top") : dict_string(about, "workspace")),
        .folder = home ? g_build_filename(home, MEMORY_FOLDER, NULL) : NULL,
        .patterns = patterns_from(about, "patterns"),
        .top_patterns = patterns_from(git, "top-patterns"),
        .memories = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, memory_free),
        .inodes = g_hash_table_new(NULL, NULL),
        .paths = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
    };
    memories_load(hiding);
    return hiding;
}

void hiding_free(Hiding *hiding) {
    g_free(hiding->workspace);
    g_free(hiding->top);
    g_free(hiding->folder);
    g_ptr_array_unref(hiding->patterns);
    g_ptr_array_unref(hiding->top_patterns);
    g_hash_table_unref(hiding->memories);
    g_hash_table_unref(hiding->inodes);
    g_hash_table_unref(hiding->paths);
    g_free(hiding);
}

const char *hiding_top(const Hiding *hiding) {
    return hiding->top;
}

/* Outside base, only a pattern for a bare name can match. */
static const Pattern *match_from(GPtrArray *patterns, const char *base, const char *path, bool folder) {
    if (patterns->len == 0 || path_within(base, path))
        return NULL;
    if (path_within(path, base))
        return patterns_match(patterns, path + strlen(base) + 1, folder, false);
    g_autofree char *elsewhere = g_strconcat("../", path_name(path), NULL);
    return patterns_match(patterns, elsewhere, folder, false);
}

static NameVerdict name_judge(const Hiding *hiding, const char *path, bool folder) {
    const Pattern *chosen = match_from(hiding->patterns, hiding->workspace, path, folder);
    if (!chosen)
        chosen = match_from(hiding->top_patterns, hiding->top, path, folder);
    if (chosen)
        return chosen->negated ? NAME_SHOWN : NAME_HIDDEN;
    /* A folder named .env is a virtual environment. */
    if (folder || str_equal(path, hiding->top))
        return NAME_PLAIN;
    const char *relative = path_within(path, hiding->top) ? path + strlen(hiding->top) + 1 : path_name(path);
    CredentialKind kind = credential_kind(relative);
    if (kind == CREDENTIAL_NONE || path_is_in_package(relative))
        return NAME_PLAIN;
    /* A branch may have any name. */
    if (strstr(relative, "refs/heads/") || strstr(relative, "refs/remotes/") || strstr(relative, "refs/tags/"))
        return NAME_PLAIN;
    if (kind == CREDENTIAL_SETTINGS)
        return NAME_SETTINGS;
    return kind == CREDENTIAL_KEY ? NAME_KEY : NAME_SECRET;
}

/* The file of which this may be an editor's swap file or backup; NULL if it isn't named like one. */
static char *original_of(const char *path) {
    const char *name = path_name(path);
    int folder = (int)(name - path);
    int length = (int)strlen(name);
    if (length > 2 && name[0] == '#' && name[length - 1] == '#')
        return g_strdup_printf("%.*s%.*s", folder, path, length - 2, name + 1);
    for (const char *const *ending = SWAP_ENDINGS; name[0] == '.' && *ending; ending++)
        if (g_str_has_suffix(name + 1, *ending))
            return g_strdup_printf("%.*s%.*s", folder, path, length - 1 - (int)strlen(*ending), name + 1);
    for (const char *const *ending = BACKUP_ENDINGS; *ending; ending++)
        if (g_str_has_suffix(name + 1, *ending))
            return g_strndup(path, strlen(path) - strlen(*ending));
    return NULL;
}

NameVerdict hiding_judge(const Hiding *hiding, const char *path, bool folder) {
    NameVerdict verdict = name_judge(hiding, path, folder);
    g_autofree char *original = verdict == NAME_PLAIN && !folder ? original_of(path) : NULL;
    return original ? name_judge(hiding, original, false) : verdict;
}

bool hiding_knows_path(const Hiding *hiding, const char *path) {
    return g_hash_table_contains(hiding->paths, path);
}

const char *hiding_recall(Hiding *hiding, int folder, const char *path, ino_t inode) {
    struct stat st;
    if (!g_hash_table_contains(hiding->inodes, GSIZE_TO_POINTER(inode)) ||
        fstatat(folder, path_name(path), &st, AT_SYMLINK_NOFOLLOW) < 0)
        return NULL;
    g_autofree char *name = memory_name(inode, file_identity(folder, path_name(path)));
    Memory *memory = g_hash_table_lookup(hiding->memories, name);
    if (!memory)
        return NULL;
    memory->seen = true;
    /* Only an exception for this very path counts, or a sandbox could rename a file into a wider one. */
    const Pattern *chosen = match_from(hiding->patterns, hiding->workspace, path, S_ISDIR(st.st_mode));
    if (chosen && chosen->negated && chosen->anchored && !strpbrk(chosen->last, "*?["))
        return NULL;
    return hiding_judge(hiding, memory->path, S_ISDIR(st.st_mode)) >= NAME_SETTINGS ? memory->path : NULL;
}

bool hiding_remember(Hiding *hiding, int file, const char *path, GError **error) {
    struct stat st;
    if (fstat(file, &st) < 0)
        return path_error("examine", path, error);
    g_autofree char *name = memory_name(st.st_ino, file_identity(file, ""));
    Memory *memory = g_hash_table_lookup(hiding->memories, name);
    if (memory) {
        memory->seen = true;
        return true;
    }
    memory_add(hiding, name, path, true);
    if (hiding->tentative)
        return true;
    g_autofree char *link = g_build_filename(hiding->folder, name, NULL);
    if (g_mkdir_with_parents(hiding->folder, 0700) < 0 || (symlink(path, link) < 0 && errno != EEXIST))
        return path_error("note the hidden files in", hiding->folder, error);
    return true;
}

static void link_remove(const Hiding *hiding, const char *name) {
    g_autofree char *link = g_build_filename(hiding->folder, name, NULL);
    if (!hiding->tentative)
        unlink(link);
}

void hiding_set_tentative(Hiding *hiding, bool tentative) {
    hiding->tentative = tentative;
}

bool hiding_is_stored(const Hiding *hiding) {
    g_autoptr(GDir) listing = g_dir_open(hiding->folder, 0, NULL);
    unsigned count = 0;
    for (const char *name; listing && (name = g_dir_read_name(listing)); count++)
        if (!g_hash_table_contains(hiding->memories, name))
            return false;
    return count == g_hash_table_size(hiding->memories);
}

void hiding_forget(Hiding *hiding, int file) {
    struct stat st;
    g_autofree char *name = fstat(file, &st) == 0 ? memory_name(st.st_ino, file_identity(file, "")) : NULL;
    if (name && g_hash_table_remove(hiding->memories, name))
        link_remove(hiding, name);
}

static bool memory_is_missed(const Memory *memory, const char *const *folders) {
    return !memory->seen && path_within_any(memory->path, folders);
}

bool hiding_misses(const Hiding *hiding, const char *const *folders) {
    g_autoptr(GList) memories = g_hash_table_get_values(hiding->memories);
    for (GList *link = memories; link; link = link->next)
        if (memory_is_missed(link->data, folders))
            return true;
    return false;
}

void hiding_forget_missed(Hiding *hiding, const char *const *folders) {
    GHashTableIter iter;
    char *name = NULL;
    Memory *memory = NULL;
    g_hash_table_remove_all(hiding->paths);
    g_hash_table_iter_init(&iter, hiding->memories);
    while (g_hash_table_iter_next(&iter, (void **)&name, (void **)&memory)) {
        if (!memory_is_missed(memory, folders)) {
            g_hash_table_add(hiding->paths, g_strdup(memory->path));
            continue;
        }
        link_remove(hiding, name);
        g_hash_table_iter_remove(&iter);
    }
}
