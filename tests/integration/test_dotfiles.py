"""Copy=, defaults.conf, `sandboxctl init` and the default shell."""
from pathlib import Path

import pexpect
import pytest

from harness import CTL

DEFAULTS = ".config/sandboxd/defaults.conf"
SECRET = "dummy0secret0value0123456789"
LEAKING = [f"export GITHUB_TOKEN={SECRET}", f"export OPENAI_API_KEY='{SECRET}'", f'DB_PASSWORD="two words {SECRET}"',
           f"export DATABASE_URL=postgres://me:{SECRET}@db.test/app",
           f"alias api='curl -H \"Authorization: Bearer {SECRET}\"'",
           f"alias push='tool --token {SECRET}'", f"alias q='mysql -uroot -p{SECRET}'", f"export ODD=ghp_{SECRET}",
           f"export HTTPS_PROXY=http://{SECRET}@proxy.test", f"export UNNAMED={SECRET}",
           f"alias ask='curl https://a.test/v1?q=1&key={SECRET}'", f"HOOK=https://a.test/s/{SECRET}%3D?wait"]
HARMLESS = ["alias ll='ls -l'", "export TOKEN=$(pass show token)", "export SSH_KEY=~/.ssh/id", "export MAX_TOKENS=4096",
            "export PATH=$HOME/bin:$PATH", "alias up='docker run -u 1000:1000 app'", "export HISTCONTROL=ignoreboth"]


def test_copies_arrive_without_credentials(alice):
    alice.write(".bashrc", "\n".join([*LEAKING, *HARMLESS, ""]))
    alice.write(".config/nvim/lua/keymaps.lua", "map()\n")
    alice.write(".config/nvim/token", SECRET)
    alice.write(".ssh/id_ed25519", SECRET)
    alice.write(".netrc", f"machine a.test password {SECRET}\n")
    alice.write("dotfiles/vimrc", "set number\n")
    alice.link(".vimrc", "dotfiles/vimrc")
    alice.template("own", "[Sandbox]\nCopy=~/.bashrc ~/.config/nvim ~/.vimrc ~/.ssh ~/.netrc ~/.absent\n")
    told = alice.ctl("start", "--template", "own").stderr
    assert "without the credentials" in told and ".ssh" in told and SECRET not in told
    assert alice.sh(f"grep -rl {SECRET} ~ || true") == ""
    assert alice.sh("bash -n ~/.bashrc; cat ~/.bashrc").splitlines()[len(LEAKING):] == HARMLESS
    assert alice.sh("cat ~/.vimrc ~/.config/nvim/lua/keymaps.lua") == "set number\nmap()\n"


@pytest.mark.all_walls
def test_defaults_apply_to_every_sandbox_and_follow_the_originals(alice):
    for name in ".inputrc", ".nanorc":
        alice.write(name, "first\n")
    alice.start("older")
    alice.write(DEFAULTS, "\ufeff[Sandbox]\r\nCopy=~/.inputrc ~/.nanorc\r\nEnvironment=A=mine B=mine\r\n")
    alice.template("own", "[Sandbox]\nEnvironment=B=template\n")
    assert alice.ctl("run", "--template", "own", "--", "sh", "-c",
                     "echo $A $B; cat ~/.inputrc").stdout == "mine template\nfirst\n"
    alice.start("older")
    alice.sh("echo inside >~/.nanorc", "older")
    for name in ".inputrc", ".nanorc":
        alice.write(name, "second\n")
    assert "changed inside" in alice.ctl("start", "older").stderr
    assert alice.sh("cat ~/.inputrc ~/.nanorc", "older") == "second\ninside\n"
    assert (alice.home / ".nanorc").read_text() == "second\n"


def test_a_volume_keeps_its_files(alice):
    alice.write(".config/tool/rc", "host\n")
    alice.write(".config/other", "host\n")
    alice.ctl("volume", "create", "kept")
    alice.ctl("run", "--volume", "kept:/kept", "--", "sh", "-c", "echo volume >/kept/rc")
    alice.template("own", "[Sandbox]\nCopy=~/.config/tool/rc ~/.config/other\n")
    alice.start("--template", "own", "--volume", "kept:~/.config/tool")
    assert alice.sh("cat ~/.config/tool/rc ~/.config/other") == "volume\nhost\n"


