// The same features at ten times the usual size.

import { createReadStream, statSync, truncateSync } from "node:fs";
import { pipeline } from "node:stream/promises";
import { front, sendJson } from "../support/front.ts";
import { graph, type Graph, video } from "../support/graphs.ts";
import { launch, type Program } from "../support/launch.ts";
import { clip } from "../support/media.ts";
import { Rpc } from "../support/rpc.ts";
import { Scope } from "../support/scope.ts";
import { Standin } from "../support/standin.ts";
import { both, cost, costEach, GROWTH_ALLOWANCE, memory, pick, repeat, type Row, type Scenario } from "./measure.ts";
import { chain, CHAT, chats, mediaCases, start, startMs } from "./rig.ts";

const goal = { times: 2 };
/** The npm package cannot fetch a video from here. */
const KEYED_PATH = "/api/generate-video/content";

/** The mean cost of a call, after one to warm up. */
function perCall(tool: Graph, args: object, calls: number, transport: "stdio" | "http" = "stdio") {
  return async (scope: Scope, program: Program) => {
    const { rpc } = await start(scope, program, { tool }, transport);
    await rpc.call("tool", args);
    return costEach(rpc.pid, calls, () => rpc.call("tool", args));
  };
}

function media(isLarge: boolean) {
  return Scope.run(async (inputs) => {
    const rows: Row[] = [];
    for (const { label, tool, files } of await mediaCases(inputs, isLarge)) {
      const calls = perCall(tool, files, isLarge ? 2 : 3);
      // The npm package refuses a WAV this long.
      const used =
        isLarge && label.includes("trim")
          ? { ours: (await Scope.run((scope) => calls(scope, "ours"))).cpuMs }
          : { ...pick(await both(calls), "cpuMs"), goal };
      rows.push({ measure: `CPU for ${label}`, unit: "ms", ...used });
    }
    return rows;
  });
}

export const scale: Record<string, Scenario> = {
  async "many-graphs"() {
    const started = await both((scope, program) => startMs(scope, program, chats(1000), 5));
    const listed = await both(async (scope, program) => {
      const { rpc } = await start(scope, program, chats(1000), "http");
      const list = await costEach(rpc.pid, 100, () => rpc.tools());
      const call = await costEach(rpc.pid, 1000, (index) => rpc.call(`chat-${index}`));
      return { list: list.cpuUs, call: call.cpuUs };
    });
    return [
      { measure: "Start to first `tools/list`, 1,000 graphs", unit: "ms", ...started, goal },
      { measure: "CPU per `tools/list` over HTTP, 1,000 graphs", unit: "µs", ...pick(listed, "list"), goal },
      { measure: "CPU for the first call of each of 1,000 graphs", unit: "µs", ...pick(listed, "call"), goal },
    ];
  },

  async "big-graph"() {
    const rows: Row[] = [];
    for (const length of [50, 500]) {
      const local = await both(perCall(chain(length, "join", "a"), {}, 20));
      const models = await both(perCall(chain(length, "llm", "prompt", CHAT), {}, 3));
      rows.push(
        { measure: `CPU per run of ${length} local nodes`, unit: "ms", ...pick(local, "cpuMs"), goal },
        { measure: `CPU per run of ${length} model nodes`, unit: "ms", ...pick(models, "cpuMs"), goal },
      );
    }
    return rows;
  },

  async concurrent() {
    const runs = 1000;
    const used = await both(async (scope, program) => {
      const standin = await Standin.start(scope);
      // No run is answered until all have asked, so all are in flight together.
      const waiting: (() => void)[] = [];
      const provider = await front(scope, standin, async ({ method }) => {
        if (method !== "POST") return;
        await new Promise<void>((resolve) => waiting.push(resolve) === runs && waiting.forEach((release) => release()));
      });
      const rpc = await Rpc.stdio(
        scope,
        launch(scope, program, { upstream: { ...standin, provider }, graphs: chats(1) }),
      );
      const call = (index: number) => rpc.call("chat-0", { Ask: `Question ${index}` });
      return { ...(await cost(rpc.pid, () => repeat(runs, call, runs))), ...memory(rpc.pid) };
    });
    return [
      { measure: "CPU for 1,000 concurrent runs", unit: "ms", ...pick(used, "cpuMs"), goal },
      { measure: "Peak memory in 1,000 concurrent runs", unit: "MB", ...pick(used, "peakMb"), goal },
    ];
  },

  async "big-input"() {
    const rows: Row[] = [];
    const tool = graph({ Ask: ["llm", CHAT] });
    for (const transport of ["stdio", "http"] as const) {
      const used = await both(perCall(tool, { Ask: "Read me twice.\n ".repeat(240_000) }, 10, transport));
      const measure = `CPU per call with 4 MB of text, over ${transport === "http" ? "HTTP" : transport}`;
      rows.push({ measure, unit: "ms", ...pick(used, "cpuMs"), goal });
    }
    return rows;
  },

  "big-video": () =>
    Scope.run(async (inputs) => {
      const file = await clip(inputs, "160x120", 1);
      truncateSync(file, 100e6);
      const save = async (scope: Scope, program: Program, isKeyed = false) => {
        const standin = await Standin.start(scope);
        const provider = await front(scope, standin, async ({ path }, response) => {
          if (isKeyed && path === "/api/video/status") {
            return sendJson(response, { data: { status: "COMPLETED", output: { video: { url: KEYED_PATH } } } });
          }
          if (!path.endsWith(".mp4") && path !== KEYED_PATH) return;
          response.writeHead(200, { "content-type": "video/mp4", "content-length": statSync(file).size });
          await pipeline(createReadStream(file), response);
        });
        const rpc = await Rpc.stdio(
          scope,
          launch(scope, program, { upstream: { ...standin, provider }, graphs: { video } }),
        );
        return { ...(await cost(rpc.pid, () => rpc.call("video"))), ...memory(rpc.pid) };
      };
      const [used, keyed] = [await both(save), await Scope.run((scope) => save(scope, "ours", true))];
      const small = { atMost: 50 };
      return [
        { measure: "Peak memory saving a 100 MB video", unit: "MB", ...pick(used, "peakMb"), goal: small },
        { measure: "The same from a URL that needs the key", unit: "MB", ours: keyed.peakMb, goal: small },
        { measure: "CPU saving a 100 MB video", unit: "ms", ...pick(used, "cpuMs"), goal },
      ];
    }),

  media: () => media(false),
  "large-media": () => media(true),

  soak: () =>
    Scope.run(async (scope) => {
      const { rpc } = await start(scope, "ours", chats(1));
      let asked = 0;
      const residentAfter = async (calls: number) => {
        await repeat(calls - asked, () => rpc.call("chat-0", { Ask: `Question ${asked++}` }), 16);
        return memory(rpc.pid).residentMb;
      };
      const [early, late] = [await residentAfter(10_000), await residentAfter(100_000)];
      const flat = { atMost: early * GROWTH_ALLOWANCE };
      return [
        { measure: "Resident memory after 10,000 calls", unit: "MB", ours: early },
        { measure: "Resident memory after 100,000 calls", unit: "MB", ours: late, goal: flat },
      ];
    }),
};
