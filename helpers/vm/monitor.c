/* QEMU's monitor protocol, QMP: a JSON object on each line. */
#include "helpers/vm/launcher.h"

#include <json.h>
#include <sys/socket.h>

/* For one line. The longest wait is for a file server to find all of a guest's files. */
#define PATIENCE_SECONDS 120

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_object, json_object_put)

static FILE *replies;

static json_object *member(json_object *object, const char *key) {
    return json_object_object_get(object, key);
}

/* The next message that has this key. Other events are passed over. */
static json_object *message_await(const char *key, GError **error) {
    for (;;) {
        g_autofree char *line = NULL;
        if (getline(&line, &(size_t){0}, replies) < 0) {
            error_format(error, ERROR_FAILED, feof(replies) ? "QEMU has exited" : "QEMU does not answer");
            return NULL;
        }
        g_autoptr(json_object) message = json_tokener_parse(line);
        if (member(message, key))
            return g_steal_pointer(&message);
        if (member(message, "error")) {
            error_format(error, ERROR_FAILED, "QEMU: %s",
                         json_object_get_string(member(member(message, "error"), "desc")));
            return NULL;
        }
    }
}

/* arguments are the members of a JSON object. */
static json_object *command_run(const char *command, const char *arguments, GError **error) {
    g_autofree char *line = g_strdup_printf("{\"execute\": \"%s\", \"arguments\": {%s}}\n", command, arguments);
    send(fileno(replies), line, strlen(line), MSG_NOSIGNAL);
    return message_await("return", error);
}

bool monitor_run(const char *command, GError **error) {
    g_autoptr(json_object) reply = command_run(command, "", error);
    return reply != NULL;
}

bool monitor_open(int socket, int *major, int *minor, GError **error) {
    setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){PATIENCE_SECONDS}, sizeof(struct timeval));
    replies = fdopen(socket, "r");
    g_autoptr(json_object) greeting = message_await("QMP", error);
    if (!greeting)
        return false;
    json_object *version = member(member(member(greeting, "QMP"), "version"), "qemu");
    *major = json_object_get_int(member(version, "major"));
    *minor = json_object_get_int(member(version, "minor"));
    return monitor_run("qmp_capabilities", error);
}

bool monitor_migrate(const char *command, int fd, GError **error) {
    /* RAM is a file of ours, so only the devices are left. */
    g_autoptr(json_object) set =
        command_run("migrate-set-capabilities",
                    "\"capabilities\": [{\"capability\": \"x-ignore-shared\", \"state\": true}]", error);
    g_autofree char *place = g_strdup_printf("\"uri\": \"file:/proc/self/fd/%d\"", fd);
    g_autoptr(json_object) begun = set ? command_run(command, place, error) : NULL;
    return begun != NULL;
}

bool monitor_await_migration(GError **error) {
    for (gint64 deadline = deadline_in(PATIENCE_SECONDS * SECONDS); !deadline_passed(deadline); g_usleep(MSEC)) {
        g_autoptr(json_object) reply = command_run("query-migrate", "", error);
        if (!reply)
            return false;
        const char *status = json_object_get_string(member(member(reply, "return"), "status"));
        if (str_equal(status, "completed"))
            return true;
        if (str_equal(status, "failed"))
            return error_set(error, ERROR_FAILED, "QEMU: %s",
                             json_object_get_string(member(member(reply, "return"), "error-desc")));
    }
    monitor_run("migrate_cancel", NULL);
    return error_set(error, ERROR_FAILED, "QEMU did not finish within %d seconds", PATIENCE_SECONDS);
}
