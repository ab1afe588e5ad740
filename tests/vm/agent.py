#!/usr/bin/python3
"""Runs in the guest. Reads a command from a serial port, runs it and answers, with one line of JSON each way."""
import json
import os
import pwd
import subprocess
import sys
import tempfile
import tty


def run(argv, user, cwd, seconds):
    account = pwd.getpwnam(user)
    env = {"HOME": account.pw_dir, "PATH": "/usr/sbin:/usr/bin", "LANG": "C.UTF-8"}
    # Files, since a pipe would stay open for as long as anything that the command leaves running.
    with tempfile.TemporaryFile(dir="/run") as out, tempfile.TemporaryFile(dir="/run") as err:
        try:
            status = subprocess.run(argv, user=account.pw_uid, group=account.pw_gid, cwd=cwd, env=env, timeout=seconds,
                                    extra_groups=os.getgrouplist(user, account.pw_gid), start_new_session=True,
                                    stdin=subprocess.DEVNULL, stdout=out, stderr=err).returncode
        except (OSError, subprocess.TimeoutExpired) as error:
            status = str(error)
        out.seek(0)
        err.seek(0)
        return {"status": status, "stdout": out.read().decode(errors="replace"),
                "stderr": err.read().decode(errors="replace")}


def main():
    port = os.open(sys.argv[1], os.O_RDWR | os.O_NOCTTY)
    tty.setraw(port)
    with open(port) as requests, open(os.dup(port), "w", buffering=1) as answers:
        answers.write('"ready"\n')
        for line in requests:
            answers.write(json.dumps(run(**json.loads(line))) + "\n")


if __name__ == "__main__":
    main()
