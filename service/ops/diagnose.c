#include "service/ops/diagnose.h"

#include "common/protocol/finding.h"
#include "service/audit/programs.h"
#include "service/backend/backend.h"
#include "service/policy/admission.h"
#include "service/policy/policy.h"
#include "units/systemd.h"

#include <linux/magic.h>
#include <sys/fanotify.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>
#include <sys/vfs.h>

#define SYSTEMD_NEEDED 252
#define KERNEL_NEEDED "5.19"
#define SPACE_NEEDED ((guint64)64 << 20)

static void systemd_check(GPtrArray *findings) {
    g_autoptr(GError) error = NULL;
    g_autoptr(GVariant) version = systemd_get(NULL, "Manager", "Version", &error);
    const char *text = version ? g_variant_get_string(version, NULL) : error->message;
    finding_add(findings, "systemd", version && g_ascii_strtoull(text + (text[0] == 'v'), NULL, 10) >= SYSTEMD_NEEDED,
                text, "sandboxd needs systemd " G_STRINGIFY(SYSTEMD_NEEDED) " or newer");
}

static void installation_check(GPtrArray *findings) {
    const char *missing = NULL;
    for (const char *const *path = STRV(
             LIBEXEC_FOLDER "/sandbox-init", LIBEXEC_FOLDER "/sandbox-gateway", LIBEXEC_FOLDER "/sandbox-worker",
             LIBEXEC_FOLDER "/sandbox-files", LIBEXEC_FOLDER "/sandbox-trees", LIBEXEC_FOLDER "/sandbox-trust",
             LIBEXEC_FOLDER "/sandbox-guest", LIBEXEC_FOLDER "/sandbox-guard", LIBEXEC_FOLDER "/sandbox-image",
             LIBEXEC_FOLDER "/sandbox-checkpoint", LIBEXEC_FOLDER "/sandbox-undo", LIBEXEC_FOLDER "/sandbox-planner",
             LIBEXEC_FOLDER "/sandbox-engine", LIBEXEC_FOLDER "/sandbox-runc", LIBEXEC_FOLDER "/sandbox-vm",
             LIBEXEC_FOLDER "/sandbox-vm-agent", LIBEXEC_FOLDER "/sandbox-recorder", DATA_FOLDER "/risky-files",
             DATA_FOLDER "/sandbox.nft", DATA_FOLDER "/public-files", DATA_FOLDER "/toolchains.conf");
         *path; path++)
        missing = access(*path, F_OK) == 0 ? missing : *path;
    g_autofree char *detail = missing ? g_strconcat(missing, " is missing", NULL) : g_strdup("complete");
    finding_add(findings, "installation", !missing, detail, "install sandboxd again");
}

static void fuse_check(GPtrArray *findings) {
    auto_fd int fuse = open("/dev/fuse", O_RDWR | O_CLOEXEC);
    g_autofree char *detail =
        fuse < 0 ? g_strconcat("cannot open /dev/fuse: ", strerror(errno), NULL) : g_strdup("available");
    finding_add(findings, "fuse", fuse >= 0, detail,
                "a shared workspace needs it: run `modprobe fuse` as root, or give the container /dev/fuse; then run "
                "`systemctl restart sandboxd`");
}

/* The daemon may not make a group. The kernel checks the events before the group, so one that gets as far as EBADF
 * knows permission events. */
static void fanotify_check(GPtrArray *findings) {
    bool known = fanotify_mark(-1, FAN_MARK_ADD, FAN_OPEN_PERM, AT_FDCWD, "/") < 0 && errno == EBADF;
    finding_add(findings, "fanotify", known, known ? "has permission events" : "no permission events",
                "every sandbox needs them: boot a kernel with CONFIG_FANOTIFY and "
                "CONFIG_FANOTIFY_ACCESS_PERMISSIONS");
}

static void recorder_check(GPtrArray *findings) {
    g_autoptr(GError) error = NULL;
    bool works = programs_check(&error);
    const char *state = policy_audit_programs() == AUDIT_PROGRAMS_NONE ? "not recorded, by the policy" : "recorded";
    finding_add(findings, "programs", works, works ? state : error->message,
                "recording them needs eBPF: boot a kernel that has it, or set AuditPrograms=none in the policy");
}

static void controllers_check(GPtrArray *findings) {
    g_autoptr(GString) missing = g_string_new(NULL);
    for (Setting setting = 0; setting < SETTINGS; setting++)
        if (!backend_for(ISOLATION_NAMESPACES)->can_limit(setting))
            g_string_append_printf(missing, "%s --%s", missing->len ? "," : "this machine cannot enforce",
                                   SETTING_NAMES[setting]);
    if (missing->len == 0)
        finding_add(findings, "limits", true, "memory, CPU and tasks can be limited", NULL);
    else
        finding_add_status(findings, "limits", "warning", missing->str,
                           "their defaults don't hold either; make the cgroup v2 controllers memory, cpu and pids "
                           "available to systemd");
}

/* A warning, since the default wall needs none of this. Whether the caller may use KVM is for the client to find. */
static void vm_check(GPtrArray *findings) {
    g_autoptr(GError) error = NULL;
    if (!admission_check_machine(ISOLATION_VM, &error))
        finding_add_status(findings, "vm", "warning", "--isolation vm cannot work here", error->message);
    else
        finding_add(findings, "vm", true,
                    policy_vm_emulates() ? "QEMU emulates the processor, which is slow" : VM_USES_KVM, NULL);
}

static void gvisor_check(GPtrArray *findings) {
    g_autoptr(GError) error = NULL;
    if (admission_check_machine(ISOLATION_GVISOR, &error))
        finding_add(findings, "gvisor", true, "runsc is installed", NULL);
    else
        finding_add_status(findings, "gvisor", "warning", "--isolation gvisor cannot work here", error->message);
}

void machine_diagnose(GPtrArray *findings) {
    struct utsname kernel = {0};
    struct statfs cgroups = {0};
    struct statvfs disk = {0};
    uname(&kernel);
    statfs("/sys/fs/cgroup", &cgroups);
    statvfs(STATE_FOLDER, &disk);
    bool unified = cgroups.f_type == CGROUP2_SUPER_MAGIC;
    guint64 space = (guint64)disk.f_bavail * disk.f_frsize;
    g_autofree char *size = g_format_size_full(space, G_FORMAT_SIZE_IEC_UNITS);
    g_autofree char *free = g_strconcat(size, " free in " STATE_FOLDER, NULL);
    finding_add(findings, "kernel", strverscmp(kernel.release, KERNEL_NEEDED) >= 0, kernel.release,
                "sandboxd needs Linux " KERNEL_NEEDED " or newer");
    systemd_check(findings);
    finding_add(findings, "cgroups", unified, unified ? "version 2" : "version 1",
                "boot with systemd.unified_cgroup_hierarchy=1");
    controllers_check(findings);
    fuse_check(findings);
    fanotify_check(findings);
    recorder_check(findings);
    installation_check(findings);
    vm_check(findings);
    gvisor_check(findings);
    finding_add(findings, "policy", !policy_problem(), policy_problem() ? policy_problem() : "in force",
                "an administrator must mend it, and run `systemctl reload sandboxd`");
    finding_add(findings, "storage", space >= SPACE_NEEDED, free,
                "free some space there, for example with `sandboxctl rm`");
}
