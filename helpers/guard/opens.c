#include "helpers/guard/opens.h"

#include "common/protocol/gvisor.h"
#include "common/system/mount.h"
#include "common/trees/folder.h"
#include "helpers/guard/hidden.h"
#include "helpers/guard/lookups.h"
#include "helpers/guard/notes.h"
#include "helpers/guard/redacted.h"
#include "helpers/guard/watch.h"
#include "helpers/guard/written.h"

#include <sys/fanotify.h>

/* Reads are judged too, for a file that was opened before it came to be hidden. */
#define QUESTIONS (FAN_OPEN_PERM | FAN_ACCESS_PERM)
#define IGNORING (FAN_MARK_IGNORED_MASK | FAN_MARK_IGNORED_SURV_MODIFY)
#define CGROUP_LIMIT 16384
#define DELETED " (deleted)"

typedef enum {
    ASKER_HOST,
    ASKER_GUARD,
    ASKER_SANDBOX,
} Asker;

typedef enum {
    VERDICT_ALLOW,
    VERDICT_DENY,
    VERDICT_WAIT,
} Verdict;

typedef struct {
    int file;
    bool opening;
    Asker asker;
    pid_t pid;
} Question;

static int questions = -1;
static char *slice_part;
static char *root_place;
static GArray *waiting; /* of Question */

void opens_begin(int group, const char *slice, const char *base) {
    root_place = g_strdup(base ? base : "");
    questions = group;
    slice_part = g_strconcat("/", slice, "/", NULL);
    waiting = g_array_new(false, false, sizeof(Question));
}

int opens_group(void) {
    return questions;
}

static bool mark_change(int fd, unsigned flags, guint64 mask) {
    return fanotify_mark(questions, flags, mask, AT_FDCWD, fd_path(fd).text) == 0;
}

bool opens_mark_folder(int folder) {
    struct stat st;
    return fstat(folder, &st) == 0 && st.st_uid == getuid() &&
           mark_change(folder, FAN_MARK_ADD, QUESTIONS | FAN_EVENT_ON_CHILD);
}

bool opens_mark_file(int file, const struct stat *st) {
    if (!S_ISREG(st->st_mode))
        return false;
    mark_change(file, FAN_MARK_REMOVE | FAN_MARK_IGNORED_MASK, QUESTIONS);
    return st->st_uid == getuid() && mark_change(file, FAN_MARK_ADD, QUESTIONS);
}

void opens_unmark_file(int file) {
    mark_change(file, FAN_MARK_REMOVE, QUESTIONS);
}

static bool mount_is_hosts(int file) {
    guint64 id = mount_id(file);
    for (unsigned i = 0; i < roots_all()->len; i++)
        if (((const Root *)roots_all()->pdata[i])->mount == id)
            return true;
    return false;
}

/* The process is waiting for us, so its PID is its own. One that we can't see counts as the sandbox's. */
static Asker asker_identify(const struct fanotify_event_metadata *event) {
    if (event->pid == getpid())
        return ASKER_GUARD;
    if (mount_is_hosts(event->fd))
        return ASKER_HOST;
    g_autofree char *path = g_strdup_printf("/proc/%d/cgroup", event->pid);
    g_autoptr(GString) cgroups = file_read(AT_FDCWD, path, CGROUP_LIMIT);
    /* A process outside our PID namespace has no number. */
    return event->pid == 0 || (cgroups && !strstr(cgroups->str, slice_part)) ? ASKER_HOST : ASKER_SANDBOX;
}

/* As the host has it. */
static char *path_of(const Question *question) {
    char *path = g_file_read_link(fd_path(question->file).text, NULL);
    if (path && question->asker == ASKER_SANDBOX && g_str_has_prefix(path, root_place))
        memmove(path, path + strlen(root_place), strlen(path) - strlen(root_place) + 1);
    if (path && g_str_has_suffix(path, DELETED))
        path[strlen(path) - strlen(DELETED)] = '\0';
    return path ? path : g_strdup("/");
}

