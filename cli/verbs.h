#pragma once

#include "cli/arguments.h"

int verb_start(const Arguments *arguments, GError **error);
int verb_run(const Arguments *arguments, GError **error);
int verb_exec(const Arguments *arguments, GError **error);

int verb_stop(const Arguments *arguments, GError **error);
int verb_rm(const Arguments *arguments, GError **error);

int verb_status(const Arguments *arguments, GError **error);
int verb_list(const Arguments *arguments, GError **error);
int verb_templates(const Arguments *arguments, GError **error);
int verb_log(const Arguments *arguments, GError **error);
int verb_doctor(const Arguments *arguments, GError **error);
