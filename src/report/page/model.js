// The report's data, and what follows from it. Text from the model only ever goes into `textContent`.

const { report, diagram, headline, figures, gains, timing } = JSON.parse(document.getElementById("data").textContent);
const { nodes } = diagram;
const finders = new Map(Object.entries(diagram.finders));
const VULKAN_COLOURS = ["#bfdbfe", "#bbf7d0", "#ddd6fe", "#a5f3fc", "#d9f99d"], CPU_COLOUR = "#fca5a5";

let partitions = 0;
const segments = report.segments.map(({ backend }) =>
  backend === "cpu"
    ? { title: "CPU", colour: CPU_COLOUR }
    : { colour: VULKAN_COLOURS[partitions % VULKAN_COLOURS.length], title: `Vulkan ${++partitions}` });

nodes.forEach((node, index) => Object.assign(node, { index, users: [], guests: [], steps: [] }));
for (const node of nodes) {
  node.operands.forEach((operand) => nodes[operand].users.push(node.index));
  nodes[node.host]?.guests.push(node.index);
  node.time = timing?.times[node.index] ?? 0;
  const text = [node.name, node.op, node.module, node.line, node.reason];
  node.searchable = text.join("\n").toLowerCase();
}
if (timing) {
  const stepsOf = timing.groups.map(() => []);
  for (const step of timing.steps) step.groups.forEach((group) => stepsOf[group].push(step));
  timing.groups.forEach((members, group) => members.forEach((index) => (nodes[index].steps = stepsOf[group])));
}

// A cache is drawn in the layer that uses it, rather than in a module of caches.
function moduleOf(node) {
  const beside = { state: node.users[0], update: node.operands[0] }[node.role];
  return (nodes[beside] ?? node).module;
}

const { root, leaves } = buildTree(nodes, moduleOf);
const membersOf = (item) => item.members ?? [item.index];
const timeOf = (item) => (item.time ??= membersOf(item).reduce((sum, index) => sum + nodes[index].time, 0));

function percent(time) {
  const share = (100 * time) / (report.profile.time_ms || 1);
  return share > 0 && share < 0.1 ? "<0.1%" : `${share.toFixed(share < 10 ? 1 : 0)}%`;
}

const duration = (time) => (time < 1 ? `${(1000 * time).toFixed(1)} µs` : `${time.toFixed(2)} ms`);

// The nodes that have every word. `cpu`, `vulkan`, `vulkan 2` and `blocker 1` select by where a node is.
function find(query) {
  const terms = query.toLowerCase().match(/(?:vulkan(?:\s+partition)?|blocker)\s+\d+(?!\S)|\S+/g) ?? [];
  const tests = terms.map((term) => {
    const [word, number] = term.replace(/\s+partition/, "").split(/\s+/);
    const place = (node) => segments[node.segment]?.title.toLowerCase() ?? "";
    if (number && word === "blocker") return (node) => node.blockers.includes(number - 1);
    if (number) return (node) => place(node) === `vulkan ${Number(number)}`;
    if (word === "cpu" || word === "vulkan") return (node) => place(node).startsWith(word);
    return (node) => node.searchable.includes(word);
  });
  const found = tests.length ? nodes.filter((node) => tests.every((test) => test(node))) : [];
  const isExact = (node) => node.name.toLowerCase() === query.trim().toLowerCase();
  return found.sort((a, b) => isExact(b) - isExact(a)).map((node) => leaves[node.index]);
}

function add(parent, tag, text = "", attributes = {}) {
  const element = document.createElementNS(parent.namespaceURI, tag);
  element.textContent = text;
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return parent.appendChild(element);
}

const byId = (id) => document.getElementById(id);
