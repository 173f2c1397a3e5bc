// Arranges nodes in nested boxes, one for each module. An item is a node, which has an index, or a box of children.
"use strict";

const NODE_HEIGHT = 40, TITLE_HEIGHT = 24, PADDING = 12, COLUMN_GAP = 14, ROW_GAP = 24, CHAR_WIDTH = 7.3;
const MAX_LABEL = 32, MAX_ROW_WIDTH = 1200, MAX_DEPTH = 32, MAX_CHILDREN = 200, LONG_RUN = 32;

function shortened(text) {
  return text.length > MAX_LABEL ? "…" + text.slice(1 - MAX_LABEL) : text;
}

const box = (label) => ({ label, children: [], boxes: new Map(), open: false });

function unboxed({ label, children: [leaf] }) {
  return Object.assign(leaf, { label: leaf.label.includes(label) ? leaf.label : `${label}: ${leaf.label}` });
}

// Splits children into runs of nodes, with each box, input and output alone.
function runsOf(children) {
  const runs = [];
  for (const child of children) child.isInner && runs.at(-1)?.[0].isInner ? runs.at(-1).push(child) : runs.push([child]);
  return runs;
}

// Named after its first op, since a state's name would pass it off as a module.
function boxOfRun(children) {
  return { ...box(`from ${(children.find((child) => !child.isState) ?? children[0]).label}`), children };
}

// Many loose nodes among modules, such as those that set up a cache, would push the modules out of sight.
function foldedIfLong(run) {
  return run.length < LONG_RUN ? run : { ...boxOfRun(run), isLoose: true };
}

// `moduleOf` gives the path of the box that a node is drawn in.
function buildTree(nodes, moduleOf) {
  const root = box("");
  const leaves = nodes.map((node, index) => {
    let parent = root;
    for (const part of moduleOf(node).split(".").filter(Boolean).slice(0, MAX_DEPTH)) {
      if (!parent.boxes.has(part)) {
        parent.boxes.set(part, box(part));
        parent.children.push(parent.boxes.get(part));
      }
      parent = parent.boxes.get(part);
    }
    const isInner = node.role !== "input" && node.role !== "output", isState = node.role === "state";
    const leaf = { label: node.name, note: node.op.replace(/\.default$/, ""), index, isInner, isState };
    parent.children.push(leaf);
    return leaf;
  });

  function tidy(item, depth) {
    item.depth = depth;
    if (!item.children) return [item.index];
    while (item !== root && item.children.length === 1 && item.children[0].children) {
      item.label += "." + item.children[0].label;
      item.children = item.children[0].children;
    }
    // A module that is just one node needs no box, and a long flat run needs several to fold at all.
    const isSingle = (child) => child.children?.length === 1 && !child.boxes.size;
    item.children = item.children.map((child) => (isSingle(child) ? unboxed(child) : child));
    if (item.children.some((child) => child.children)) item.children = runsOf(item.children).flatMap(foldedIfLong);
    // A number alone says little, so the third of `layers` is `layers.2`.
    const stem = item.boxes.size && item.label.split(".").at(-1);
    const numbered = item.children.filter((child) => stem && child.boxes && /^\d+\b/.test(child.label));
    numbered.forEach((child) => (child.label = `${stem}.${child.label}`));
    while (item.children.length > MAX_CHILDREN) {
      const all = item.children;
      item.children = [];
      for (let start = 0; start < all.length; start += MAX_CHILDREN) {
        item.children.push(boxOfRun(all.slice(start, start + MAX_CHILDREN)));
      }
    }
    item.children.forEach((child) => Object.assign(child, { parent: item, sources: new Set(), users: new Set() }));
    item.members = item.children.flatMap((child) => tidy(child, depth + 1));
    item.note = `${item.members.length} nodes`;
    return item.members;
  }
  tidy(root, 0);
  root.open = true;

  // An edge orders the two siblings that hold its ends.
  nodes.forEach((node, index) => {
    for (const operand of node.operands) {
      let [from, to] = [leaves[operand], leaves[index]];
      while (from.parent !== to.parent) {
        if (from.depth > to.depth) from = from.parent;
        else to = to.parent;
      }
      to.sources.add(from);
      from.users.add(to);
    }
  });
  orderChildren(root);
  return { root, leaves };
}

