#include "helpers/init/vm/saving.h"

#include "common/protocol/memory.h"
#include "common/protocol/vm.h"
#include "helpers/init/session/saved.h"
#include "helpers/init/vm/launcher.h"
#include "helpers/init/vm/queries.h"
#include "helpers/init/vm/remote.h"

#define PATH_LIMIT 400

static Channel *held;

void saving_hold(Channel *channel, Wire *request, gint64 patience) {
    query_send(channel, request, &(Query){"hold", NULL, patience, NULL, -1});
    channel_hold(channel);
    held = channel;
}

static void save_finish(Wire *answer, Wire *reply, GError **error) {
    if (!answer)
        return;
    int session = memory_part_write(
        dict_new("unsent", channel_save(held), "remote", remote_save(), "commands", session_save(), NULL));
    if (session < 0) {
        error_format_errno(error, "cannot save its commands");
        return;
    }
    g_autoptr(GVariant) parts = g_variant_ref_sink(memory_parts_pass(&answer->fds, answer->body, &reply->fds));
    g_autofree char *changed = g_strndup(dict_string(answer->body, "changed"), PATH_LIMIT);
    reply->body = g_variant_ref_sink(dict_with(parts, "session", fds_give(&reply->fds, &session), "commands",
                                               session_describe_saved(), "changed", value_text(changed), NULL));
}

void saving_save(Wire *request) {
    launcher_ask(request, "save", NULL, NULL, VM_SAVE_SECONDS * SECONDS, save_finish);
}

void saving_continue(Channel *channel) {
    if (!held)
        return;
    /* The daemon that asked for a save may have gone in the middle of it. */
    launcher_expire();
    held = NULL;
    launcher_continue();
    channel_release(channel);
    channel_send(channel, "thaw", 0, dict_new("time", value_number((guint64)g_get_real_time()), NULL));
}

bool saving_restore(Channel *channel, int session, GError **error) {
    g_autoptr(GVariant) saved = memory_part_read(session, error);
    if (!saved)
        return false;
    g_autoptr(GVariant) remote = dict_child(saved, "remote");
    g_autoptr(GPtrArray) commands = dict_children(saved, "commands");
    channel_restore(channel, dict_blob(saved, "unsent"));
    remote_restore(remote);
    return session_restore(commands, error);
}