def test_a_sandbox_cannot_choose_what_is_copied(alice):
    alice.write("notes", SECRET)
    alice.write("project/.sandbox.conf", "[Sandbox]\nCopy=~/notes\n")
    alice.start()
    alice.sh("ln -s ~/notes rc; ! cat ~/notes")
    alice.link(".bashrc", "project/rc")
    alice.write(DEFAULTS, "[Sandbox]\nCopy=~/.bashrc\n")
    assert "not copied" in alice.ctl("start").stderr
    alice.fails("test -e ~/.bashrc")
    alice.write(DEFAULTS, "[Sandbox]\nCpy=~/.bashrc\n")
    assert "defaults.conf:2" in alice.refused("run", "--", "true")


def test_init_offers_a_file_and_adds_only_what_is_missing(alice):
    alice.write(".bashrc", "[ -f ~/.aliases ] && . ~/.aliases\nsource ~/.secrets\n")
    alice.write(".aliases", "alias hello='echo from-alias'\n")
    alice.write(".secrets", SECRET)
    alice.write(".vimrc", "set number\n")
    alice.env["EDITOR"] = "/usr/bin/vim"
    offered = alice.ctl("init", input="n\n", status=1).stdout
    assert offered.split() == ["[Sandbox]", "Copy=~/.bashrc", "Copy=~/.aliases", "Environment=EDITOR=vim", "Copy=~/.vimrc"]
    assert not (alice.home / DEFAULTS).exists()
    alice.ctl("init", "--yes")
    assert "nothing to add" in alice.ctl("init").stderr
    alice.write(".inputrc", "set bell-style none\n")
    assert alice.ctl("init", "--yes").stdout == "[Sandbox]\nCopy=~/.inputrc\n"
    assert alice.ctl("run", "--", "bash", "-lic", "hello; echo $EDITOR").stdout == "from-alias\nvim\n"


def test_a_templates_shell_settings_are_read_before_ones_own(alice):
    alice.write(".bashrc", "BOTH=mine\n")
    alice.template("tool", "[Sandbox]\nCopy=~/.bashrc\nSetup=echo TOOL=set BOTH=tool >>~/.bashrc\n")
    alice.start("--template", "tool")
    assert alice.sh("bash -ic 'echo $TOOL $BOTH'") == "set mine\n"


@pytest.mark.parametrize("argv, prompt", [([], ""), (["--image", "debian"], ""), ([], "PS1='mine> '\n")])
def test_the_default_shell(dave, argv, prompt):
    dave.write(".bashrc", f"alias hello='echo from-$((1+1))'\n{prompt}")
    dave.write(DEFAULTS, "[Sandbox]\nCopy=~/.bashrc\n")
    dave.folder("project/folder")
    session = pexpect.spawn(CTL, ["start", "box", *argv], cwd=dave.project, env=dave.env | {"TERM": "xterm-256color"},
                            preexec_fn=dave.become, encoding="utf-8", timeout=60)
    session.expect(r"\x1b\[33m\[sandbox box\]\S* " + ("mine> " if prompt else ""))
    session.sendline("hello; ls; exit")
    session.expect(r"from-2\s+\S*\x1b\[01;34mfolder")
    session.expect(pexpect.EOF)
    assert [entry["command"] for entry in dave.log("--tree") if "--color" in entry["command"]] == ["ls --color=auto"]
    dave.write("project/box/busybox", Path("/bin/busybox").read_bytes(), 0o755)
    assert dave.sh("ln -s busybox box/grep; TERM=xterm PATH=$PWD/box:$PATH bash -ic 'type -t ls grep'") == "alias\nfile\n"
    dave.sh("mkdir ~/bin; printf '#!/bin/sh\\n' >~/bin/nano; chmod +x ~/bin/nano")
    assert dave.sh("PATH=~/bin:$PATH bash -ic 'printenv EDITOR'") == "nano\n"
