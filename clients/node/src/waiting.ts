// Waiting for a condition, with a deadline.
import { InvalidError, TimeoutError } from "./errors.js";

const LONGEST_TIMER_MS = 2 ** 31 - 1;

export interface WaitOptions {
    /** After this long the call throws a TimeoutError, and what it waited for goes on. */
    timeoutMs?: number;
}

export function deadlineIn(timeoutMs: number = Infinity): number {
    if (!(timeoutMs >= 0)) throw new InvalidError("timeoutMs is a number of milliseconds: leave it out for no limit");
    return performance.now() + timeoutMs;
}

export function checkDeadline(deadline: number): void {
    if (performance.now() >= deadline) throw new TimeoutError("the time is up: wait again, or raise timeoutMs");
}

export class Waiters {
    private readonly wakers = new Set<() => void>();

    /** `hold` is told whether anybody waits, so that only then is the process kept alive. */
    constructor(private readonly hold?: (held: boolean) => void) {}

    wake(): void {
        this.wakers.forEach((waker) => waker());
    }

    async until(condition: () => boolean, deadline: number = Infinity): Promise<void> {
        while (!condition()) {
            await this.sleep(deadline);
            if (!condition()) checkDeadline(deadline);
        }
    }

    private sleep(deadline: number): Promise<void> {
        return new Promise((resolve) => {
            const waker = (): void => {
                clearTimeout(timer);
                this.wakers.delete(waker);
                this.hold?.(this.wakers.size > 0);
                resolve();
            };
            const delay = Math.max(Math.min(deadline - performance.now(), LONGEST_TIMER_MS), 0);
            const timer = deadline === Infinity ? undefined : setTimeout(waker, delay);
            this.wakers.add(waker);
            this.hold?.(true);
        });
    }
}
