/* The verbs of this folder. One that takes several files, such as agent, has a folder and a header of its own. */
#pragma once

#include "cli/arguments.h"

int verb_start(const Arguments *arguments, GError **error);
int verb_run(const Arguments *arguments, GError **error);
int verb_exec(const Arguments *arguments, GError **error);

int verb_ps(const Arguments *arguments, GError **error);
int verb_attach(const Arguments *arguments, GError **error);
int verb_logs(const Arguments *arguments, GError **error);
int verb_wait(const Arguments *arguments, GError **error);
int verb_kill(const Arguments *arguments, GError **error);
int verb_service(const Arguments *arguments, GError **error);

int verb_pause(const Arguments *arguments, GError **error);
int verb_suspend(const Arguments *arguments, GError **error);
int verb_resume(const Arguments *arguments, GError **error);
int verb_archive(const Arguments *arguments, GError **error);
int verb_set(const Arguments *arguments, GError **error);
int verb_mount(const Arguments *arguments, GError **error);
int verb_unmount(const Arguments *arguments, GError **error);
int verb_volume(const Arguments *arguments, GError **error);
int verb_stop(const Arguments *arguments, GError **error);
int verb_rm(const Arguments *arguments, GError **error);

int verb_allow(const Arguments *arguments, GError **error);
int verb_deny(const Arguments *arguments, GError **error);
int verb_revoke(const Arguments *arguments, GError **error);
int verb_publish(const Arguments *arguments, GError **error);
int verb_unpublish(const Arguments *arguments, GError **error);
int verb_ports(const Arguments *arguments, GError **error);
int verb_net(const Arguments *arguments, GError **error);
int verb_requests(const Arguments *arguments, GError **error);
int verb_approve(const Arguments *arguments, GError **error);
int verb_reject(const Arguments *arguments, GError **error);
int verb_secret(const Arguments *arguments, GError **error);
int verb_policy(const Arguments *arguments, GError **error);
int verb_trust(const Arguments *arguments, GError **error);

int verb_diff(const Arguments *arguments, GError **error);
int verb_apply(const Arguments *arguments, GError **error);
int verb_discard(const Arguments *arguments, GError **error);
int verb_trash(const Arguments *arguments, GError **error);
int verb_sync(const Arguments *arguments, GError **error);
int verb_checkpoints(const Arguments *arguments, GError **error);
int verb_undo(const Arguments *arguments, GError **error);
int verb_snapshot(const Arguments *arguments, GError **error);
int verb_snapshots(const Arguments *arguments, GError **error);
int verb_restore(const Arguments *arguments, GError **error);
int verb_fork(const Arguments *arguments, GError **error);
int verb_template(const Arguments *arguments, GError **error);
int verb_verify(const Arguments *arguments, GError **error);

int verb_cp(const Arguments *arguments, GError **error);
int verb_watch(const Arguments *arguments, GError **error);

int verb_status(const Arguments *arguments, GError **error);
int verb_list(const Arguments *arguments, GError **error);
int verb_top(const Arguments *arguments, GError **error);
int verb_init(const Arguments *arguments, GError **error);
int verb_templates(const Arguments *arguments, GError **error);
int verb_log(const Arguments *arguments, GError **error);
int verb_doctor(const Arguments *arguments, GError **error);
