/* The jobs that clients run in a sandbox to work on its files: `/.sandbox/files JOB PATH [ARGUMENT]`. A path may begin
 * with ~ for the sandbox's home. A job that fails prints a message on stderr. The sandbox can forge any of the output.
 *
 * These give a bounded part at a time, for `sandboxctl mcp`:
 *
 *   read PATH OFFSET    prints the file's size and a newline, then its bytes from OFFSET
 *   write PATH SIZE     gives the file what stdin has, if that is exactly SIZE bytes; in place, if it can't be replaced
 *   list PATH OFFSET    prints the number of entries, then "TYPE SIZE NAME" for each from OFFSET; a NUL ends each
 *
 * These have no bound, and a failure's exit status is its errno, or EIO if it has none. The Python package uses them:
 *
 *   cat PATH            prints the file
 *   replace PATH SIZE   replaces the file atomically with what stdin has, if that is exactly SIZE bytes
 *   stat PATH           prints "MODE SIZE MTIME/", NUL, a link's target, NUL; MODE is st_mode in octal
 *   find PATH DEPTH     prints the same for everything in a folder, with its relative path after the slash
 *   mkdir PATH          makes a folder and those above it
 *   move PATH NEW       renames, also from one file system to another
 *   remove PATH         deletes a file, a link or an empty folder
 *   remove-tree PATH    deletes any of those, or a folder with all in it
 *   watch PATH          prints "EVENT PATH" and a NUL for each change, until the path is gone
 *
 * These fail in the same way, and are for `sandboxctl serve`:
 *
 *   store FOLDER        is replace for many files. On stdin, each has a frame with its path from FOLDER, frames with
 *                       its contents, and an empty one. A frame begins with its length, in four big-endian bytes.
 *   describe PATH DEPTH is find, or with 0 stat, but gives "MODE TARGET-MODE SIZE UID GID SECONDS NANOS" in decimal
 *   events PATH REACH   is watch, for a "folder" or a "tree", with the further events rename and attribute
 *   connect ADDRESS     prints a newline, and then joins stdin and stdout to a port on loopback, or the socket @NAME
 */
#pragma once

/* The most bytes that read gives, and the most entries that list gives. */
#define READ_LIMIT 65536
#define LIST_LIMIT 500

/* What `/.sandbox/files service LINE` prints on stderr between two runs. The status follows the first. */
#define SERVICE_ENDED "sandbox: the service ended with status "
#define SERVICE_RESTARTED "sandbox: starting the service again\n"
