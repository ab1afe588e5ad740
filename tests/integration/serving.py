"""Runs `sandboxctl serve`, and talks to it from a process of its owner's."""
import json
import re
from pathlib import Path

NODE = "/opt/clients/nodejs/bin/node"


class Server:
    def __init__(self, user, *argv):
        self.user = user
        self.process = user.spawn("serve", "--port", "0", *argv)
        assert "serving on" in self.process.stderr.readline()
        self.env = dict(re.findall(r"^export (\w+)=(.*)$", user.ctl("serve", "--env").stdout, re.MULTILINE))

    def stop(self):
        """Returns what it has printed."""
        assert self.process.poll() is None, self.process.stderr.read()
        self.process.kill()
        printed = self.process.communicate()[1]
        # ASan warns of fibers as soon as it sees one.
        assert not re.search("CRITICAL|WARNING(?!: ASan doesn't fully)|Sanitizer|runtime error", printed), printed
        return printed

    def sdk(self, sdk, *argv):
        return self.user.run(NODE, *argv, env=self.env | {"E2B_SDK": f"/opt/clients/{sdk}"}).stdout

    def jobs(self, sdk, *names):
        return self.sdk(sdk, Path(__file__).with_name("e2b_client.mjs"), *names)

    def curl(self, path, *argv, user=None):
        """Returns the status and the body."""
        done = (user or self.user).run("curl", "-s", "-w", "\n%{http_code}", *argv, self.env["E2B_API_URL"] + path)
        body, status = done.stdout.rsplit("\n", 1)
        return int(status), json.loads(body) if body else None

    def api(self, path, body=None, *argv, **options):
        data = [] if body is None else ["--json", json.dumps(body)]
        return self.curl(path, "-H", f"X-API-Key: {self.env['E2B_API_KEY']}", *data, *argv, **options)

    def create(self, **request):
        status, sandbox = self.api("/v2/sandboxes", {"timeout": 3600} | request)
        assert status == 201, sandbox
        return sandbox

    def inside(self, sandbox, path, *argv):
        return self.curl(path, "-H", f"E2b-Sandbox-Id: {sandbox['sandboxID']}", "-H",
                         f"X-Access-Token: {sandbox['envdAccessToken']}", *argv)
