// Bytes as text and back, and text from a sandbox made safe to print.
import { isUtf8 } from "node:buffer";

// A byte that isn't UTF-8 stands in a string as this plus its value: a lone surrogate, which no real text has.
const STAND_IN = 0xdc00;
const STAND_INS = /([\udc80-\udcff])/u;
const UNPRINTABLE = /[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu;

/** A name as a string that `bytesOf` turns into the same bytes. */
export function textOf(bytes: Buffer): string {
    if (isUtf8(bytes)) return bytes.toString();
    let text = "";
    for (let at = 0; at < bytes.length;) {
        const size = [1, 2, 3, 4].find((length) => isUtf8(bytes.subarray(at, at + length)));
        text += size ? bytes.toString("utf8", at, at + size) : String.fromCharCode(STAND_IN + bytes.readUInt8(at));
        at += size ?? 1;
    }
    return text;
}

/** The exact bytes of a name from a sandbox, even if they aren't UTF-8. */
export function bytesOf(data: string | Uint8Array): Buffer {
    if (typeof data !== "string") return Buffer.from(data.buffer, data.byteOffset, data.byteLength);
    return Buffer.concat(data.split(STAND_INS).map((part, index) =>
        index % 2 ? Buffer.of(part.charCodeAt(0) - STAND_IN) : Buffer.from(part)));
}

/** With nothing left that a terminal would obey. */
export function shown(text: string): string {
    return text.replace(UNPRINTABLE, (character) => {
        const code = character.codePointAt(0) ?? 0;
        return code < 0x80 ? `\\x${code.toString(16).padStart(2, "0")}` : `\\u{${code.toString(16)}}`;
    });
}

export function warn(message: string): void {
    process.emitWarning(shown(message), "SandboxWarning");
}

/** Passes on what the daemon has for the user to read. */
export function tell({ notices = [] }: Noticed): void {
    notices.forEach(warn);
}

export interface Noticed {
    notices?: string[];
}
