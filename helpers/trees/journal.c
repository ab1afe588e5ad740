/* After the header, each step is "OLD-MODE OLD-SIZE NEW-MODE NEW-SIZE PATH", a NUL, and the two sides' data. In version
 * 2, the data of a large file begins at the next multiple of ALIGNMENT, so that it can keep its holes and share its
 * blocks. If the journal has that data already, the size is "SIZE@OFFSET", and none follows. */
#include "helpers/trees/journal.h"

#include "common/patch/renames.h"

#define HEADER_1 "sandboxd apply 1\n"
#define HEADER_2 "sandboxd apply 2\n"
#define ALIGNMENT 65536

static size_t offset_align(size_t offset) {
    return (offset + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

/* offset is where a large file's data lies, or 0 if it has yet to be written. */
static char *side_format(const Node *node, size_t offset) {
    if (offset > 0)
        return g_strdup_printf("%u %zu@%zu", node->mode, node_size(node), offset);
    return g_strdup_printf("%u %zu", node->mode, node_size(node));
}

static bool side_write(const Node *node, int fd, size_t *offset) {
    if (*offset > 0)
        return true;
    if (node_size(node) > SMALL_LIMIT) {
        *offset = offset_align((size_t)lseek(fd, 0, SEEK_CUR));
        if (lseek(fd, (off_t)*offset, SEEK_SET) < 0)
            return false;
    }
    return node_write(node, fd);
}

/* *shared is the offset of a large file that was moved: given for the second of its two steps, and set by the first. */
static bool step_write(const Change *step, int fd, size_t *shared) {
    size_t old_at = step->old.mode ? *shared : 0;
    size_t new_at = step->new.mode ? *shared : 0;
    g_autofree char *old = side_format(&step->old, old_at);
    g_autofree char *new = side_format(&step->new, new_at);
    g_autofree char *head = g_strjoin(" ", old, new, step->path, NULL);
    if (!fd_write_all(fd, head, strlen(head) + 1) || !side_write(&step->old, fd, &old_at) ||
        !side_write(&step->new, fd, &new_at))
        return false;
    *shared = MAX(old_at, new_at);
    return true;
}

bool journal_write(GPtrArray *steps, int fd, GError **error) {
    g_autoptr(GPtrArray) large = g_ptr_array_new();
    for (unsigned i = 0; i < steps->len; i++) {
        Change *step = steps->pdata[i];
        if (step->old.large || step->new.large)
            g_ptr_array_add(large, step);
    }
    g_autoptr(GHashTable) partners = renames_find(large);
    g_autoptr(GHashTable) offsets = g_hash_table_new(NULL, NULL);
    bool ok = fd_write_all(fd, HEADER_2, strlen(HEADER_2));
    for (unsigned i = 0; ok && i < steps->len; i++) {
        Change *step = steps->pdata[i];
        size_t shared = GPOINTER_TO_SIZE(g_hash_table_lookup(offsets, g_hash_table_lookup(partners, step)));
        ok = step_write(step, fd, &shared);
        if (!ok && errno == ESTALE)
            return node_error("read", step->path, error);
        g_hash_table_insert(offsets, step, GSIZE_TO_POINTER(shared));
    }
    if (!ok || fsync(fd) < 0)
        return error_errno(error, "cannot keep a copy of what would be replaced");
    return true;
}

typedef struct {
    int fd;
    struct stat st;
    GBytes *bytes; /* a mapping, which is safe here: only root can reach the file */
    size_t at;
    bool aligned;
    GHashTable *large; /* an offset to its Contents, which the steps own */
} Reader;

static bool side_read(Reader *reader, char **words, Node *node) {
    char *rest = NULL;
    guint64 size = g_ascii_strtoull(words[1], &rest, 10);
    size_t end = g_bytes_get_size(reader->bytes);
    node->mode = (mode_t)g_ascii_strtoull(words[0], NULL, 10);
    if (*rest == '@') {
        Contents *earlier = g_hash_table_lookup(reader->large, GSIZE_TO_POINTER(g_ascii_strtoull(rest + 1, NULL, 10)));
        node->large = earlier ? contents_ref(earlier) : NULL;
        return earlier && (guint64)earlier->size == size;
    }
    size_t start = reader->aligned && size > SMALL_LIMIT ? offset_align(reader->at) : reader->at;
    if (start > end || size > end - start)
        return false;
    reader->at = start + size;
    if (size <= SMALL_LIMIT) {
        node->data = node_is_leaf(node) ? g_bytes_new_from_bytes(reader->bytes, start, size) : NULL;
        return true;
    }
    node->large = contents_new(fcntl(reader->fd, F_DUPFD_CLOEXEC, 3), &reader->st, (off_t)start, (off_t)size);
    g_hash_table_insert(reader->large, GSIZE_TO_POINTER(start), node->large);
    return node->large->file >= 0;
}

static bool step_read(Reader *reader, GPtrArray *steps) {
    size_t size = 0;
    const char *head = (const char *)g_bytes_get_data(reader->bytes, &size) + reader->at;
    if (!memchr(head, '\0', size - reader->at))
        return false;
    g_auto(GStrv) words = g_strsplit(head, " ", 5);
    g_auto(Node) old = {0};
    g_auto(Node) new = {0};
    reader->at += strlen(head) + 1;
    if (g_strv_length(words) != 5 || !side_read(reader, words, &old) || !side_read(reader, words + 2, &new))
        return false;
    changes_add(steps, words[4], &old, &new);
    return true;
}

GPtrArray *journal_read(int fd, GError **error) {
    g_autoptr(GMappedFile) file = g_mapped_file_new_from_fd(fd, false, NULL);
    g_autoptr(GBytes) bytes = file ? g_mapped_file_get_bytes(file) : g_bytes_new(NULL, 0);
    g_autoptr(GHashTable) large = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) steps = changes_new();
    size_t size = 0;
    const char *text = g_bytes_get_data(bytes, &size);
    Reader reader = {.fd = fd, .bytes = bytes, .at = strlen(HEADER_2), .large = large};
    bool ok = size >= reader.at && fstat(fd, &reader.st) == 0;
    reader.aligned = ok && memcmp(text, HEADER_2, reader.at) == 0;
    ok = reader.aligned || (ok && memcmp(text, HEADER_1, reader.at) == 0);
    while (ok && reader.at < size)
        ok = step_read(&reader, steps);
    if (!ok)
        error_format(error, ERROR_FAILED, "the record of the interrupted apply is damaged, or from a newer release");
    return ok ? g_steal_pointer(&steps) : NULL;
}
