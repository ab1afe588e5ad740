/* Loads the recorder into the kernel, attaches it, and pins it. */
#include "common/protocol/recorder.h"
#include "common/system/mount.h"
#include "common/system/pins.h"
#include "helpers/recorder/jobs.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/perf_event.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define ID_LIMIT 64

/* recorder.bpf.c, compiled. */
extern const unsigned char recorder_object[];
extern const unsigned recorder_object_size;

/* The event names one processor, but its program runs on all. */
static int tracepoint_attach(struct bpf_program *program) {
    g_autofree char *path = g_strconcat("events", strchr(bpf_program__section_name(program), '/'), "/id", NULL);
    /* A mount of our own, since the machine may have none. */
    auto_fd int tracefs = mount_new("tracefs", MOUNT_ATTR_RDONLY);
    g_autoptr(GString) id = tracefs >= 0 ? file_read(tracefs, path, ID_LIMIT) : NULL;
    if (!id)
        return -1;
    struct perf_event_attr wanted = {
        .type = PERF_TYPE_TRACEPOINT, .size = sizeof wanted, .config = g_ascii_strtoull(id->str, NULL, 10)};
    auto_fd int event = (int)syscall(SYS_perf_event_open, &wanted, -1, 0, -1, PERF_FLAG_FD_CLOEXEC);
    return event >= 0 ? bpf_link_create(bpf_program__fd(program), event, BPF_PERF_EVENT, NULL) : -1;
}

/* Returns the link. */
static int link_create(struct bpf_program *program) {
    if (bpf_program__type(program) == BPF_PROG_TYPE_TRACEPOINT)
        return tracepoint_attach(program);
    if (bpf_program__type(program) == BPF_PROG_TYPE_RAW_TRACEPOINT)
        return bpf_raw_tracepoint_open(strchr(bpf_program__section_name(program), '/') + 1, bpf_program__fd(program));
    auto_fd int groups = open("/sys/fs/cgroup", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return groups >= 0 ? bpf_link_create(bpf_program__fd(program), groups, BPF_CGROUP_INET_SOCK_CREATE, NULL) : -1;
}

static bool program_attach(struct bpf_program *program, GError **error) {
    g_autofree char *path = g_build_filename(RECORDER_DRAFT, bpf_program__name(program), NULL);
    auto_fd int link = link_create(program);
    if (link < 0)
        return error_errno(error, "cannot attach an eBPF program to %s", bpf_program__section_name(program));
    if (bpf_obj_pin(link, path) < 0)
        return error_errno(error, "cannot pin %s", path);
    return true;
}

static bool object_install(struct bpf_object *object, GError **error) {
    struct bpf_program *program = NULL;
    if (access("/sys/kernel/btf/vmlinux", R_OK) < 0)
        return error_set(error, ERROR_UNSUPPORTED, "the kernel was built without CONFIG_DEBUG_INFO_BTF");
    if (bpf_object__load(object) < 0)
        return error_errno(error, "the kernel refuses the eBPF program");
    pins_remove(RECORDER_DRAFT);
    if (mkdir(RECORDER_DRAFT, 0700) < 0)
        return error_errno(error, "cannot make a folder in /sys/fs/bpf");
    if (bpf_object__pin_maps(object, RECORDER_DRAFT) < 0)
        return error_errno(error, "cannot pin maps in /sys/fs/bpf");
    bpf_object__for_each_program(program, object) {
        if (!program_attach(program, error))
            return false;
    }
    if (rename(RECORDER_DRAFT, RECORDER_FOLDER) < 0)
        return error_errno(error, "cannot make " RECORDER_FOLDER);
    return true;
}

GVariant *job_load(JobContext *job, GError **error) {
    struct bpf_object *object = bpf_object__open_mem(recorder_object, recorder_object_size, NULL);
    if (!object) {
        error_format_errno(error, "cannot read the eBPF program");
        return NULL;
    }
    bool installed = object_install(object, error);
    bpf_object__close(object);
    pins_remove(RECORDER_DRAFT);
    return installed ? dict_new(NULL) : NULL;
}
