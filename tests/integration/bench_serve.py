"""Times a command through E2B's SDK against `sandboxctl exec`. Only tests/bench runs this."""
import json
import statistics

from harness import CTL
from serving import Server

# Both are timed by one process, in turns. Starting a process from Node takes longer than from a shell, so bash times that.
SCRIPT = """
const { execFileSync } = require("child_process");
const { Sandbox } = require(`${process.env.E2B_SDK}/node_modules/e2b`);
const stopwatch = 'began=$EPOCHREALTIME; "$@" </dev/null; echo "$began $EPOCHREALTIME"';
const times = { create: [], "commands.run": [], exec: [], "files.write": [], "files.read": [] };
async function timed(name, work) {
  await new Promise((resolve) => setTimeout(resolve, 100));
  const began = performance.now();
  const result = await work();
  times[name].push(performance.now() - began);
  return result;
}
(async () => {
  for (let round = 0; round < 15; round++) await (await timed("create", () => Sandbox.create())).kill();
  const box = await Sandbox.create();
  for (let round = 0; round < 100; round++) {
    await timed("commands.run", () => box.commands.run("true"));
    await new Promise((resolve) => setTimeout(resolve, 100));
    const argv = ["-c", stopwatch, "-", process.argv[1], "exec", box.sandboxId, "--", "true"];
    const [began, ended] = String(execFileSync("bash", argv)).split(" ");
    times.exec.push((ended - began) * 1000);
    await timed("files.write", () => box.files.write("note", "text"));
    await timed("files.read", () => box.files.read("note"));
  }
  console.log(JSON.stringify(times));
})();
"""


def test_serve(alice):
    server = Server(alice)
    median = {name: statistics.median(taken) for name, taken in json.loads(server.sdk("e2b", "-e", SCRIPT, CTL)).items()}
    server.stop()
    print()
    for name, taken in median.items():
        print(f"{name:20}{taken:10.1f} ms")
    print(f"commands.run / exec: {median['commands.run'] / median['exec']:.2f}, target 2")
