"""What the tests of saved memory share."""
import ast
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import resident
from harness import STATE, eventually


def resident_start(user, *name):
    """Returns its command's ID once it serves."""
    user.sh("cat >resident.py", *name, input=Path(resident.__file__).read_text())
    command = user.detach("exec python3 resident.py", *name)
    eventually(lambda: user.ctl("logs", *name, command).stdout, 60)
    return command


def ask(user, name, expression):
    script = f'exec 3<>/dev/tcp/127.0.0.1/{resident.PORT}; echo "$0" >&3; read -r answer <&3; echo "$answer"'
    return ast.literal_eval(user.ctl("exec", name, "--", "bash", "-ec", script, expression).stdout)


def memories():
    return sorted(path.parent for path in STATE.glob("layers-1/*/*/ram"))


def check_five_forks(user, parent, also):
    """The parent is reviewed, and its resident runs. also(name) checks more in each fork."""
    user.ctl("snapshot", parent, "warm", "--memory")
    counted = ask(user, parent, "count")
    began = time.time()
    names = user.ctl("fork", f"{parent}@warm", "--count", "5").stdout.split()
    assert [user.state(name) for name in names] == ["running"] * 5

    def go_on(name):
        also(name)
        return ask(user, name, f"finish('{name}'), count, firsts['{name}']")
    with ThreadPoolExecutor(5) as pool:
        notes, counts, firsts = zip(*pool.map(go_on, names))
    assert list(notes) == [["uncommitted", name] for name in names]
    assert min(counts) > 1 and ask(user, parent, "count") > counted
    assert len({number for number, _ in firsts}) == 5
    assert all(began - 1 < clock < time.time() for _, clock in firsts)

    user.ctl("apply", names[2])
    assert [path.name for path in user.project.glob("*.txt")] == [f"{names[2]}.txt"]
    assert ask(user, parent, "database.in_transaction, finish('parent')") == (True, ["uncommitted", "parent"])
    assert user.sh("ls *.txt", parent) == "parent.txt\n"
    return names
