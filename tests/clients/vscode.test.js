// VS Code itself, as code-server in a headless browser, with our extension. PICTURE names a file for a screenshot.
const assert = require("node:assert/strict");
const { execFileSync, spawn } = require("node:child_process");
const { randomUUID } = require("node:crypto");
const fs = require("node:fs");
const path = require("node:path");
const readline = require("node:readline");
const { test } = require("node:test");
const { chromium } = require("playwright-core");
const { marked, program } = require("./support");

const { CHROMIUM, EXTENSION, PICTURE, SCRATCH, WAVEBREAK } = process.env;
const password = randomUUID();

function writeJson(file, value) {
  fs.mkdirSync(path.dirname(file), { recursive: true });
  fs.writeFileSync(file, JSON.stringify(value));
}

function makeWorkspace() {
  const file = path.join(SCRATCH, "blur.code-workspace");
  const configuration = { type: "wavebreak", request: "launch", name: "wavebreak", program: program("blur") };
  const folder = path.dirname(marked("gpu/blur.hip", "store").source.path);
  writeJson(file, { folders: [{ path: folder }], launch: { configurations: [configuration] } });
  writeJson(path.join(SCRATCH, "data/User/settings.json"), {
    "chat.disableAIFeatures": true,
    "editor.minimap.enabled": false,
    "git.enabled": false,
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.startupEditor": "none",
  });
  return file;
}

async function startServer(t) {
  // VS Code takes its PATH from a login shell, so the debugger is put where `cargo install` puts it.
  fs.mkdirSync(`${SCRATCH}/.cargo/bin`, { recursive: true });
  fs.symlinkSync(WAVEBREAK, `${SCRATCH}/.cargo/bin/wavebreak`);
  const env = { ...process.env, HOME: SCRATCH, XDG_DATA_HOME: SCRATCH, PASSWORD: password, EXTENSIONS_GALLERY: "{}" };
  const places = [`--user-data-dir=${SCRATCH}/data`, `--extensions-dir=${SCRATCH}/extensions`, `--config=${SCRATCH}/config.yaml`];
  execFileSync("code-server", [...places, "--install-extension", EXTENSION], { env });
  const quiet = ["--disable-telemetry", "--disable-update-check", "--disable-workspace-trust"];
  const options = { env, detached: true, stdio: ["ignore", "pipe", "ignore"] };
  const server = spawn("code-server", [...places, ...quiet, "--bind-addr=127.0.0.1:0"], options);
  t.after(() => process.kill(-server.pid));
  for await (const line of readline.createInterface(server.stdout)) {
    const url = /listening on (http\S+)/.exec(line);
    if (url) return server.stdout.resume() && url[1];
  }
  assert.fail("code-server did not start");
}

/** Types into the box that Ctrl+P opens, and takes the entry that has this text. */
async function pick(page, typed, entry) {
  await page.keyboard.press("Control+P");
  await page.locator(".quick-input-box input").fill(typed);
  await page.locator(".quick-input-list .monaco-list-row", { hasText: entry }).first().click();
}

test("stops in a kernel, changes lane and reads a variable", async (t) => {
  const workspace = makeWorkspace();
  const url = await startServer(t);
  const browser = await chromium.launch({ executablePath: CHROMIUM });
  const page = await browser.newPage({ viewport: { width: 1280, height: 860 } });
  page.setDefaultTimeout(120000);
  t.after(() => browser.close());
  await page.route((address) => address.hostname !== "127.0.0.1", (route) => route.abort());
  await page.request.post(`${url}login`, { form: { password } });
  await page.goto(`${url}?workspace=${encodeURIComponent(workspace)}`);

  const { line } = marked("gpu/blur.hip", "store");
  await page.getByRole("treeitem", { name: "blur.hip", exact: true }).click();
  await page.locator(".view-line", { hasText: "one-dimensional" }).click();
  await pick(page, `:${line}`, `line ${line}`);
  await pick(page, ">Debug: Add Conditional Breakpoint", "Add Conditional Breakpoint");
  await page.locator(".breakpoint-widget .view-line").click();
  await page.keyboard.insertText("i == 326");
  await page.keyboard.press("Enter");
  await page.locator(".codicon-debug-breakpoint-conditional").first().waitFor();
  await page.keyboard.press("F5");

  const variables = page.locator(".debug-variables");
  const variable = (text) => variables.getByRole("treeitem", { name: text, exact: true });
  await variable("sum, value 3912").waitFor();
  await page.locator(".debug-call-stack .stack-frame", { hasText: new RegExp(`^blur.*blur.hip${line}:`) }).waitFor();

  await page.getByRole("button", { name: "Watch Section" }).click();
  await variable("Scope Work-item").click();
  await variable("$_lane, value 6").locator(".value").dblclick();
  await variables.locator("input").fill("7");
  await page.keyboard.press("Enter");
  await variable("sum, value 3924").waitFor();
  await variable("i, value 327").waitFor();
  await pick(page, ">Debug: Clear Console", "Clear Console");
  if (PICTURE) await page.screenshot({ path: PICTURE });

  await page.locator(".debug-toolbar").getByRole("button", { name: "Continue" }).click();
  await page.locator(".repl").getByText("result[326] = 978, result[327] = 981").waitFor();
});
