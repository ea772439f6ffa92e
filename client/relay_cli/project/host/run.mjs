// Starts Miniflare from the plan on stdin's first line, and stops it when stdin closes.
// So the secrets are in no command line, and workerd does not outlive whoever started this.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { createInterface } from "node:readline";

const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
const plan = JSON.parse((await lines.next()).value);
const { Miniflare, convertV4MiniflareOptions } = createRequire(join(plan.runtime, "package.json"))("miniflare");

const module = (type, name, contents) => ({ type, path: join(plan.runtime, name), contents });
const pyodide = (type, name) => module(type, name, readFileSync(join(plan.runtime, "node_modules/pyodide", name)));
const files = Object.entries(plan.files).map(([name, path]) => [name, readFileSync(path, "base64")]);

const miniflare = new Miniflare(convertV4MiniflareOptions({
  ...plan.options,
  host: "127.0.0.1",
  cf: false,
  unsafeEvalBinding: "UNSAFE_EVAL",
  handleStructuredLogs: ({ message }) => console.error(message),
  modulesRoot: plan.runtime,
  modules: [
    ...Object.entries(plan.modules).map(([name, path]) => module("ESModule", name, readFileSync(path))),
    pyodide("ESModule", "pyodide.mjs"),
    pyodide("ESModule", "pyodide.asm.mjs"),
    pyodide("CompiledWasm", "pyodide.asm.wasm"),
    module("Data", "python_stdlib.zip", readFileSync(join(plan.runtime, "compiled_stdlib.zip"))),
    module("Text", "worker.json", JSON.stringify({ entry: plan.entry, files })),
  ],
}));

try {
  console.log((await miniflare.ready).origin);
  await lines.next();
} catch (error) {
  console.error(error.message);
}
await miniflare.dispose().finally(() => process.exit());
