/* These functions need no provider to be loaded, which would cost every start two milliseconds. */
#define OPENSSL_API_COMPAT 10101

#include "helpers/checkpoints/pack.h"

#include "common/base/text.h"

#include <openssl/sha.h>
#include <sys/mman.h>
#include <sys/stat.h>

struct Packs {
    int folder;
    guint64 number;
    bool scratch;
    GMutex lock;
    GHashTable *opened; /* a pack's number to its descriptor */
    int written;        /* made when it is first needed */
    guint64 end;        /* where the buffer goes */
    GByteArray *buffer;
};

Blob blob_measure(const void *data, size_t size) {
    Blob blob = {.size = size};
    SHA256_CTX hash;
    SHA256_Init(&hash);
    SHA256_Update(&hash, data, size);
    SHA256_Final(blob.digest, &hash);
    return blob;
}

bool blob_equal(const Blob *a, const Blob *b) {
    return a->size == b->size && memcmp(a->digest, b->digest, DIGEST_SIZE) == 0;
}

static guint key_hash(const void *blob) {
    guint hash = 0;
    memcpy(&hash, ((const Blob *)blob)->digest, sizeof hash);
    return hash;
}

static gboolean key_equal(const void *a, const void *b) {
    return blob_equal(a, b);
}

GHashTable *blobs_new(void) {
    return g_hash_table_new_full(key_hash, key_equal, g_free, NULL);
}

bool blobs_add(GHashTable *blobs, const Blob *blob) {
    return g_hash_table_add(blobs, g_memdup2(blob, sizeof *blob));
}

char *blob_format(const Blob *blob) {
    g_autofree char *digest = g_base64_encode(blob->digest, DIGEST_SIZE);
    return g_strdup_printf("%ju %ju %ju %s", (uintmax_t)blob->pack, (uintmax_t)blob->offset, (uintmax_t)blob->size,
                           digest);
}

bool blob_parse(const char *text, Blob *blob) {
    g_auto(GStrv) words = g_strsplit(text ? text : "", " ", -1);
    if (g_strv_length(words) != 4)
        return false;
    gsize size = 0;
    g_autofree guchar *digest = g_base64_decode(words[3], &size);
    if (size != DIGEST_SIZE)
        return false;
    memcpy(blob->digest, digest, DIGEST_SIZE);
    return text_to_number(words[0], G_MAXUINT32, &blob->pack) && text_to_number(words[1], G_MAXINT64, &blob->offset) &&
           text_to_number(words[2], G_MAXINT64, &blob->size);
}

static void descriptor_close(void *fd) {
    close(GPOINTER_TO_INT(fd));
}

Packs *packs_new(int folder, guint64 number, bool scratch) {
    Packs *packs = g_new0(Packs, 1);
    packs->folder = folder;
    packs->number = number;
    packs->scratch = scratch;
    packs->opened = g_hash_table_new_full(NULL, NULL, NULL, descriptor_close);
    packs->written = -1;
    packs->buffer = g_byte_array_new();
    g_mutex_init(&packs->lock);
    return packs;
}

void packs_free(Packs *packs) {
    g_hash_table_unref(packs->opened);
    g_byte_array_unref(packs->buffer);
    g_mutex_clear(&packs->lock);
    g_free(packs);
}

char *pack_name(guint64 number) {
    return g_strdup_printf("%ju" PACK_SUFFIX, (uintmax_t)number);
}

/* Less than size only at the end of the file. */
static ssize_t range_read(int fd, char *data, size_t size, guint64 offset) {
    size_t done = 0;
    while (done < size) {
        ssize_t n = pread(fd, data + done, size - done, (off_t)(offset + done));
        if (n < 0)
            return -1;
        if (n == 0)
            break;
        done += (size_t)n;
    }
    return (ssize_t)done;
}

static bool range_write(int fd, const void *data, size_t size, guint64 offset) {
    for (size_t done = 0; done < size;) {
        ssize_t n = pwrite(fd, (const char *)data + done, size - done, (off_t)(offset + done));
        if (n < 0)
            return false;
        done += (size_t)n;
    }
    return true;
}

/* Measures up to size bytes, and unless to is -1, copies them. Whole chunks of zeros become holes. */
static bool range_stream(int from, guint64 from_offset, guint64 size, int to, guint64 to_offset, Blob *measured) {
    g_autofree char *chunk = g_malloc(MIN(size, CHUNK_SIZE));
    SHA256_CTX hash;
    SHA256_Init(&hash);
    *measured = (Blob){0};
    while (measured->size < size) {
        ssize_t n = range_read(from, chunk, MIN(size - measured->size, CHUNK_SIZE), from_offset + measured->size);
        if (n < 0)
            return false;
        if (n == 0)
            break;
        bool last = measured->size + (size_t)n == size || (size_t)n < CHUNK_SIZE;
        bool hole = !last && chunk[0] == 0 && memcmp(chunk, chunk + 1, (size_t)n - 1) == 0;
        if (to >= 0 && !hole && !range_write(to, chunk, (size_t)n, to_offset + measured->size))
            return false;
        SHA256_Update(&hash, chunk, (size_t)n);
        measured->size += (size_t)n;
    }
    SHA256_Final(measured->digest, &hash);
    return true;
}

