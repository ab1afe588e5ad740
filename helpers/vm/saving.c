/* Saves a machine, and has a new QEMU go on from that. A microvm has no versioned layout, so the notes say what it ran
 * on. */
#include "common/protocol/memory.h"
#include "common/protocol/vm.h"
#include "common/system/vm-parts.h"
#include "helpers/vm/launcher.h"

/* The first in which virtiofs can be saved, and that we have tried. */
#define QEMU_NEEDED 10

char *saving_obstacle(const Machine *machine) {
    if (!machine->virtiofs)
        return g_strdup("it shares files by 9p, which can't be saved. That takes QEMU 10 and virtiofsd 1.13, as on "
                        "Debian 13, with Linux 6.2 or newer and Landlock on the host, and Linux 6.6 or newer inside");
    if (machine->qemu_major < QEMU_NEEDED)
        return g_strdup_printf("that takes QEMU %d, and this machine has %d.%d", QEMU_NEEDED, machine->qemu_major,
                               machine->qemu_minor);
    return NULL;
}

static char *qemu_version(const Machine *machine) {
    return g_strdup_printf("%d.%d", machine->qemu_major, machine->qemu_minor);
}

static char **processor_features(void) {
    g_autofree char *info = NULL;
    g_file_get_contents("/proc/cpuinfo", &info, NULL, NULL);
    g_auto(GStrv) parts = g_regex_split_simple("^(?:flags|Features)\\s*: (.*)", info ? info : "", G_REGEX_MULTILINE, 0);
    return g_strsplit(parts[0] && parts[1] ? parts[1] : "", " ", -1);
}

static GVariant *notes_take(const Machine *machine) {
    g_auto(GStrv) features = processor_features();
    g_autofree char *kernel = vm_kernel_version(VM_KERNEL);
    g_autofree char *qemu = qemu_version(machine);
    return g_variant_ref_sink(
        dict_new("version", value_number(MEMORY_VERSION), "qemu", value_text(qemu), "kernel", value_text(kernel),
                 "features", value_texts((const char *const *)features), "hardware", machine->hardware, "unpacked",
                 value_flag(machine->unpacked), "disk", value_number(stamp_of_disk(machine->disk)), "system",
                 stamps_take(machine, EXPORT_SYSTEM), "shares", stamps_take(machine, EXPORT_SHARES), NULL));
}

GVariant *machine_save(const Machine *machine, Fds *fds, GError **error) {
    if (!monitor_run("stop", error) || !monitor_migrate("migrate", QEMU_DEVICES_FD, error))
        return NULL;
    g_autoptr(GVariant) notes = notes_take(machine);
    g_autofree char *program = NULL;
    g_autofree char *file = NULL;
    stamps_compare(notes, "system", &program);
    stamps_compare(notes, "shares", &file);
    if (!monitor_await_migration(error))
        return NULL;
    if (program) {
        error_format(error, ERROR_CONFLICT, "a program uses %s, which has been replaced on the host: restart it",
                     program);
        return NULL;
    }
    int written = memory_part_write(notes);
    if (written < 0) {
        error_format_errno(error, "cannot describe the machine");
        return NULL;
    }
    return dict_new("ram", fds_copy(fds, machine->ram), "devices", fds_copy(fds, machine->devices), "machine",
                    fds_give(fds, &written), "changed", value_text(file), NULL);
}

static bool version_check(const char *part, const char *then, const char *now, GError **error) {
    if (str_equal(then, now))
        return true;
    return error_set(error, ERROR_UNSUPPORTED, "it was saved with %s %s, and this machine now has %s", part, then, now);
}

/* QEMU doesn't look, and the guest would crash. */
static bool processor_check(GVariant *notes, GError **error) {
    g_auto(GStrv) then = dict_strings(notes, "features");
    g_auto(GStrv) now = processor_features();
    for (char **feature = then; *feature; feature++)
        if (!g_strv_contains((const char *const *)now, *feature))
            return error_set(error, ERROR_UNSUPPORTED, "the processor no longer has the feature %s", *feature);
    return true;
}

/* The guest's kernel would ruin a disk that has moved on, and a program would do the same to a file. */
static bool writing_check(const Machine *machine, GVariant *notes, GVariant *terms, GError **error) {
    g_auto(GStrv) shared = dict_strings(terms, "shared");
    bool forked = dict_flag(terms, "forked");
    g_autofree char *file = stamps_find_written(notes, (const char *const *)shared, !forked);
    if (dict_number(notes, "disk") != stamp_of_disk(machine->disk))
        return error_set(error, ERROR_UNSUPPORTED, "its disk has been written to since");
    if (file)
        return error_set(error, ERROR_UNSUPPORTED, "a program in it is writing to %s, %s", file,
                         forked ? "which every fork would share"
                                : "and would damage what has been written there since");
    return true;
}

bool saved_check(const Machine *machine, GVariant *notes, GVariant *terms, Changes *changes, GError **error) {
    g_autoptr(GVariant) hardware = dict_child(notes, "hardware");
    g_autofree char *kernel = vm_kernel_version(VM_KERNEL);
    g_autofree char *program = NULL;
    if (dict_number(notes, "version") != MEMORY_VERSION)
        return error_set(error, ERROR_UNSUPPORTED, "it was saved by another release of sandboxd");
    if (!machine->virtiofs)
        return error_set(error, ERROR_UNSUPPORTED, "this machine no longer has virtiofs");
    if (dict_flag(hardware, "emulate") != dict_flag(machine->hardware, "emulate"))
        return error_set(error, ERROR_UNSUPPORTED, "the policy's VmAccelerator= has changed");
    if (!version_check("Linux", dict_string(notes, "kernel"), kernel, error))
        return false;
    if (!processor_check(notes, error) || (terms && !writing_check(machine, notes, terms, error)))
        return false;
    changes->system = !stamps_compare(notes, "system", &program);
    if (program)
        return error_set(error, ERROR_UNSUPPORTED, "a program in it uses %s, which has changed on the host", program);
    stamps_compare(notes, "shares", &changes->open_file);
    return true;
}

bool saved_load(const Machine *machine, GVariant *notes, GError **error) {
    g_autofree char *qemu = qemu_version(machine);
    if (!version_check("QEMU", dict_string(notes, "qemu"), qemu, error))
        return false;
    g_autoptr(GError) failure = NULL;
    if (monitor_migrate("migrate-incoming", QEMU_DEVICES_FD, &failure) && monitor_await_migration(&failure))
        return true;
    return error_set(error, ERROR_UNSUPPORTED, "QEMU cannot load it (%s)", failure->message);
}
