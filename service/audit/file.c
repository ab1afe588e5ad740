#include "service/audit/file.h"

#include "common/base/fiber.h"

#include <sys/stat.h>

/* With the disk that far behind, lines are dropped. A reader sees the gap in the IDs. */
#define WAITING_LIMIT (PROGRAMS_FILE_LIMIT / 2)
#define HEADER_FORMAT PROGRAMS_HEADER "%020" G_GUINT64_FORMAT " %020" G_GUINT64_FORMAT "\n"
#define HEADER_SIZE (sizeof PROGRAMS_HEADER - 1 + 2 * 21)

void program_file_init(ProgramFile *file, const char *folder) {
    *file = (ProgramFile){.folder = g_strdup(folder), .lines = g_string_new(NULL)};
    g_autofree char *path = folder ? g_build_filename(folder, PROGRAMS_FILE, NULL) : NULL;
    auto_fd int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    char header[HEADER_SIZE + 1] = "";
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0 || read(fd, header, HEADER_SIZE) < 0)
        return;
    /* One that we don't understand is moved aside, as a full one is. */
    if (!g_str_has_prefix(header, PROGRAMS_HEADER)) {
        file->size = PROGRAMS_FILE_LIMIT;
        return;
    }
    char *rest = NULL;
    file->last_id = g_ascii_strtoull(header + strlen(PROGRAMS_HEADER), &rest, 10);
    file->offset = g_ascii_strtoull(rest, NULL, 10);
    file->size = (size_t)st.st_size;
}

void program_file_clear(ProgramFile *file) {
    g_free(file->folder);
    g_string_free(file->lines, true);
}

static bool has_room(const ProgramFile *file) {
    return file->folder && file->lines->len < WAITING_LIMIT;
}

void program_file_add_start(ProgramFile *file, const ProgramStart *start) {
    file->last_id = MAX(file->last_id, start->id);
    if (has_room(file))
        program_append(file->lines, start);
}

void program_file_add_end(ProgramFile *file, guint64 id, gint64 time, unsigned status) {
    if (has_room(file))
        g_string_append_printf(file->lines, "end\t%" G_GUINT64_FORMAT "\t%" G_GINT64_FORMAT "\t%u\n", id, time, status);
}

void program_file_add_loss(ProgramFile *file, guint64 count, const char *reason) {
    if (has_room(file))
        g_string_append_printf(file->lines, "lost\t%" G_GUINT64_FORMAT "\t%" G_GINT64_FORMAT "\t%s\n", count,
                               g_get_real_time(), reason);
}

void program_file_add_boot(ProgramFile *file) {
    if (has_room(file) && file->last_id > 0)
        g_string_append(file->lines, "boot\n");
}

bool program_file_is_full(const ProgramFile *file) {
    return file->size > 0 && file->size + file->lines->len > PROGRAMS_FILE_LIMIT;
}

typedef struct {
    const char *folder;
    const char *header;
    const GString *running;
    const GString *lines;
    size_t size; /* afterwards; 0 if that is unknown */
} Batch;

static void batch_write(void *data) {
    Batch *batch = data;
    auto_fd int folder = open(batch->folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 ||
        (batch->running && renameat(folder, PROGRAMS_FILE, folder, PROGRAMS_OLDER) < 0 && errno != ENOENT))
        return;
    auto_fd int fd = openat(folder, PROGRAMS_FILE, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 || !fd_write_all(fd, batch->header, HEADER_SIZE))
        return;
    if (fd_seek_new_line(fd) && (!batch->running || fd_write_all(fd, batch->running->str, batch->running->len)))
        fd_write_all(fd, batch->lines->str, batch->lines->len);
    batch->size = (size_t)MAX(lseek(fd, 0, SEEK_END), 0);
}

void program_file_write(ProgramFile *file, const GString *running) {
    if (file->lines->len == 0)
        return;
    g_autoptr(GString) lines = file->lines;
    g_autofree char *header = g_strdup_printf(HEADER_FORMAT, file->last_id, file->offset);
    Batch batch = {file->folder, header, running, lines};
    file->lines = g_string_new(NULL);
    fiber_offload(batch_write, &batch);
    if (batch.size > 0)
        file->size = batch.size;
}
