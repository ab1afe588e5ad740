#include "helpers/init/confine/filter.h"

#include <sys/mman.h>
#include <sys/syscall.h>

Filter filter_new(uint32_t action, uint32_t foreign, bool with_32_bit) {
    Filter filter = {seccomp_init(action), g_string_new(NULL), -EOPNOTSUPP};
    if (filter.context)
        filter.result = seccomp_attr_set(filter.context, SCMP_FLTATR_ACT_BADARCH, foreign);
    if (filter.result == 0 && with_32_bit)
        filter.result = seccomp_arch_add(filter.context, ABI_32_BIT);
    return filter;
}

void filter_add(Filter *filter, uint32_t action, const char *name, unsigned count,
                const struct scmp_arg_cmp *conditions) {
    int number = seccomp_syscall_resolve_name(name);
    if (filter->result == 0 && number != __NR_SCMP_ERROR)
        filter->result = seccomp_rule_add_array(filter->context, action, number, count, conditions);
}

void filter_add_all(Filter *filter, uint32_t action, const char *list) {
    g_auto(GStrv) names = g_strsplit(list, " ", -1);
    for (char **name = names; *name; name++)
        filter_add(filter, action, *name, 0, NULL);
}

void filter_add_instructions(Filter *filter, const struct sock_filter *instructions, size_t size) {
    g_string_append_len(filter->prelude, (const char *)instructions, (gssize)size);
}

GString *filter_compile(Filter *filter, GError **error) {
    g_autoptr(GString) prelude = filter->prelude;
    auto_fd int file = memfd_create("filter", MFD_CLOEXEC);
    if (filter->result == 0)
        filter->result = seccomp_export_bpf(filter->context, file);
    seccomp_release(filter->context);

    errno = -filter->result;
    GString *program = NULL;
    if (filter->result == 0 && lseek(file, 0, SEEK_SET) == 0)
        program = fd_read_all(file, BPF_MAXINSNS * sizeof(struct sock_filter));
    if (!program) {
        error_format_errno(error, "cannot compile it");
        return NULL;
    }
    /* Jumps are relative, so the rules can move. */
    return g_string_prepend_len(program, prelude->str, (gssize)prelude->len);
}

int program_load(const GString *program, unsigned flags) {
    struct sock_fprog loaded = {(unsigned short)(program->len / sizeof(struct sock_filter)), (void *)program->str};
    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &loaded);
}
