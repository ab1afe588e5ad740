/* How a guest reports the programs that start and end in it.
 *
 * Init sends the daemon a message "programs". Its "events" is a list of at most PROGRAMS_BATCH dictionaries, in the
 * order in which things happened, and it comes before the "exit" of the command that they belong to. Its "lost" counts
 * programs that could not be reported.
 *
 * A start has:
 *
 *   id         from 1 at each boot, and greater than that of every earlier start; saved memory keeps the count
 *   parent     the id of the program that started it; 0 for a command's first, or if that one is from saved memory
 *   process    the ID of the command that it descends from; 0 for none
 *   replaces   whether the parent ran it without a fork, so that no end comes for the parent
 *   program    the path of the file that ran, as bytes
 *   cwd        bytes
 *   arguments  a list of bytes, together at most PROGRAM_ARGUMENTS_LIMIT long with a NUL after each
 *   cut        whether there were more
 *
 * An end has the "id", and a "status" as a shell gives it. */
#pragma once

#define PROGRAMS_BATCH 64
#define PROGRAM_ARGUMENTS_LIMIT 8192
#define PROGRAM_PATH_LIMIT 4096
