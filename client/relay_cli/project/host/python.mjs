// Boots stock Pyodide inside workerd and imports the Worker, as Cloudflare does at a deploy.
// This runs in the global scope, where workerd itself refuses network I/O and randomness.
import * as cloudflare from "cloudflare:workers";
import wasm from "./pyodide.asm.wasm";
import stdlib from "./python_stdlib.zip";
import packed from "./worker.json";

// fetch and RPC cross the SDK's converters in both directions. Only fetch may take fewer arguments.
const DISPATCH = `
import inspect, pyodide.code, workers

async def dispatch(target, name, *js_arguments):
    method, arguments = getattr(target, name), map(workers.python_from_rpc, js_arguments)
    value = pyodide.code.relaxed_call(method, *arguments) if name == "fetch" else method(*arguments)
    return workers.python_to_rpc(await value if inspect.isawaitable(value) else value)

dispatch`;

// Python seeds this module as it is imported, which Cloudflare allows. Drawing from it is not.
const IMPORT = `
import importlib, random

def import_without_randomness(name):
    def refuse(*arguments):
        raise RuntimeError("Cloudflare allows no randomness while a Worker is imported")

    importlib.invalidate_caches()
    original = random.random
    random.random = random._inst.random = random._inst.getrandbits = refuse
    try:
        return importlib.import_module(name)
    finally:
        random.random = original
        del random._inst.random, random._inst.getrandbits

import_without_randomness`;

async function withGlobals(replacements, work) {
  const originals = replacements.map(([owner, name]) => [owner, name, owner[name]]);
  const install = (values) => values.forEach(([owner, name, value]) => (owner[name] = value));
  install(replacements);
  try {
    return await work();
  } finally {
    install(originals);
  }
}

// An awaitable dies with the call that it was passed to, so waitUntil must hold its own copy.
const patched = new WeakSet();
function patchWaitUntil(ctx) {
  if (ctx[Symbol.toStringTag] !== "ExecutionContext" || patched.has(ctx)) return;
  patched.add(ctx);
  const waitUntil = ctx.waitUntil.bind(ctx);
  ctx.waitUntil = (job) => waitUntil(Promise.resolve(job.copy?.() ?? job));
}

// workerd compiles no WebAssembly at run time, and has neither files nor a location.
const compile = (bytes) => cloudflare.env.UNSAFE_EVAL.newWasmModule(bytes);
WebAssembly.Module = new Proxy(WebAssembly.Module, { construct: (_, [bytes]) => compile(bytes) });
globalThis.location = "https://pyodide.invalid/";

let entropy = (bytes) => bytes; // for the one seed that boot takes; `reseed` replaces it
const realEntropy = crypto.getRandomValues.bind(crypto);
crypto.getRandomValues = (bytes) => entropy(bytes);

export const pyodide = await withGlobals(
  [
    [globalThis, "fetch", async () => ({ ok: true, arrayBuffer: async () => stdlib })],
    [WebAssembly, "compile", async (bytes) => compile(bytes)],
    [WebAssembly, "instantiate", async (module, imports) => new WebAssembly.Instance(module, imports)],
    [WebAssembly, "instantiateStreaming", async (_, imports) => ({ module: wasm, instance: new WebAssembly.Instance(wasm, imports) })],
  ],
  async () => (await import("./pyodide.mjs")).loadPyodide({
    indexURL: location,
    env: { PYTHONHASHSEED: "111" },
    createPyodideModule: (await import("./pyodide.asm.mjs")).default,
    lockFileContents: { info: { abi_version: "2026_0" }, packages: {} },
  }),
);

const worker = JSON.parse(packed);
for (const [name, base64] of worker.files) {
  const path = `${pyodide._api.sitePackages}/${name}`;
  pyodide.FS.mkdirTree(pyodide.PATH.dirname(path));
  pyodide.FS.writeFile(path, Uint8Array.fromBase64(base64));
}
pyodide.registerJsModule("_pyodide_entrypoint_helper", { cloudflareWorkersModule: cloudflare, patchWaitUntil });
pyodide.registerJsModule("_cloudflare_compat_flags", { python_request_headers_preserve_commas: true });

const importWorker = pyodide.runPython(IMPORT);
entropy = realEntropy;
export const entry = importWorker(worker.entry);
export const dispatch = pyodide.runPython(DISPATCH);

let seeded = false;
export function reseed() {
  if (!seeded) pyodide.runPython("import random; random.seed()");
  seeded = true;
}
