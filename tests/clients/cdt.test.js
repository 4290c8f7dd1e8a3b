// Eclipse's adapter, with wavebreak in place of gdb. It speaks MI to us.
const assert = require("node:assert/strict");
const { test } = require("node:test");
const { Client, marked, program } = require("./support");

test("cdt-gdb-adapter stops in a kernel, steps, and changes a lane's variable", async () => {
  const client = new Client(process.execPath, require.resolve("cdt-gdb-adapter/dist/debugAdapter.js"));
  const { source, line } = marked("gpu/blur.hip", "call");
  await client.start();
  try {
    await client.ask("initialize", { adapterID: "gdb", pathFormat: "path" });
    await client.until("initialized", "launch", { gdb: process.env.WAVEBREAK, program: program("blur") });
    await client.ask("setBreakpoints", { source, breakpoints: [{ line, condition: "i == 326" }] });
    const { threadId, reason } = await client.until("stopped", "configurationDone", {});
    assert.equal(reason, "breakpoint");
    assert.ok((await client.ask("threads")).threads.some((thread) => thread.id === threadId));
    await client.until("stopped", "next", { threadId });
    const frame = await client.topFrame(threadId);
    assert.deepEqual([frame.name, frame.line, frame.source.path], ["blur", line + 1, source.path]);
    const scope = await client.scope(frame, "Local");
    const locals = await client.children(scope);
    assert.deepEqual([locals.pixel.value, locals.sum.value], ["978", "3912"]);
    assert.equal(await client.value(frame, "threadIdx.x"), "70");
    assert.ok("exec" in (await client.children(await client.scope(frame, "Registers"))));
    await client.ask("setVariable", { variablesReference: scope.variablesReference, name: "sum", value: "5000" });
    await client.until("terminated", "continue", { threadId });
    assert.match(client.printed("stdout"), /result\[326\] = 1250/);
  } finally {
    // It does not answer a disconnect after a failed launch, and takes its debugger with it either way.
    client.stopAdapter();
  }
});
