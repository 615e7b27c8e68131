// Showing the view that the address names, the contents and the theme.

const views = [...document.querySelectorAll(".view")];
const menu = byId("menu");
const builders = {
  overview: () => showSideBySide(byId("rooflines"), "roofline"),
  cases: showCases,
  compare: showCompare,
  figures: showFigures,
};

function show(view, query = new URLSearchParams()) {
  for (const other of views) other.hidden = other === view ? false : "until-found"; // the browser's search opens them
  document.body.dataset.view = view.id;
  document.title = unique([view.querySelector("h1").textContent, "Roofline report"]).join(" · ");
  for (const item of document.querySelectorAll("nav a")) {
    item.ariaCurrent = item.getAttribute("href") === `#${view.id}` ? "page" : null;
  }
  menu.ariaExpanded = false;
  const contents = document.querySelector("aside");
  const below = contents.querySelector("[aria-current]")?.getBoundingClientRect().bottom - innerHeight;
  if (below > 0) contents.scrollBy(0, below + 80);
  point();
  builders[view.id]?.(query);
  preparePlots(view);
}

// A link to what this report lacks leads to the nearest thing that it has: the section, the device or the overview.
function followAddress(event) {
  const [, path, query] = location.hash.match(/^#?([^?]*)\??(.*)$/);
  const steps = (new URLSearchParams(`path=${path}`).get("path") || "overview").split("/");
  const found = steps.map((_, dropped) => byId(steps.slice(0, steps.length - dropped).join("/")));
  const target = found.find(one => one?.closest(".view")) ?? byId("overview");
  const view = target.closest(".view");
  byId("lost").hidden = target === found[0];
  show(view, new URLSearchParams(query));
  if (event) view.querySelector("h1").focus({ preventScroll: true });
  if (target === view) scrollTo(0, 0);
  else target.scrollIntoView();
}

function setTheme(dark) {
  document.documentElement.style.colorScheme = dark ? "dark" : "light";
  byId("theme").ariaPressed = dark;
}

for (const view of views) {
  view.addEventListener("beforematch", () => {
    history.replaceState(null, "", `#${view.id}`);
    show(view);
  });
}
addEventListener("hashchange", followAddress);
phone.addEventListener("change", () => followAddress());
menu.addEventListener("click", () => (menu.ariaExpanded = menu.ariaExpanded !== "true"));
byId("contents").addEventListener("click", () => (menu.ariaExpanded = false));
byId("skip").onclick = () => document.querySelector(".view:not([hidden]) h1").focus();
byId("theme").onclick = event => setTheme(event.currentTarget.ariaPressed !== "true");
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.addEventListener("change", () => setTheme(prefersDark.matches));
setTheme(prefersDark.matches);
followAddress();
