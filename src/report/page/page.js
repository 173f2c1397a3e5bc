// Draws the page. Text from the model only ever goes into `textContent`.

const { report, diagram, headline, figures, gains } = JSON.parse(document.getElementById("data").textContent);
const { nodes } = diagram;
const { root, leaves } = buildTree(nodes);
const [view, graph, search] = ["view", "graph", "search"].map((id) => document.getElementById(id));
const VULKAN_COLOURS = ["#bfdbfe", "#bbf7d0", "#ddd6fe", "#a5f3fc", "#d9f99d"];
const FIRST_SHOWN = 60, NAMES_LISTED = 12;

let partitions = 0;
const segments = report.segments.map(({ backend }) =>
  backend === "cpu"
    ? { title: "CPU", colour: "#fca5a5" }
    : { colour: VULKAN_COLOURS[partitions % VULKAN_COLOURS.length], title: `Vulkan ${++partitions}` });
const colourOf = (node) => segments[node.segment]?.colour ?? "#fff";
let shown = [], edges = [], painted = [], paintedAt = 0;
let zoom = 1, selected = null, matches = [], position = -1;

function add(parent, tag, text = "", attributes = {}) {
  const element = document.createElementNS(parent.namespaceURI ?? graph.namespaceURI, tag);
  element.textContent = text;
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return parent.appendChild(element);
}

function addPairs(list, pairs) {
  for (const [label, text] of pairs.filter(([, text]) => text)) {
    add(list, "dt", label);
    add(list, "dd", text);
  }
}

function drawItem(parent, item) {
  const kind = item.children ? (item.open ? "open" : "folded") : "node";
  const transform = `translate(${item.x} ${item.y})`;
  const group = add(parent, "g", "", { class: kind, transform, tabindex: 0, role: "button" });
  const frame = add(group, "rect", "", { width: item.width, height: item.height });
  if (kind === "node") frame.setAttribute("fill", colourOf(nodes[item.index]));
  if (kind === "folded") {
    const colours = [...new Set(item.members.map((index) => colourOf(nodes[index])))];
    const width = (item.width - 4) / colours.length, height = item.height - 4;
    colours.forEach((fill, i) => {
      add(group, "rect", "", { class: "share", fill, x: 2 + i * width, y: 2, width, height });
    });
  }
  add(group, "text", { open: "▾ ", folded: "▸ ", node: "" }[kind] + shortened(item.label), { x: PADDING, y: 17 });
  if (kind !== "open") add(group, "text", shortened(item.note), { class: "note", x: PADDING, y: 32 });
  group.item = item;
  item.element = group;
}

function findEdges() {
  const ends = leaves.map(standIn), found = new Map();
  nodes.forEach((node, index) => {
    for (const operand of node.operands.filter((operand) => ends[operand] !== ends[index])) {
      const [from, to, source] = [ends[operand], ends[index], nodes[operand].segment];
      const kind = source !== null && node.segment !== null && source !== node.segment ? "crossing" : "inside";
      const d = curve(from, to);
      found.set(kind + d, { kind, d, y: Math.min(from.y, to.y), height: Math.abs(from.y - to.y) + NODE_HEIGHT });
    }
  });
  return [...found.values()];
}

function draw() {
  measure(root);
  shown = place(root, 0, 0, []).slice(1);
  edges = findEdges();
  graph.setAttribute("viewBox", `-60 0 ${root.width + 120} ${root.height}`);
  resize(1);
}

// Only what is within a screen of the view becomes elements, so a large graph is as quick as a small one.
function paint() {
  paintedAt = view.scrollTop;
  const [top, bottom] = [(paintedAt - view.clientHeight) / zoom, (paintedAt + 2 * view.clientHeight) / zoom];
  const isNear = ({ y, height }) => y < bottom && y + height > top;
  painted = shown.filter(isNear);
  const drawing = document.createDocumentFragment();
  painted.filter((item) => item.open).forEach((item) => drawItem(drawing, item));
  edges.filter(isNear).forEach(({ kind, d }) => add(drawing, "path", "", { class: kind, d }));
  painted.filter((item) => !item.open).forEach((item) => drawItem(drawing, item));
  graph.replaceChildren(drawing);
  highlight();
}

function resize(factor) {
  const middle = (view.scrollTop + view.clientHeight / 2) / zoom;
  zoom = Math.min(Math.max(zoom * factor, 0.1), 3);
  graph.setAttribute("width", (root.width + 120) * zoom);
  graph.setAttribute("height", root.height * zoom);
  view.scrollTop = middle * zoom - view.clientHeight / 2;
  paint();
}

function highlight() {
  const marked = new Set(matches.map(standIn));
  for (const item of painted) {
    item.element.classList.toggle("match", marked.has(item));
    item.element.classList.toggle("selected", item === selected);
  }
}

