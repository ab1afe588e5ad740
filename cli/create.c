#include "cli/create.h"

#include "cli/exec.h"
#include "cli/job.h"
#include "common/client/daemon.h"
#include "common/client/print.h"

GVariant *creation_options(const Arguments *arguments, bool ephemeral) {
    const char *workspace = arguments_value(arguments, OPTION_WORKSPACE);
    GVariant *options =
        dict_new("name", value_text(arguments_name(arguments)),                                                //
                 "template", value_text(arguments_value(arguments, OPTION_TEMPLATE)),                          //
                 "workspace", value_bytes(workspace),                                                          //
                 "no-workspace", arguments_flag(arguments, OPTION_NO_WORKSPACE) ? value_flag(true) : NULL,     //
                 "label", value_texts(arguments_values(arguments, OPTION_LABEL)),                              //
                 "read-only", value_bytes_list(arguments_values(arguments, OPTION_READ_ONLY)),                 //
                 "read-write", value_bytes_list(arguments_values(arguments, OPTION_READ_WRITE)),               //
                 "allow-unsafe-paths", value_flag(arguments_flag(arguments, OPTION_UNSAFE_PATHS)),             //
                 "volume", value_bytes_list(arguments_values(arguments, OPTION_VOLUME)),                       //
                 "review", value_flag(arguments_flag(arguments, OPTION_REVIEW)),                               //
                 "read-only-workspace", value_flag(arguments_flag(arguments, OPTION_READ_ONLY_WORKSPACE)),     //
                 "no-checkpoints", arguments_flag(arguments, OPTION_NO_CHECKPOINTS) ? value_flag(true) : NULL, //
                 "hide", value_bytes_list(arguments_values(arguments, OPTION_HIDE)),                           //
                 "image", value_text(arguments_value(arguments, OPTION_IMAGE)),                                //
                 "nested", value_flag(arguments_flag(arguments, OPTION_NESTED)),                               //
                 "device", value_bytes_list(arguments_values(arguments, OPTION_DEVICE)),                       //
                 "allow-32-bit", value_flag(arguments_flag(arguments, OPTION_32_BIT)),                         //
                 "gpu", value_flag(arguments_flag(arguments, OPTION_GPU)),                                     //
                 "env", env_collect(arguments), "directory", value_directory(), "caller-env", value_environment(),
                 ephemeral ? "ephemeral" : "resume", value_flag(true), NULL);
    return arguments_add_settings(arguments, options);
}

GVariant *sandbox_create(const Arguments *arguments, GVariant *options, Fds *lease, GError **error) {
    GVariant *sandbox = job_create(options, lease, error);
    print_notices(sandbox);
    if (arguments_flag(arguments, OPTION_PUBLISH) || dict_flag(sandbox, "is-new"))
        print_published(sandbox);
    return sandbox;
}