/* A rename takes effect a moment before inotify has it. */
static Tracked *tracked_find(const struct stat *st, const char *path) {
    Tracked *tracked = hidden_find(st);
    if ((tracked && tracked->state != FILE_SAVING) || !hidden_by_path(path))
        return tracked;
    auto_fd int folder = path_open_parent(path);
    if (folder >= 0)
        hidden_see(folder, path, DT_REG, st->st_ino);
    return hidden_find(st);
}

static void host_watch(const Question *question, const struct stat *st) {
    g_autofree char *path = path_of(question);
    Tracked *tracked = tracked_find(st, path);
    bool matters = tracked ? tracked->state != FILE_HIDDEN : st->st_size == 0;
    if (question->opening && matters && st->st_uid == getuid() && file_has_writer(question->file))
        hidden_note_host_write(tracked, question->file, st, path);
    else if (!question->opening && !tracked && !hidden_by_path(path))
        mark_change(question->file, FAN_MARK_ADD | IGNORING, FAN_ACCESS_PERM);
}

static bool question_is_lookup(const Question *question) {
    return str_equal(root_place, GVISOR_SERVED) && process_only_looks_up(question->pid);
}

static Verdict sandbox_judge(const Question *question, const struct stat *st) {
    g_autofree char *path = path_of(question);
    Tracked *tracked = tracked_find(st, path);
    if (tracked && tracked->state == FILE_SAVING)
        return question->asker == ASKER_GUARD ? VERDICT_ALLOW : VERDICT_WAIT;
    bool allowed = !tracked            ? !hidden_by_path(path)
                   : tracked->searched ? redacted_allows(tracked, question->file, st, question->asker == ASKER_GUARD)
                                       : hidden_allows(tracked, st);
    /* A file that has lost its name may have had a hidden one. */
    if (!tracked && question->opening && st->st_nlink == 0 && st->st_size > 0)
        allowed = false;
    if (!allowed && question->asker == ASKER_SANDBOX && st->st_nlink > 0 && !question_is_lookup(question))
        note_add(NOTE_HIDDEN, tracked ? tracked->path : path);
    /* The sandbox has had its contents, so there is no more to keep from it. Should it be hidden later, we ask again.
     */
    if (allowed && !tracked && question->asker == ASKER_SANDBOX && st->st_nlink > 0)
        mark_change(question->file, FAN_MARK_ADD | IGNORING, QUESTIONS);
    return allowed ? VERDICT_ALLOW : VERDICT_DENY;
}

/* False if it has to wait. */
static bool question_answer(const Question *question) {
    struct stat st;
    Verdict verdict = VERDICT_ALLOW;
    if (fstat(question->file, &st) < 0)
        verdict = question->asker == ASKER_HOST ? VERDICT_ALLOW : VERDICT_DENY;
    else if (S_ISREG(st.st_mode) && question->asker == ASKER_HOST)
        host_watch(question, &st);
    else if (S_ISREG(st.st_mode))
        verdict = sandbox_judge(question, &st);
    if (verdict == VERDICT_WAIT)
        return false;
    struct fanotify_response response = {question->file, verdict == VERDICT_ALLOW ? FAN_ALLOW : FAN_DENY};
    (void)!write(questions, &response, sizeof response);
    close(question->file);
    return true;
}

void opens_answer(void) {
    struct fanotify_event_metadata buffer[64];
    ssize_t size = read(questions, buffer, sizeof buffer);
    for (struct fanotify_event_metadata *event = buffer; size > 0 && FAN_EVENT_OK(event, size);
         event = FAN_EVENT_NEXT(event, size)) {
        if (event->fd < 0)
            continue;
        Question question = {event->fd, (event->mask & FAN_OPEN_PERM) != 0, asker_identify(event), event->pid};
        g_array_append_val(waiting, question);
    }
    /* Each verdict rests on all that happened before its question. */
    if (waiting->len > 0)
        watch_drain();
    hidden_expire();
    for (unsigned i = 0; i < waiting->len;) {
        if (question_answer(&g_array_index(waiting, Question, i)))
            g_array_remove_index(waiting, i);
        else
            i++;
    }
}
