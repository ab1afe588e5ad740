/* What sandboxctl learns from the user's own files, before and apart from any sandbox. */
#pragma once

#include "cli/arguments.h"

/* The real path of the folder that start would share; NULL if there is none. */
char *host_workspace(const Arguments *arguments);
/* The folders that the user's sandboxes, and the one that the arguments describe, can write to. */
GPtrArray *host_untrusted(const Arguments *arguments, GError **error);
/* The same for the sandboxes that exist. */
GPtrArray *host_list_writable(GError **error);
/* Adds a folder, which may be NULL, to such a list. */
void host_distrust(GPtrArray *folders, const char *folder);
/* For a program that runs outside, so that neither it nor what it calls comes from such a folder. */
GStrv host_environment(GPtrArray *untrusted);
/* For g_spawn_async(): the program gets no signal of ours or of the terminal's. */
void host_child_detach(void *unused);
/* The real path; NULL if it ends in such a folder, or passes a link that a sandbox may have made. */
char *host_trace(const char *path, GPtrArray *untrusted);
/* The sandbox that Create will resume, if any. */
GVariant *host_find_resumed(const char *name, const char *workspace);
/* The permitted template that the project's files suggest, and the file that does. NULL if there is none, if a sandbox
 * is resumed, or if --template or the project's own file chooses. */
char *host_template_for_new(const Arguments *arguments, const char *workspace, GVariant *resumed, char **reason);
/* Says what that chose, unless template is NULL. */
void host_template_tell(GVariant *sandbox, const char *template, const char *reason);
/* The folders of PATH, and then the usual ones of installers. */
GPtrArray *host_program_folders(void);
/* The home as the daemon knows it, whatever HOME says. */
const char *host_home(void);
/* With the home for a leading "~/". */
char *host_expand(const char *path);
/* Below $XDG_CONFIG_HOME or ~/.config. */
char *host_settings_path(const char *rest);
/* Each word of the values in a section of agent-hints.conf, after its key. */
GPtrArray *host_hints(const char *section);
