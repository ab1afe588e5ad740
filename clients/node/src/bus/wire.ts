// D-Bus messages as bytes, for the types that sandboxd and the bus use.
import { textOf } from "../text.js";

export type Variant = readonly [signature: string, value: unknown];

export interface Call {
    destination: string;
    path: string;
    interface: string;
    member: string;
    flags: number;
    body: Variant[];
}

export interface Message {
    kind: "call" | "return" | "error" | "signal" | undefined;
    member?: string;
    sender?: string;
    errorName?: string;
    replySerial?: number;
    descriptorCount: number;
    /** Anybody can send us a message, so it is decoded only on request. A dictionary is a Map. */
    body(descriptors: number[]): unknown[];
}

export const FIXED_HEADER_SIZE = 16;
const LITTLE_ENDIAN = 0x6c;
const KINDS = ["call", "return", "error", "signal"] as const;
const FIELD = {
    path: 1, interface: 2, member: 3, errorName: 4, replySerial: 5, destination: 6, sender: 7, signature: 8, fds: 9,
};
const HEADER = "yyyyuua(yv)";
const NO_LIMIT = 2n ** 64n - 1n;

function alignmentOf(type: string): number {
    const code = type.charAt(0);
    if ("ygv".includes(code)) return 1;
    return "txd({".includes(code) ? 8 : 4;
}

function aligned(offset: number, alignment: number): number {
    return Math.ceil(offset / alignment) * alignment;
}

/** "sa{sv}" has the types "s" and "a{sv}". */
function typesOf(signature: string): string[] {
    const types: string[] = [];
    let type = "";
    let depth = 0;
    for (const code of signature) {
        type += code;
        depth += Number("({".includes(code)) - Number(")}".includes(code));
        if (depth > 0 || code === "a") continue;
        types.push(type);
        type = "";
    }
    return types;
}

class Encoder {
    readonly parts: Buffer[] = [];
    size = 0;

    pad(alignment: number): void {
        this.add(Buffer.alloc(aligned(this.size, alignment) - this.size));
    }

    all(signature: string, values: readonly unknown[]): void {
        typesOf(signature).forEach((type, index) => this.one(type, values[index]));
    }

    private add(part: Buffer): Buffer {
        this.parts.push(part);
        this.size += part.length;
        return part;
    }

    private one(type: string, value: unknown): void {
        this.pad(alignmentOf(type));
        if (type === "y") this.add(Buffer.of(value as number));
        else if (type === "u" || type === "b") this.add(Buffer.alloc(4)).writeUInt32LE(Number(value));
        else if (type === "t") this.add(Buffer.alloc(8)).writeBigUInt64LE(BigInt(value as number));
        else if (type === "s" || type === "o" || type === "g") this.text(type === "g" ? "y" : "u", value as string);
        else if (type === "v") this.all(`g${(value as Variant)[0]}`, value as Variant);
        else if (type.startsWith("a")) this.array(type.slice(1), value);
        else this.all(type.slice(1, -1), value as unknown[]);
    }

    private text(lengthType: string, text: string): void {
        this.one(lengthType, Buffer.byteLength(text));
        this.add(Buffer.from(`${text}\0`));
    }

    private array(type: string, items: unknown): void {
        const length = this.add(Buffer.alloc(4));
        this.pad(alignmentOf(type));
        const start = this.size;
        if (type === "y") this.add(items as Buffer);
        else for (const item of items as unknown[]) this.one(type, item);
        length.writeUInt32LE(this.size - start);
    }
}

class Decoder {
    private readonly view: DataView;
    private readonly little: boolean;

    constructor(private readonly bytes: Buffer, private at: number, private readonly descriptors: number[] = []) {
        this.view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
        this.little = bytes[0] === LITTLE_ENDIAN;
    }

    all(signature: string): unknown[] {
        return typesOf(signature).map((type) => this.one(type));
    }

    /** Returns where those bytes began. */
    private skip(size: number): number {
        this.at += size;
        return this.at - size;
    }

    private word(): number {
        return this.view.getUint32(this.skip(4), this.little);
    }

    private text(length: number): string {
        return this.bytes.toString("utf8", this.skip(length + 1), this.at - 1);
    }

    private one(type: string): unknown {
        this.at = aligned(this.at, alignmentOf(type));
        switch (type.charAt(0)) {
        case "y": return this.view.getUint8(this.skip(1));
        case "b": return this.word() !== 0;
        case "u": return this.word();
        case "i": return this.word() | 0;
        case "h": return this.descriptors[this.word()];
        case "x": return Number(this.view.getBigInt64(this.skip(8), this.little));
        case "d": return this.view.getFloat64(this.skip(8), this.little);
        case "t": return this.quantity();
        case "s": case "o": return this.text(this.word());
        case "g": return this.text(this.one("y") as number);
        case "v": return this.one(this.one("g") as string);
        case "a": return this.array(type.slice(1));
        case "(": case "{": return this.all(type.slice(1, -1));
        default: throw new Error(`a message has the unexpected type '${type}'`);
        }
    }

    /** As in the command line's JSON, "never" and "unlimited" are null. */
    private quantity(): number | null {
        const value = this.view.getBigUint64(this.skip(8), this.little);
        return value === NO_LIMIT ? null : Number(value);
    }

    private array(type: string): unknown {
        const length = this.word();
        this.at = aligned(this.at, alignmentOf(type));
        if (type === "y") return textOf(this.bytes.subarray(this.skip(length), this.at)).replace(/\0$/, "");
        const items = [];
        for (const end = this.at + length; this.at < end;) items.push(this.one(type));
        return type.startsWith("{") ? new Map(items as [unknown, unknown][]) : items;
    }
}

export function encode(call: Call, serial: number): Buffer {
    const signature = call.body.map(([type]) => type).join("");
    const body = new Encoder();
    body.all(signature, call.body.map(([, value]) => value));
    const fields = [
        [FIELD.path, ["o", call.path]], [FIELD.interface, ["s", call.interface]], [FIELD.member, ["s", call.member]],
        [FIELD.destination, ["s", call.destination]], [FIELD.signature, ["g", signature]],
    ];
    const header = new Encoder();
    header.all(HEADER, [LITTLE_ENDIAN, KINDS.indexOf("call") + 1, call.flags, 1, body.size, serial, fields]);
    header.pad(8);
    return Buffer.concat([...header.parts, ...body.parts]);
}

/** Of the message whose fixed header begins these bytes. */
export function sizeOf(bytes: Buffer): number {
    const [bodySize, , fieldsSize] = new Decoder(bytes, 4).all("uuu") as [number, number, number];
    return aligned(FIXED_HEADER_SIZE + fieldsSize, 8) + bodySize;
}

export function decode(bytes: Buffer): Message {
    const [, kind, , , bodySize, , pairs] = new Decoder(bytes, 0).all(HEADER);
    const fields = new Map(pairs as [number, unknown][]);
    const text = (field: number): string | undefined => fields.get(field) as string | undefined;
    return {
        kind: KINDS[Number(kind) - 1],
        member: text(FIELD.member),
        sender: text(FIELD.sender),
        errorName: text(FIELD.errorName),
        replySerial: fields.get(FIELD.replySerial) as number | undefined,
        descriptorCount: Number(fields.get(FIELD.fds) ?? 0),
        body: (descriptors) =>
            new Decoder(bytes, bytes.length - Number(bodySize), descriptors).all(text(FIELD.signature) ?? ""),
    };
}
