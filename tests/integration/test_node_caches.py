"""pnpm's store and Playwright's browsers."""
import json

import pytest

from plants import SECRET, found
from sites import CLIENTS, KEY, Site
from test_registries import packages_add

PNPMS = {"10": "pnpm-10/bin/pnpm.cjs", "12": "@pnpm/exe.linux-*64/pnpm"}
PLAYWRIGHT = CLIENTS / "vscode/node_modules/playwright-core"


@pytest.mark.parametrize("version", PNPMS)
def test_pnpm_uses_the_hosts_store_and_registry(alice, far, version):
    site = Site(far, "index.test", key=None)
    packages_add(site)
    alice.write(".npmrc", f"registry=https://index.test/\n//index.test/:_authToken={SECRET}\n")
    (program,) = (CLIENTS / "pnpm/node_modules").glob(PNPMS[version])
    alice.link(".local/share/pnpm/pnpm", program)
    alice.env |= {"PNPM_HOME": f"{alice.home}/.local/share/pnpm", "PATH": f"{alice.home}/.local/share/pnpm:/usr/bin:/bin",
                  "SSL_CERT_FILE": "/etc/ssl/certs/ca-certificates.crt",
                  "NODE_EXTRA_CA_CERTS": "/etc/ssl/certs/ca-certificates.crt"}
    alice.project = alice.write("work/app/package.json", json.dumps({"dependencies": {"greeter": "1"}})).parent
    alice.run("pnpm", "install")
    store = alice.run("pnpm", "store", "path").stdout
    before = sorted((alice.home / ".local/share/pnpm").rglob("*"))
    alice.start("--template", "node")
    assert alice.sh("pnpm store path") == store
    site.seen.clear()
    alice.sh("pnpm add greeter@1; rm -r node_modules; pnpm install --offline")
    assert alice.sh("node -p \"require('greeter').n\"") == "7\n" and "/greeter.tgz" not in [seen.path for seen in site.seen]
    assert not (alice.project / ".pnpm-store").exists() and found(alice, places="~ /etc") == []
    assert sorted((alice.home / ".local/share/pnpm").rglob("*")) == before
    alice.sh("mkdir /tmp/new; cd /tmp/new; echo {} >package.json; pnpm add --store-dir /tmp/store greeter")
    assert "/greeter.tgz" in [request.path for request in site.seen]
    site.key = KEY
    alice.ctl("secret", "set", "npm", input=KEY)
    alice.ctl("set", "--secret", "npm")
    alice.sh("mkdir /tmp/lent; cd /tmp/lent; echo {} >package.json; pnpm add --store-dir /tmp/other greeter")
    assert site.seen[-1].key == KEY


@pytest.mark.parametrize("template, env", [("node", {}), ("python", {"XDG_CACHE_HOME": "cache"}),
                                           ("node", {"PLAYWRIGHT_BROWSERS_PATH": "browsers"})])
def test_playwright_finds_its_browsers_but_no_profile(alice, template, env):
    alice.env |= {name: str(alice.home / folder) for name, folder in env.items()}
    alice.write(".npmrc", "registry=https://index.test/\n")
    where = f"require('{PLAYWRIGHT}').chromium.executablePath()"
    browser = alice.write(alice.run("node", "-p", where).stdout.strip(), "#!/bin/sh\necho browser\n", 0o755)
    for profile in "daemon/a/Default/Cookies", "mcp-chrome-1234/Default/Cookies":
        alice.write(browser.parents[2] / profile, SECRET)
    alice.start("--template", template)
    assert alice.sh(f'"$(node -p "{where}")"') == "browser\n" and found(alice, places="~") == []
