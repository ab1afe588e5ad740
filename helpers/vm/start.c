/* Starts the file servers and QEMU, which boots a kernel or loads a saved machine. */
#include "common/base/codec.h"
#include "common/protocol/guest.h"
#include "common/protocol/memory.h"
#include "helpers/vm/launcher.h"

#include <linux/capability.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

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

void open_files_raise(void) {
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) < 0)
        return;
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
}

static void qemu_fds_clear(QemuFds *fds) {
    fd_close(&fds->channel);
    fd_close(&fds->kernel);
    fd_close(&fds->initramfs);
    fd_close(&fds->monitor);
    for (Export export = 0; export < EXPORTS; export ++)
        fd_close(&fds->servers[export]);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(QemuFds, qemu_fds_clear)

static bool sharing_start(Machine *machine, QemuFds *fds, GError **error) {
    const char *virtiofsd = virtiofsd_find();
    machine->virtiofs = virtiofsd != NULL;
    if (!virtiofsd && !module_exists("9pnet_virtio"))
        return error_set(error, ERROR_UNSUPPORTED,
                         "the guest's kernel lacks 9p, as those for clouds do: name a generic one with VmKernel= in "
                         "the policy, or with Linux 6.6 or newer, install virtiofsd 1.13 or newer");
    if (!virtiofsd)
        return true;
    for (Export export = 0; export < EXPORTS; export ++) {
        fds->servers[export] =
            virtiofsd_start(virtiofsd, export == EXPORT_SYSTEM, &machine->server_pids[export], error);
        if (fds->servers[export] < 0)
            return false;
    }
    machine->ram = memfd_create("ram", MFD_CLOEXEC);
    machine->devices = memfd_create("devices", MFD_CLOEXEC);
    if (machine->ram < 0 || machine->devices < 0 ||
        ftruncate(machine->ram, (off_t)dict_number(machine->hardware, "memory")) < 0)
        return error_errno(error, "cannot make the guest's memory");
    return true;
}

/* Returns our end of its monitor, if it has one. */
static bool qemu_spawn(Machine *machine, QemuFds *fds, int *monitor, GError **error) {
    int ends[2] = {-1, -1};
    if (machine->virtiofs && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(error, "cannot open a socket");
    *monitor = ends[0];
    fds->monitor = ends[1];
    bool started = qemu_start(machine, fds, error);
    qemu_fds_clear(fds);
    return started;
}

static bool machine_boot(Machine *machine, QemuFds *fds, GError **error) {
    g_autoptr(GPtrArray) modules = machine->virtiofs
                                       ? modules_resolve(STRV(DRIVERS, FILE_SYSTEMS, "virtiofs"))
                                       : modules_resolve(STRV(DRIVERS, FILE_SYSTEMS, "9p", "9pnet_virtio"));
    auto_fd int monitor = -1;
    fds->initramfs = initramfs_make(modules, error);
    /* An emulated processor takes seconds to do that. A real one does it itself, and moves the kernel at random. */
    fds->kernel = dict_flag(machine->hardware, "emulate") ? kernel_unpack() : -1;
    machine->unpacked = fds->kernel >= 0;
    if (fds->initramfs < 0 || !qemu_spawn(machine, fds, &monitor, error))
        return false;
    if (monitor < 0)
        return true;
    return monitor_open(fd_steal(&monitor), &machine->qemu_major, &machine->qemu_minor, error);
}

/* QEMU leaves the RAM alone until it has loaded the devices, so it starts during the copy. */
static bool machine_load(Machine *machine, QemuFds *fds, Wire *request, GVariant *notes, GError **error) {
    auto_fd int ram = wire_take_fd(request, "ram");
    auto_fd int devices = wire_take_fd(request, "devices");
    auto_fd int monitor = -1;
    machine->unpacked = dict_flag(notes, "unpacked");
    if (!qemu_spawn(machine, fds, &monitor, error))
        return false;
    if (!memory_part_copy(ram, machine->ram, G_MAXUINT64) || !memory_part_copy(devices, machine->devices, G_MAXUINT64))
        return error_errno(error, "cannot read its memory");
    /* Before QEMU reads anything that an earlier one wrote. */
    fd_close(&ram);
    fd_close(&devices);
    if (!monitor_open(fd_steal(&monitor), &machine->qemu_major, &machine->qemu_minor, error))
        return false;
    return saved_load(machine, notes, error);
}

/* A saved machine keeps its size. */
static bool hardware_choose(Machine *machine, Wire *request, GVariant *terms, GVariant **notes, GError **error) {
    auto_fd int saved = wire_take_fd(request, "machine");
    machine->hardware = dict_child(request->body, "hardware");
    if (saved < 0)
        return true;
    *notes = memory_part_read(saved, error);
    g_autoptr(GVariant) then = dict_child(*notes, "hardware");
    if (*notes && dict_flag(terms, "exact") && dict_number(then, "cpus") != dict_number(machine->hardware, "cpus"))
        return error_set(error, ERROR_UNSUPPORTED, "its --cpus has changed");
    value_set(&machine->hardware, dict_with(machine->hardware, "memory", value_number(dict_number(then, "memory")),
                                            "cpus", value_number(dict_number(then, "cpus")), NULL));
    return *notes != NULL;
}

GVariant *machine_start(Machine *machine, Wire *request, GError **error) {
    g_auto(QemuFds) fds = {wire_take_fd(request, "channel"), -1, -1, -1, {-1, -1}};
    g_autoptr(GVariant) notes = NULL;
    g_autoptr(GVariant) terms = dict_lookup(request->body, "terms", NULL);
    Changes changes = {0};
    open_files_raise();
    if (!hardware_choose(machine, request, terms, &notes, error))
        return NULL;
    machine->disk = disk_open(error);
    if (machine->disk < 0 || !image_rights_take(error) || !sharing_start(machine, &fds, error))
        return NULL;
    if (notes && !saved_check(machine, notes, terms, &changes, error))
        return NULL;
    g_autofree char *open_file = changes.open_file;
    if (notes ? !machine_load(machine, &fds, request, notes, error) : !machine_boot(machine, &fds, error))
        return NULL;
    g_autofree char *obstacle = saving_obstacle(machine);
    return dict_new("obstacle", value_text(obstacle), "stale", value_flag(changes.system), "changed",
                    value_text(open_file), NULL);
}
