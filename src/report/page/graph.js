// Draws the graph, and keeps the user's place in it.

const view = byId("view"), graph = byId("graph");
const MARGIN = 40, MIN_ZOOM = 0.1, MAX_ZOOM = 3, FIRST_SHOWN = 60, LONG_EDGE = 600;

let shown = [], edges = [], paintedAt = 0, zoom = 1, slowest = 0, byTime = Boolean(timing);
// The selection is a node, which may be folded away. The keyboard's cursor is a node or a box.
let selected = null, cursor = null, matches = [];

function coloursOf(item) {
  const colourOf = (index) => segments[nodes[index].segment]?.colour ?? [];
  if (!byTime) return [...new Set(membersOf(item).flatMap(colourOf))];
  // The square root spreads out the many small shares.
  return timeOf(item) > 0 ? [`hsl(24 100% ${97 - 39 * Math.sqrt(timeOf(item) / slowest)}%)`] : [];
}

function drawItem(item, marks) {
  const node = nodes[item.index], kind = node ? "node" : item.open ? "open" : "folded";
  const { width } = item, height = item.open ? TITLE_HEIGHT : item.height;
  const note = shortened(item.note) + (byTime && timeOf(item) > 0 ? ` ${percent(timeOf(item))}` : "");
  const attributes = { class: kind, transform: `translate(${item.x} ${item.y})`, role: "button" };
  const group = add(graph, "g", "", { ...attributes, "aria-label": `${item.label}, ${note}` });
  if (!node) group.setAttribute("aria-expanded", item.open);
  for (const [mark, items] of Object.entries(marks)) group.classList.toggle(mark, items.has(item));
  group.classList.toggle("elided", ["merged", "constant", "sizes", "removed"].includes(node?.fate));
  group.classList.toggle("off-gpu", !item.open && membersOf(item).some((index) => nodes[index].reason));
  if (marks.cursor.has(item)) group.id = "cursor";

  const colours = item.open ? [] : coloursOf(item), stripe = (width - 4) / colours.length;
  add(group, "rect", "", { width, height, fill: colours.length === 1 ? colours[0] : "#fff" });
  for (const [i, fill] of colours.length > 1 ? colours.entries() : []) {
    add(group, "rect", "", { class: "share", fill, x: 2 + i * stripe, y: 2, width: stripe, height: height - 4 });
  }
  const label = { open: "▾ ", folded: "▸ ", node: "" }[kind] + shortened(item.label);
  item.title = add(group, "text", label, { x: PADDING, y: 16 });
  if (!item.open) add(group, "text", note, { class: "note", x: PADDING, y: 32 });
  group.item = item;
}

function drawEdge({ crosses, d }, mark) {
  add(graph, "path", "", { class: `${crosses ? "crossing" : "inside"} ${mark}`, d });
}

// One for each pair of shown items. `producer` is the node at its start, or the first of them.
function findEdges() {
  const ends = leaves.map(standIn), found = new Map();
  for (const node of nodes) {
    for (const operand of node.operands.filter((operand) => ends[operand] !== ends[node.index])) {
      const [from, to] = [ends[operand], ends[node.index]], key = [from.x, from.y, to.x, to.y].join();
      const extent = { y: Math.min(from.y, to.y), height: Math.abs(from.y - to.y) + NODE_HEIGHT };
      if (!found.has(key)) found.set(key, { from, to, producer: leaves[operand], d: curve(from, to), ...extent });
      found.get(key).crosses ||= node.crossings.includes(operand);
    }
  }
  return [...found.values()];
}

function layOut() {
  measure(root, timing ? " <0.1%".length : 0);
  shown = place(root, MARGIN, 0, []).slice(1);
  edges = findEdges();
  slowest = shown.reduce((most, item) => (item.open ? most : Math.max(most, timeOf(item))), 0);
  const width = root.width + 2 * MARGIN;
  graph.setAttribute("viewBox", `0 0 ${width} ${root.height}`);
  graph.setAttribute("width", width * zoom);
  graph.setAttribute("height", root.height * zoom);
}

// Only what is within a screen of the view becomes elements, so a large graph is as quick as a small one. Focus rests
// on the view, which no painting replaces.
function paint() {
  paintedAt = view.scrollTop;
  const [top, bottom] = [(paintedAt - view.clientHeight) / zoom, (paintedAt + 2 * view.clientHeight) / zoom];
  const isNear = ({ y, height }) => y < bottom && y + height > top;
  const node = nodes[selected?.index], standIns = (items) => new Set(items.filter(Boolean).map(standIn));
  const leavesOf = (indices = []) => indices.map((index) => leaves[index]);
  const producers = standIns(leavesOf(node?.operands)), consumers = standIns(leavesOf(node?.users));
  const marks = {
    match: standIns(matches), neighbour: new Set([...producers, ...consumers]),
    selected: standIns([selected]), cursor: standIns([cursor]),
  };
  const isMarked = ({ from, to }) =>
    (marks.selected.has(to) && producers.has(from)) || (marks.selected.has(from) && consumers.has(to));
  const items = shown.filter((item) => isNear(item) || marks.cursor.has(item));
  const near = edges.filter(isNear);

  graph.replaceChildren();
  for (const { x, y, width, height } of items.filter((item) => item.open)) {
    add(graph, "rect", "", { class: "frame", x, y, width, height });
  }
  for (const edge of near.filter((edge) => !isMarked(edge))) drawEdge(edge, edge.height > LONG_EDGE ? "long" : "");
  for (const edge of near.filter((edge) => edge.height <= LONG_EDGE || edge.crosses || isMarked(edge))) {
    add(graph, "path", "", { class: "grip", d: edge.d }).edge = edge;
  }
  items.forEach((item) => drawItem(item, marks));
  near.filter(isMarked).forEach((edge) => drawEdge(edge, "marked"));
  view.setAttribute("aria-activedescendant", cursor ? "cursor" : "");
  slideTitles();
}

