// A DAP client that holds every message it gets against the protocol's schema.
const assert = require("node:assert/strict");
const fs = require("node:fs");
const path = require("node:path");
const Ajv = require("ajv-draft-04");
const { DebugClient } = require("@vscode/debugadapter-testsupport");

const SCHEMA = path.join(__dirname, "python/debugpy/_vendored/pydevd/_pydevd_bundle/_debug_adapter/debugProtocol.json");
// Only a hang takes this long, however busy the machine is.
const PATIENCE = 120000;

const ajv = new Ajv({ strict: false, validateFormats: false }).addSchema(JSON.parse(fs.readFileSync(SCHEMA)), "dap");

function violation(message) {
  const title = (name) => name[0].toUpperCase() + name.slice(1);
  let name = "ErrorResponse";
  if (message.type === "event") name = `${title(message.event)}Event`;
  else if (message.success) name = `${title(message.command)}Response`;
  const validate = ajv.getSchema(`dap#/definitions/${name}`);
  if (!validate) return `${name} is not in the schema`;
  return validate(message) ? undefined : `${JSON.stringify(message)}: ${ajv.errorsText(validate.errors)}`;
}

class Client extends DebugClient {
  constructor(runtime, argument) {
    super(runtime, argument, "wavebreak");
    Object.assign(this, { defaultTimeout: PATIENCE, violations: [], messages: [] });
  }

  dispatch(text) {
    const message = JSON.parse(text);
    this.messages.push(message);
    this.violations.push(...[violation(message)].filter(Boolean));
    super.dispatch(text);
  }

  async ask(command, args) {
    return (await this.send(command, args)).body;
  }

  /** Makes a request that resumes the program, and gives the event that ends the run. */
  async until(event, command, args) {
    const [happened] = await Promise.all([this.waitForEvent(event), this.send(command, args)]);
    return happened.body;
  }

  async topFrame(threadId) {
    return (await this.ask("stackTrace", { threadId })).stackFrames[0];
  }

  async children(parent, paging = {}) {
    const { variables } = await this.ask("variables", { variablesReference: parent.variablesReference, ...paging });
    return Object.fromEntries(variables.map((variable) => [variable.name, variable]));
  }

  async scope(frame, name) {
    return (await this.ask("scopes", { frameId: frame.id })).scopes.find((scope) => scope.name === name);
  }

  async value(frame, expression, context = "watch") {
    return (await this.ask("evaluate", { frameId: frame.id, expression, context })).result;
  }

  printed(category) {
    const outputs = this.messages.filter((it) => it.event === "output" && it.body.category === category);
    return outputs.map((it) => it.body.output).join("");
  }
}

/** The path of a test program's source, and the number of its line that ends with a marker. */
function marked(name, marker) {
  const source = path.join(process.env.SOURCES, name);
  const line = fs.readFileSync(source, "utf8").split("\n").findIndex((text) => text.endsWith(` @${marker}`)) + 1;
  assert.ok(line > 0, marker);
  return { source: { path: source }, line };
}

function program(name) {
  return process.env[`PROGRAM_${name}`];
}

module.exports = { Client, marked, program };
