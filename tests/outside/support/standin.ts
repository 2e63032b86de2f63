// The stand-in NanoGPT and Nano node of the `sandbox` crate.

import { once } from "node:events";
import { createInterface } from "node:readline";
import type { Writable } from "node:stream";
import { standinBinary } from "./paths.ts";
import type { Scope } from "./scope.ts";

export interface Recorded {
  method: string;
  path: string;
  json: unknown;
}

export class Standin {
  private constructor(
    readonly provider: string,
    readonly node: string,
    private readonly payments: Writable,
  ) {}

  /** Each of `funded` is sent 100 XNO. */
  static async start(scope: Scope, funded: string[] = []): Promise<Standin> {
    const child = scope.spawn({ command: standinBinary, args: funded });
    const [line] = (await once(createInterface(child.stdout), "line")) as [string];
    const { provider, node } = JSON.parse(line) as { provider: string; node: string };
    return new Standin(provider, node, child.stdin);
  }

  /** A confirmed send from the dev network's genesis account, made in a moment. */
  pay(address: string, raw: string): void {
    this.payments.write(`${address} ${raw}\n`);
  }

  /** The `POST`s since the last time this was asked. */
  async takePosts(): Promise<Recorded[]> {
    return (await this.#control<Recorded[]>("POST", "requests")).filter((request) => request.method === "POST");
  }

  async setJobDuration(ms: number): Promise<void> {
    await this.#control("POST", "job-duration", String(ms));
  }

  async setImage(image: Buffer): Promise<void> {
    await this.#control("POST", "image", image);
  }

  jobs(): Promise<{ id: string; finishedAtMs: number }[]> {
    return this.#control("GET", "jobs");
  }

  async #control<T>(method: string, route: string, body?: string | Buffer): Promise<T> {
    const reply = await fetch(`${this.provider}/_sandbox/${route}`, { method, body });
    if (!reply.ok) throw new Error(`the stand-in refused ${route}: ${await reply.text()}`);
    return (await reply.json()) as T;
  }
}
