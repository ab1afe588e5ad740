"""Completion, typed into real shells."""
import pexpect
import pytest

from harness import PREFIX

SHELLS = {
    "bash": ("bash --norc", f"source {PREFIX}/share/bash-completion/completions/sandboxctl"),
    "zsh": ("zsh -f", f"fpath+={PREFIX}/share/zsh/site-functions; autoload compinit; compinit -uD"),
    "fish": ("fish --no-config", f"source {PREFIX}/share/fish/vendor_completions.d/sandboxctl.fish")}
TYPED = {"doct": "doctor", "stop gir": "giraffe", "start --template pyt": "python", "start --template=zeb": "zebra",
         "start --netw": "--network", "run --allow a.test:22 --network op": "open", "policy sugg": "suggest",
         "policy show gir": "giraffe", "mount giraffe not": "notebook", "agent cla": "claude",
         "acp cod": "codex"}


@pytest.mark.parametrize("name", SHELLS)
def test_shell_completes_verbs_options_and_names(alice, name):
    alice.start("giraffe")
    alice.template("zebra", "[Sandbox]\n")
    alice.write("project/notebook", "")
    # It completes as the real one does, and otherwise shows what it was given.
    stub = alice.write("bin/sandboxctl", f'#!/bin/sh\n[ "$1" = --complete ] && exec {PREFIX}/bin/sandboxctl "$@"\n'
                       'echo "got <$*>"\n', 0o755)
    command, setup = SHELLS[name]
    shell = pexpect.spawn(command, cwd=alice.project, preexec_fn=alice.become, encoding="utf-8", timeout=30,
                          env=alice.env | {"PATH": f"{stub.parent}:/usr/bin", "TERM": "dumb"}, dimensions=(24, 400))
    shell.sendline(f"{setup}; sandboxctl ready")
    shell.expect_exact("got <ready>")
    for typed, completed in TYPED.items():
        shell.sendline(f"sandboxctl {typed}\t")
        shell.expect("got <(.*?)>")
        assert shell.match[1].endswith(completed), typed
    shell.close(force=True)
