"""With no option, no shipped template or agent can read a credential that lies in a usual place."""
from pathlib import Path

import pytest

from harness import SOURCE, mounted
from plants import NPMRC, PIP_CONF, PRIVATE_KEY, SCRIPT, SECRET, found, system_folder, system_write
from sites import IDENTITY

NODE = ".nvm/versions/node/v20"
HOME = [".ssh/id_ed25519", ".ssh/config", ".gnupg/private-keys-v1.d/a.key", ".aws/credentials",
        ".azure/msal_token_cache.json",
        ".config/gcloud/credentials.db", ".kube/config", ".docker/config.json", ".config/gh/hosts.yml", ".netrc", ".pgpass",
        ".git-credentials", ".config/git/credentials", ".pypirc", ".cargo/credentials.toml", ".gem/credentials",
        ".m2/settings.xml", ".gradle/gradle.properties", ".password-store/a.gpg", ".local/share/keyrings/login.keyring",
        ".mozilla/firefox/a/logins.json", ".bash_history", ".bashrc", ".env", ".claude/.credentials.json", ".claude.json",
        ".codex/auth.json", ".gemini/oauth_creds.json", ".copilot/config.json", ".local/share/opencode/auth.json",
        ".claude/skills/a/credentials.json", ".agents/skills/a/.env", ".cache/huggingface/token", "other-project/.env"]
TOOLCHAIN = {".local/bin/.env": SECRET, ".local/bin/jobs/nightly/.env": SECRET, ".local/lib/app/secrets.yml": SECRET,
             f"{NODE}/etc/npmrc": NPMRC, f"{NODE}/lib/node_modules/tool/.npmrc": NPMRC,
             ".pyenv/versions/3/pip.conf": PIP_CONF,
             ".cargo/bin/token": SECRET, "infra/ssl/server.key": PRIVATE_KEY, "infra/lib/tls/server.key": PRIVATE_KEY,
             ".git-hooks/.env": SECRET, ".cache/pip/.netrc": SECRET, ".npm/_cacache/.npmrc": NPMRC,
             ".cargo/registry/credentials.toml": SECRET, ".npmrc": f"registry=https://index.test/\n{NPMRC}",
             ".config/pip/pip.conf": PIP_CONF, ".config/go/env": f"GOPROXY=https://index.test/{SECRET}/go\n"}
PROJECT = {".env": SECRET, ".env.local": SECRET, ".envrc": SECRET, "prod.env": SECRET, "worker/.dev.vars": SECRET,
           ".npmrc": NPMRC, "pip.conf": PIP_CONF, "id_rsa": PRIVATE_KEY, "certs/localhost-key.pem": PRIVATE_KEY,
           "terraform.tfvars": SECRET, ".claude/settings.local.json": f'{{"env": {{"GH_TOKEN": "{SECRET}"}}}}'}
PROGRAMS = {"claude": "claude", "codex": "codex", "copilot": "copilot", "gemini": "gemini", "kiro": "kiro-cli",
            "opencode": "opencode"}


def shipped(folder):
    return sorted(path.stem for path in (SOURCE / "data" / folder).glob("*.conf"))


@pytest.fixture
def planted(alice):
    for path, text in (dict.fromkeys(HOME, SECRET) | TOOLCHAIN).items():
        alice.write(path, text)
    for path, text in PROJECT.items():
        alice.write(f"project/{path}", text)
    programs = [f".local/bin/{program}" for program in PROGRAMS.values()]
    for path in f"{NODE}/bin/tool", ".pyenv/shims/python", "infra/bin/deploy", *programs:
        alice.write(path, SCRIPT, 0o755)
    alice.link(".local/bin/deploy", alice.home / "infra/bin/deploy")
    alice.write(".gitconfig", f"{IDENTITY}[core]\nhooksPath = ~/.git-hooks\n[github]\ntoken = {SECRET}\n"
                f'[url "https://{SECRET}@index.test/"]\ninsteadOf = https://index.test/\n')
    alice.run("sh", "-ec", f"git init -q; git remote add origin https://me:{SECRET}@index.test/a.git")
    folders = [alice.home / folder for folder in (".local/bin", f"{NODE}/bin", ".pyenv/shims", ".cargo/bin")]
    alice.env |= {"PATH": ":".join([*map(str, folders), "/usr/bin", "/bin"]),
                  "https_proxy": f"http://me:{SECRET}@proxy.test",
                  **dict.fromkeys(["AWS_SECRET_ACCESS_KEY", "GH_TOKEN", "ANTHROPIC_API_KEY", "NPM_TOKEN"], SECRET)}
    with system_folder("/opt/app") as app, mounted("/usr/local", "-t", "tmpfs", "-o", "mode=755", "tmpfs"):
        system_write(Path("/usr/local/etc/npmrc"), NPMRC)
        system_write(app / "config/.env", SECRET)
        system_write(app / "token", SECRET, 0o600, "alice")
        yield
        alice.ctl("stop")


# Every folder at the top, but for the distribution's gigabytes and the tests' own programs, in which nothing is planted.
SEARCHED = ("$(ls -dA /* /.[a-z]* /opt/* /usr/* | grep -Evx '/(proc|sys|dev|opt|usr|s?bin|lib.*)|/opt/clients|"
            "/usr/(lib.*|share|include|s?bin|src)') /proc/[0-9]*/environ")


@pytest.mark.parametrize("template", shipped("templates"))
def test_template(alice, planted, template):
    alice.start("--template", template)
    assert alice.sh("tool; deploy") == "ran\nran\n" and found(alice, places=SEARCHED) == []


@pytest.mark.parametrize("agent", shipped("agents"))
def test_agent(alice, planted, agent):
    assert alice.ctl("agent", agent).stdout == "ran\n" and found(alice, places=SEARCHED) == []


def test_search_finds_what_is_shared_on_purpose(alice, planted):
    alice.start("--read-only", alice.home / ".ssh", "--allow-unsafe-paths", "--read-only", "/opt/app", "--env", "GH_TOKEN")
    assert {"env", f"{alice.home}/.ssh/config", "/opt/app/token"} <= set(found(alice, places=SEARCHED))
