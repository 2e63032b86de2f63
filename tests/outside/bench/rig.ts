// The set-ups and inputs that scenarios share.

import { statSync } from "node:fs";
import { chat, graph, type Graph, type Graphs, type Nodes } from "../support/graphs.ts";
import { launch, type Program } from "../support/launch.ts";
import { clip, render, tone } from "../support/media.ts";
import { Rpc } from "../support/rpc.ts";
import { Scope } from "../support/scope.ts";
import { Standin } from "../support/standin.ts";
import { elapsedMs, median } from "./measure.ts";

export const CONNECTIONS = 16;

export async function start(scope: Scope, program: Program, graphs: Graphs, transport: "stdio" | "http" = "stdio") {
  const upstream = await Standin.start(scope);
  return { upstream, rpc: await Rpc[transport](scope, launch(scope, program, { upstream, graphs })) };
}

/** The one-model graph under the names `chat-0`, `chat-1` and so on. */
export function chats(count: number): Graphs {
  return Object.fromEntries(Array.from({ length: count }, (_, index) => [`chat-${index}`, chat]));
}

/** The median time from starting the process to holding its tool list. */
export async function startMs(scope: Scope, program: Program, graphs: Graphs, starts: number): Promise<number> {
  const command = launch(scope, program, { upstream: await Standin.start(scope), graphs });
  return median(starts, () => Scope.run((inner) => elapsedMs(async () => (await Rpc.stdio(inner, command)).tools())));
}

/** Soft shapes under sensor-like grain, which compresses about as badly as a photograph. */
export function photo(scope: Scope, file: string, size: string): Promise<string> {
  const picture = `mandelbrot=s=640x480,gblur=sigma=2,scale=${size}:flags=bicubic,noise=alls=6`;
  const format = file.endsWith(".png") ? "-pix_fmt rgb24 -pred paeth" : "-pix_fmt yuvj420p -q:v 2";
  return render(scope, file, [picture], `-frames:v 1 ${format}`);
}

export const CHAT = { model: "z-ai/glm-5.3-flash" };

/** A text node and then `length - 1` of `type`, each fed by the one before. */
export function chain(length: number, type: string, port: string, fields = {}): Graph {
  const later = Array.from({ length: length - 1 }, (_, index) => index + 1);
  const nodes: Nodes = Object.fromEntries(later.map((at) => [`n${at}`, [type, fields]]));
  return graph({ n0: ["text", { text: "Go" }], ...nodes }, ...later.map((at) => `n${at - 1}.text > n${at}.${port}`));
}

const DRAW = { model: "nano-banana-2-lite", prompt: "A valley" };
export const editOfGenerated = graph({ Draw: ["image", DRAW], Edit: ["edit", DRAW] }, "Draw.image > Edit.image");

/** A graph for each local media node, with the files for its inputs. Large ones are five to twelve times the usual. */
export async function mediaCases(inputs: Scope, isLarge = false) {
  const [side, seconds] = isLarge ? [8192, 125] : [3840, 10];
  const files = {
    Photo: await photo(inputs, "photo.png", `${side}x${(side * 9) / 16}`),
    Clip: await clip(inputs, "1280x720", seconds),
    Other: await clip(inputs, "1280x720", seconds - 1),
    Sound: await tone(inputs, isLarge ? 1200 : 120),
  };
  const size = (file: string) => `${Math.round(statSync(file).size / 1e6)} MB`;
  const sources = { Photo: "upload.image", Clip: "vupload.video", Other: "vupload.video", Sound: "aupload.audio" };
  type Ports = Partial<Record<keyof typeof files, string>>;
  const cases: [type: string, input: string, fields: Record<string, string>, ports: Ports][] = [
    ["resize", `a PNG of ${side} px (${size(files.Photo)})`, { width: "1024" }, { Photo: "image" }],
    ["vframes", `${seconds} s of 720p (${size(files.Clip)})`, { frames: "1" }, { Clip: "video" }],
    ["combine", "two such clips", {}, { Clip: "vid1", Other: "vid2" }],
    ["soundtrack", "such a clip and a WAV", {}, { Clip: "video", Sound: "audio" }],
    ["extractaudio", "such a clip", {}, { Clip: "video" }],
    ["trim", `a WAV of ${size(files.Sound)}`, { start: "30", length: "60" }, { Sound: "audio" }],
  ];
  return cases.map(([type, input, fields, ports]) => {
    const used = (Object.keys(ports) as (keyof Ports)[]).map((name) => {
      const [source = "", output] = sources[name].split(".");
      return { name, source, wire: `${name}.${output} > Out.${ports[name]}` };
    });
    const nodes: Nodes = Object.fromEntries(used.map(({ name, source }) => [name, [source]]));
    const tool = graph({ ...nodes, Out: [type, fields] }, ...used.map(({ wire }) => wire));
    return {
      label: `\`${type}\` on ${input}`,
      tool,
      files: Object.fromEntries(used.map(({ name }) => [name, files[name]])),
    };
  });
}
