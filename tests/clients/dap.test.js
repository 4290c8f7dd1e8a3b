// wavebreak's own adapter, driven by the library that VS Code's adapters are tested with.
const assert = require("node:assert/strict");
const { spawn } = require("node:child_process");
const { once } = require("node:events");
const path = require("node:path");
const { test } = require("node:test");
const { Client, marked, program } = require("./support");

function session(name, work, options = {}) {
  test(name, async () => {
    const client = new Client(process.env.WAVEBREAK, "--interpreter=dap");
    await client.start();
    try {
      await client.until("initialized", "initialize", { adapterID: "wavebreak", pathFormat: "path", ...options });
      await work(client);
    } finally {
      await client.stop();
    }
    assert.deepEqual(client.violations, []);
  });
}

async function runTo(client, launch, place, more = {}) {
  await client.ask("launch", launch);
  await client.ask("setBreakpoints", { source: place.source, breakpoints: [{ line: place.line, ...more }] });
  const { threadId } = await client.until("stopped", "configurationDone");
  return { threadId, frame: await client.topFrame(threadId) };
}

session("a kernel's lanes, memory and instructions", async (client) => {
  const place = marked("gpu/blur.hip", "store");
  const { threadId, frame } = await runTo(client, { program: program("blur") }, place, { condition: "i == 326" });
  assert.deepEqual([frame.name, frame.line, frame.source.path], ["blur", place.line, place.source.path]);
  const locals = await client.children(await client.scope(frame, "Locals"));
  assert.equal(locals.sum.value, "3912");
  const allLanes = (await client.children(locals.sum))["[all lanes]"];
  assert.equal((await client.children(allLanes))["lane 7"].value, "3924");

  const workItem = await client.scope(frame, "Work-item");
  await client.until("invalidated", "setVariable", { ...workItem, name: "$_lane", value: "7" });
  assert.equal(await client.value(frame, "threadIdx.x"), "71");
  await client.ask("setExpression", { frameId: frame.id, expression: "sum", value: "5000" });
  assert.equal(await client.value(frame, "sum + 1", "repl"), "5001");
  assert.match(await client.value(frame, "info lanes 7", "repl"), /\* 7 +A/);
  await assert.rejects(client.value(frame, "sum = 0", "hover"));
  const { targets } = await client.ask("completions", { frameId: frame.id, text: "print pix", column: 10 });
  assert.ok(targets.some((target) => target.label === "pixel"));

  const pointer = await client.ask("evaluate", { frameId: frame.id, expression: "in" });
  const memory = await client.ask("readMemory", { memoryReference: pointer.memoryReference, offset: 8, count: 4 });
  assert.equal(Buffer.from(memory.data, "base64").readInt32LE(), 6);
  await client.ask("writeMemory", { memoryReference: pointer.memoryReference, data: "CQAAAA==" });
  assert.equal(await client.value(frame, "in[0]"), "9");
  const memoryReference = frame.instructionPointerReference;
  const { instructions } = await client.ask("disassemble", { memoryReference, instructionOffset: -3, instructionCount: 6 });
  assert.equal(instructions[3].address, memoryReference);
  assert.ok(instructions.every((it) => /^[a-z]+_/.test(it.instruction)));
  assert.ok("$exec" in (await client.children(await client.scope(frame, "Registers"))));
  assert.ok((await client.ask("modules", {})).modules.some((module) => module.name.startsWith("libamdhip64")));

  await client.until("stopped", "stepIn", { threadId, granularity: "instruction" });
  assert.equal((await client.topFrame(threadId)).instructionPointerReference, instructions[4].address);
  await client.until("terminated", "continue", { threadId });
  assert.equal(client.printed("stdout"), "result[326] = 978, result[327] = 1250\n");
});

session("Fortran's arrays, components and conditions", async (client) => {
  const place = marked("fortran/shapes.f90", "call");
  const { threadId, frame } = await runTo(client, { program: program("shapes") }, place, { condition: "A(i, 2) .eq. 5" });
  const locals = await client.children(await client.scope(frame, "Locals"));
  assert.equal(locals.none.value, "<not allocated>");
  const column = Object.values(await client.children(locals.a))[1];
  const element = Object.values(await client.children(column))[1];
  assert.deepEqual([element.value, element.evaluateName], ["5", "a(2,2)"]);
  assert.equal((await client.children(locals.one)).side.value, "3");
  assert.equal(await client.value(frame, "many(1)%id", "hover"), "8");
  await client.ask("setVariable", { variablesReference: column.variablesReference, name: element.name, value: "105" });
  await client.until("exited", "continue", { threadId });
  assert.equal(client.printed("stdout"), "result 218\n");
});

