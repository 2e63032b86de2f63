// The main job over stdio, at its usual size.

import { readFileSync } from "node:fs";
import { graph, video } from "../support/graphs.ts";
import { Scope } from "../support/scope.ts";
import { both, costEach, elapsedMs, median, memory, pick, quantile, repeat, type Scenario, sum } from "./measure.ts";
import { chats, editOfGenerated, photo, start, startMs } from "./rig.ts";

/** Spread evenly over one of the npm package's 5 s polling periods, since the delay depends on the phase. */
const JOB_MS = Array.from({ length: 10 }, (_, index) => 2250 + 500 * index);

export const stdio: Record<string, Scenario> = {
  async start() {
    const ms = await both((scope, program) => startMs(scope, program, chats(20), 21));
    return [{ measure: "Start to first `tools/list`, 20 graphs", unit: "ms", ...ms, goal: { times: 10 } }];
  },

  async memory() {
    const mb = await both(async (scope, program) => {
      const samples: ReturnType<typeof memory>[] = [];
      await repeat(9, async () => {
        const { rpc } = await start(scope, program, chats(20));
        await repeat(50, (index) => rpc.call(`chat-${index % 20}`, { Ask: `Question ${index}` }));
        samples.push(memory(rpc.pid));
      });
      const middle = (key: "residentMb" | "anonymousMb") =>
        quantile(
          samples.map((sample) => sample[key]),
          0.5,
        );
      return { residentMb: middle("residentMb"), anonymousMb: middle("anonymousMb") };
    });
    return [
      { measure: "Resident memory after 50 calls", unit: "MB", ...pick(mb, "residentMb"), goal: { times: 5 } },
      { measure: "The part of it that is not mapped program files", unit: "MB", ...pick(mb, "anonymousMb") },
    ];
  },

  edit: () =>
    Scope.run(async (inputs) => {
      const image = readFileSync(await photo(inputs, "generated.png", "3840x2160"));
      const used = await both(async (scope, program) => {
        const { rpc, upstream } = await start(scope, program, { edit: editOfGenerated });
        await upstream.setImage(image);
        return costEach(rpc.pid, 8, () => rpc.call("edit"));
      });
      const measure = `CPU to send a generated 4K PNG (${(image.length / 1e6).toFixed(0)} MB) on to an edit`;
      return [{ measure, unit: "ms", ...pick(used, "cpuMs"), goal: { times: 4 } }];
    }),

  resize: () =>
    Scope.run(async (inputs) => {
      const Photo = await photo(inputs, "photo.jpg", "4000x3000");
      const resize = graph({ Photo: ["upload"], Small: ["resize", { width: "1024" }] }, "Photo.image > Small.image");
      const ms = await both(async (scope, program) => {
        const { rpc } = await start(scope, program, { resize });
        return median(9, () => elapsedMs(() => rpc.call("resize", { Photo })));
      });
      return [{ measure: "Resize a 12 MP JPEG to 1024 px", unit: "ms", ...ms, goal: { times: 2 } }];
    }),

  async "video-delay"() {
    const ms = await both(async (scope, program) => {
      const servers = await Promise.all(
        JOB_MS.map(async (ms) => ({ ms, ...(await start(scope, program, { video })) })),
      );
      const delays = servers.map(async ({ ms, rpc, upstream }) => {
        await upstream.setJobDuration(ms);
        await rpc.call("video");
        return Date.now() - ((await upstream.jobs())[0]?.finishedAtMs ?? NaN);
      });
      return sum(await Promise.all(delays)) / delays.length;
    });
    return [{ measure: "Delay from a short video job finishing to its result", unit: "ms", ...ms, goal: { times: 3 } }];
  },
};
