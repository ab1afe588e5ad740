/* Compressed modules and kernels. Both are the administrator's files. */
#include "common/protocol/vm.h"
#include "helpers/vm/launcher.h"

#include <archive.h>
#include <sys/mman.h>

#define BLOCK_SIZE 65536
#define IMAGE_LIMIT ((size_t)128 << 20)
/* From the kernel's boot protocol. The payload's place counts from the end of the setup code. */
#define SECTOR 512
#define SETUP_SECTORS_AT 0x1f1
#define PAYLOAD_AT 0x248
/* The type and the name of the ELF note that gives QEMU a way into an unpacked kernel. */
#define ENTRY_NOTE "\x12\0\0\0Xen"

GString *bytes_unpack(const char *bytes, size_t size) {
    struct archive *file = archive_read_new();
    g_autoptr(GString) contents = g_string_new(NULL);
    static char block[BLOCK_SIZE];
    struct archive_entry *entry = NULL;
    archive_read_support_filter_all(file);
    archive_read_support_format_raw(file);
    la_ssize_t taken = -1;
    if (archive_read_open_memory(file, bytes, size) == ARCHIVE_OK &&
        archive_read_next_header(file, &entry) == ARCHIVE_OK)
        while ((taken = archive_read_data(file, block, sizeof block)) > 0)
            g_string_append_len(contents, block, taken);
    archive_free(file);
    return taken == 0 ? g_steal_pointer(&contents) : NULL;
}

int kernel_unpack(void) {
    g_autoptr(GString) image = file_read(AT_FDCWD, VM_KERNEL, IMAGE_LIMIT);
    struct {
        guint32 offset;
        guint32 length; /* with the unpacked size, which follows it */
    } payload;
    if (!image || image->len < PAYLOAD_AT + sizeof payload)
        return -1;
    memcpy(&payload, image->str + PAYLOAD_AT, sizeof payload);
    size_t start = ((size_t)(guint8)image->str[SETUP_SECTORS_AT] + 1) * SECTOR + payload.offset;
    if (payload.length < sizeof(guint32) || start + payload.length > image->len)
        return -1;
    g_autoptr(GString) kernel = bytes_unpack(image->str + start, payload.length - sizeof(guint32));
    if (!kernel || !memmem(kernel->str, kernel->len, ENTRY_NOTE, sizeof ENTRY_NOTE))
        return -1;
    auto_fd int file = memfd_create("kernel", MFD_CLOEXEC);
    return fd_write_all(file, kernel->str, kernel->len) ? fd_steal(&file) : -1;
}
