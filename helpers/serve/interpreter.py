"""Serves runCode inside a sandbox, with a Jupyter kernel for each context. It goes to the background once it listens.

A request is the line "METHOD PATH SIZE" and a body. Its reply is a line with an HTTP status, a body and a NUL. Hanging up
interrupts the code.
"""
import asyncio
import contextlib
import json
import os
import socket
import sys
import tempfile
import time
import uuid
from queue import Empty
from typing import Any, AsyncIterator, Dict, Optional

try:
    import jupyter_client.kernelspec
except ImportError:
    sys.exit("the sandbox's python3 has no Jupyter kernel: install python3-ipykernel, on the host or in the image")

jupyter: Any = jupyter_client  # its annotations are incomplete
Json = Dict[str, Any]

HOME = "/home/user"
START_SECONDS = 300
INTERRUPT_SECONDS = 2
FORMATS = {"text/plain": "text", "text/html": "html", "text/markdown": "markdown", "image/svg+xml": "svg",
           "image/png": "png", "image/jpeg": "jpeg", "application/pdf": "pdf", "text/latex": "latex",
           "application/json": "json", "application/javascript": "javascript"}
ALIASES = {"js": "javascript", "ts": "typescript"}
# Sets variables for one run, and leaves behind a hook that puts the old ones back.
WITH_VARIABLES = """
def _with_variables(given):
    import os
    events, before = get_ipython().events, {name: os.environ.get(name) for name in given}
    def restore(*unused):
        events.unregister("post_run_cell", restore)
        for name, value in before.items():
            os.environ.pop(name, None) if value is None else os.environ.update({name: value})
    os.environ.update(given)
    events.register("post_run_cell", restore)
_with_variables(%r)
del _with_variables
"""


