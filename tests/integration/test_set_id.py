"""What a sandbox leaves on the host gives nobody its owner's identity, and its commands can't slow its init."""
import os
import stat

import pytest

from harness import pids
from test_system_calls import build


# Prints the errno for each flag and each mode. The C library would clear the mode where it isn't needed.
OPENING = r"""
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(void) {
    int flags[] = {O_DIRECTORY, O_CREAT, O_TMPFILE | O_WRONLY}, modes[] = {04755, 02755, 0755};
    for (int i = 0; i < 9; i++) {
        long fd = syscall(SYS_openat, AT_FDCWD, i / 3 == 1 ? "new" : ".", flags[i / 3], modes[i % 3]);
        printf("%d%s", fd < 0 ? errno : 0, i % 3 == 2 ? " " : "");
    }
}
"""


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("options", [[], ["--nested"], ["--image", "debian"]])
def test_program_gets_no_set_group_id_bit_and_a_folder_does(dave, options):
    script = """cp /bin/true a; cp a b; cp a c; mkdir team; chmod g+s a team; chmod 2755 "$PWD/b"
        python3 -c 'import os; os.fchmod(os.open("c", 0), 0o2750)'; ! chmod u+s a; ! chmod g+s absent"""
    build(dave, "opening", OPENING, "-static")
    # The first command has a filter of its own.
    dave.start(*options)
    assert dave.sh("./opening") == dave.sh("./opening") == "000 110 110 "
    dave.ctl("stop")
    for folder in "first", "second":
        dave.sh(f"mkdir {folder}; cd {folder}; {script}")
        made = dave.project / folder
        assert [mode(made / name) for name in ("a", "b", "c", "team")] == [0o755, 0o755, 0o750, 0o2755]


def test_file_cannot_be_made_with_the_bit(alice):
    alice.start()
    assert "not permitted" in alice.fails("""python3 -c 'import os; os.open("a", os.O_CREAT, 0o2755)'""")
    alice.sh("""python3 -c 'import os; os.open("a", os.O_CREAT, 0o755)'; chgrp team a; chmod g+s a""")
    assert mode(alice.project / "a") == 0o755


def test_teams_repository_works(alice):
    alice.ctl("run", "--", "sh", "-ec", "mkdir shared; chgrp team shared; git init -q --bare --shared=group shared")
    assert mode(alice.project / "shared/objects") & stat.S_ISGID


def test_priority_of_a_whole_user_does_not_reach_init(alice):
    sandbox = alice.start()
    for script in "renice -n 19 -u $(id -u)", "ionice -c 3 -u $(id -u)":
        assert "not permitted" in alice.fails(script)
    assert alice.sh("renice -n 5 -p $$ >/dev/null; ionice -c 3 -p $$; nice") == "5\n"
    assert {os.getpriority(os.PRIO_PROCESS, pid) for pid in pids(f"sandbox-init.*{sandbox['id']}")} == {0}
