"""Dummy credentials in the places where people keep real ones, and a search for them from inside."""
import contextlib
import os
import shutil
from pathlib import Path

SECRET = "dummy0planted7secret3"
PRIVATE_KEY = f"-----BEGIN PRIVATE KEY-----\n{SECRET}\n-----END PRIVATE KEY-----\n"
NPMRC = f"fund=false\n//index.test/:_authToken={SECRET}\n"
PIP_CONF = f"[global]\nindex-url = https://me:{SECRET}@index.test/simple\n"
SCRIPT = "#!/bin/sh\necho ran\n"


def found(user, *argv, places=None, **options):
    """The files inside that give the secret away, and "env" if a variable does."""
    # No test can write to /opt/clients, nor to the machine's own /usr/local, and both are large.
    local = "/usr/local" if os.stat("/usr/local").st_dev != os.stat("/usr").st_dev else ""
    places = places or f"~ /opt {local} /etc /run /tmp /var /.sandbox /.cargo"
    search = f"grep -rlsF -D skip --exclude-dir=clients {SECRET[:-1]} {places}"
    script = f"{search}; env | grep -qF {SECRET[:-1]} && echo env; true"
    return user.ctl("exec", *argv, "--", "sh", "-c", script, **options).stdout.splitlines()


@contextlib.contextmanager
def system_folder(path):
    """A folder of the system for one test."""
    path = Path(path)
    path.mkdir()
    try:
        yield path
    finally:
        shutil.rmtree(path)


def system_write(path, text, mode=0o644, owner="root", group="root"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    shutil.chown(path, owner, group)
    path.chmod(mode)
    return path