// A module's title stays in sight while the module is wider than the view.
function slideTitles() {
  const left = (view.getBoundingClientRect().left - graph.getBoundingClientRect().left) / zoom;
  for (const { item } of graph.querySelectorAll(".open")) {
    const room = item.width - 2 * PADDING - item.title.textContent.length * CHAR_WIDTH;
    item.title.setAttribute("x", PADDING + Math.max(0, Math.min(left - item.x, room)));
  }
}

// Where the middle of an item's first line is, from the view's corner.
function positionOf(item) {
  const [outer, inner] = [view, graph].map((element) => element.getBoundingClientRect());
  const [x, y] = [item.x + item.width / 2, item.y + NODE_HEIGHT / 2];
  return { x: inner.left - outer.left + x * zoom, y: inner.top - outer.top + y * zoom };
}

const middle = () => ({ x: view.clientWidth / 2, y: view.clientHeight / 2 });

function scrollItem(item, to) {
  const { x, y } = positionOf(item);
  view.scrollBy(x - to.x, y - to.y);
}

// Centres an item along each axis on which it is not wholly in sight.
function bringIntoView(item) {
  const at = positionOf(item), centre = middle();
  const fits = (axis, size) => Math.abs(at[axis] - centre[axis]) + (size * zoom) / 2 <= centre[axis];
  const fitted = (axis, size) => (fits(axis, size) ? at : centre)[axis];
  scrollItem(item, { x: fitted("x", item.width), y: fitted("y", NODE_HEIGHT + ROW_GAP) });
}

function nearestToMiddle() {
  const centre = middle(), corner = positionOf({ x: 0, y: 0, width: 0 });
  const distance = ({ x, y, width }) =>
    Math.hypot(corner.x + (x + width / 2) * zoom - centre.x, corner.y + y * zoom - centre.y);
  return shown.reduce((best, item) => (!best || distance(item) < distance(best) ? item : best), null);
}

// Makes a change of folding or zoom, with an item held where it is on the screen.
function rearrange(change, anchor = selected ?? cursor ?? nearestToMiddle()) {
  const before = anchor && positionOf(standIn(anchor));
  change();
  layOut();
  if (anchor) {
    scrollItem(standIn(anchor), before);
    bringIntoView(standIn(anchor));
  }
  paint();
}

// Selects a node, or none, and moves nothing.
function select(leaf) {
  selected = leaf;
  cursor = leaf ?? cursor;
  showDetails(nodes[leaf?.index]);
  paint();
}

function reveal(leaf) {
  if (standIn(leaf) !== leaf) {
    for (let box = leaf.parent; box; box = box.parent) box.open = true;
    layOut();
    scrollItem(leaf, middle());
  }
  bringIntoView(leaf);
  select(leaf);
}

function moveCursor(item) {
  if (!item) return;
  if (!item.children) return reveal(item);
  cursor = item;
  bringIntoView(item);
  paint();
}

function activate(item) {
  if (!item.children) return select(item);
  cursor = item;
  const holdsSelection = selected && item.members.includes(selected.index);
  rearrange(() => (item.open = !item.open), holdsSelection && !item.open ? selected : item);
}

// The nearest item along an edge, out of or into an item. Below an open box is its first child.
function along(item, direction) {
  const [near, far] = direction > 0 ? ["from", "to"] : ["to", "from"];
  const distance = (other) => Math.hypot(other.x + other.width / 2 - item.x - item.width / 2, other.y - item.y);
  const ends = edges.filter((edge) => edge[near] === item).map((edge) => edge[far]);
  return ends.sort((a, b) => distance(a) - distance(b))[0] ?? shown[shown.indexOf(item) + direction];
}

function setAllOpen(open, box = root) {
  for (const child of box.children.filter((child) => child.children)) {
    child.open = open;
    setAllOpen(open, child);
  }
}

function zoomBy(factor) {
  rearrange(() => (zoom = Math.min(Math.max(zoom * factor, MIN_ZOOM), MAX_ZOOM)));
}

// Opens the outermost boxes for as long as the picture stays small.
function openFirstBoxes() {
  let count = root.children.length;
  const queue = [...root.children];
  for (const item of queue) {
    if (!item.children || item.isLoose || count + item.children.length > FIRST_SHOWN) continue;
    item.open = true;
    count += item.children.length;
    queue.push(...item.children);
  }
}
