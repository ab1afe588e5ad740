// Lets tests/integration/test_vscode.py call functions: a line of JSON [NAME, ...ARGUMENTS] gets {value} or {error}.
import { createInterface } from "node:readline";

import { messageOf } from "../src/text";

export async function serve(functions: Record<string, (...values: never[]) => unknown>): Promise<void> {
    for await (const line of createInterface({ input: process.stdin })) {
        const [name, ...values] = JSON.parse(line) as [string, ...never[]];
        try {
            const called = functions[name];
            if (!called) throw new Error(`there is no function ${name}`);
            console.log(JSON.stringify({ value: (await called(...values)) ?? null }));
        } catch (error) {
            console.log(JSON.stringify({ error: messageOf(error) }));
        }
    }
}
