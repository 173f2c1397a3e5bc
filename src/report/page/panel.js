// Fills the panel beside the graph.

const FIRST_LISTED = 8, MORE_LISTED = 500;

function addLink(parent, text, follow) {
  const link = add(parent, "a", text, { href: "#" });
  link.onclick = (event) => {
    event.preventDefault();
    follow();
    // The details are made anew, and may have held the link.
    byId("details").querySelector("h2")?.focus({ preventScroll: true });
  };
  return link;
}

const addNodeLink = (parent, index, text = nodes[index].name) => addLink(parent, text, () => reveal(leaves[index]));

// The first few entries, and a button for the rest. `addEntry` gives the element that it added.
function addSome(parent, entries, addEntry, count = FIRST_LISTED) {
  const added = entries.slice(0, count).map(addEntry), rest = entries.slice(count);
  if (rest.length) {
    const button = add(parent, "button", `and ${rest.length} more`, { class: "more" });
    button.onclick = () => {
      button.remove();
      addSome(parent, rest, addEntry, MORE_LISTED)[0].querySelector("a, button")?.focus();
    };
  }
  return added;
}

function addList(parent, entries, fill) {
  const list = add(parent, "ul");
  addSome(parent, entries, (entry) => {
    const item = add(list, "li");
    fill(item, entry);
    return item;
  });
}

// Each row is a function that fills its first cell, and then the text of the others.
function addTable(parent, headings, rows) {
  const table = add(parent, "table"), head = add(table, "tr");
  headings.forEach((heading) => add(head, "th", heading));
  addSome(parent, rows, ([fill, ...cells]) => {
    const row = add(table, "tr");
    fill(add(row, "td"));
    cells.forEach((text) => add(row, "td", text));
    return row;
  });
}

// A value is text, or a function that fills its cell. Empty ones are left out.
function addPairs(parent, pairs) {
  const list = add(parent, "dl");
  for (const [label, value] of pairs.filter(([, value]) => value)) {
    add(list, "dt", label);
    const cell = add(list, "dd", "", { "data-label": label });
    typeof value === "function" ? value(cell) : cell.append(value);
  }
}

// What is in backticks, or an option with its value.
const CODE = /(`[^`]+`|--[a-z][\w-]*(?: [\w.=]+(?=[;,]|$| --))?)/;
const withCode = (text) => text && ((cell) => {
  text.split(CODE).forEach((part, i) => (i % 2 ? add(cell, "code", part.replaceAll("`", "")) : cell.append(part)));
});

function nodeList(indices, describe = (node) => node.op) {
  return indices.length && ((cell) => addList(cell, indices, (item, index) => {
    addNodeLink(item, index);
    add(item, "small", ` ${describe(nodes[index])}`);
  }));
}

// Explains each size from data that the text names.
function sizesIn(text) {
  const sizes = [...new Set(text.match(/[\w.]+/g))].filter((word) => finders.has(word));
  return sizes.length && ((cell) => addList(cell, sizes, (item, size) => {
    item.append(`${size} is a size that `);
    addNodeLink(item, finders.get(size));
    item.append(" finds from its data, in each run");
  }));
}

const UNRUN = {
  constant: "nothing: it is computed once, when lowering",
  sizes: "nothing of its own: it follows from sizes",
  removed: "nothing: it passes a value on, or was rewritten away",
};

function showDetails(node) {
  const details = byId("details");
  details.replaceChildren();
  if (!node) return;
  add(details, "h2", node.name, { tabindex: -1 });
  const host = node.host !== null && ((cell) => {
    addNodeLink(cell, node.host);
    const { module, primitives } = nodes[node.host];
    add(cell, "small", ` ${module === node.module ? primitives.join(", ") : module}${node.rule && `, by ${node.rule}`}`);
  });
  const describe = ({ module, op }) => (module && module !== node.module ? module : op);
  const guests = (fate) => nodeList(node.guests.filter((guest) => nodes[guest].fate === fate), describe);
  const measured = node.steps.length && ((cell) => addList(cell, node.steps, (item, step) => {
    const { kernel, time_ms, groups } = step;
    item.append(`${duration(time_ms)} in ${kernel}${groups.length > 1 ? `, shared by ${groups.length} nodes` : ""}`);
  }));
  addPairs(details, [
    ["op", node.op], ["gives", node.result], ["runs on", segments[node.segment]?.title ?? UNRUN[node.fate]],
    ["reason", withCode(node.reason)], ["remedy", withCode(report.blockers[node.blockers[0]]?.remedy)],
    [`${node.fate} into`, host],
    ["time", node.steps.length && `${duration(node.time)}, ${percent(node.time)} of the trace`], ["measured", measured],
    ["producers", nodeList(node.operands, (producer) => producer.result)], ["consumers", nodeList(node.users)],
    ["where", sizesIn([node.result, ...node.operands.map((operand) => nodes[operand].result)].join())],
    ["merged in", guests("merged")], ["fused in", guests("fused")],
    ["module", node.module], ["source", node.line],
    ["lowered to", node.primitives.join(", ")], ["kernel", node.kernels.join(", ")],
  ]);
  details.parentElement.scrollTop = 0;
}