const FROM_ZERO = { linesStartAt1: false, columnsStartAt1: false };

session("a client that counts from zero, and what cannot be watched", async (client) => {
  const { source, line } = marked("gpu/blur.hip", "store");
  const { frame } = await runTo(client, { program: program("blur") }, { source, line: line - 1 });
  assert.deepEqual([frame.line, frame.column], [line - 1, 0]);
  assert.match(await client.value(frame, "frame", "repl"), new RegExp(`blur.hip:${line}\n`));
  for (const name of ["1 + 2", "no_such_name"]) {
    assert.equal((await client.ask("dataBreakpointInfo", { frameId: frame.id, name })).dataId, null);
  }
}, FROM_ZERO);

session("every kind of breakpoint", async (client) => {
  const [blend, end] = ["blend", "end"].map((marker) => marked("gpu/plate.hip", marker));
  await client.ask("launch", { program: program("plate") });
  await client.ask("setFunctionBreakpoints", { breakpoints: [{ name: "step", hitCondition: "== 2" }] });
  const logged = { line: blend.line, condition: "x == 1 && y == 2", logMessage: "heat is {heat}" };
  await client.ask("setBreakpoints", { source: blend.source, breakpoints: [logged, { line: end.line }] });
  let { threadId } = await client.until("stopped", "configurationDone");
  const { stackFrames } = await client.ask("stackTrace", { threadId, startFrame: 1, levels: 1 });
  assert.equal(stackFrames[0].line, marked("gpu/plate.hip", "third").line);

  const instructionReference = stackFrames[0].instructionPointerReference;
  const { breakpoints } = await client.ask("setInstructionBreakpoints", { breakpoints: [{ instructionReference }] });
  assert.deepEqual((await client.until("stopped", "continue", { threadId })).hitBreakpointIds, [breakpoints[0].id]);
  await client.until("stopped", "continue", { threadId });
  assert.match(client.printed("console"), /heat is 2\n/);

  const frame = await client.topFrame(threadId);
  const { plate } = await client.children(await client.scope(frame, "Locals"));
  assert.equal(plate.indexedVariables, 4096);
  const page = await client.children(plate, { filter: "indexed", start: 4094, count: 100 });
  assert.deepEqual(Object.keys(page), ["[4094]", "[4095]"]);
  assert.equal(page["[4095]"].value, "94.5");
  await client.ask("setVariable", { variablesReference: plate.variablesReference, name: "[4095]", value: "7" });
  await client.until("exited", "continue", { threadId });
  assert.equal(client.printed("stdout"), "corner 7\n");
});

session("a launch, a data breakpoint and thousands of waves", async (client) => {
  await client.ask("launch", { program: program("plate"), args: ["512"] });
  await client.ask("setExceptionBreakpoints", { filters: ["launch"] });
  let { threadId } = await client.until("stopped", "configurationDone");
  assert.match((await client.ask("exceptionInfo", { threadId })).description, /main at plate.hip/);
  await client.ask("setExceptionBreakpoints", { filters: [] });
  const { dataId } = await client.ask("dataBreakpointInfo", { frameId: (await client.topFrame(threadId)).id, name: "plate[3]" });
  await client.ask("setDataBreakpoints", { breakpoints: [{ dataId }] });
  const stop = await client.until("stopped", "continue", { threadId });
  assert.equal(stop.reason, "data breakpoint");
  assert.equal(await client.value(await client.topFrame(stop.threadId), "threadIdx.x"), "3");

  await client.ask("setDataBreakpoints", { breakpoints: [] });
  await client.ask("setFunctionBreakpoints", { breakpoints: [{ name: "spread" }] });
  ({ threadId } = await client.until("stopped", "continue", { threadId: stop.threadId }));
  const { threads } = await client.ask("threads");
  assert.ok(threads.length < 50 && threads.some((thread) => thread.id === threadId));
  assert.match(threads.at(-1).name, /and 40\d\d more waves/);
});

