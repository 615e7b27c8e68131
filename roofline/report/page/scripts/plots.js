// The details of a chart's points, by pointer or by keyboard, and the narrow form of each chart.

const REACH = 40; // pixels from the pointer, beyond which no point is chosen
const tip = byId("tip");
const mark = byId("mark");
const plots = new WeakMap(); // for each drawing, its tips and their boxes
let copies = 0;
let pointed = null;

const tipsOf = figure => JSON.parse(figure.querySelector("script").textContent);

// The "wide" or the "narrow" drawing of a figure, with ids of its own.
function copyOf(figure, form) {
  const holder = form === "wide" ? figure.querySelector(".wide") : figure.querySelector("template").content;
  const svg = holder.firstElementChild.cloneNode(true);
  const prefix = `c${copies++}`;
  for (const part of svg.querySelectorAll("[id]")) part.id = prefix + part.id;
  for (const name of ["href", "clip-path"]) {
    for (const part of svg.querySelectorAll(`[${name}]`)) {
      part.setAttribute(name, part.getAttribute(name).replace("#", `#${prefix}`));
    }
  }
  plots.set(svg, { tips: tipsOf(figure), boxes: JSON.parse(svg.dataset.boxes) });
  return element(`div.${form}`, svg);
}

function reachable(plot, heading) {
  Object.assign(plot, { tabIndex: 0, role: "application", ariaLabel: `${heading}. Arrow keys go through its points.` });
  return plot;
}

function preparePlots(view) {
  for (const figure of view.querySelectorAll("figure[data-chart]")) {
    const plot = figure.querySelector(".plot");
    const svg = plot.querySelector(".wide svg");
    if (!plots.has(svg)) {
      plots.set(svg, { tips: tipsOf(figure), boxes: JSON.parse(svg.dataset.boxes) });
      reachable(plot, plot.ariaLabel);
    }
    if (phone.matches && !plot.querySelector(".narrow")) plot.append(copyOf(figure, "narrow"));
  }
}

// Fills `gallery` with the chart of that name from each device that has it.
function showSideBySide(gallery, name) {
  const figures = [...document.querySelectorAll("figure[data-device]")].filter(figure => figure.dataset.chart === name);
  const form = figures.length > 1 || phone.matches ? "narrow" : "wide";
  const cards = figures.map(figure => {
    const heading = figure.querySelector("h2").textContent;
    const title = element("figcaption", element("h2", link(`#${figure.id}`, heading)), deviceName(figure.dataset.device));
    return element("figure.card", title, reachable(element("div.plot", copyOf(figure, form)), heading));
  });
  gallery.replaceChildren(...cards);
  return figures;
}

const drawingIn = plot => [...plot.querySelectorAll("svg")].find(svg => svg.getClientRects().length);

// The boxes of a drawing's points and bars, in the window.
function places(svg) {
  const { a, d, e, f } = svg.getScreenCTM();
  return plots.get(svg).boxes.map(([left, top, right, bottom]) => [a * left + e, d * top + f, a * right + e, d * bottom + f]);
}

function point(svg, index) {
  pointed = index >= 0 ? { svg, index } : null;
  tip.hidden = mark.hidden = !pointed;
  if (!pointed) return;
  const [left, top, right, bottom] = places(svg)[index];
  const [title, ...lines] = plots.get(svg).tips[index].split("\n");
  const pad = left === right && top === bottom ? 8 : 3;
  const pixels = values => Object.fromEntries(Object.entries(values).map(([name, value]) => [name, `${value}px`]));
  Object.assign(mark.style, pixels({
    left: left - pad, top: top - pad, width: right - left + 2 * pad, height: bottom - top + 2 * pad, borderRadius: pad,
  }));
  tip.replaceChildren(element("b", title), ...lines.map(line => element("div", line)));
  tip.style.left = 0;
  const below = bottom + 16 + tip.offsetHeight < innerHeight;
  Object.assign(tip.style, pixels({
    left: Math.max(6, Math.min(right + 12, document.documentElement.clientWidth - tip.offsetWidth - 6)),
    top: Math.max(6, below ? bottom + 14 : top - 14 - tip.offsetHeight),
  }));
}

function pointNearest({ target, clientX: x, clientY: y }) {
  const plot = target.closest?.(".plot");
  const svg = plot && drawingIn(plot);
  if (!plots.has(svg)) return point();
  const distances = places(svg).map(([left, top, right, bottom]) =>
    Math.hypot(Math.max(left - x, 0, x - right), Math.max(top - y, 0, y - bottom)));
  point(svg, distances.indexOf(distances.reduce((least, distance) => Math.min(least, distance), REACH)));
}

function pointNext(event) {
  if (event.key === "Escape") return point();
  if (!event.target.matches(".plot") || event.altKey || event.metaKey) return;
  const svg = drawingIn(event.target);
  const count = plots.get(svg).tips.length;
  const now = pointed?.svg === svg ? pointed.index : -1;
  const next = { ArrowRight: now + 1, ArrowLeft: Math.max(now, 0) - 1, Home: 0, End: count - 1 }[event.key];
  if (next === undefined || !count) return;
  event.preventDefault();
  const index = (next + count) % count;
  const top = places(svg)[index][1];
  if (top < 60 || top > innerHeight - 30) scrollBy(0, top - innerHeight / 2);
  point(svg, index);
}

addEventListener("pointermove", pointNearest);
addEventListener("pointerdown", pointNearest);
addEventListener("keydown", pointNext);
addEventListener("focusout", event => event.target.contains(pointed?.svg ?? null) && point());
addEventListener("scroll", () => (pointed?.svg.closest(".plot:focus-visible") ? point(pointed.svg, pointed.index) : point()));
