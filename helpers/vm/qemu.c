/* QEMU's command line: a microvm with no device but those that the guest needs. */
#include "common/protocol/vm.h"
#include "helpers/vm/launcher.h"

#if defined(__x86_64__)
#include <x86intrin.h>
#endif

#define CALIBRATION_TIME (20 * MSEC)
/* The kernel's lines are few, and it ends QEMU when it panics. */
#define KERNEL_OPTIONS "console=ttyS0 quiet panic=-1 reboot=t cryptomgr.notests nowatchdog pci=off"
/* The emulator doesn't speculate, and translates a program anew for each address at which it is loaded. */
#define EMULATED_KERNEL_OPTIONS "mitigations=off norandmaps tsc=reliable no_timer_check"
/* It would clear memory a byte at a time with erms. */
#define EMULATED_CPU "max,la57=off,erms=off"

static const char *const tags[EXPORTS] = {VM_TAG_SYSTEM, VM_TAG_SHARES};

G_GNUC_PRINTF(3, 4) static void option_add(GPtrArray *argv, const char *option, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    list_add(argv, option);
    g_ptr_array_add(argv, g_strdup_vprintf(format, arguments));
    va_end(arguments);
}

/* An emulated processor has the host's counter. On a busy machine the guest fails to measure that, and then hangs. */
static char *emulation_options(void) {
#if defined(__x86_64__)
    gint64 start = g_get_monotonic_time();
    guint64 first = __rdtsc();
    g_usleep(CALIBRATION_TIME);
    guint64 khz = (__rdtsc() - first) * 1000 / (guint64)(g_get_monotonic_time() - start);
    return g_strdup_printf(EMULATED_KERNEL_OPTIONS " tsc_early_khz=%" G_GUINT64_FORMAT, khz);
#else
    return g_strdup("");
#endif
}

static void board_add(GPtrArray *argv, const Machine *machine) {
    bool emulated = dict_flag(machine->hardware, "emulate");
    guint64 memory = dict_number(machine->hardware, "memory");
    option_add(argv, "-machine", "microvm,acpi=on,rtc=on,memory-backend=ram");
    option_add(argv, "-accel", "%s", emulated ? "tcg,tb-size=96" : "kvm");
    option_add(argv, "-cpu", "%s", emulated ? EMULATED_CPU : "host");
    option_add(argv, "-smp", "%" G_GUINT64_FORMAT, dict_number(machine->hardware, "cpus"));
    if (machine->unpacked)
        option_add(argv, "-bios", "qboot.rom");
    if (!machine->virtiofs) {
        option_add(argv, "-object", "memory-backend-ram,id=ram,size=%" G_GUINT64_FORMAT, memory);
        return;
    }
    /* virtiofsd works in the guest's memory. */
    option_add(argv, "-object", "memory-backend-file,id=ram,share=on,mem-path=/proc/self/fd/%d,size=%" G_GUINT64_FORMAT,
               QEMU_RAM_FD, memory);
    option_add(argv, "-chardev", "socket,id=monitor,fd=%d", QEMU_MONITOR_FD);
    option_add(argv, "-mon", "chardev=monitor,mode=control");
}

static void kernel_add(GPtrArray *argv, const Machine *machine) {
    g_autofree char *emulation = dict_flag(machine->hardware, "emulate") ? emulation_options() : g_strdup("");
    if (machine->unpacked)
        option_add(argv, "-kernel", "/proc/self/fd/%d", QEMU_KERNEL_FD);
    else
        option_add(argv, "-kernel", VM_KERNEL);
    option_add(argv, "-initrd", "/proc/self/fd/%d", QEMU_INITRAMFS_FD);
    option_add(argv, "-append", KERNEL_OPTIONS " %s " VM_SHARING_VARIABLE "=%s", emulation,
               machine->virtiofs ? "virtiofs" : "9p");
}

