// A charging server with long books.

import assert from "node:assert/strict";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { chat } from "../support/graphs.ts";
import { launch } from "../support/launch.ts";
import { exec } from "../support/media.ts";
import { binary } from "../support/paths.ts";
import { freePort, Scope, until } from "../support/scope.ts";
import {
  both,
  costEach,
  elapsedMs,
  GROWTH_ALLOWANCE,
  median,
  memory,
  pick,
  repeat,
  type Row,
  type Scenario,
} from "./measure.ts";
import { CONNECTIONS } from "./rig.ts";
import { openedAccount, Shop, WALLET } from "./shop.ts";

const [FEW, MANY, BATCH, TIMED_BATCHES] = [10_000, 100_000, 1000, 8];
const METRICS = `http://127.0.0.1:${await freePort()}/metrics`;
const count = (sales: number) => sales.toLocaleString("en-US");

function books({ command: { env, cwd = "" } }: Shop, ...words: string[]) {
  return exec(binary, ["ledger", ...words, "--out", join(cwd, "out")], { env });
}

/** Quotes, pays and runs a batch, and waits until all its change is confirmed. */
async function sell(shop: Shop): Promise<void> {
  const quotes = await shop.quotes(BATCH);
  quotes.forEach((quote) => shop.pay(quote));
  await repeat(BATCH, () => shop.claim(quotes.pop() ?? assert.fail()), CONNECTIONS);
  const isSettled = async () => /^nanoodle_open_debts 0/m.test(await (await fetch(METRICS)).text());
  await until("the change", isSettled, 100);
}

/** Time to the first quote, in a server that is then killed. */
function restartMs(shop: Shop): Promise<number> {
  return Scope.run((scope) => elapsedMs(() => shop.start(scope).then(() => shop.quote())));
}

async function afterSelling(shop: Shop, sales: number) {
  const selling = await Scope.run(async (scope) => {
    await shop.start(scope);
    await repeat(sales / BATCH - TIMED_BATCHES, () => sell(shop));
    const { cpuUs } = await costEach(shop.rpc.pid, TIMED_BATCHES, () => sell(shop));
    return { saleUs: cpuUs / BATCH, ...memory(shop.rpc.pid) };
  });
  const startMs = await median(5, () => restartMs(shop));
  const statusMs = await median(5, () => elapsedMs(() => books(shop, "status")));
  return { ...selling, startMs, statusMs, auditMs: await elapsedMs(() => books(shop, "audit")) };
}

/** The npm package's state after one sale, with that sale repeated. */
function npmState(sales: number): Promise<string> {
  return Scope.run(async (scope) => {
    const shop = await Shop.open(scope, "npm");
    const quote = await shop.quote();
    shop.pay(quote);
    await shop.claim(quote);
    const read = () => readFileSync(join(shop.command.cwd ?? "", "out/gate-state.json"), "utf8");
    const settled = () => (JSON.parse(read()) as { quotes: { settled?: boolean; amountRaw: string }[] }).quotes[0];
    const sale = await until("the sale", () => (settled()?.settled ? settled() : undefined));
    const amountRaw = (index: number) => String(BigInt(sale.amountRaw) + BigInt(index) * 10n ** 24n);
    const copy = (_: unknown, index: number) => ({ ...sale, id: `pay_${index}`, amountRaw: amountRaw(index) });
    return JSON.stringify({ v: 2, quotes: Array.from({ length: sales }, copy), owed: [] });
  });
}

export const ledger: Record<string, Scenario> = {
  // The npm package would take hours to make these sales, so each size is held against the one before.
  sales: () =>
    Scope.run(async (scope) => {
      const shop = new Shop(await openedAccount(scope));
      const graphs = { "chat-0": { ...chat, x402: { usd: 0.0003 } } };
      const args = ["--charge-usd", "0.05", "--xno-usd", "0.001", "--metrics", new URL(METRICS).host];
      shop.command = launch(scope, "ours", { upstream: shop.standin, graphs, args, env: WALLET });
      const [few, many] = [await afterSelling(shop, FEW), await afterSelling(shop, MANY - FEW)];
      const rows = (measure: string, unit: string, key: keyof typeof few, growth: number): Row[] => [
        { measure: `After ${count(FEW)} sales: ${measure}`, unit, ours: few[key] },
        {
          measure: `After ${count(MANY)} sales: ${measure}`,
          unit,
          ours: many[key],
          goal: { atMost: few[key] * growth * GROWTH_ALLOWANCE },
        },
      ];
      return [
        ...rows("CPU per sale", "µs", "saleUs", 1),
        ...rows("resident memory", "MB", "residentMb", MANY / FEW),
        ...rows("start to first quote", "ms", "startMs", MANY / FEW),
        ...rows("`ledger status`", "ms", "statusMs", MANY / FEW),
        ...rows("`ledger audit`", "ms", "auditMs", MANY / FEW),
      ];
    }),

  async inherited() {
    const state = await npmState(MANY);
    const used = await both(async (scope, program) => {
      const shop = await Shop.prepare(scope, program);
      const out = join(shop.command.cwd ?? "", "out");
      mkdirSync(out);
      writeFileSync(join(out, "gate-state.json"), state);
      const [firstMs, laterMs] = [await restartMs(shop), await restartMs(shop)];
      await shop.start(scope);
      const { cpuUs } = await costEach(shop.rpc.pid, 500, () => shop.quote(), CONNECTIONS);
      return { firstMs, laterMs, cpuUs, ...memory(shop.rpc.pid) };
    });
    const [goal, sold] = [{ times: 2 }, `${count(MANY)} sales in \`gate-state.json\``];
    return [
      { measure: `${sold}: first start, to a quote`, unit: "ms", ...pick(used, "firstMs"), goal },
      { measure: "The same, a later start", unit: "ms", ...pick(used, "laterMs"), goal },
      { measure: "The same, CPU per quote", unit: "µs", ...pick(used, "cpuUs"), goal },
      { measure: "The same, resident memory", unit: "MB", ...pick(used, "residentMb"), goal },
    ];
  },
};