session("stepping forwards and backwards", async (client) => {
  const place = marked("gpu/blur.hip", "call");
  const { threadId } = await runTo(client, { program: program("blur"), record: true }, place, { condition: "i == 326" });
  const after = async (command) => {
    await client.until("stopped", command, { threadId });
    return client.topFrame(threadId);
  };
  assert.notEqual((await after("stepIn")).name, "blur");
  assert.equal((await after("stepOut")).name, "blur");
  assert.equal((await after("next")).line, place.line + 1);
  assert.equal((await after("stepBack")).line, place.line);
  assert.ok((await after("stepBack")).line < place.line);
  await client.until("stopped", "reverseContinue", { threadId });
  assert.match(client.printed("console"), /No more reverse-execution history/);
});

session("a fault, and its core file", async (client) => {
  await client.ask("launch", { program: program("trouble"), args: ["stray"] });
  const { threadId, reason } = await client.until("stopped", "configurationDone");
  assert.equal(reason, "exception");
  assert.equal((await client.ask("exceptionInfo", { threadId })).exceptionId, "SIGSEGV");
  const coreFile = path.join(process.env.SCRATCH, "core");
  await client.value(await client.topFrame(threadId), `gcore ${coreFile}`, "repl");
  await client.until("terminated", "terminate", {});
  const opened = await client.until("stopped", "attach", { program: program("trouble"), coreFile });
  assert.equal(await client.value(await client.topFrame(opened.threadId), "threadIdx.x"), "37");
});

session("attaching, pausing and letting go", async (client) => {
  const child = spawn(process.env.WAVEBREAK, ["run", program("trouble"), "spin"]);
  try {
    await once(child.stdout, "data");
    await client.ask("attach", { pid: child.pid });
    const { threadId } = await client.until("stopped", "configurationDone");
    await client.until("continued", "evaluate", { expression: "continue", context: "repl" });
    assert.equal((await client.until("stopped", "pause", { threadId })).reason, "pause");
    const wave = (await client.ask("threads")).threads.find((thread) => thread.name.startsWith("spin"));
    const frame = (await client.ask("stackTrace", { threadId: wave.id })).stackFrames.at(-1);
    assert.equal(frame.name, "spin");
    assert.match(await client.value(frame, "explain", "repl"), /is in hipDeviceSynchronize/);
    await client.value(frame, "detach", "repl");
    assert.equal(child.exitCode, null);
  } finally {
    child.kill("SIGKILL");
  }
});

session("a pause ends a call that would never return", async (client) => {
  const place = marked("gpu/blur.hip", "report");
  const { threadId, frame } = await runTo(client, { program: program("blur"), args: null, env: [] }, place);
  const call = client.value(frame, "(unsigned) sleep(100000)");
  await Promise.all([assert.rejects(call), client.until("stopped", "pause", { threadId })]);
  const { stackFrames } = await client.ask("stackTrace", { threadId });
  assert.equal(await client.value(stackFrames.find((it) => it.name === "main"), "result[326]"), "978");
  assert.ok(stackFrames.some((it) => /sleep/.test(it.name)));
});

session("a kernel that has no file is served from memory", async (client) => {
  await client.ask("launch", { program: program("compiled_late") });
  await client.ask("setFunctionBreakpoints", { breakpoints: [{ name: "late" }] });
  const { threadId } = await client.until("stopped", "configurationDone");
  const textAt = async (id) => (await client.ask("source", (await client.topFrame(id)).source)).content;
  assert.match(await textAt(threadId), /\*out = 1;/);
  const second = await client.until("stopped", "continue", { threadId });
  assert.match(await textAt(second.threadId), /\*out = 20;/);
  await client.until("exited", "continue", { threadId: second.threadId });
  assert.equal(client.printed("stdout"), "sum 21\n");
});

session("bad messages, and output that poses as something else", async (client) => {
  for (const junk of ["Content-Length: 5\r\n\r\n{nope", "Content-Length: 2\r\n\r\n[]", "Length: x\r\n\r\n"]) {
    client.outputStream.write(junk);
  }
  await assert.rejects(client.ask("noSuchRequest", {}), /not supported/);
  await assert.rejects(client.ask("stackTrace", { threadId: "one" }), /threadId: invalid type: string "one"/);
  assert.equal(client.messages.filter((message) => message.success === false).length, 5);
  await client.ask("launch", { program: "/usr/bin/printf", args: ["\\033[2JContent-Length: 2\\r\\n\\r\\n{}é"] });
  assert.equal((await client.until("exited", "configurationDone")).exitCode, 0);
  assert.equal(client.printed("stdout"), "\\033[2JContent-Length: 2\n\n{}é");
});
