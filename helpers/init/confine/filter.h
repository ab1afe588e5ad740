/* Builds one seccomp program. Its rules name system calls, and libseccomp compiles them for each ABI. */
#pragma once

#include "common/base/util.h"

#include <linux/filter.h>
#include <seccomp.h>

/* The 32-bit ABI that this machine's kernel can also run, or 0. */
#if defined(__x86_64__)
#define ABI_32_BIT SCMP_ARCH_X86
#elif defined(__aarch64__)
#define ABI_32_BIT SCMP_ARCH_ARM
#else
#define ABI_32_BIT 0
#endif

typedef struct {
    scmp_filter_ctx context;
    GString *prelude;
    int result; /* the first failure */
} Filter;

/* foreign is the action for a call in any other ABI. */
Filter filter_new(uint32_t action, uint32_t foreign, bool with_32_bit);
/* A name that this architecture or this libseccomp lacks is skipped. */
void filter_add(Filter *filter, uint32_t action, const char *name, unsigned count,
                const struct scmp_arg_cmp *conditions);
/* list has names, separated by spaces. */
void filter_add_all(Filter *filter, uint32_t action, const char *list);
/* For what libseccomp can't express. These run before all rules, which decide if they don't return. */
void filter_add_instructions(Filter *filter, const struct sock_filter *instructions, size_t size);
/* Frees the filter. */
GString *filter_compile(Filter *filter, GError **error);
/* Returns what seccomp() does. */
int program_load(const GString *program, unsigned flags);
