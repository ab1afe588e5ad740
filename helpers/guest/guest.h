#pragma once

#include "common/protocol/guest.h"

__attribute__((noreturn)) void sudo_main(char **argv);
