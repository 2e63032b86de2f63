#!/usr/bin/env node
// Starts this platform's binary on our own stdio. Signals go to it, and it decides how we end.

const { spawn } = require("node:child_process");
const { readdirSync } = require("node:fs");
const { constants } = require("node:os");
const { join } = require("node:path");
const { isatty } = require("node:tty");

const windows = process.platform === "win32";
const platform = `${process.platform}-${process.arch}`;
const folder = join(__dirname, "bin");

// A terminal sends Ctrl-C to the child as well, and a second signal would cut its drain short.
/** @param {NodeJS.Signals} signal */
const fromTerminal = (signal) => signal === "SIGINT" && (windows || [0, 1, 2].some(isatty));
for (const signal of /** @type {const} */ (["SIGINT", "SIGTERM", "SIGHUP"])) {
  process.on(signal, () => fromTerminal(signal) || child.kill(signal));
}

const program = join(folder, platform, windows ? "nanoodle-mcp.exe" : "nanoodle-mcp");
const child = spawn(program, process.argv.slice(2), { stdio: "inherit" });

child.on("error", (/** @type {NodeJS.ErrnoException} */ error) => {
  const held = readdirSync(folder).join(", ");
  console.error(
    `nanoodle-mcp: cannot start the binary for ${platform} (${error.code}). This package has those for ${held}, ` +
      "and on Linux they need glibc; elsewhere, build it with cargo install",
  );
  process.exit(1);
});

child.on("exit", (code, signal) => {
  if (signal) {
    process.removeAllListeners(signal);
    process.kill(process.pid, signal);
  }
  process.exit(code ?? 128 + constants.signals[/** @type {NodeJS.Signals} */ (signal)]);
});
