// Serving over HTTP, free and charging.

import assert from "node:assert/strict";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { connect } from "node:net";
import type { Program } from "../support/launch.ts";
import { exec } from "../support/media.ts";
import type { Rpc } from "../support/rpc.ts";
import { Scope, until } from "../support/scope.ts";
import { both, cost, costEach, elapsedMs, GROWTH_ALLOWANCE, memory, pick, repeat, type Scenario } from "./measure.ts";
import { ask, DEV_GENESIS, SELLER } from "./nano.ts";
import { chats, CONNECTIONS, start } from "./rig.ts";
import { type Quote, Shop, WORK_DELAY_MS } from "./shop.ts";

const SALES = 40;

/** Warmed up first, so that Node's compiler has had its chance. */
function cpuPerRequest(count: number, request: (rpc: Rpc, index: number) => Promise<unknown>) {
  return both(async (scope, program) => {
    const { rpc } = await start(scope, program, chats(20), "http");
    const run = () => costEach(rpc.pid, count, (index) => request(rpc, index), CONNECTIONS);
    await run();
    return (await run()).cpuUs;
  });
}

/** Node's client is slower than our server, so with it the server sleeps between requests and pays for each waking. */
function cpuPerList() {
  return both(async (scope, program) => {
    const { rpc } = await start(scope, program, chats(20), "http");
    const script = `${scope.folder()}/list.lua`;
    const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/list" });
    writeFileSync(
      script,
      `wrk.method = "POST"; wrk.body = '${body}'; wrk.headers["Content-Type"] = "application/json"`,
    );
    let requests = 0;
    const load = async () => {
      const { stdout } = await exec("wrk", ["-t1", `-c${CONNECTIONS}`, "-d2s", "-s", script, `${rpc.origin}/mcp`]);
      assert.doesNotMatch(stdout, /Non-2xx|Socket errors/);
      requests = Number(/(\d+) requests in/.exec(stdout)?.[1]);
    };
    await load();
    return ((await cost(rpc.pid, load)).cpuMs / requests) * 1000;
  });
}

async function cpuPerQuote(scope: Scope, program: Program, open: number): Promise<number> {
  const shop = await Shop.open(scope, program);
  await shop.quotes(open - 250);
  return (await costEach(shop.rpc.pid, 500, () => shop.quote(), CONNECTIONS)).cpuUs;
}

async function settle(scope: Scope, program: Program) {
  const shop = await Shop.open(scope, program);
  const quotes = await shop.quotes(SALES);
  const waiting = async (account: string) =>
    (await ask<{ blocks: string[] | "" }>(shop.standin.node, { action: "receivable", account, count: "100" })).blocks;
  const earlier = (await waiting(DEV_GENESIS)).length;
  // The server is paused meanwhile, so that it finds all the payments at once.
  process.kill(shop.rpc.pid, "SIGSTOP");
  quotes.forEach((quote) => shop.pay(quote));
  await until("the payments", async () => (await waiting(SELLER.address)).length === SALES);
  shop.rpcCalls = 0;
  process.kill(shop.rpc.pid, "SIGCONT");

  const allChangeSent = async () => (await waiting(DEV_GENESIS)).length === earlier + SALES;
  const claim = (quote: Quote) => shop.claim(quote);
  const ms = await elapsedMs(() => Promise.all([...quotes.map(claim), until("the change", allChangeSent, 50)]));
  return { seconds: ms / 1000, callsPerSale: shop.rpcCalls / SALES };
}

async function watch(scope: Scope, url: URL): Promise<void> {
  const socket = connect(Number(url.port), url.hostname);
  scope.defer(() => socket.destroy());
  socket.write(`GET ${url.pathname} HTTP/1.1\r\nhost: ${url.host}\r\naccept: text/event-stream\r\n\r\n`);
  assert.match(String(await once(socket, "data")), /^HTTP\/1\.1 200/);
}

export const http: Record<string, Scenario> = {
  async list() {
    const us = await cpuPerRequest(5000, (rpc) => rpc.tools());
    return [
      { measure: "CPU per `tools/list` over HTTP, 20 graphs", unit: "µs", ...(await cpuPerList()), goal: { times: 4 } },
      { measure: "The same from a client that leaves the server idle", unit: "µs", ...us },
    ];
  },

  async call() {
    const us = await cpuPerRequest(2000, (rpc, index) => rpc.call("chat-0", { Ask: `Question ${index}` }));
    return [{ measure: "CPU per call of a one-model graph over HTTP", unit: "µs", ...us, goal: { times: 5 } }];
  },

  async quote() {
    const us = await both((scope, program) => cpuPerQuote(scope, program, 1500));
    const crowded = await Scope.run((scope) => cpuPerQuote(scope, "ours", 15_000));
    return [
      { measure: "CPU per quote, 1,500 open", unit: "µs", ...us, goal: { times: 5 } },
      {
        measure: "CPU per quote, 15,000 open",
        unit: "µs",
        ours: crowded,
        goal: { atMost: us.ours * GROWTH_ALLOWANCE },
      },
    ];
  },

  async settle() {
    const settled = await both(settle);
    const measure = `Settle ${SALES} simultaneous sales, work server ${WORK_DELAY_MS} ms away`;
    return [
      { measure, unit: "s", ...pick(settled, "seconds"), goal: { times: 6 } },
      { measure: "Node RPC calls per sale, in that burst", unit: "calls", ...pick(settled, "callsPerSale") },
    ];
  },

  // The npm package refuses this many.
  async watch() {
    const ours = await Scope.run(async (scope) => {
      const shop = await Shop.open(scope, "ours");
      const quotes = await shop.quotes(2500);
      const url = (index: number) => new URL(quotes[index % quotes.length]?.watchUrl ?? "");
      await repeat(10_000, (index) => watch(scope, url(index)), 64);
      return memory(shop.rpc.pid).residentMb;
    });
    return [{ measure: "Resident memory with 10,000 watch streams", unit: "MB", ours, goal: { atMost: 200 } }];
  },
};