// Puts sources before their users. Modules may use each other both ways, and then the model's order decides.
function orderChildren(box) {
  const left = new Set(box.children);
  const isReady = (child) => ![...child.sources].some((source) => left.has(source));
  box.children = box.children.map(() => {
    const waiting = [...left], child = waiting.find(isReady) ?? waiting[0];
    left.delete(child);
    for (const later of [...child.sources].filter((source) => left.has(source))) {
      child.sources.delete(later);
      later.users.delete(child);
    }
    return child;
  });
  box.children.filter((child) => child.children).forEach(orderChildren);
}

// Puts each child below its sources. A state, a constant or a chain from one sinks to just above its first user.
function rowsOf(children) {
  for (const child of children) {
    child.row = Math.max(0, ...[...child.sources].map((source) => source.row + 1));
    child.sinks = [...child.sources].every((source) => source.sinks && source.users.size === 1);
  }
  for (const child of children.filter((child) => child.users.size && child.sinks).reverse()) {
    child.row = Math.min(...[...child.users].map((user) => user.row)) - 1;
  }
  const ranks = [];
  for (const child of children) (ranks[child.row] ??= []).push(child);
  const rows = [];
  ranks.forEach((rank) => {
    // Each goes near the middle of its sources, so that few edges cross.
    const pull = ({ sources }) => [...sources].reduce((sum, source) => sum + source.centre / sources.size, 0);
    rank.sort((a, b) => pull(a) - pull(b));
    rank.forEach((child, column) => (child.centre = column - (rank.length - 1) / 2));
    let row;
    for (const child of rank) {
      if (!row || row.width + child.width > MAX_ROW_WIDTH) {
        row = { items: [], width: -COLUMN_GAP, height: 0 };
        rows.push(row);
      }
      row.items.push(child);
      row.width += COLUMN_GAP + child.width;
      row.height = Math.max(row.height, child.height);
    }
  });
  return rows;
}

// `spare` is how many characters to leave room for after each note.
function measure(item, spare) {
  const chars = Math.max(shortened(item.label).length + (item.children ? 2 : 0), shortened(item.note).length + spare);
  item.width = chars * CHAR_WIDTH + 2 * PADDING;
  item.height = NODE_HEIGHT;
  if (!item.open) return;
  item.children.forEach((child) => measure(child, spare));
  item.rows = rowsOf(item.children);
  item.width = Math.max(item.width, ...item.rows.map((row) => row.width + 2 * PADDING));
  item.height = item.rows.reduce((height, row) => height + row.height + ROW_GAP, TITLE_HEIGHT + 2 * PADDING - ROW_GAP);
}

// Gives a position to every item that shows, and lists them, boxes before their contents.
function place(item, x, y, shown) {
  Object.assign(item, { x, y });
  shown.push(item);
  let top = y + TITLE_HEIGHT + PADDING;
  for (const row of item.open ? item.rows : []) {
    let left = x + (item.width - row.width) / 2;
    for (const child of row.items) {
      place(child, left, top, shown);
      left += child.width + COLUMN_GAP;
    }
    top += row.height + ROW_GAP;
  }
  return shown;
}

// The item itself, or the folded box that hides it.
function standIn(item) {
  let shown = item;
  for (let box = item.parent; box; box = box.parent) if (!box.open) shown = box;
  return shown;
}

// An edge that skips rows bows out to the side, so that it does not hide behind the nodes between.
function curve(from, to) {
  const [x1, y1, x2, y2] = [from.x + from.width / 2, from.y + from.height, to.x + to.width / 2, to.y];
  const span = Math.abs(y2 - y1), reach = Math.min(Math.max(span / 2, 10), 80);
  const bow = span > 2 * NODE_HEIGHT && Math.abs(x2 - x1) < 60 ? Math.min(span, from.width + to.width, 200) : 0;
  return `M${x1} ${y1}C${x1 + bow} ${y1 + reach} ${x2 + bow / 2} ${y2 - reach} ${x2} ${y2}m-3 -5l3 5l3 -5`;
}
