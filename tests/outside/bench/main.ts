// Runs the scenarios or groups that are named, or all of them, and prints one Markdown table.

import { availableParallelism, cpus, totalmem } from "node:os";
import { boards } from "./boards.ts";
import { http } from "./http.ts";
import { ledger } from "./ledger.ts";
import type { Row, Scenario } from "./measure.ts";
import { scale } from "./scale.ts";
import { stdio } from "./stdio.ts";
import { terminal } from "./terminal.ts";
import { work } from "./work.ts";

const GROUPS: Record<string, Record<string, Scenario>> = { stdio, work, http, boards, scale, terminal, ledger };

const figure = (value: number) => value.toLocaleString("en-US", { maximumSignificantDigits: 3 });
const print = (...cells: string[]) => console.log(`| ${cells.join(" | ")} |`);

function cells({ measure, unit, ours, peer, peerName, higherIsBetter, goal }: Row): string[] {
  const amount = (value: number) => `${figure(value)} ${unit}`;
  const ratio = peer === undefined ? NaN : higherIsBetter ? ours / peer : peer / ours;
  const against =
    peer === undefined ? ["", ""] : [amount(peer) + (peerName ? ` (${peerName})` : ""), `${figure(ratio)}x`];
  if (!goal) return [measure, amount(ours), ...against, "", ""];
  const [aim, met] =
    "times" in goal ? [`${goal.times}x`, ratio >= goal.times] : [`≤ ${amount(goal.atMost)}`, ours <= goal.atMost];
  return [measure, amount(ours), ...against, aim, met ? "yes" : "**no**"];
}

const all = Object.entries(GROUPS).flatMap(([group, scenarios]) =>
  Object.entries(scenarios).map(([name, run]) => ({ group, name, run })),
);
const wanted = process.argv.slice(2);
const unknown = wanted.filter((word) => !all.some(({ group, name }) => word === group || word === name));
if (unknown.length) {
  console.error(`There is no scenario ${unknown.join(", ")}. The groups and their scenarios are:`);
  for (const [group, scenarios] of Object.entries(GROUPS))
    console.error(`  ${group}: ${Object.keys(scenarios).join(" ")}`);
  process.exit(2);
}

const gib = Math.round(totalmem() / 2 ** 30);
console.log(
  `${availableParallelism()} cores of ${cpus()[0]?.model}, ${gib} GiB, Linux, Node ${process.versions.node}.\n`,
);
print("Scenario", "Measure", "Ours", "npm 0.6.0", "Ratio", "Goal", "Met");
print("---", "---", "--:", "--:", "--:", "--:", "---");
for (const { group, name, run } of all) {
  if (wanted.length && !wanted.includes(group) && !wanted.includes(name)) continue;
  try {
    for (const row of await run()) print(`\`${name}\``, ...cells(row));
  } catch (error) {
    console.error(`${name} failed:`, error);
    process.exitCode = 1;
  }
}