static void devices_add(GPtrArray *argv) {
    option_add(argv, "-global", "virtio-mmio.force-legacy=false");
    option_add(argv, "-serial", "file:/dev/stdout");
    option_add(argv, "-device", "virtio-serial-device,max_ports=2");
    option_add(argv, "-chardev", "socket,id=channel,fd=%d", QEMU_CHANNEL_FD);
    option_add(argv, "-device", "virtserialport,chardev=channel");
    /* By default a full disk would stop the guest, without a word. */
    option_add(argv, "-drive", "if=none,id=disk,format=raw,file=/proc/self/fd/%d,discard=unmap,werror=report",
               QEMU_DISK_FD);
    option_add(argv, "-device", "virtio-blk-device,drive=disk");
    option_add(argv, "-netdev",
               "user,id=net,net=" VM_NETWORK ",host=" VM_ROUTER ",dns=" VM_RESOLVER ",dhcpstart=" VM_ADDRESS
               ",ipv4=on,ipv6=on,ipv6-net=" VM_NETWORK6 ",ipv6-host=" VM_ROUTER6);
    option_add(argv, "-device", "virtio-net-device,netdev=net");
    option_add(argv, "-device", "virtio-balloon-device,free-page-reporting=on");
}

static void exports_add(GPtrArray *argv, bool virtiofs) {
    for (int i = 0; i < EXPORTS; i++) {
        if (virtiofs) {
            option_add(argv, "-chardev", "socket,id=%s,fd=%d", tags[i], QEMU_FIRST_SERVER_FD + i);
            option_add(argv, "-device", "vhost-user-fs-device,chardev=%s,tag=%s", tags[i], tags[i]);
        } else {
            option_add(argv, "-fsdev", "local,id=%s,path=" VM_ROOT ",security_model=none,multidevs=remap,readonly=%s",
                       tags[i], i == EXPORT_SYSTEM ? "on" : "off");
            option_add(argv, "-device", "virtio-9p-device,fsdev=%s,mount_tag=%s", tags[i], tags[i]);
        }
    }
}

bool qemu_start(Machine *machine, const QemuFds *fds, GError **error) {
    g_autoptr(GPtrArray) argv = list_from(STRV(VM_QEMU, "-nodefaults", "-no-user-config", "-no-reboot"));
    option_add(argv, "-display", "none");
    option_add(argv, "-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny");
    board_add(argv, machine);
    if (fds->initramfs >= 0)
        kernel_add(argv, machine);
    else
        option_add(argv, "-incoming", "defer");
    devices_add(argv);
    exports_add(argv, machine->virtiofs);

    const int wanted[][2] = {{fds->channel, QEMU_CHANNEL_FD},
                             {fds->initramfs, QEMU_INITRAMFS_FD},
                             {machine->disk, QEMU_DISK_FD},
                             {fds->kernel, QEMU_KERNEL_FD},
                             {machine->ram, QEMU_RAM_FD},
                             {machine->devices, QEMU_DEVICES_FD},
                             {fds->monitor, QEMU_MONITOR_FD},
                             {fds->servers[EXPORT_SYSTEM], QEMU_FIRST_SERVER_FD + EXPORT_SYSTEM},
                             {fds->servers[EXPORT_SHARES], QEMU_FIRST_SERVER_FD + EXPORT_SHARES}};
    int ours[G_N_ELEMENTS(wanted)];
    int theirs[G_N_ELEMENTS(wanted)];
    size_t count = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(wanted); i++) {
        ours[count] = wanted[i][0];
        theirs[count] = wanted[i][1];
        count += wanted[i][0] >= 0;
    }
    return g_spawn_async_with_pipes_and_fds(NULL, list_strv(argv), NULL,
                                            G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_STDIN_FROM_DEV_NULL, NULL, NULL, -1, -1,
                                            -1, ours, theirs, count, &machine->child, NULL, NULL, NULL, error);
}
