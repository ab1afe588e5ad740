/* Loads the recorder into the kernel, attaches it, and pins it. */
#include "common/protocol/recorder.h"
#include "helpers/recorder/jobs.h"

#include <bpf/libbpf.h>
#include <sys/stat.h>

/* recorder.bpf.c, compiled. */
extern const unsigned char recorder_object[];
extern const unsigned recorder_object_size;

static void draft_empty(void) {
    g_autoptr(GDir) folder = g_dir_open(RECORDER_DRAFT, 0, NULL);
    for (const char *name; folder && (name = g_dir_read_name(folder));) {
        g_autofree char *path = g_build_filename(RECORDER_DRAFT, name, NULL);
        unlink(path);
    }
}

static bool program_attach(struct bpf_program *program, GError **error) {
    auto_fd int groups = open("/sys/fs/cgroup", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    g_autofree char *path = g_build_filename(RECORDER_DRAFT, bpf_program__name(program), NULL);
    struct bpf_link *link = bpf_program__type(program) == BPF_PROG_TYPE_CGROUP_SOCK
                                ? bpf_program__attach_cgroup(program, groups)
                                : bpf_program__attach(program);
    if (!link)
        return error_errno(error, "cannot attach an eBPF program to %s", bpf_program__section_name(program));
    bool pinned = bpf_link__pin(link, path) == 0;
    if (!pinned)
        error_format_errno(error, "cannot pin %s", path);
    bpf_link__destroy(link);
    return pinned;
}

static bool object_install(struct bpf_object *object, GError **error) {
    struct bpf_program *program = NULL;
    if (access("/sys/kernel/btf/vmlinux", R_OK) < 0)
        return error_set(error, ERROR_UNSUPPORTED, "the kernel was built without CONFIG_DEBUG_INFO_BTF");
    if (bpf_object__load(object) < 0)
        return error_errno(error, "the kernel refuses the eBPF program");
    if (mkdir(RECORDER_DRAFT, 0700) < 0 && errno != EEXIST)
        return error_errno(error, "cannot make a folder in /sys/fs/bpf");
    draft_empty();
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
    draft_empty();
    rmdir(RECORDER_DRAFT);
    return installed ? dict_new(NULL) : NULL;
}