function fillBlockers(section) {
  const members = report.blockers.map(() => []);
  nodes.forEach((node) => node.blockers.forEach((blocker) => members[blocker].push(node.index)));
  const cards = add(section, "div");
  addSome(section, [...report.blockers.entries()], ([index, blocker]) => {
    const card = add(cards, "div", "", { class: "blocker" }), show = () => searchFor(`blocker ${index + 1}`);
    addLink(add(card, "h2"), `${index + 1}. ${blocker.ops.join(", ")}`, show);
    addPairs(card, [
      ["reason", withCode(blocker.reason)], ["gain", gains[index]], ["remedy", withCode(blocker.remedy)],
      ["nodes", nodeList(members[index], (node) => node.line)],
    ]);
    // Not when the click ends a drag over text to copy.
    card.onclick = ({ target }) => void (target.closest("a, button") || !getSelection().isCollapsed || show());
    return card;
  });
}

function fillProfile(section) {
  add(section, "h2", `Where the time goes: ${duration(report.profile.time_ms)}`);
  add(section, "small", "Nodes that share a dispatch share its time, in proportion to their work.");
  const timed = nodes.filter((node) => node.time > 0).sort((a, b) => b.time - a.time), byOp = new Map();
  timed.forEach(({ op, time }) => byOp.set(op, (byOp.get(op) ?? 0) + time));
  const row = (fill, time) => [fill, duration(time), percent(time)];
  const ops = [...byOp].sort((a, b) => b[1] - a[1]);
  const opLink = (op) => (cell) => addLink(cell, op, () => searchFor(op));
  addTable(add(section, "div"), ["op", "time", "share"], ops.map(([op, time]) => row(opLink(op), time)));
  const name = (node) => (cell) => {
    addNodeLink(cell, node.index);
    if (!node.name.includes("/")) add(cell, "small", ` ${node.module}`);
  };
  addTable(add(section, "div"), ["node", "time", "share"], timed.map((node) => row(name(node), node.time)));
}

function fillLegend(section) {
  add(section, "h2", "Segments");
  const cpuFirst = [...segments.filter(({ title }) => title === "CPU"), ...segments];
  const places = new Map(cpuFirst.map(({ title, colour }) => [title, colour]));
  addList(section, [...places], (item, [title, colour]) => {
    add(item, "button", title, { style: `background: ${colour}` }).onclick = () => searchFor(title.toLowerCase());
  });
  add(add(section, "p"), "small", "A dashed node has no work of its own left. A red edge crosses between segments.");
}

// A layer goes by its module's name or its node's. Of a module's nodes, the one with the most work takes the weight.
function fillQuantized(section) {
  const named = new Map();
  for (const node of nodes.toSorted((a, b) => a.work - b.work)) named.set(node.module || node.name, node.index);
  add(section, "h2", "Quantized layers, largest error first");
  const layers = report.quantized.toSorted((a, b) => b.relative_error - a.relative_error);
  addTable(section, ["layer", "shape", "bits", "error"], layers.map(({ name, shape, bits, relative_error }) => [
    (cell) => (named.has(name) ? addNodeLink(cell, named.get(name), name) : cell.append(name)),
    shape.join(" × "), `${bits}`, `${(100 * relative_error).toFixed(1)}%`,
  ]));
}

function fillPanel() {
  document.title = `latite report: ${report.model}`;
  byId("model").textContent = byId("model").title = `${report.model} for target ${report.target}`;
  byId("headline").textContent = headline;
  if (report.blockers.length) fillBlockers(byId("blockers"));
  if (timing) fillProfile(byId("profile"));
  fillLegend(byId("legend"));
  add(byId("figures"), "h2", "Figures");
  const tally = (counts) => (cell) => {
    const commonestFirst = Object.entries(counts).sort((a, b) => b[1] - a[1]);
    addList(cell, commonestFirst, (item, [name, count]) => item.append(`${count} ${name}`));
  };
  const isLong = (label) => label === "fusions" || label === "rewrites";
  const rows = figures.map(([label, text]) => [label, isLong(label) ? tally(report[label]) : text]);
  rows.splice(1, 0, ["where", sizesIn(Object.keys(report.sizes_from_data).join())]);
  addPairs(byId("figures"), rows);
  if (report.quantized.length) fillQuantized(byId("quantized"));
}
