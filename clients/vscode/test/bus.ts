// The extension without its editor. The argument is sandboxctl's path.
import { Monitor, Sandbox } from "sandboxd";

import { Review } from "../src/review";
import { inert } from "../src/text";
import { serve } from "./serve";

const monitor = new Monitor();
let review: Review;

void serve({
    inert,
    known: () => ({ sandboxes: monitor.sandboxes, problem: monitor.problem ?? null }),
    review: async (name: string) => {
        review = await Review.take(process.argv[2] ?? "", await (await Sandbox.connect(name)).getInfo());
        return { ...review.diff, patch: review.patch, lines: review.diff.files.map((file) => review.lineOf(file)) };
    },
    apply: (includeRisky: boolean) => review.apply(includeRisky),
}).then(() => monitor.close());
