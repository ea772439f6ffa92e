// Imports a Worker and takes Pyodide's memory snapshot, as Cloudflare does at a deploy. That fails
// if the top level holds a JavaScript value that cannot be found again from globalThis.
// Usage: node snapshot.mjs RUNTIME_FOLDER < {"path for Python": "path here"}
import { readFileSync } from "node:fs";
import { json } from "node:stream/consumers";

const { loadPyodide } = await import(`${process.argv[2]}/node_modules/pyodide/pyodide.mjs`);
const pyodide = await loadPyodide({ _makeSnapshot: true });
for (const [name, file] of Object.entries(await json(process.stdin))) {
  const path = `${pyodide._api.sitePackages}/${name}`;
  pyodide.FS.mkdirTree(pyodide.PATH.dirname(path));
  pyodide.FS.writeFile(path, readFileSync(file));
}
pyodide.runPython(`
import gc, importlib, sys, types
for name in ("_pyodide_entrypoint_helper", "_cloudflare_compat_flags"):
    sys.modules[name] = types.ModuleType(name)
importlib.invalidate_caches()
import entry
gc.collect()
`);
pyodide.makeMemorySnapshot({
  serializer(value) {
    console.log(`Cannot serialize ${JSON.stringify(value) ?? value}`);
    process.exit(1);
  },
});
console.log("Taken");
