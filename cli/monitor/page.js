// Draws /status each second. Names come from users, so they only ever become text nodes.
"use strict";

const PARTITIONS_SHOWN = 20;
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const short = (number) => compact.format(number);
const whole = (number) => number.toLocaleString("en");
const milliseconds = (ms) => (ms < 1000 ? `${short(ms)} ms` : `${short(ms / 1000)} s`);
const megabytes = (bytes) => `${(bytes / 2 ** 20).toFixed(1)} MB`;

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children.filter(Boolean));
  return element;
}

function draw(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function show(id, children) {
  const element = document.getElementById(id);
  const fresh = make("div", "", ...children);
  if (!element.contains(getSelection().anchorNode) || getSelection().isCollapsed) element.replaceChildren(...fresh.childNodes);
}

function plot(title, history, names, format) {
  const highest = Math.max(...history.flatMap((moment) => names.map((name) => moment[name] ?? 0))) || 1;
  const step = 10 ** Math.floor(Math.log10(highest));
  const top = Math.ceil(highest / step) * step;
  const end = history.at(-1).timeMs;
  const span = Math.max(end - history[0].timeMs, 30000);
  const x = (time) => 355 - (300 * (end - time)) / span;
  const y = (value) => 105 - (95 * value) / top;
  const grid = [0, top / 2, top].flatMap((value) => [
    draw("line", { x1: 55, x2: 355, y1: y(value), y2: y(value) }),
    draw("text", { x: 50, y: y(value) + 4, "text-anchor": "end" }, format(value)),
  ]);
  const lines = names.map((name, index) => {
    const steps = history.map((moment, at) =>
      name in moment ? `${history[at - 1]?.[name] === undefined ? "M" : "L"}${x(moment.timeMs)} ${y(moment[name])}h0` : "");
    return draw("path", { d: steps.join(""), class: `series${index}` });
  });
  const times = [
    draw("text", { x: 55, y: 121 }, `${Math.round(span / 1000)} s ago`),
    draw("text", { x: 355, y: 121, "text-anchor": "end" }, "now"),
  ];
  const legend = names.map((name, index) => names.length > 1 && make("span", `series${index}`, name));
  const picture = draw("svg", { viewBox: "0 0 360 125", role: "img", "aria-label": title }, ...grid, ...lines, ...times);
  return make("section", "", make("h2", "", title, ...legend), picture);
}

function tree(operator, operators) {
  const [kind, ...details] = operator.title.split(/ (?!join on )/);
  const box = make("div", "operator", make("b", "", kind), details.join(" "),
    make("div", "faint", `${short(operator.rowsIn)} in, ${short(operator.rowsOut)} out`),
    "stateEntries" in operator && make("div", "faint", `${short(operator.stateEntries)} entries in memory`),
    operator.rejected && make("div", "alarm", `${whole(operator.rejected)} rejected`),
    operator.late && make("div", "alarm", `${whole(operator.late)} late`));
  const branches = operator.inputs.map((id) => {
    const input = operators.find((each) => each.id === id);
    const rate = input.rowsOutPerSecond;
    return make("div", "branch", tree(input, operators), make("div", rate ? "edge" : "edge idle", `${short(rate)}/s`));
  });
  return make("div", "tree", make("div", branches.length > 1 ? "inputs several" : "inputs", ...branches), box);
}

function describe(query) {
  const latency = (name, ms) => ms && `${name} ${milliseconds(ms.p50)}, p99 ${milliseconds(ms.p99)}`;
  const holder = `${query.heldByTable}${query.heldByPartition ? ` (${query.heldByPartition})` : ""}`;
  const facts = [
    latency("end to end", query.endToEndMs),
    latency("in the engine", query.engineMs),
    query.heldByTable && `watermark ${query.watermark ?? "not started"}, held by ${holder}`,
    query.rowsUnacknowledged && `${whole(query.rowsUnacknowledged)} rows unacknowledged`,
  ];
  return make("section", "", make("h2", "", query.name), make("p", "faint", facts.filter(Boolean).join(" · ")),
    make("div", "graph", tree(query.operators.at(-1), query.operators)));
}

function showTotals({ totals, state, checkpoint, workersBusy }) {
  const figures = {
    read: whole(totals.read),
    written: whole(totals.written),
    rejected: whole(totals.rejected),
    late: whole(totals.late),
    "state in memory": megabytes(state.memoryBytes),
    "on disk": megabytes(state.rocksdbBytes + state.changelogBytes),
    "cold reads": whole(state.coldReads),
    checkpoint: checkpoint ? `${checkpoint.ageSeconds.toFixed(0)} s ago, in ${milliseconds(checkpoint.durationMs)}` : "none",
    "workers busy": workersBusy.map((share) => `${(100 * share).toFixed(0)}%`).join(" "),
  };
  show("totals", Object.entries(figures).map(([name, text]) => make("div", "", make("dt", "", name), make("dd", "", text))));
}

const row = (tag, ...cells) => make("tr", "", ...cells.map((cell) => make(tag, "", cell)));

function showCluster({ name, member, tasks }) {
  const here = (task) => task.toRestore ? `restoring, ${(100 * task.restored / task.toRestore).toFixed(0)}%` : task.here;
  const rows = tasks.map((task, index) => row("td", `${index}`, task.owner ?? "not known", here(task)));
  const table = make("table", "", row("th", "task", "owner", `at ${member}`), ...rows);
  show("cluster", [make("section", "", make("h2", "", `Cluster ${name}`), table)]);
}

function showPartitions(partitions) {
  const rows = partitions.sort((a, b) => b.lag - a.lag).slice(0, PARTITIONS_SHOWN)
    .map((each) => row("td", each.table, each.name, whole(each.position), whole(each.lag)));
  const title = rows.length < partitions.length ? `The ${rows.length} partitions furthest behind` : "Partitions";
  const table = make("table", "", row("th", "table", "partition", "position", "lag"), ...rows);
  show("partitions", [rows.length && make("section", "", make("h2", "", title), table)]);
}

function render(status) {
  const problems = status.problems.map((problem) => make("li", problem.kind, problem.text));
  const fine = make("li", "fine", status.phase === "running" ? "Nothing is wrong." : `The pipeline is ${status.phase}.`);
  show("phase", [status.phase]);
  show("problems", problems.length ? problems : [fine]);
  if (!status.queries) return;
  showTotals(status);
  show("plots", [
    plot("Latency", status.history, ["p50", "p99"], milliseconds),
    plot("Rows a second", status.history, ["read", "written"], short),
    plot("Lag", status.history, ["lag"], short),
  ]);
  const scrolled = [...document.querySelectorAll(".graph")].map((graph) => graph.scrollLeft);
  show("queries", status.queries.map(describe));
  document.querySelectorAll(".graph").forEach((graph, index) => (graph.scrollLeft = scrolled[index] ?? 0));
  if (status.cluster) showCluster(status.cluster);
  showPartitions(status.partitions);
}

async function refresh() {
  const status = await fetch("status").then((reply) => reply.json()).catch(() => null);
  setTimeout(refresh, 1000);
  if (status) render(status);
  else if (!document.querySelector(".gone"))
    document.getElementById("problems").prepend(make("li", "gone", "The pipeline does not answer. The rest is what it last said."));
}

refresh();
