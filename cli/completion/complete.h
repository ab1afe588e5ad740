/* Completion for bash, zsh and fish, from the same tables as the parser and the help. */
#pragma once

/* For the shells: prints what the last of words, which follow "sandboxctl", can become, a line each. The line ":files"
 * asks for the shell's own file names. */
void completions_print(char **words);
