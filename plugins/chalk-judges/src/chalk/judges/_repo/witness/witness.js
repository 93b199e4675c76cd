// This is added to the end of a test file. It has only functions, as those can be called from the lines above them.

// Calls the runner's own function to define a test, with a body that also writes to the log.
function chalkWitness(define, title, ...given) {
  chalkWitness.count = (chalkWitness.count || 0) + 1;
  const instance = CHALK_FILE + chalkWitness.count;
  // They are taken now, as a test may put mocks in their place.
  const { openSync, writeSync, closeSync } = chalkLibraries().fs;
  const note = (state) => {
    const log = openSync(CHALK_LOG, "a");
    writeSync(log, [state, instance, title].join("\0") + "\n");
    closeSync(log);
  };
  const index = given.findIndex((each) => typeof each === "function");
  if (index >= 0) {
    // Runners look at a body's `length` and at its source.
    given[index] = new Proxy(given[index], {
      get: (body, name) => (name === "toString" ? () => body.toString() : body[name]),
      apply: (body, self, args) => chalkRun(body, self, args, note),
    });
  }
  return define(title, ...given);
}

function chalkRun(body, self, args, note) {
  const t = Object(args[0]);
  const pass = () => {
    // The assertions of AVA and node-tap do not throw.
    const hasFailed = ("title" in t && t.passed === false) || (typeof t.passing === "function" && !t.passing());
    if (!hasFailed && !chalkIsPatched(t)) note("passed");
  };
  note("started");
  if (chalkIsTape(t)) {
    let hasFailed = false;
    t.on("result", (result) => { hasFailed = hasFailed || result.ok === false; });
    t.on("end", () => hasFailed || pass());
    return body.apply(self, args);
  }
  // The last argument may be a callback with which the test ends. Vitest's is a function too, but has a `task`.
  const done = args[args.length - 1];
  const endsByCallback = typeof done === "function" && body.length >= args.length && !done.task;
  if (endsByCallback) {
    args[args.length - 1] = new Proxy(done, {
      apply: (_, that, given) => {
        if (!given[0]) pass();
        return done.apply(that, given);
      },
    });
  }
  const result = body.apply(self, args);
  if (result && typeof result.then === "function") {
    return result.then((value) => {
      pass();
      return value;
    });
  }
  if (!endsByCallback) pass();
  return result;
}

function chalkIsTape(t) {
  return typeof t._assert === "function" && typeof t.on === "function";
}

// A module has no `require`. If it imports anything, the judge has added imports of these two.
function chalkLibraries() {
  if (typeof require === "function") return { fs: require("fs"), assert: require("assert") };
  if (typeof chalkFs === "object") return { fs: chalkFs, assert: chalkAssert };
  return { fs: process.getBuiltinModule("fs"), assert: process.getBuiltinModule("assert") };
}

// Whether a library that tests assert with lets a wrong claim pass.
function chalkIsPatched(t) {
  const wrongClaims = [
    ...["equal", "equals", "strictEqual", "deepEqual", "deepStrictEqual", "same"].map((name) => [name, 1, 2]),
    ...["notEqual", "notStrictEqual", "notDeepEqual", "notDeepStrictEqual"].map((name) => [name, 1, 1]),
    ["ok", false],
    ["notOk", true],
    ["isTrue", false],
    ["match", "a", /b/],
    ["throws", () => {}],
  ];
  const passes = (claim) => {
    try {
      return claim() !== false;
    } catch (error) {
      return false;
    }
  };
  // Node reads the caller's source for a failure's message, which is slow, unless it is given one.
  const isLenient = (library) => wrongClaims.some(([name, ...args]) => passes(() => void library[name](...args, "no")));
  const node = chalkLibraries().assert;
  const isChai = typeof assert === "function" && typeof assert.deepInclude === "function";
  if ([node, node.default, node.strict, isChai && assert].filter(Boolean).some(isLenient)) return true;

  const passesInTape = ([name, ...args]) => passes(() => {
    const other = new t.constructor("probe", () => {});
    let hasFailed = false;
    other.on("result", (result) => { hasFailed = !result.ok; });
    other[name](...args);
    return !hasFailed;
  });
  if (chalkIsTape(t) && wrongClaims.some(passesInTape)) return true;

  if (typeof expect !== "function") return false;
  if (!expect.getState) return ["equal", "eql"].some((name) => passes(() => void expect(1).to[name](2)));

  // Jest and Vitest count a test's assertions, and these must not add to them.
  const { assertionCalls } = expect.getState();
  const isPatched = ["toBe", "toEqual", "toStrictEqual"].some((name) => passes(() => void expect(1)[name](2)));
  expect.setState({ assertionCalls });
  return isPatched;
}
