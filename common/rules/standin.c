#include "common/rules/standin.h"

#include "common/base/text.h"
#include "common/rules/rule.h"

#include <sys/stat.h>

#define HEADER "sandboxd stand-ins 2 "
/* Version 1 had one range, and no aliases. */
#define HEADER_1 "sandboxd stand-ins 1"
#define RANGE_1 "198.18.0.0/15"
/* An alias is the beginning of its name, so the slot's last byte only has its length. */
#define ALIAS_LENGTH (STAND_IN_SLOT - 1)

/* No range is smaller than STAND_IN_LIMIT. So the last bits of an address are its slot whatever the range, and no
 * change of the range gives an address to another name. */
#define MOST_BITS 18
#define LEAST_BITS 8
G_STATIC_ASSERT(STAND_IN_LIMIT == 1 << (32 - MOST_BITS));

bool stand_in_range_parse(const char *text, Range *range, GError **error) {
    g_autofree char *shown = text_quote(text);
    Range parsed;
    if (!range_parse(text, &parsed) || !address_is_ipv4(&parsed.base) || parsed.bits < IPV4_BITS + LEAST_BITS ||
        parsed.bits > IPV4_BITS + MOST_BITS)
        return error_set(error, ERROR_INVALID,
                         "%s is no range for stand-ins: write an IPv4 range from /%d to /%d, such as 198.18.0.0/15",
                         shown, LEAST_BITS, MOST_BITS);
    /* The third has the sandbox's own address. */
    for (const char *const *taken = STRV("0.0.0.0/8", "127.0.0.0/8", "192.0.0.0/24", "169.254.0.0/16", "224.0.0.0/3");
         *taken; taken++) {
        Range other;
        range_parse(*taken, &other);
        if (range_contains(&parsed, &other.base) || range_contains(&other, &parsed.base))
            return error_set(error, ERROR_INVALID,
                             "%s overlaps %s, which has a meaning of its own in a sandbox: choose another range", shown,
                             *taken);
    }
    *range = parsed;
    return true;
}

unsigned stand_ins_count(int fd) {
    struct stat st;
    return fstat(fd, &st) < 0 ? 0 : (unsigned)MIN(st.st_size / STAND_IN_SLOT, STAND_IN_LIMIT);
}

static bool slot_read(int fd, unsigned slot, char record[STAND_IN_SLOT]) {
    return slot < STAND_IN_LIMIT && pread(fd, record, STAND_IN_SLOT, (off_t)slot * STAND_IN_SLOT) == STAND_IN_SLOT;
}

bool stand_ins_write(int fd, unsigned slot, const char *name, const char *alias) {
    char record[STAND_IN_SLOT] = {0};
    g_strlcpy(record, name, ALIAS_LENGTH);
    record[ALIAS_LENGTH] = (char)(alias ? strlen(alias) : 0);
    return slot < STAND_IN_LIMIT && pwrite(fd, record, sizeof record, (off_t)slot * STAND_IN_SLOT) == sizeof record;
}

bool stand_ins_range(int fd, Range *range) {
    char header[STAND_IN_SLOT + 1] = {0};
    if (!slot_read(fd, 0, header))
        return false;
    if (str_equal(header, HEADER_1))
        return range_parse(RANGE_1, range);
    return g_str_has_prefix(header, HEADER) && stand_in_range_parse(header + strlen(HEADER), range, NULL);
}

bool stand_ins_prepare(int fd, const Range *range, bool in_use) {
    g_autofree char *text = range_format(range);
    g_autofree char *header = g_strconcat(HEADER, text, NULL);
    Range earlier;
    bool kept = stand_ins_range(fd, &earlier) && (in_use || stand_ins_count(fd) < STAND_IN_LIMIT / 2);
    if (!kept && ftruncate(fd, 0) != 0)
        return false;
    return stand_ins_write(fd, 0, header, NULL);
}

char *stand_ins_read(int fd, unsigned slot, char **alias) {
    char record[STAND_IN_SLOT];
    if (slot == 0 || !slot_read(fd, slot, record))
        return NULL;
    size_t length = (guint8)record[ALIAS_LENGTH];
    record[ALIAS_LENGTH] = '\0';
    char *name = host_normalize(record);
    if (alias && name && length > 0 && length < strlen(name) && name[length] == '.')
        *alias = g_strndup(name, length);
    return name;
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

char *stand_in_name(int fd, const Range *range, const Address *address, char **alias) {
    if (!range_contains(range, address))
        return NULL;
    return stand_ins_read(fd, address_number(address) - address_number(&range->base), alias);
}
