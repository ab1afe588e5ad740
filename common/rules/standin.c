#include "common/rules/standin.h"

#include "common/rules/rule.h"

#include <sys/stat.h>

static const char header[] = "sandboxd stand-ins 1";

unsigned stand_ins_count(int fd) {
    struct stat st;
    return fstat(fd, &st) < 0 ? 0 : (unsigned)MIN(st.st_size / STAND_IN_SLOT, STAND_IN_LIMIT);
}

bool stand_ins_write(int fd, unsigned slot, const char *name) {
    char record[STAND_IN_SLOT] = {0};
    g_strlcpy(record, name, sizeof record);
    return slot < STAND_IN_LIMIT && pwrite(fd, record, sizeof record, (off_t)slot * STAND_IN_SLOT) == sizeof record;
}

bool stand_ins_prepare(const char *path, GError **error) {
    auto_fd int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    char first[sizeof header] = {0};
    if (fd < 0)
        return error_errno(error, "cannot open %s", path);
    if (read(fd, first, sizeof first) == sizeof first && memcmp(first, header, sizeof header) == 0 &&
        stand_ins_count(fd) > 0 && stand_ins_count(fd) < STAND_IN_LIMIT / 2)
        return true;
    if (ftruncate(fd, 0) != 0 || !stand_ins_write(fd, 0, header))
        return error_errno(error, "cannot write %s", path);
    return true;
}

char *stand_ins_read(int fd, unsigned slot) {
    char record[STAND_IN_SLOT + 1] = {0};
    if (slot == 0 || slot >= STAND_IN_LIMIT ||
        pread(fd, record, STAND_IN_SLOT, (off_t)slot * STAND_IN_SLOT) != STAND_IN_SLOT)
        return NULL;
    return host_normalize(record);
}

static guint32 address_number(const Address *address) {
    guint32 number = 0;
    memcpy(&number, address->bytes + IPV4_OFFSET, sizeof number);
    return g_ntohl(number);
}

Address stand_in_address(const Range *range, unsigned slot) {
    guint32 number = g_htonl(address_number(&range->base) + slot);
    return address_from_ipv4(&number);
}

char *stand_in_name(int fd, const Range *range, const Address *address) {
    if (!range_contains(range, address))
        return NULL;
    return stand_ins_read(fd, address_number(address) - address_number(&range->base));
}
