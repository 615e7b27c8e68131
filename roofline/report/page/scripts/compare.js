// Devices side by side: the cases of one workload, or one figure.

const AT_ONCE = 40; // rows
const factor = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 }).format;
const compareForm = document.querySelector("#compare form");
const figuresForm = document.querySelector("#figures form");

// A workload as a grid. An axis that chooses the device, such as a back end, makes columns; the others make rows.
function gridOf(workload) {
  const own = cases.filter(row => row.workload === workload).map(row => ({ row, axes: axesOf(row) }));
  const choosing = new Set(own.flatMap(({ axes }) => axes.filter(([, value]) => data.onGpu.includes(value)).map(([axis]) => axis)));
  const series = new Map();
  const lines = new Map();
  for (const { row, axes } of own) {
    const way = axes.filter(([axis]) => choosing.has(axis) && axis !== "device").map(([, value]) => value).join(", ");
    const rest = axes.filter(([axis]) => !choosing.has(axis) && axis !== "device");
    const key = `${data.devices[row.device].key} ${way}`.trim();
    const name = rest.map(pair => pair.join("=")).join(", ");
    if (row.status !== "skipped") series.set(key, { key, device: row.device, way });
    if (!lines.has(name)) lines.set(name, { name, axes: new Map(rest), rows: new Map() });
    lines.get(name).rows.set(key, row);
  }
  const tried = [...lines.values()].filter(line => [...line.rows.values()].some(row => row.status !== "skipped"));
  const axes = new Map();
  for (const [axis, value] of tried.flatMap(line => [...line.axes])) axes.set(axis, (axes.get(axis) ?? new Set()).add(value));
  const ordered = [...axes].map(([axis, values]) => [axis, [...values].every(isFinite) ? [...values].sort((a, b) => a - b) : [...values]]);
  const byAxes = (a, b) => ordered.map(([axis, values]) => values.indexOf(a.axes.get(axis)) - values.indexOf(b.axes.get(axis))).find(Boolean) ?? 0;
  return { series: [...series.values()], lines: tried.sort(byAxes), axes: ordered };
}

const seriesName = ({ device, way }) => [data.devices[device].name, way].filter(Boolean).join(": ");

function comparedRow(line, series, against) {
  const rows = series.map(({ key }) => line.rows.get(key));
  const rates = rows.map(row => row?.rate).filter(Boolean);
  const base = against ? line.rows.get(against) : rows.find(row => row?.rate === Math.min(...rates));
  const cells = rows.map((row, column) => {
    const cell = element(`td.d${series[column].device}`);
    cell.dataset.label = seriesName(series[column]);
    if (row?.rate) {
      const ratio = base?.unit === row.unit && rates.length > 1 && `${factor(row.rate / base.rate)}×`;
      const race = element("span.race", meter(row.rate / Math.max(...rates)), element("span.ratio", ratio));
      const words = element("small", element("span", pace(row)), element("span", shareWords(row)));
      cell.append(opener(row, element("b", row.rateText), race, words));
    } else if (row) {
      cell.append(opener(row, share(row)));
    }
    return cell;
  });
  return element("tr", Object.assign(element("th", line.name), { scope: "row" }), cells);
}

function showCompare(query, changed) {
  const workloads = unique(cases.filter(row => row.status !== "skipped").map(row => row.workload));
  const workload = query.get("workload") ?? workloads[0];
  if (changed === "workload") for (const name of [...query.keys()]) if (name !== "workload") query.delete(name);
  const { series, lines, axes } = gridOf(workload);
  const against = query.get("against");
  if (!changed || changed === "workload") {
    compareForm.replaceChildren(
      choice("workload", "Workload", workloads, workload),
      ...axes.map(([axis, values]) => choice(`.${axis}`, axis, [["", "All"], ...values], query.get(`.${axis}`))),
      choice("against", "Relative to", [["", "The slowest"], ...series.map(one => [one.key, seriesName(one)])], against),
    );
    if (changed) compareForm.querySelector("select").focus();
  }
  const narrowed = axes.map(([axis]) => [axis, query.get(`.${axis}`)]).filter(([, value]) => value);
  const chosen = lines.filter(line => narrowed.every(([axis, value]) => line.axes.get(axis) === value));
  const shown = series.filter(({ key }) => chosen.some(line => (line.rows.get(key)?.status ?? "skipped") !== "skipped"));
  const view = byId("compare");
  for (const figure of view.querySelectorAll("figure")) figure.hidden = figure.dataset.chart !== workload || narrowed.length > 0;
  view.querySelector("[role=status]").textContent = chosen.length
    ? `${counted(chosen.length, "case")}. A bar is the rate against the fastest in its row.`
    : "No case matches.";
  view.querySelector(".terms").replaceChildren(...termsFor(workload, chosen.flatMap(line => [...line.axes.values()])));
  const headings = shown.map(({ device, way }) => element("th", deviceName(device), way && element("small", way)));
  const body = element("tbody");
  const more = view.querySelector(".more");
  more.onclick = () => {
    body.append(...chosen.slice(body.rows.length, body.rows.length + AT_ONCE).map(line => comparedRow(line, shown, against)));
    more.hidden = body.rows.length === chosen.length;
  };
  more.onclick();
  view.querySelector("table").style.setProperty("--columns", shown.length);
  view.querySelector("table").replaceChildren(element("thead", element("tr", element("th", "Case"), headings)), body);
}

function showFigures(query, changed) {
  const figures = [...document.querySelectorAll("figure[data-device]")];
  const headings = new Map(figures.map(figure => [figure.dataset.chart, figure.querySelector("h2").textContent]));
  const name = query.get("figure") ?? figures[0]?.dataset.chart;
  if (!changed) figuresForm.replaceChildren(choice("figure", "Figure", [...headings], name));
  const gallery = document.querySelector("#figures .gallery");
  const [first] = showSideBySide(gallery, name);
  gallery.append(element("p.caption", first?.querySelector(".caption").textContent ?? "No device has this figure."));
}

if (compareForm) {
  follow(compareForm, showCompare);
  follow(figuresForm, showFigures);
}
