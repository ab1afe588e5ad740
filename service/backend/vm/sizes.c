#include "service/backend/vm/sizes.h"

#define MIB ((guint64)1 << 20)
/* What QEMU and the file servers take beside the guest's memory, and what an emulator adds for its code and the
 * unpacked kernel. */
#define MONITOR_MEMORY (96 * MIB)
#define EMULATOR_MEMORY (160 * MIB)
/* The host's page tables for the guest take about a 256th of its memory. */
#define TABLES_SHARE 128
#define LEAST_MEMORY (256 * MIB)
/* They have threads for processors and for requests. The guest's tasks are none of the host's. */
#define MONITOR_TASKS 512
#define CPUS_LIMIT 64

UnitLimits limits_for_host(const UnitLimits *limits) {
    return (UnitLimits){limits->memory, limits->cpu_percent, MONITOR_TASKS};
}

static guint64 guest_memory(const UnitLimits *limits, bool emulated) {
    guint64 whole = MIN(limits->memory, (guint64)sysconf(_SC_PHYS_PAGES) * (guint64)sysconf(_SC_PAGESIZE));
    guint64 overhead = MONITOR_MEMORY + (emulated ? EMULATOR_MEMORY : 0) + whole / TABLES_SHARE;
    return MAX(whole - MIN(whole, overhead), LEAST_MEMORY) / (2 * MIB) * (2 * MIB);
}

GVariant *hardware_describe(const UnitLimits *limits, bool emulated) {
    guint64 allowed = limits->cpu_percent / 100 + (limits->cpu_percent % 100 != 0);
    /* With two emulated processors, QEMU 7.2 leaves both spinning in about one boot of a hundred. */
    guint64 cpus = emulated ? 1 : MIN(MIN(allowed, g_get_num_processors()), CPUS_LIMIT);
    return dict_new("memory", value_number(guest_memory(limits, emulated)), "cpus", value_number(cpus), "emulate",
                    value_flag(emulated), NULL);
}

GVariant *limits_for_guest(const UnitLimits *limits, bool emulated) {
    return dict_new("memory", value_number(guest_memory(limits, emulated)), "tasks", value_number(limits->tasks), NULL);
}
