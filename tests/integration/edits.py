"""Makes a seeded sequence of edits in each of some folders, and then describes the whole tree.

    edits.py SEED FOLDERS
"""
import contextlib
import hashlib
import os
import random
import shutil
import sys
from pathlib import Path

NAMES = ["a", "b", "c", "d e", "é", "-x", 'q"\\', "n\nl"]


def walk(top):
    return sorted(Path(folder, name) for folder, folders, files in os.walk(top) for name in folders + files)


def remove(path):
    shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()


def edit(chance, top):
    things = walk(top)
    files = [path for path in things if path.is_file() and not path.is_symlink()]
    folders = [top] + [path for path in things if path.is_dir() and not path.is_symlink()]
    place = chance.choice(folders) / chance.choice(NAMES)
    data = chance.choice([b"", chance.randbytes(40) + b"\0", "\n".join(chance.choices("abc", k=9)).encode()])
    action = chance.choice(["write", "write", "mkdir", "mkdir", "link", "remove", "move", "move",
                            "append", "chmod", "disguise"])
    if action in ("write", "mkdir", "link") and os.path.lexists(place):
        remove(place)
    if action == "write":
        place.write_bytes(data)
    elif action == "mkdir":
        place.mkdir()
    elif action == "link":
        place.symlink_to(chance.choice(["../0", ".", "missing", "/nowhere"]))
    elif action == "remove" and things:
        remove(chance.choice(things))
    elif action == "move" and things:
        with contextlib.suppress(OSError):
            chance.choice(things).rename(place)
    elif action == "chmod":
        path = chance.choice(files + folders)
        path.chmod(chance.choice([0o700, 0o755] if path.is_dir() else [0o600, 0o644, 0o755]))
    elif files:
        path = chance.choice(files)
        before = path.stat()
        path.write_bytes(path.read_bytes() + data if action == "append" else path.read_bytes()[::-1])
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


for number in range(int(sys.argv[2])):
    generator = random.Random(f"{sys.argv[1]} {number}")
    Path(str(number)).mkdir(exist_ok=True)
    for _ in range(generator.randint(1, 25)):
        edit(generator, Path(str(number)))
for thing in walk("."):
    held = os.readlink(thing) if thing.is_symlink() else thing.is_file() and hashlib.md5(thing.read_bytes()).hexdigest()
    print(ascii(str(thing)), oct(thing.lstat().st_mode), ascii(held))
