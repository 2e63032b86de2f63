// A charging server on the stand-in's dev network, and its buyer.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { type Launch, launch, type Program } from "../support/launch.ts";
import { exec } from "../support/media.ts";
import { binary } from "../support/paths.ts";
import { Rpc, textOf } from "../support/rpc.ts";
import type { Scope } from "../support/scope.ts";
import { Standin } from "../support/standin.ts";
import { repeat } from "./measure.ts";
import { ask, DEV_GENESIS, SELLER, serveRpc } from "./nano.ts";
import { chats, CONNECTIONS } from "./rig.ts";

export const WORK_DELAY_MS = 150;
export const WALLET = { NANO_SEED: SELLER.seed, NANO_NETWORK: "dev" };
const DEV_SEND_THRESHOLD = "ffc0000000000000";

export interface Quote {
  Ask: string;
  paymentId: string;
  amountRaw: string;
  watchUrl: string;
}

/** The npm package cannot open an account. This opens the seller's, and leaves a float of 1 XNO. */
export async function openedAccount(scope: Scope): Promise<Standin> {
  const standin = await Standin.start(scope, [SELLER.address]);
  const env = { ...WALLET, HOME: scope.folder(), NANO_RPC_URL: standin.node };
  await exec(binary, ["wallet", "send", DEV_GENESIS, "99"], { env });
  return standin;
}

export class Shop {
  rpc!: Rpc;
  command!: Launch;
  /** To the node that `prepare` sets up. */
  rpcCalls = 0;
  #asked = 0;

  constructor(readonly standin: Standin) {}

  /** Its work server answers any request late, and with dev-grade work. */
  static async prepare(scope: Scope, program: Program): Promise<Shop> {
    const standin = await openedAccount(scope);
    const shop = new Shop(standin);
    const node = await serveRpc(scope, (request) => (shop.rpcCalls++, ask(standin.node, request)));
    const workServer = await serveRpc(scope, async (request) => {
      await sleep(WORK_DELAY_MS);
      return ask(standin.node, { ...request, difficulty: DEV_SEND_THRESHOLD });
    });
    const args = ["--charge-usd", "0.05", "--xno-usd", "1", "--work-rpc", workServer, "--no-local-work"];
    shop.command = launch(scope, program, { upstream: { ...standin, node }, graphs: chats(1), args, env: WALLET });
    return shop;
  }

  static async open(scope: Scope, program: Program): Promise<Shop> {
    const shop = await Shop.prepare(scope, program);
    await shop.start(scope);
    return shop;
  }

  async start(scope: Scope): Promise<void> {
    this.rpc = await Rpc.http(scope, this.command);
  }

  async quote(): Promise<Quote> {
    const Ask = `Question ${this.#asked++}`;
    const result = await this.rpc.call("chat-0", { Ask });
    return { ...(result.structuredContent as { x402: Quote }).x402, Ask };
  }

  async quotes(count: number): Promise<Quote[]> {
    const quotes: Quote[] = [];
    await repeat(count, async () => quotes.push(await this.quote()), CONNECTIONS);
    return quotes;
  }

  pay({ amountRaw }: Quote): void {
    this.standin.pay(SELLER.address, amountRaw);
  }

  async claim({ Ask, paymentId }: Quote): Promise<void> {
    assert.match(textOf(await this.rpc.call("chat-0", { Ask, _payment_id: paymentId })), /placeholder reply/);
  }
}
