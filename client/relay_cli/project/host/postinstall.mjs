// Compiles Python's standard library once, which would otherwise be half of every start.
import { writeFileSync } from "node:fs";
import { loadPyodide } from "pyodide";

const pyodide = await loadPyodide();
pyodide.runPython(`
import py_compile, shutil, sys
from pathlib import Path

shutil.unpack_archive(next(path for path in sys.path if path.endswith(".zip")), "stdlib")
for source in Path("stdlib").rglob("*.py"):
    unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
    py_compile.compile(source, source.with_suffix(".pyc"), invalidation_mode=unchecked, doraise=True)
shutil.make_archive("compiled", "zip", "stdlib")
`);
writeFileSync("compiled_stdlib.zip", pyodide.FS.readFile("compiled.zip"));
