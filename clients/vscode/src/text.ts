// Makes text from a sandbox safe to show.

// What breaks a line, reorders it or can't be seen, and what stands for a byte that isn't UTF-8.
const UNSEEN = /[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu;

function spell(character: string): string {
    const code = character.codePointAt(0) ?? 0;
    return code < 0x80 ? `\\x${code.toString(16).padStart(2, "0")}` : `\\u{${code.toString(16)}}`;
}

/** One line, in which VS Code finds neither a [link](command:...) nor an $(icon). Give it the whole message. */
export function inert(text: string): string {
    return text.replace(UNSEEN, spell).replace(/(?<=[\]$])\(/g, spell);
}

/** For a document. A lone carriage return would otherwise begin a line that the patch doesn't have. */
export function visible(text: string): string {
    return text.replace(UNSEEN, (character) => ("\n\t".includes(character) ? character : spell(character)));
}

export function shorten(text: string, limit: number): string {
    return text.length > limit ? `${text.slice(0, limit)}…` : text;
}

export function counted(count: number, noun: string): string {
    return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

export function messageOf(error: unknown): string {
    return error instanceof Error ? error.message : String(error);
}
