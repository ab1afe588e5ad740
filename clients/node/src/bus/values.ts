// JavaScript's values as the bus wants them, and back.
import { InvalidError } from "../errors.js";
import { bytesOf } from "../text.js";
import type { Variant } from "./wire.js";

/** What is undefined is left out. */
export type Options = Record<string, Variant | undefined>;
export type OneOrMore<T> = T | readonly T[];
export type Variables = Readonly<Record<string, string | undefined>>;
/** For each option, what makes a variant of it, and the daemon's key unless that is the option's name with dashes. */
export type Table<T> = { [K in keyof T]-?: Maker<T[K]> | [key: string, make: Maker<T[K]>] };
type Maker<T> = (value: Exclude<T, undefined>) => Variant | undefined;

export function listed<T extends string | number>(values: OneOrMore<T> = []): readonly T[] {
    return typeof values === "object" ? values : [values];
}

function withoutNul(value: string): string {
    if (typeof value !== "string") throw new InvalidError(`a string is needed where ${typeof value} was given`);
    if (value.includes("\0"))
        throw new InvalidError(`'${value.slice(0, 40)}' holds a NUL, which no name, path, argument or variable can`);
    return value;
}

export function unicode(value: string | number): string {
    const given = withoutNul(typeof value === "number" ? String(value) : value);
    if (!given.isWellFormed()) throw new InvalidError(`'${given.slice(0, 40)}' is not valid Unicode`);
    return given;
}

export function text(value: string | number): Variant {
    return ["s", unicode(value)];
}

/** To the daemon an empty name means the current folder's sandbox, or all, which is not what an empty variable means. */
export function name(value: string | undefined): Variant {
    if (value === "") throw new InvalidError("the name is empty: give one, or leave it out where it is optional");
    return text(value ?? "");
}

export function texts(values: OneOrMore<string | number>): Variant | undefined {
    const items = listed(values).map(unicode);
    return items.length > 0 ? ["as", items] : undefined;
}

export function path(value: string): Variant {
    return ["ay", bytesOf(withoutNul(value))];
}

export function paths(values: OneOrMore<string>): Variant | undefined {
    const items = listed(values).map((value) => bytesOf(withoutNul(value)));
    return items.length > 0 ? ["aay", items] : undefined;
}

/** To the daemon no paths means all of them, which is not what a list that came out empty means. */
export function selection(values: OneOrMore<string>): Variant | undefined {
    if (listed(values).length === 0 || listed(values).includes(""))
        throw new InvalidError("paths is empty, or has an empty path: leave it out to mean every file");
    return paths(values);
}

export function flag(value: boolean): Variant | undefined {
    if (typeof value !== "boolean") throw new InvalidError(`true or false is needed where ${typeof value} was given`);
    return value ? ["b", true] : undefined;
}

export function whole(value: number): number {
    if (!Number.isSafeInteger(value) || value < 0) throw new InvalidError(`${value} is not a whole number from 0 up`);
    return value;
}

export function number(value: number): Variant {
    return ["t", whole(value)];
}

function keyOf(key: string): string {
    if (!key || key.includes("="))
        throw new InvalidError(`'${key.slice(0, 40)}' is empty or has a '=', so it can't be a name`);
    return key;
}

/** As NAME=VALUE. As in process.env, what is undefined isn't there. */
export function assignments(values: Variables): string[] {
    return Object.entries(values).flatMap(([key, value]) => (value === undefined ? [] : [`${keyOf(key)}=${value}`]));
}

export function variables(env: Variables): Variant | undefined {
    return paths(assignments(env));
}

/** In a filter, null matches any value. */
export function labels(values: Readonly<Record<string, string | null>>): Variant | undefined {
    return texts(Object.entries(values).map(([key, value]) =>
        (value === null ? keyOf(key) : `${keyOf(key)}=${unicode(value)}`)));
}

export function callerEnv(): Options {
    return { "caller-env": paths(Object.entries(process.env).map(([key, value = ""]) => `${key}=${value}`)) };
}

/** Where relative paths start, unless the current folder is gone. */
export function directory(): Options {
    try {
        return { directory: path(process.cwd()) };
    } catch {
        return {};
    }
}

/** A misspelt option could be a restriction, or a dry run, so it is never ignored. */
export function refuse(unknown: object): void {
    const [key] = Object.keys(unknown);
    if (key !== undefined) throw new InvalidError(`this call has no option '${key}': check its spelling`);
}

export function pack<T extends object>(given: T, table: Table<T>): Options {
    const packed: Options = {};
    for (const [option, value] of Object.entries(given)) {
        if (!Object.hasOwn(table, option)) refuse({ [option]: true });
        const row = table[option as keyof T] as Maker<unknown> | [string, Maker<unknown>];
        const [key, make] = Array.isArray(row) ? row : [option.replace(/[A-Z]/g, "-$&").toLowerCase(), row];
        if (value !== undefined) packed[key] = make(value);
    }
    return packed;
}

/** A reply, or the command line's JSON, with its keys in camelCase. Those of labels are the user's, and stay. */
export function plain(value: unknown): unknown {
    if (Array.isArray(value)) return value.map(plain);
    if (typeof value !== "object" || value === null) return value;
    const entries = (of: unknown): [string, unknown][] =>
        (of instanceof Map ? [...of as Map<string, unknown>] : Object.entries(of as object));
    return Object.fromEntries(entries(value).map(([key, item]) => [
        key.replace(/[-_](.)/g, (_, letter: string) => letter.toUpperCase()),
        key === "labels" && typeof item === "object" ? Object.fromEntries(entries(item)) : plain(item),
    ]));
}
