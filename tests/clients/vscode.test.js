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
  const PATH = `${path.dirname(WAVEBREAK)}:${process.env.PATH}`;
  const env = { ...process.env, PATH, PASSWORD: password, EXTENSIONS_GALLERY: "{}", XDG_DATA_HOME: SCRATCH };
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
  t.after(() => browser.close());
  const page = await browser.newPage({ viewport: { width: 1280, height: 860 } });
  page.setDefaultTimeout(120000);
  t.after(() => page.close());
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
  await pick(page, ">Debug: Start Debugging", "Start Debugging");

  const variables = page.locator(".debug-variables");
  const variable = (text) => variables.getByRole("treeitem", { name: text, exact: true });
  await variable("sum, value 3912").waitFor();
  await page.locator(".debug-call-stack").getByRole("treeitem", { name: `Stack Frame blur, line ${line}` }).first().waitFor();

  await variable("Scope Work-item").click();
  await variable("$_lane, value 6").locator(".value").dblclick();
  await variables.locator("input").fill("7");
  await page.keyboard.press("Enter");
  await variable("sum, value 3924").waitFor();
  await variable("i, value 327").waitFor();
  if (PICTURE) await page.screenshot({ path: PICTURE });

  await pick(page, ">Debug: Continue", "Debug: Continue");
  await page.locator(".repl").getByText("result[326] = 978, result[327] = 981").waitFor();
});