bool blob_measure_file(int file, guint64 size, Blob *blob) {
    return range_stream(file, 0, size, -1, 0, blob);
}

static bool pack_begin(Packs *packs) {
    if (packs->written >= 0)
        return true;
    g_autofree char *name = pack_name(packs->number);
    /* A checkpoint that was cut short may have left one. */
    if (!packs->scratch)
        unlinkat(packs->folder, name, 0);
    packs->written = packs->scratch ? memfd_create(name, MFD_CLOEXEC)
                                    : openat(packs->folder, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (packs->written < 0)
        return false;
    g_hash_table_insert(packs->opened, GUINT_TO_POINTER(packs->number), GINT_TO_POINTER(packs->written));
    g_byte_array_append(packs->buffer, (const guint8 *)PACK_HEADER, strlen(PACK_HEADER));
    return true;
}

static bool buffer_write(Packs *packs) {
    if (!range_write(packs->written, packs->buffer->data, packs->buffer->len, packs->end))
        return false;
    packs->end += packs->buffer->len;
    g_byte_array_set_size(packs->buffer, 0);
    return true;
}

bool packs_add(Packs *packs, const void *data, Blob *blob) {
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&packs->lock);
    if (!pack_begin(packs))
        return false;
    blob->pack = packs->number;
    blob->offset = packs->end + packs->buffer->len;
    g_byte_array_append(packs->buffer, data, (guint)blob->size);
    if (packs->buffer->len < CHUNK_SIZE)
        return true;
    /* The other threads go on while this one writes. */
    g_autoptr(GByteArray) full = packs->buffer;
    guint64 offset = packs->end;
    packs->buffer = g_byte_array_sized_new(2 * CHUNK_SIZE);
    packs->end += full->len;
    g_clear_pointer(&held, g_mutex_locker_free);
    return range_write(packs->written, full->data, full->len, offset);
}

static bool range_reserve(Packs *packs, guint64 size, guint64 *offset) {
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&packs->lock);
    if (!pack_begin(packs) || !buffer_write(packs))
        return false;
    *offset = packs->end;
    packs->end += size;
    return true;
}

bool packs_add_file(Packs *packs, int file, guint64 size, Blob *blob) {
    guint64 offset = 0;
    if (!range_reserve(packs, size, &offset) || !range_stream(file, 0, size, packs->written, offset, blob))
        return false;
    blob->pack = packs->number;
    blob->offset = offset;
    return true;
}

bool packs_flush(Packs *packs) {
    return buffer_write(packs);
}

guint64 packs_added(const Packs *packs) {
    struct stat st;
    return packs->written >= 0 && fstat(packs->written, &st) == 0 ? (guint64)st.st_blocks * 512 : 0;
}

static int pack_open(Packs *packs, guint64 number) {
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&packs->lock);
    void *known = NULL;
    if (g_hash_table_lookup_extended(packs->opened, GUINT_TO_POINTER(number), NULL, &known))
        return GPOINTER_TO_INT(known);
    g_autofree char *name = pack_name(number);
    int fd = openat(packs->folder, name, O_RDONLY | O_CLOEXEC);
    if (fd >= 0)
        g_hash_table_insert(packs->opened, GUINT_TO_POINTER(number), GINT_TO_POINTER(fd));
    else if (errno == ENOENT)
        errno = EBADMSG;
    return fd;
}

char *packs_read(Packs *packs, const Blob *blob) {
    if (blob->size == 0)
        return g_strdup("");
    int pack = pack_open(packs, blob->pack);
    if (pack < 0)
        return NULL;
    g_autofree char *data = g_malloc(blob->size + 1);
    ssize_t size = range_read(pack, data, blob->size, blob->offset);
    if (size < 0)
        return NULL;
    data[size] = '\0';
    Blob found = blob_measure(data, (size_t)size);
    errno = EBADMSG;
    return blob_equal(&found, blob) ? g_steal_pointer(&data) : NULL;
}

bool packs_extract(Packs *packs, const Blob *blob, int file) {
    if (blob->size == 0)
        return true;
    int pack = pack_open(packs, blob->pack);
    Blob found;
    if (pack < 0 || !range_stream(pack, blob->offset, blob->size, file, 0, &found))
        return false;
    errno = EBADMSG;
    return blob_equal(&found, blob);
}
