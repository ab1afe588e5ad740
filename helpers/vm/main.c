/* sandbox-vm: starts QEMU and its file servers, and stays until one of them exits. Init runs it as the owner, in a
 * scope of its own. Its stdin is the channel to the guest's agent, and what it prints goes to the console. */
#include "common/protocol/guest.h"
#include "common/protocol/vm.h"
#include "helpers/vm/launcher.h"

#include <linux/capability.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define DRIVERS "virtio_mmio", "virtio_console", "virtio_blk", "virtio_net", "virtio_balloon"
#define FILE_SYSTEMS "crc32c_generic", "ext4", "overlay"

/* The file servers must read all of an image's files. This capability is one of the image's user namespace, and so is
 * less than an image's root has without a virtual machine. */
static bool image_rights_take(GError **error) {
    auto_fd int namespace = open(GUEST_ROOT_NAMESPACE, O_RDONLY | O_CLOEXEC);
    if (namespace < 0 && errno == ENOENT)
        return true;
    guint32 reading = CAP_TO_MASK(CAP_DAC_READ_SEARCH);
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {{reading, reading, reading}};
    if (setns(namespace, CLONE_NEWUSER) < 0 || syscall(SYS_capset, &header, sets) < 0 ||
        prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_DAC_READ_SEARCH, 0, 0) < 0)
        return error_errno(error, "cannot get the right to read the image");
    return true;
}

/* A file server holds a descriptor for each file that the guest knows. */
static void open_files_raise(void) {
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) < 0)
        return;
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
}

static bool sharing_start(Machine *machine, GError **error) {
    const char *virtiofsd = virtiofsd_find();
    machine->virtiofs = virtiofsd != NULL;
    if (!virtiofsd && !module_exists("9pnet_virtio"))
        return error_set(error, ERROR_UNSUPPORTED,
                         "the guest's kernel lacks 9p, as those for clouds do: name a generic one with VmKernel= in "
                         "the policy, or with Linux 6.6 or newer, install virtiofsd 1.13 or newer");
    for (int i = 0; virtiofsd && i < EXPORTS; i++) {
        machine->servers[i] = virtiofsd_start(virtiofsd, i == 0, error);
        if (machine->servers[i] < 0)
            return false;
    }
    return true;
}

static bool machine_start(GVariant *hardware, GPid *qemu, GError **error) {
    open_files_raise();
    auto_fd int disk = disk_open(error);
    Machine machine = {.hardware = hardware, .disk = disk, .servers = {-1, -1}};
    if (disk < 0 || !image_rights_take(error) || !sharing_start(&machine, error))
        return false;
    g_autoptr(GPtrArray) modules = machine.virtiofs
                                       ? modules_resolve(STRV(DRIVERS, FILE_SYSTEMS, "virtiofs"))
                                       : modules_resolve(STRV(DRIVERS, FILE_SYSTEMS, "9p", "9pnet_virtio"));
    auto_fd int initramfs = initramfs_make(modules, error);
    /* An emulated processor takes seconds to do that. A real one does it itself, and moves the kernel at random. */
    auto_fd int kernel = dict_flag(hardware, "emulate") ? kernel_unpack() : -1;
    machine.initramfs = initramfs;
    machine.kernel = kernel;
    if (initramfs < 0 || !qemu_start(&machine, qemu, error))
        return false;
    for (int i = 0; i < EXPORTS; i++)
        fd_close(&machine.servers[i]);
    return true;
}

/* When we exit, init finds the channel closed, and kills whatever is left. */
static void machine_follow(GPid qemu, const sigset_t *awaited) {
    for (;;) {
        int status = 0;
        if (sigwaitinfo(awaited, NULL) == VM_STOP_SIGNAL)
            kill(1, VM_STOP_SIGNAL);
        pid_t ended = waitpid(-1, &status, WNOHANG);
        if (ended <= 0)
            continue;
        if (WIFSIGNALED(status))
            g_printerr("%s was killed: %s\n", ended == qemu ? "QEMU" : "virtiofsd", strsignal(WTERMSIG(status)));
        if (ended != qemu) {
            kill(qemu, SIGTERM);
            waitpid(qemu, NULL, 0);
        }
        return;
    }
}

int main(int argc, char **argv) {
    g_autoptr(GVariant) hardware =
        argc == 2 ? g_variant_parse(G_VARIANT_TYPE_VARDICT, argv[1], NULL, NULL, NULL) : NULL;
    if (!hardware) {
        g_printerr("sandbox-vm is started by sandboxd; see sandboxctl --help\n");
        return EXIT_FAILURE;
    }
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    sigaddset(&awaited, VM_STOP_SIGNAL);
    sigprocmask(SIG_BLOCK, &awaited, NULL);

    g_autoptr(GError) error = NULL;
    GPid qemu = 0;
    if (!machine_start(hardware, &qemu, &error)) {
        g_printerr("%s\n", error->message);
        _exit(EXIT_FAILURE);
    }
    machine_follow(qemu, &awaited);
    _exit(EXIT_SUCCESS);
}
