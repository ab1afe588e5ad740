#include "common/trees/git-index.h"

#define HEADER_SIZE 12
#define STAT_SIZE 40
#define FLAG_STAGE 0x3000
#define FLAG_EXTENDED 0x4000
#define FLAG_SKIP_WORKTREE 0x4000

static guint32 number_at(const GString *index, size_t at, size_t width) {
    guint32 number = 0;
    for (size_t i = 0; i < width; i++)
        number = number << 8 | (guint8)index->str[at + i];
    return number;
}

static void number_append(GString *index, guint32 number, size_t width) {
    while (width-- > 0)
        g_string_append_c(index, (char)(number >> (8 * width)));
}

size_t index_hash_size(const GString *config) {
    return config && strcasestr(config->str, "objectformat = sha256") ? 32 : 20;
}

IndexReader index_reader_new(const GString *index, size_t hash_size) {
    IndexReader reader = {index, hash_size, .next = HEADER_SIZE, .name = g_string_new(NULL)};
    if (index && index->len >= HEADER_SIZE && g_str_has_prefix(index->str, "DIRC")) {
        reader.version = number_at(index, 4, 4);
        reader.left = number_at(index, 8, 4);
    }
    return reader;
}

void index_reader_clear(IndexReader *reader) {
    g_string_free(reader->name, true);
}

bool index_read(IndexReader *reader) {
    const GString *index = reader->index;
    size_t at = reader->next + STAT_SIZE + reader->hash_size;
    if (reader->left == 0 || at + 4 >= index->len)
        return false;
    bool extended = number_at(index, at, 2) & FLAG_EXTENDED;
    reader->skipped = extended && (number_at(index, at + 2, 2) & FLAG_SKIP_WORKTREE);
    reader->unmerged = number_at(index, at, 2) & FLAG_STAGE;
    reader->start = reader->next;
    at += extended ? 4 : 2;
    reader->name_start = at;

    /* Version 4 says how much of the previous name to drop. */
    size_t dropped = reader->version == 4 ? index->str[at] & 0x7f : reader->name->len;
    while (reader->version == 4 && (index->str[at++] & 0x80) && at < index->len && dropped < PATH_MAX)
        dropped = (dropped + 1) << 7 | (index->str[at] & 0x7f);
    if (at >= index->len || dropped > reader->name->len || reader->name->len > PATH_MAX)
        return false;
    g_string_append(g_string_truncate(reader->name, reader->name->len - dropped), index->str + at);
    reader->name_end = at + strlen(index->str + at) + 1;
    if (reader->name_end > index->len)
        return false;
    reader->next =
        reader->version == 4 ? reader->name_end : reader->start + (reader->name_end - reader->start + 7) / 8 * 8;
    reader->left--;
    return true;
}

const char *index_object(const IndexReader *reader) {
    return reader->index->str + reader->start + STAT_SIZE;
}

static void entry_append(GString *copy, const IndexReader *entry, bool skipped) {
    const GString *index = entry->index;
    size_t start = copy->len;
    size_t flags_at = entry->start + STAT_SIZE + entry->hash_size;
    guint32 flags = number_at(index, flags_at, 2);
    guint32 more = flags & FLAG_EXTENDED ? number_at(index, flags_at + 2, 2) : 0;
    more = skipped ? more | FLAG_SKIP_WORKTREE : more & ~FLAG_SKIP_WORKTREE;
    g_string_append_len(copy, index->str + entry->start, (gssize)(flags_at - entry->start));
    number_append(copy, more ? flags | FLAG_EXTENDED : flags & ~FLAG_EXTENDED, 2);
    if (more)
        number_append(copy, more, 2);
    g_string_append_len(copy, index->str + entry->name_start, (gssize)(entry->name_end - entry->name_start));
    while (entry->version != 4 && (copy->len - start) % 8 != 0)
        g_string_append_c(copy, '\0');
}

static bool extensions_append(GString *copy, const IndexReader *reader) {
    const GString *index = reader->index;
    size_t at = reader->next;
    while (at + 8 + reader->hash_size <= index->len) {
        size_t size = 8 + (size_t)number_at(index, at + 4, 4);
        const char *signature = index->str + at;
        if (size > index->len - at || g_str_has_prefix(signature, "link"))
            return false;
        /* These two are optional, and hold offsets that are now wrong. */
        if (!g_str_has_prefix(signature, "EOIE") && !g_str_has_prefix(signature, "IEOT"))
            g_string_append_len(copy, signature, (gssize)size);
        at += size;
    }
    return at + reader->hash_size == index->len;
}

GString *index_set_skipped(const GString *index, size_t hash_size, GHashTable *names, bool skipped) {
    g_auto(IndexReader) reader = index_reader_new(index, hash_size);
    g_autoptr(GString) copy = g_string_new("DIRC");
    number_append(copy, MAX(reader.version, 3), 4);
    number_append(copy, reader.left, 4);
    while (index_read(&reader))
        entry_append(copy, &reader, g_hash_table_contains(names, reader.name->str) ? skipped : reader.skipped);
    if (reader.version == 0 || reader.left > 0 || !extensions_append(copy, &reader))
        return NULL;

    g_autoptr(GChecksum) sum = g_checksum_new(hash_size == 32 ? G_CHECKSUM_SHA256 : G_CHECKSUM_SHA1);
    guint8 digest[32];
    g_checksum_update(sum, (const guchar *)copy->str, (gssize)copy->len);
    g_checksum_get_digest(sum, digest, &(gsize){sizeof digest});
    return g_string_append_len(g_steal_pointer(&copy), (const char *)digest, (gssize)hash_size);
}
