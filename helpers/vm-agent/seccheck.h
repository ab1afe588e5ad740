/* The source of programs under gVisor: its runtime monitoring, which sends a protobuf message for each trace point that
 * helpers/vm/seccheck.c has asked for. */
#pragma once

#include "helpers/vm-agent/programs.h"

extern const ProgramSource seccheck_source;
