#include "common/system/vm-parts.h"

#include "common/base/text.h"
#include "common/protocol/vm.h"

#include <sys/utsname.h>

/* From the kernel's boot protocol. The version's place counts from the header's. */
#define HEADER_START 0x200
#define HEADER_MAGIC_AT 0x202
#define HEADER_VERSION_AT 0x20e
#define VERSION_LIMIT 64

void vm_kernel_clear(VmKernel *kernel) {
    g_clear_pointer(&kernel->image, g_free);
    g_clear_pointer(&kernel->version, g_free);
    g_clear_pointer(&kernel->modules, g_free);
}

char *vm_kernel_version(const char *image) {
    auto_fd int file = open(image, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    char magic[4];
    guint16 place = 0;
    char text[VERSION_LIMIT + 1] = "";
    if (pread(file, magic, sizeof magic, HEADER_MAGIC_AT) != sizeof magic || memcmp(magic, "HdrS", sizeof magic) != 0)
        return NULL;
    if (pread(file, &place, sizeof place, HEADER_VERSION_AT) != sizeof place)
        return NULL;
    if (pread(file, text, VERSION_LIMIT, HEADER_START + GUINT16_FROM_LE(place)) <= 0 || !g_ascii_isdigit(*text))
        return NULL;
    return g_strndup(text, strspn(text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS ".-_+~"));
}

static char *running_image_find(GError **error) {
    struct utsname system = {0};
    uname(&system);
    g_autofree char *in_boot = g_strconcat("/boot/vmlinuz-", system.release, NULL);
    g_autofree char *with_modules = g_strconcat("/usr/lib/modules/", system.release, "/vmlinuz", NULL);
    if (access(in_boot, F_OK) == 0)
        return g_steal_pointer(&in_boot);
    if (access(with_modules, F_OK) == 0)
        return g_steal_pointer(&with_modules);
    error_format(error, ERROR_UNSUPPORTED,
                 "a virtual machine boots the kernel that this machine runs, and there is no %s: reboot if the kernel "
                 "has been upgraded, or have an administrator name another with VmKernel= in the policy",
                 in_boot);
    return NULL;
}

/* Beside the image, in the tree that its package was unpacked to, or installed. */
static char *modules_find(const char *image, const char *version) {
    g_autofree char *folder = g_path_get_dirname(image);
    g_autoptr(GPtrArray) places = list_new();
    list_add(places, folder);
    g_ptr_array_add(places, g_build_filename(folder, "../lib/modules", version, NULL));
    g_ptr_array_add(places, g_build_filename(folder, "../usr/lib/modules", version, NULL));
    g_ptr_array_add(places, g_build_filename("/lib/modules", version, NULL));
    for (const char *const *place = list_strv(places); *place; place++) {
        g_autofree char *index = g_build_filename(*place, "modules.dep", NULL);
        if (access(index, F_OK) == 0)
            return g_strdup(*place);
    }
    return NULL;
}

bool vm_kernel_find(const char *chosen, VmKernel *kernel, GError **error) {
    g_auto(VmKernel) found = {.image = chosen ? g_strdup(chosen) : running_image_find(error)};
    if (!found.image)
        return false;
    g_autofree char *shown = text_quote(found.image);
    if (access(found.image, R_OK) < 0)
        return error_errno(error, "cannot read the virtual machine's kernel %s (see VmKernel= in the policy)", shown);
    found.version = vm_kernel_version(found.image);
    if (!found.version)
        return error_set(error, ERROR_UNSUPPORTED,
                         "%s is no kernel for x86-64: VmKernel= in the policy takes a vmlinuz", shown);
    found.modules = modules_find(found.image, found.version);
    if (!found.modules)
        return error_set(error, ERROR_UNSUPPORTED,
                         "the kernel %s has no lib/modules/%s/modules.dep: unpack its whole package, and run `depmod "
                         "--basedir` on that",
                         shown, found.version);
    *kernel = found;
    found = (VmKernel){0};
    return true;
}

/* Init reads the file servers' calls, and has no capability. */
static bool tracing_check(const char *isolation, GError **error) {
    g_autofree char *scope = NULL;
    if (g_file_get_contents("/proc/sys/kernel/yama/ptrace_scope", &scope, NULL, NULL) && *scope > '1')
        return error_set(error, ERROR_UNSUPPORTED,
                         "--isolation %s can't share files while kernel.yama.ptrace_scope is %c: have an administrator "
                         "set it to 1",
                         isolation, *scope);
    return true;
}

bool vm_programs_check(GError **error) {
    static const struct {
        const char *path;
        const char *packages;
    } programs[] = {{VM_QEMU, "qemu-system-x86 (on Fedora, qemu-system-x86-core)"},
                    {VM_MKFS, "e2fsprogs"},
                    {VM_MODPROBE_ON_HOST, "kmod"}};
    struct utsname system = {0};
    uname(&system);
    if (!str_equal(system.machine, "x86_64"))
        return error_set(error, ERROR_UNSUPPORTED, "--isolation vm needs an x86-64 machine");
    for (size_t i = 0; i < G_N_ELEMENTS(programs); i++)
        if (access(programs[i].path, X_OK) < 0)
            return error_set(error, ERROR_UNSUPPORTED, "--isolation vm needs %s: install the package %s",
                             programs[i].path, programs[i].packages);
    return tracing_check("vm", error);
}

char *runsc_find(const char *chosen, GError **error) {
    const char *const places[] = {chosen ? chosen : "/usr/local/bin/runsc", chosen ? NULL : "/usr/bin/runsc", NULL};
    for (const char *const *path = places; *path; path++)
        if (g_file_test(*path, G_FILE_TEST_IS_REGULAR))
            return tracing_check("gvisor", error) ? g_strdup(*path) : NULL;
    g_autofree char *shown = chosen ? text_quote(chosen) : NULL;
    if (chosen)
        error_format(error, ERROR_UNSUPPORTED, "--isolation gvisor needs runsc, and the policy's Runsc=%s is no file",
                     shown);
    else
        error_format(
            error, ERROR_UNSUPPORTED,
            "--isolation gvisor needs runsc of 2024 or later: install the package runsc, on Debian 12 from its "
            "backports");
    return NULL;
}
