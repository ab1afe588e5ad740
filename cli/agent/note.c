#include "cli/agent/note.h"

#include "common/client/print.h"
#include "common/protocol/layout.h"

static const char *workspace_explain(const char *mode) {
    if (str_equal(mode, "review"))
        return "You work on a copy of it, and the user reviews your changes before they apply.";
    if (str_equal(mode, "none"))
        return "It is the sandbox's own folder, and holds none of the user's files.";
    return str_equal(mode, "read-only") ? "It is read-only." : "Your changes there are the user's real files.";
}

static const char *network_explain(const char *mode) {
    if (str_equal(mode, "ask"))
        return "A connection to a host that the user has not allowed waits until they approve it, so say why you "
               "need it.";
    if (str_equal(mode, "open"))
        return "Public hosts can be reached unless they are denied; the user's machine and private network cannot.";
    return "Only hosts that the user has allowed can be reached. Others fail at once, usually as an unknown name.";
}

static const char *root_explain(GVariant *sandbox) {
    if (dict_flag(sandbox, "containers"))
        return "The home folder and the system folders are the sandbox's own, sudo works, and so do containers.";
    if (str_equal(dict_string(sandbox, "isolation"), "vm") || dict_has(sandbox, "image"))
        return "The home folder and the system folders are the sandbox's own, and sudo works.";
    if (str_equal(dict_string(sandbox, "isolation"), "gvisor"))
        return "The home folder is the sandbox's own, and system folders are read-only, even with sudo.";
    return "The home folder is the sandbox's own, system folders are read-only, and there is no sudo.";
}

char *note_write(GVariant *sandbox) {
    const char *name = dict_string(sandbox, "name");
    g_autofree char *workspace = value_show(sandbox, "workspace");
    return g_strdup_printf(
        "# Your sandbox\n\n"
        "You run in the sandboxd sandbox \"%s\". The project is %s. %s %s\n\n"
        "%s Don't look for a way around a block. Tell the user which host you need and why, and ask them to run "
        "`sandboxctl allow %s HOST` outside; it takes effect at once. Likewise `sandboxctl mount %s PATH` shares a "
        "folder, and `sandboxctl publish %s PORT` lets them open your server. You cannot run sandboxctl yourself.\n\n"
        "A key in your environment may be a placeholder. Use it as usual: it works on its own service's hosts.\n",
        name, *workspace ? workspace : OWN_WORKSPACE, workspace_explain(dict_string(sandbox, "workspace-mode")),
        root_explain(sandbox), network_explain(dict_string(sandbox, "network")), name, name, name);
}
