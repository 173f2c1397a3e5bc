// Connects the controls, and opens the page.

const FIRST_MIN_ZOOM = 0.85;
const search = byId("search");
let position = -1;

function countMatches() {
  const text = position < 0 ? `${matches.length} found` : `${position + 1} of ${matches.length}`;
  byId("matches").textContent = search.value ? text : "";
  byId("previous").hidden = byId("next").hidden = !matches.length;
}

function stepThroughMatches(step) {
  if (!matches.length) return;
  position = (Math.max(position, step < 0 ? 0 : -1) + step + matches.length) % matches.length;
  countMatches();
  reveal(matches[position]);
}

function searchFor(query) {
  search.value = query;
  search.oninput();
  stepThroughMatches(1);
}

search.oninput = () => {
  matches = find(search.value);
  position = -1;
  countMatches();
  paint();
};
search.onkeydown = ({ key, shiftKey }) => {
  if (key === "Enter") stepThroughMatches(shiftKey ? -1 : 1);
  if (key === "ArrowDown") view.focus();
};

const BUTTONS = {
  previous: () => stepThroughMatches(-1),
  next: () => stepThroughMatches(1),
  unfold: () => rearrange(() => setAllOpen(true)),
  fold: () => rearrange(() => setAllOpen(false)),
  smaller: () => zoomBy(0.8),
  larger: () => zoomBy(1.25),
  heat() {
    byTime = !byTime;
    byId("heat").setAttribute("aria-pressed", byTime);
    paint();
  },
};
for (const [id, act] of Object.entries(BUTTONS)) byId(id).onclick = () => void act();

// Each takes the item under the cursor.
const KEYS = new Map(Object.entries({
  ArrowDown: (item) => moveCursor(along(item, 1)),
  ArrowUp: (item) => moveCursor(along(item, -1)),
  ArrowRight: (item) => moveCursor(shown[shown.indexOf(item) + 1]),
  ArrowLeft: (item) => moveCursor(shown[shown.indexOf(item) - 1]),
  Home: () => moveCursor(shown[0]),
  End: () => moveCursor(shown.at(-1)),
  Enter: activate,
  " ": activate,
  Escape: (item) => (selected ? select(null) : item.parent !== root && moveCursor(item.parent)),
  "+": BUTTONS.larger,
  "=": BUTTONS.larger,
  "-": BUTTONS.smaller,
  "/": () => (search.focus(), search.select()),
}));

view.onkeydown = (event) => {
  if (!KEYS.has(event.key) || event.ctrlKey || event.metaKey || event.altKey || !shown.length) return;
  event.preventDefault();
  KEYS.get(event.key)(standIn(cursor ?? shown[0]));
};
// Focus from a pointer must not paint, or the element under it would be gone before the click.
view.onfocus = () => {
  if (!view.matches(":focus-visible") || cursor) return;
  cursor = nearestToMiddle();
  paint();
};
view.onscroll = () => (Math.abs(view.scrollTop - paintedAt) > view.clientHeight / 2 ? paint() : slideTitles());
graph.onclick = ({ target }) => {
  const item = target.closest("g")?.item;
  if (item) activate(item);
  else if (target.edge) select(target.edge.producer);
};
window.onresize = () => rearrange(() => {});

byId("heat").hidden = !timing;
fillPanel();
openFirstBoxes();
layOut();
zoom = Math.min(Math.max(view.clientWidth / (root.width + 2 * MARGIN), FIRST_MIN_ZOOM), 1);
layOut();
// With a trace the question is the time, which the panel opens on.
const worst = !timing && nodes.find((node) => node.blockers.includes(0));
view.scrollLeft = (view.scrollWidth - view.clientWidth) / 2;
if (worst) reveal(leaves[worst.index]);
else paint();
