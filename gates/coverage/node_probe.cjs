// Preloaded into each Node process of a check, to record which test files run a statement.
// It reads V8's own counters, and follows source maps, so it needs nothing from the runner.
"use strict";
const fs = require("fs");
const paths = require("path");
const { fileURLToPath } = require("url");
const { appendFileSync, readFileSync } = fs; // taken now, since a test may replace them

const { root, watched, tests } = JSON.parse(readFileSync(`${__dirname}/watched.json`, "utf8"));
const testFiles = new Set(tests);
const DIGITS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

function fileOf(address, folder = root) {
  const bare = address.replace(/\?.*/, "");
  return paths.resolve(folder, bare.startsWith("file:") ? fileURLToPath(bare) : bare);
}

function inProject(address) {
  if (!/^(file:|\/)/.test(address) || address.includes("/node_modules/")) return "";
  const path = paths.relative(root, fileOf(address));
  return path.startsWith("../") ? "" : path;
}

function lineStarts(text) {
  return [0, ...Array.from(text.matchAll(/\n/g), (found) => found.index + 1)];
}

// Each as [line, column, source, its line, its column], all from 0.
function* segments(mappings) {
  const at = [0, 0, 0, 0, 0];
  for (const [line, text] of mappings.split(";").entries()) {
    at[0] = 0;
    for (const segment of text.split(",")) {
      let [field, value, shift] = [0, 0, 0];
      for (const letter of segment) {
        const digit = DIGITS.indexOf(letter);
        value |= (digit & 31) << shift;
        shift += 5;
        if (digit & 32) continue;
        at[field++] += value & 1 ? -(value >>> 1) : value >>> 1;
        value = shift = 0;
      }
      if (field >= 4) yield [line, at[0], at[1], at[2], at[3]];
    }
  }
}

// Where the watched statements are in a script: for each file, pairs of a line and an offset.
function placesIn(file, text) {
  const starts = lineStarts(text);
  const own = watched[paths.relative(root, file)];
  const link = Array.from(text.matchAll(/^\/\/# sourceMappingURL=(\S+)\s*$/gm)).pop();
  if (!link) {
    // Without a map, only a script that has the file's own text can be read.
    if (!own || text.replace(/^\uFEFF/, "") !== readFileSync(file, "utf8").replace(/^\uFEFF/, "")) {
      return [];
    }
    const places = own.map(([line, column]) => [line, starts[line - 1] + column]);
    return [[paths.relative(root, file), places]];
  }
  const isInline = link[1].startsWith("data:");
  const mapFile = isInline ? file : fileOf(link[1], paths.dirname(file));
  const map = JSON.parse(
    isInline ? Buffer.from(link[1].split(",")[1], "base64") : readFileSync(mapFile),
  );
  const folder = fileOf(map.sourceRoot || ".", paths.dirname(mapFile));
  const sources = map.sources.map((source) => paths.relative(root, fileOf(source || "", folder)));
  if (own && sources.length === 1) sources[0] = paths.relative(root, file);
  if (!sources.some((path) => watched[path])) return [];
  const byLine = new Map();
  for (const [line, column, source, oldLine, oldColumn] of segments(map.mappings)) {
    const key = `${sources[source]}:${oldLine + 1}`;
    if (!byLine.has(key)) byLine.set(key, []);
    byLine.get(key).push([oldColumn, starts[line] + column]);
  }
  const offsetOf = (path, line, column) =>
    (byLine.get(`${path}:${line}`) || []).filter(([at]) => at >= column).sort((a, b) => a[0] - b[0]);
  return sources
    .filter((path) => watched[path])
    .map((path) => [
      path,
      watched[path].flatMap(([line, column]) =>
        offsetOf(path, line, column).slice(0, 1).map(([, offset]) => [line, offset]),
      ),
    ]);
}

const size = (range) => range.endOffset - range.startOffset;

// V8 leaves out the functions inside one that did not run, so the narrowest range has the count.
function hasRun(script, offset) {
  let narrowest;
  for (const { ranges } of script.functions) {
    for (const range of ranges) {
      const holds = range.startOffset <= offset && offset < range.endOffset;
      if (holds && (!narrowest || size(range) <= size(narrowest))) narrowest = range;
    }
  }
  return Boolean(narrowest && narrowest.count);
}

function start() {
  const { Session } = require("inspector");
  const session = new Session();
  const { post } = Session.prototype;
  const places = new Map();
  let isOurs = true;

  function ask(method, parameters) {
    let answer; // a session within the thread answers at once
    post.call(session, method, parameters, (_, result) => (answer = result));
    return answer;
  }

  function placesOf({ scriptId, url }, path) {
    // Another file can only be a build of a watched one if it is not source code of the tree.
    if (!watched[path] && (testFiles.has(path) || !fs.existsSync(`${fileOf(url)}.map`))) return [];
    if (!places.has(scriptId)) {
      ask("Debugger.enable");
      const { scriptSource } = ask("Debugger.getScriptSource", { scriptId });
      places.set(scriptId, placesIn(fileOf(url), scriptSource));
    }
    return places.get(scriptId);
  }

  function record() {
    if (!isOurs) return;
    try {
      const scripts = ask("Profiler.takePreciseCoverage")
        .result.map((script) => [script, inProject(script.url)])
        .filter(([, path]) => path);
      const running = scripts.map(([, path]) => path).filter((path) => testFiles.has(path));
      const rows = [];
      for (const [script, path] of scripts) {
        for (const [file, found] of placesOf(script, path)) {
          const lines = found.filter(([, offset]) => hasRun(script, offset)).map(([line]) => line);
          for (const test of running.length ? running : [""]) {
            rows.push(...[0, ...lines].map((line) => `${file}\t${line}\t${test}\n`));
          }
        }
      }
      ask("Debugger.disable");
      if (rows.length) appendFileSync(`${__dirname}/hits`, rows.join(""));
    } catch {
      // What is not recorded counts as not measured. The tests must go on.
    }
  }

  function before(owner, name, act) {
    const plain = owner[name];
    owner[name] = function (...values) {
      act(...values);
      return plain.apply(this, values);
    };
  }

  session.connect();
  ask("Profiler.enable");
  ask("Profiler.startPreciseCoverage", { callCount: true, detailed: true });
  process.on("exit", record);
  // Reading the counters resets them, so they are left to a runner that measures for itself.
  before(Session.prototype, "post", (method) => {
    if (method === "Profiler.startPreciseCoverage") isOurs = false;
  });
  // Jest makes a context for each test file.
  before(require("vm"), "createContext", () => process.env.JEST_WORKER_ID && record());
  // Vitest kills a worker once it has said that its test file is done.
  const onMessage = (message) => {
    const isDone = message && (message.type === "testfileFinished" || "taskId" in Object(message));
    if (isDone && process.env.VITEST) record();
  };
  if (process.send) before(process, "send", onMessage);
  const { isMainThread, MessagePort } = require("worker_threads");
  if (!isMainThread) before(MessagePort.prototype, "postMessage", onMessage);
}

const isPackageManager = /\/(npm|npx|pnpm|yarn)(-cli)?(\.c?js)?$/.test(process.argv[1] || "");
try {
  if (!process.env.NODE_V8_COVERAGE && !isPackageManager) start();
} catch {
  // It has no inspector, like the process of `node --test` that starts the test files.
}
