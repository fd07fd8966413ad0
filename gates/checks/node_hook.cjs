// Loaded into every Node process of a check. Where that process is Mocha, Jest, Vitest or Node's
// own runner, it is made to write its tests to a file beside this one, in the form of `jest --json`.
// For Mocha and Node's runner, which cannot write that, this file is also the reporter.
"use strict";
const fs = require("fs");
const path = require("path");

const PROGRAMS = {
  mocha: /\/mocha\/bin\/_?mocha(\.js)?$/,
  jest: /\/jest(-cli)?\/bin\/jest\.js$/,
  vitest: /\/vitest\/vitest\.mjs$/,
};
const RUNS_NO_TEST = /^(--(version|help|clearCache|showConfig|listTests|list-\w+))$/;

function script() {
  try {
    return fs.realpathSync(process.argv[1]);
  } catch (error) {
    return ""; // `node -e`, or a script that is named without its ending
  }
}

function runnerOfThisProcess() {
  if (process.execArgv.includes("--test")) return "node";
  if (process.argv.some((word) => RUNS_NO_TEST.test(word))) return undefined;
  const runner = Object.keys(PROGRAMS).find((name) => PROGRAMS[name].test(script()));
  if (runner === "vitest" && ["bench", "list", "init"].includes(process.argv[2])) return undefined;
  return runner;
}

// Until the runner replaces it, the report tells of a failure, so an early exit cannot pass.
function newReport(runner) {
  const message = `${runner} ended before it had reported its tests`;
  const testResults = [{ name: `${process.cwd()}/(${runner})`, status: "failed", message }];
  for (let number = 0; ; number++) {
    const file = path.join(__dirname, `${String(number).padStart(5, "0")}.json`);
    try {
      fs.writeFileSync(file, JSON.stringify({ testResults }), { flag: "wx" });
      return file;
    } catch (error) {
      if (error.code !== "EEXIST") throw error;
    }
  }
}

// A test may start a runner on examples that are meant to fail.
function leaveChildrenAlone() {
  const { NODE_OPTIONS = "", PATH = "" } = process.env;
  process.env.NODE_OPTIONS = NODE_OPTIONS.split(process.env.CASEL_NODE_HOOK).join("");
  process.env.PATH = PATH.split(":")
    .filter((folder) => !fs.existsSync(path.join(folder, path.basename(__filename))))
    .join(":");
}

function addArguments(...words) {
  process.argv = process.argv.filter((word) => !/^--watch(All)?$/.test(word));
  const end = process.argv.indexOf("--");
  process.argv.splice(end < 0 ? process.argv.length : end, 0, ...words);
}

// Node has read its options by now, so it is started again with more.
function restartNode() {
  const given = [...process.execArgv, ...process.env.NODE_OPTIONS.split(" ")];
  const has = (flag) => given.some((word) => word.split("=")[0] === flag);
  const toOutput = "--test-reporter-destination=stdout";
  const added = [];
  if (!has("--test-reporter")) added.push("--test-reporter=spec");
  if (!has("--test-reporter-destination")) added.push(toOutput);
  added.push(`--test-reporter=${__filename}`, toOutput);
  const words = [...process.execArgv.filter((word) => word !== "--"), ...added];
  const { status } = require("child_process").spawnSync(
    process.execPath,
    [...words, ...process.argv.slice(1)],
    { stdio: "inherit" }
  );
  process.exit(status === null ? 1 : status);
}

function start(runner) {
  const report = newReport(runner);
  leaveChildrenAlone();
  process.env.CASEL_NODE_REPORT = report;
  if (runner === "node") restartNode();
  if (runner === "jest") addArguments("--ci", "--json", `--outputFile=${report}`);
  if (runner === "vitest") {
    addArguments("--run", "--reporter=default", "--reporter=json", `--outputFile.json=${report}`);
  }
  if (runner === "mocha") {
    process.env.CASEL_MOCHA = path.dirname(path.dirname(script()));
    addArguments("--reporter", __filename);
  }
}

class Report {
  constructor() {
    // Tests may replace these.
    this.write = fs.writeFileSync.bind(fs, process.env.CASEL_NODE_REPORT);
    this.files = new Map();
  }

  file(name = "") {
    if (!this.files.has(name)) this.files.set(name, { name, assertionResults: [] });
    return this.files.get(name);
  }

  add(file, ancestorTitles, title, status, error) {
    const failureMessages = error ? [String(error.stack || error.message || error)] : [];
    this.file(file).assertionResults.push({ ancestorTitles, title, status, failureMessages });
  }

  save() {
    this.write(JSON.stringify({ testResults: [...this.files.values()] }));
  }
}

function reportMocha(runner, options) {
  const mocha = require(process.env.CASEL_MOCHA);
  new (mocha.reporters || mocha.default.reporters).Spec(runner, options);
  const report = new Report();
  const add = (status) => (test, error) => {
    const groups = [];
    let file = test.file;
    for (let suite = test.parent; suite; suite = suite.parent) {
      if (suite.title) groups.unshift(suite.title);
      file = file || suite.file;
    }
    // With --parallel a test has no parents, and before version 4 it has no `titlePath`.
    const titles = test.titlePath ? test.titlePath().slice(0, -1) : groups;
    report.add(file, titles, test.title, status, error);
  };
  runner.on("pass", add("passed"));
  runner.on("fail", add("failed"));
  runner.on("pending", add("pending"));
  runner.on("end", () => report.save());
}

async function* reportNode(events) {
  const report = new Report();
  const open = [];
  for await (const { type, data } of events) {
    if (type === "test:start") open[data.nesting] = data;
    if (type !== "test:pass" && type !== "test:fail") continue;
    const { error, type: kind } = data.details || {};
    const cause = error && (error.cause || error);
    const groups = open.slice(0, data.nesting);
    const file = ((groups[0] || data).file || "").replace(/^file:\/\//, "");
    let status = type === "test:pass" ? "passed" : "failed";
    if (data.todo || (data.skip && status === "passed")) status = "pending";
    if (data.nesting === 0 && path.resolve(data.name) === file) {
      // A file that did not load, or that has no test, stands as a test itself.
      if (error) Object.assign(report.file(file), { status, message: error.message });
    } else if (kind !== "suite" || (error && error.failureType !== "subtestsFailed")) {
      const titles = groups.map((group) => group.name);
      report.add(file, titles, data.name, status, cause);
    }
  }
  report.save();
}

// Mocha and Node both call their reporter with `new`: Mocha with its runner, Node with nothing.
module.exports = function (runner, options) {
  if (runner) return reportMocha(runner, options);
  return reportNode;
};

const isHooked = (process.env.NODE_OPTIONS || "").includes(process.env.CASEL_NODE_HOOK);
if (isHooked && require("worker_threads").isMainThread) {
  const runner = runnerOfThisProcess();
  if (runner) start(runner);
}
