// Things that arrive one by one.
import { refuse } from "./bus/values.js";
import { deadlineIn, type WaitOptions } from "./waiting.js";

/** Iterate over it with `for await`. Leaving the loop doesn't close it. */
export abstract class Feed<T> implements AsyncIterable<T>, Disposable, AsyncDisposable {
    /** The next one, or undefined at the end. */
    async get({ timeoutMs, ...unknown }: WaitOptions = {}): Promise<T | undefined> {
        refuse(unknown);
        return this.next(deadlineIn(timeoutMs));
    }

    async *[Symbol.asyncIterator](): AsyncGenerator<T, void> {
        for (let item; (item = await this.next(Infinity)) !== undefined;) yield item;
    }

    /** Ends it, also for whoever waits for it. */
    abstract close(): void;

    [Symbol.dispose](): void {
        this.close();
    }

    [Symbol.asyncDispose](): Promise<void> {
        this.close();
        return Promise.resolve();
    }

    protected abstract next(deadline: number): Promise<T | undefined>;
}
