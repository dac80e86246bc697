// Calls each function of lib.rs in an instance of its own, since a panic ends one.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

const module = new WebAssembly.Module(readFileSync(process.argv[2]));

function call(name) {
  const panicked = (start, length) => {
    throw new Error(Buffer.from(exports.memory.buffer, start, length).toString());
  };
  const { exports } = new WebAssembly.Instance(module, { host: { panicked } });
  exports.report_panics();
  exports[name]();
  console.log(`ok: ${name}`);
}

["joins", "scopes", "loops", "sorts", "rayon_calls", "building_a_runtime"].forEach(call);
assert.throws(() => call("tasks"), /tasks need threads/);
console.log("ok: a task is refused");
