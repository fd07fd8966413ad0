// Preloaded into each Node process of a check, to record what each test file of Jest or Vitest
// needs. It writes edges, `owner TAB need`, as in needs.py. The owner "" stands for all tests.
"use strict";
const fs = require("fs");
const paths = require("path");
const { fileURLToPath } = require("url");
const { appendFileSync, readFileSync, realpathSync } = fs; // taken now; a test may replace them
const Failure = Error;

const RUNNERS = /\/(jest|jest-cli|vitest)\/(bin\/jest\.js|vitest\.mjs)$/;
const SCRIPT = /\.[cm]?[jt]sx?$/;
const WORKERS = /\/(jest-worker|tinypool|vitest)\//;
// What a runner itself starts to transform code, to list files and to count cores.
const HELPERS = /\/esbuild --service|^(\S*\/)?(watchman|find|sysctl) |^cat \/proc\/cpuinfo /;
const root = realpathSync(readFileSync(`${__dirname}/task`, "utf8").split("\n")[0]);
const written = new Set();
let latest = ""; // the test file that this process or thread runs
let isBusy = false;

function add(owner, need) {
  const isPlain = !/[\t\n]/.test(owner + need);
  const row = isPlain ? `${owner}\t${need}\n` : "\tany\n";
  if (written.has(row)) return;
  appendFileSync(`${__dirname}/edges`, row);
  written.add(row);
}

// The path from the project's root, and where its links lead. Empty outside the project.
function inside(name) {
  if (typeof name === "number" || !name || name.fd !== undefined) return [];
  const text = String(name);
  const forms = [paths.resolve(text.startsWith("file:") ? fileURLToPath(text) : text)];
  try {
    forms.push(realpathSync.native(forms[0]));
  } catch {
    // It is missing, which a test may rely on.
  }
  return forms
    .map((form) => paths.relative(root, form))
    .filter((path) => !/^\.\.(\/|$)|(^|\/)node_modules(\/|$)/.test(path));
}

function begin(file, isIsolated) {
  const [path] = inside(file);
  const group = path ? `group:${path}` : "";
  if (group === latest) return;
  // Without isolation, it finds the modules of the earlier files loaded already.
  if (latest && !isIsolated) add(group, latest);
  latest = group;
  if (path) add(group, `read:${path}`);
  if (path) add("ran", path);
}

function owner() {
  const state = globalThis.__vitest_worker__;
  if (state && state.filepath) begin(state.filepath, false);
  return latest;
}

function watch(object, names, note) {
  for (const name of names.split(" ").filter((name) => object[name])) {
    const noted = (values) => {
      if (isBusy) return;
      isBusy = true;
      try {
        note(...values);
      } catch {
        add(latest, "any"); // what was not recorded could be anything
      } finally {
        isBusy = false;
      }
    };
    object[name] = new Proxy(object[name], {
      apply: (plain, self, values) => (noted(values), Reflect.apply(plain, self, values)),
      construct: (plain, values, kind) => (noted(values), Reflect.construct(plain, values, kind)),
    });
  }
}

function onRead(name) {
  const found = inside(name);
  // Jest reads a test file first thing, and then each module again for it.
  if (found.length && /^(.*\n){0,6} +at (async )?runTestInternal /.test(new Failure().stack)) {
    if (SCRIPT.test(found[0]) && !found[0].includes("package.json")) begin(name, true);
  }
  // Outside a test, a runner reads files to index or transform them; `loaded` tells who uses them.
  for (const path of found) add(owner() || (isNative() ? "" : "runner"), `read:${path}`);
}

const isNative = () => /node:internal\/modules\/esm\/load/.test(new Failure().stack);

function loaded(user, name) {
  const file = String(name || "").replace(/\?.*/, "");
  if (/^(\/|file:)/.test(file)) inside(file).forEach((path) => add(user, `read:${path}`));
}

function onWrite(name, content) {
  inside(name).forEach((path) => add("written", path));
  // Vite bundles its settings, with a comment above each file that they import.
  if (!String(name).includes(".timestamp-")) return;
  for (const [, path] of String(content).matchAll(/^\/\/ (\S+\.\w+)$/gm)) {
    loaded("", paths.resolve(path));
  }
}

function onStart(program, words) {
  const command = [program, ...(Array.isArray(words) ? words : [])].join(" ");
  if (owner() || !(WORKERS.test(command) || HELPERS.test(command))) add(owner(), "any");
}

function start() {
  for (const files of [fs, fs.promises]) {
    watch(files, "readFile readFileSync open openSync createReadStream openAsBlob", onRead);
    watch(files, "copyFile copyFileSync link linkSync", onRead);
    watch(files, "cp cpSync", (name) => inside(name).length && add(owner(), "any"));
    watch(files, "writeFile writeFileSync", onWrite);
  }
  const vm = require("vm");
  const nameIn = (options) => (options && (options.filename || options.identifier)) || options;
  watch(vm, "runInThisContext Script SourceTextModule", (_, given) => loaded(owner(), nameIn(given)));
  watch(vm, "runInContext compileFunction", (_, __, given) => loaded(owner(), nameIn(given)));
  // Node keeps what it loads itself for later test files, unless each has a process of its own.
  watch(require("module").prototype, "_compile", (_, name) => {
    loaded(globalThis.__vitest_worker__ ? owner() : "", name);
  });
  watch(require("child_process"), "spawn spawnSync exec execSync execFile execFileSync fork", onStart);
  watch(require("worker_threads"), "Worker", () => owner() && add(owner(), "any"));
  watch(process, "dlopen", (_, name) => loaded("", name));
  require("module").syncBuiltinESMExports();
}

function isRunner() {
  try {
    return RUNNERS.test(realpathSync(process.argv[1]));
  } catch {
    return false;
  }
}

function isWorker() {
  if (!process.env.CASEL_TEST_RUNNER) return false;
  return !require("worker_threads").isMainThread || WORKERS.test(process.argv[1] || "");
}

if (isWorker() || (isRunner() && !process.env.CASEL_TEST_RUNNER)) {
  process.env.CASEL_TEST_RUNNER = "1";
  start();
}
