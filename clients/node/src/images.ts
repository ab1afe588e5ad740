// The images that give a sandbox a root of its own.
import { realpath } from "node:fs/promises";

import { MANAGER } from "./bus/remote.js";
import { assignments, type OneOrMore, path, refuse, text, type Variables } from "./bus/values.js";
import { NotFoundError } from "./errors.js";
import type { Image } from "./results.js";
import { sandboxctl } from "./sandboxctl.js";
import { type Noticed, tell } from "./text.js";

/** Those of `sandboxctl image build`. */
export interface BuildOptions {
    /** The folder to build from; by default, the current one. */
    context?: string;
    file?: string;
    buildArgs?: Variables;
    target?: string;
    noCache?: boolean;
    allow?: OneOrMore<string>;
    hide?: OneOrMore<string>;
}

/** Your images. A new one replaces any of the same name. */
export class Images {
    /** Fetches an image from its registry, and stores it under that reference. */
    async pull(reference: string): Promise<Image> {
        await sandboxctl("image", ["pull", reference], {}, { chatty: true });
        return this.find(reference);
    }

    /** Stores an archive, an OCI layout or a root's tar, as `sandboxctl image import` does. */
    async load(name: string, source: string): Promise<Image> {
        const options = { source: path(await realpath(source)) };
        const image = await MANAGER.call<Image & Noticed>("ImportImage", options, text(name));
        tell(image);
        return image;
    }

    /** Builds a Dockerfile in a sandbox. */
    async build(name: string, options: BuildOptions = {}): Promise<Image> {
        const { context = ".", file, buildArgs = {}, target, noCache, allow, hide, ...unknown } = options;
        refuse(unknown);
        const flags = { file, target, allow, hide, "build-arg": assignments(buildArgs), "no-cache": noCache };
        await sandboxctl("image", ["build", name, context.replace(/^-/, "./-")], flags, { chatty: true });
        return this.find(name);
    }

    list(): Promise<Image[]> {
        return MANAGER.call("ListImages");
    }

    /** Forgets the name. The files stay for as long as another name or a sandbox has them. */
    async remove(name: string): Promise<void> {
        await MANAGER.call("RemoveImage", {}, text(name));
    }

    private async find(name: string): Promise<Image> {
        const image = (await this.list()).find((one) => one.name === name);
        if (!image)
            throw new NotFoundError(`another program removed the image '${name}' as soon as it was stored: try again`);
        return image;
    }
}