function select(leaf) {
  selected = leaf;
  const node = nodes[leaf.index], details = document.getElementById("details");
  details.replaceChildren();
  add(details, "h2", node.name);
  addPairs(add(details, "dl"), [
    ["op", node.op], ["runs on", segments[node.segment]?.title],
    ["reason", node.reason?.[0]], ["remedy", node.reason?.[1]],
    ["reads", node.operands.map((operand) => nodes[operand].result).join(", ")], ["gives", node.result],
    ["module", node.module], ["source", node.line], ["lowered to", node.primitives.join(", ")],
  ]);
  details.scrollIntoView({ block: "nearest" });
  highlight();
}

function reveal(leaf) {
  const hidden = standIn(leaf) !== leaf;
  for (let box = leaf.parent; box; box = box.parent) box.open = true;
  if (hidden) draw();
  view.scrollTo((leaf.x + leaf.width / 2) * zoom - view.clientWidth / 2, leaf.y * zoom - view.clientHeight / 2);
  paint();
  select(leaf);
}

function activate(item) {
  if (!item) return;
  if (!item.children) return select(item);
  const top = item.y, scrolled = view.scrollTop;
  item.open = !item.open;
  draw();
  view.scrollTop = scrolled + (item.y - top) * zoom;
  paint();
  item.element.focus({ preventScroll: true });
}

function setOpen(box, open) {
  for (const child of box.children.filter((child) => child.children)) {
    child.open = open;
    setOpen(child, open);
  }
}

function countMatches() {
  const text = position < 0 ? `${matches.length} found; Enter steps through` : `${position + 1} of ${matches.length}`;
  document.getElementById("matches").textContent = search.value ? text : "";
}

const searchable = nodes.map(({ name, op, module, line, reason }) =>
  [name, op, module, line, reason?.[0]].join("\n").toLowerCase());
search.oninput = () => {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  matches = words.length ? leaves.filter(({ index }) => words.every((word) => searchable[index].includes(word))) : [];
  position = -1;
  countMatches();
  highlight();
};
search.onkeydown = ({ key, shiftKey }) => {
  if (key !== "Enter" || !matches.length) return;
  position = (shiftKey ? Math.max(position, 0) + matches.length - 1 : position + 1) % matches.length;
  countMatches();
  reveal(matches[position]);
};
view.onscroll = () => Math.abs(view.scrollTop - paintedAt) > view.clientHeight / 2 && paint();
window.onresize = paint;
graph.onclick = ({ target }) => activate(target.closest("g")?.item);
graph.onkeydown = ({ key, target }) => key === "Enter" && activate(target.item);
for (const [id, open] of [["unfold", true], ["fold", false]]) {
  document.getElementById(id).onclick = () => (setOpen(root, open), draw());
}
document.getElementById("smaller").onclick = () => resize(0.8);
document.getElementById("larger").onclick = () => resize(1.25);

function fillSidebar() {
  document.title = `latite report: ${report.model}`;
  document.getElementById("model").textContent = `${report.model} for target ${report.target}`;
  document.getElementById("headline").textContent = headline;
  addPairs(document.getElementById("figures"), figures);
  const errors = report.quantized.map((layer) => [`${(100 * layer.relative_error).toFixed(1)}% error`, layer.name]);
  addPairs(document.getElementById("quantized"), errors);
  const firstOf = new Map(), offGpu = new Map();
  for (const leaf of leaves) {
    const node = nodes[leaf.index];
    if (!firstOf.has(node.segment)) firstOf.set(node.segment, leaf);
    if (node.reason) offGpu.set(node.name, leaf);
  }
  segments.forEach(({ title, colour }, index) => {
    const button = add(document.getElementById("legend"), "button", title, { style: `background: ${colour}` });
    button.onclick = () => firstOf.has(index) && reveal(firstOf.get(index));
  });
  report.blockers.forEach((blocker, index) => {
    const card = add(document.getElementById("blockers"), "div", "", { class: "blocker" });
    add(card, "h2", `${index + 1}. ${blocker.ops.join(", ")}`);
    addPairs(add(card, "dl"), [["reason", blocker.reason], ["gain", gains[index]], ["remedy", blocker.remedy]]);
    for (const name of blocker.nodes.slice(0, NAMES_LISTED)) {
      add(card, "button", name).onclick = () => reveal(offGpu.get(name));
    }
    if (blocker.nodes.length > NAMES_LISTED) add(card, "span", `and ${blocker.nodes.length - NAMES_LISTED} more`);
  });
  return offGpu.get(report.blockers[0]?.nodes[0]);
}

// Opens the outermost boxes for as long as the picture stays small.
function openFirstBoxes() {
  let count = root.children.length;
  const queue = [...root.children];
  for (const item of queue) {
    if (!item.children || count + item.children.length > FIRST_SHOWN) continue;
    item.open = true;
    count += item.children.length;
    queue.push(...item.children);
  }
}

const worst = fillSidebar();
openFirstBoxes();
draw();
if (worst) reveal(worst);
