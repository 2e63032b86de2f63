// The command line, beside `nanoodle` 0.8.0: the terminal program of the library that the npm package is built on.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { chat, graph, type Graph } from "../support/graphs.ts";
import { launch, type Program } from "../support/launch.ts";
import { exec } from "../support/media.ts";
import { binary, npmPackage } from "../support/paths.ts";
import { Scope } from "../support/scope.ts";
import { Standin } from "../support/standin.ts";
import { both, elapsedMs, median, type Row, type Scenario } from "./measure.ts";
import { chain, CHAT, editOfGenerated, mediaCases, photo } from "./rig.ts";

interface Job {
  tool: Graph;
  inspect?: boolean;
  files?: Record<string, string>;
  /** What the provider generates. */
  image?: Buffer;
}

function words(program: Program, file: string, out: string, { inspect, files = {} }: Job): [string, string[]] {
  const given = Object.entries(files);
  if (program === "ours") {
    return [binary, inspect ? ["check", file] : ["run", file, "--out", out, ...given.map((pair) => pair.join("="))]];
  }
  const inputs = given.flatMap(([name, path]) => ["--input", `${name}=@${path}`]);
  const rest = inspect ? ["inspect", file] : ["run", file, "--out", out, ...inputs];
  return [process.execPath, [join(npmPackage, "../.bin/nanoodle"), ...rest]];
}

async function time(measure: string, runs: number, job: Job): Promise<Row> {
  const ms = await both(async (scope, program) => {
    const upstream = await Standin.start(scope);
    if (job.image) await upstream.setImage(job.image);
    const { env, cwd, graphs } = launch(scope, program, { upstream, graphs: { tool: job.tool } });
    const [command, args] = words(program, join(graphs, "tool.noodle-graph.json"), scope.folder(), job);
    return median(runs, () => elapsedMs(() => exec(command, args, { env, cwd, maxBuffer: Infinity })));
  });
  return { measure, unit: "ms", ...ms, peerName: "nanoodle", goal: { times: 2 } };
}

export const terminal: Record<string, Scenario> = {
  terminal: () =>
    Scope.run(async (inputs) => {
      const models = chain(500, "llm", "prompt", CHAT);
      const image = readFileSync(await photo(inputs, "generated.png", "3840x2160"));
      const rows = [
        await time("`check` a one-model graph", 21, { tool: chat, inspect: true }),
        await time("`check` 500 model nodes", 9, { tool: models, inspect: true }),
        await time("`run` a one-model graph", 21, { tool: chat }),
        await time("`run` 500 local nodes", 9, { tool: chain(500, "join", "a") }),
        await time("`run` 500 model nodes", 5, { tool: models }),
        await time("`run` 4 MB of saved text", 5, {
          tool: graph({ Ask: ["llm", { ...CHAT, prompt: "Read me twice.\n ".repeat(240_000) }] }),
        }),
        await time("`run` an edit of a generated 4K PNG", 5, { tool: editOfGenerated, image }),
      ];
      for (const { label, tool, files } of await mediaCases(inputs)) {
        rows.push(await time(`\`run\` ${label}`, 5, { tool, files }));
      }
      return rows;
    }),
};