class Refusal(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


async def send(writer: asyncio.StreamWriter, text: str) -> None:
    with contextlib.suppress(ConnectionError):
        writer.write(text.encode())
        await writer.drain()


def language_of(request: Json) -> str:
    language = (request.get("language") or "python").strip().lower()
    return ALIASES.get(language, language)


def kernel_for(language: str) -> str:
    for name, found in jupyter.kernelspec.KernelSpecManager().get_all_specs().items():
        if found["spec"]["language"].lower() == language:
            return str(name)
    package = "python3-ipykernel" if language == "python" else "one"
    raise Refusal(400, f"the sandbox has no Jupyter kernel for {language}: install {package}, on the host or in the image")


def result_of(data: Json, is_main: bool) -> Json:
    result = {FORMATS[kind]: value for kind, value in data.items() if kind in FORMATS}
    text = result.get("text", "")
    # E2B shows a string without its quotes.
    if len(text) >= 2 and text[0] == text[-1] and text[0] in "'\"":
        result["text"] = text[1:-1]
    return {"type": "result", "is_main_result": is_main, **result,
            "extra": {kind: value for kind, value in data.items() if kind not in FORMATS}}


def output_of(kind: str, content: Json) -> Optional[Json]:
    if kind == "stream":
        return {"type": content["name"], "text": content["text"], "timestamp": time.time_ns()}
    if kind in ("display_data", "execute_result"):
        return result_of(content["data"], kind == "execute_result")
    if kind == "error":
        return {"type": "error", "name": content["ename"], "value": content["evalue"],
                "traceback": "\n".join(content["traceback"])}
    if kind == "execute_input":
        return {"type": "number_of_executions", "execution_count": content["execution_count"]}
    return None


class Context:
    """Its kernel starts at the first use, and again after it has died."""

    def __init__(self, language: str, cwd: str) -> None:
        if not os.path.isdir(cwd):
            raise Refusal(400, f"there is no folder {cwd}")
        self.description = {"id": str(uuid.uuid4()), "language": language, "cwd": cwd}
        self.kernel = kernel_for(language)
        self.lock = asyncio.Lock()
        self.manager: Any = None
        self.client: Any = None

    async def start(self) -> None:
        if self.manager and await self.manager.is_alive():
            return
        await self.stop()
        # On TCP, the kernel's ports would show among the sandbox's own.
        folder = tempfile.mkdtemp(prefix="jupyter-")
        self.manager = jupyter.AsyncKernelManager(kernel_name=self.kernel, transport="ipc", ip=f"{folder}/socket",
                                                  connection_file=f"{folder}/connection.json")
        plain = ["--colors=NoColor", "--HistoryManager.enabled=False"] if self.kernel == "python3" else []
        await self.manager.start_kernel(cwd=self.description["cwd"], extra_arguments=plain)
        self.client = self.manager.client()
        self.client.start_channels(hb=False)
        await self.client.wait_for_ready(START_SECONDS)

    async def stop(self) -> None:
        manager, client, self.manager, self.client = self.manager, self.client, None, None
        if client:
            client.stop_channels()
        if manager:
            await manager.shutdown_kernel(now=True)

    async def outputs(self, code: str, variables: Json, asker: asyncio.StreamReader) -> AsyncIterator[Json]:
        manager, client, interrupt_at = self.manager, self.client, 0.0
        if variables:
            client.execute(WITH_VARIABLES % (variables,), silent=True, store_history=False)
        request = client.execute(code, allow_stdin=False, stop_on_error=False)
        while self.manager is manager:
            # A kernel ignores an interrupt that comes before the code has begun.
            if asker.at_eof() and time.monotonic() >= interrupt_at:
                interrupt_at = time.monotonic() + INTERRUPT_SECONDS
                await manager.interrupt_kernel()
            try:
                message = await client.get_iopub_msg(timeout=0.5)
            except Empty:
                if await manager.is_alive():
                    continue
                break
            if message["parent_header"].get("msg_id") != request:
                continue
            if message["content"].get("execution_state") == "idle":
                await client.get_shell_msg()
                return
            if output := output_of(message["msg_type"], message["content"]):
                yield output
        yield {"type": "error", "name": "KernelDied", "traceback": "",
               "value": "the kernel ended while the code ran, so its variables are lost"}


class Interpreter:
    def __init__(self) -> None:
        self.contexts: Dict[str, Context] = {}
        self.defaults: Dict[str, str] = {}

    def add(self, language: str, cwd: str) -> Context:
        context = Context(language, cwd)
        self.contexts[context.description["id"]] = context
        return context

    def find(self, id: str) -> Context:
        if id not in self.contexts:
            raise Refusal(404, f"there is no context {id}")
        return self.contexts[id]

    def default(self, language: str) -> Context:
        if self.defaults.get(language) not in self.contexts:
            self.defaults[language] = self.add(language, HOME).description["id"]
        return self.contexts[self.defaults[language]]

    async def execute(self, request: Json, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        context = self.find(request["context_id"]) if request.get("context_id") else self.default(language_of(request))
        if request.get("env_vars") and context.description["language"] != "python":
            raise Refusal(400, "only Python code can be given variables: give them to the sandbox instead")
        async with context.lock:
            await context.start()
            if reader.at_eof():
                return
            await send(writer, "200\n")
            async for output in context.outputs(request.get("code") or "", request.get("env_vars") or {}, reader):
                await send(writer, json.dumps(output) + "\n")

    async def manage(self, method: str, words: "list[str]", request: Json) -> Any:
        if (method, words) == ("GET", ["contexts"]):
            self.default("python")
            return [context.description for context in self.contexts.values()]
        if (method, words) == ("POST", ["contexts"]):
            return self.add(language_of(request), os.path.join(HOME, request.get("cwd") or HOME)).description
        if method == "DELETE" and len(words) == 2 and words[0] == "contexts":
            context = self.find(words[1])
            del self.contexts[words[1]]
            return await context.stop()
        if method == "POST" and words[::2] == ["contexts", "restart"]:
            return await self.find(words[1]).stop()
        raise Refusal(404, "the interpreter has no such call")

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            method, path, size = (await reader.readline()).decode().split()
            request = json.loads(await reader.readexactly(int(size)) or "{}")
            if (method, path) == ("POST", "/execute"):
                await self.execute(request, reader, writer)
            else:
                await send(writer, "200\n" + json.dumps(await self.manage(method, path.split("/")[1:], request)))
        except Exception as failure:
            status = failure.status if isinstance(failure, Refusal) else 400 if isinstance(failure, ValueError) else 500
            await send(writer, f"{status}\n{json.dumps({'code': status, 'message': str(failure)})}")
        await send(writer, "\0")
        writer.close()


async def listen(listener: socket.socket) -> None:
    server = await asyncio.start_unix_server(Interpreter().serve, sock=listener)
    await server.serve_forever()


def main() -> None:
    listener = socket.socket(socket.AF_UNIX)
    try:
        listener.bind(sys.argv[1].replace("@", "\0", 1))
    except OSError:  # another request has started one
        return
    listener.listen()
    if os.fork() != 0:
        os._exit(0)
    os.setsid()
    for stream in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    asyncio.run(listen(listener))


main()
