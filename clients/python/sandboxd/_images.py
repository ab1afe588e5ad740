"""The images that give a sandbox a root of its own."""
import builtins
import logging
import os
from collections.abc import Mapping

from . import _cli as cli
from . import _values as values
from ._bus import MANAGER, tell
from ._errors import NotFoundError
from ._results import Image, from_row
from ._values import Path, Texts


class AsyncImages:
    """Your images. A new one replaces any of the same name."""

    async def pull(self, reference: str) -> Image:
        """Fetches an image from its registry, and stores it under that reference."""
        await cli.run("image", "pull", "--", reference, level=logging.INFO)
        return await self._find(reference)

    async def load(self, name: str, source: Path) -> Image:
        """Stores an archive, an OCI layout or a root's tar, as `sandboxctl image import` does."""
        reply = await MANAGER.call("ImportImage", values.text(name), source=values.path(os.path.realpath(source)))
        tell(reply)
        return from_row(Image, reply, details=reply)

    async def build(self, name: str, context: Path = ".", *, file: Path | None = None,
                    build_args: Mapping[str, str] | None = None, target: str | None = None, no_cache: bool = False,
                    allow: Texts = (), hide: Texts = ()) -> Image:
        """Builds a Dockerfile in a sandbox. The options are those of `sandboxctl image build`."""
        options = [*cli.option("file", file), *cli.option("target", target), *cli.option("no-cache", no_cache)]
        for key, items in ("build-arg", values.pairs(build_args, "build argument")), ("allow", allow), ("hide", hide):
            options += [f"--{key}={item}" for item in values.listed(items)]
        await cli.run("image", "build", *options, "--", name, context, level=logging.INFO)
        return await self._find(name)

    async def list(self) -> builtins.list[Image]:
        """All of them."""
        return [from_row(Image, row, details=row) for row in await MANAGER.call("ListImages")]

    async def remove(self, name: str) -> None:
        """Forgets the name. The files stay for as long as another name or a sandbox has them."""
        await MANAGER.call("RemoveImage", values.text(name))

    async def _find(self, name: str) -> Image:
        for image in await self.list():
            if image.name == name:
                return image
        raise NotFoundError(f"another program removed the image {name!r} as soon as it was stored: try again")
