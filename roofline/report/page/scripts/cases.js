// The table of all cases. Tabulator sorts, filters and pages it.

const STATUSES = [
  ["", "Measured or failed"], ["measured", "Measured"], ["failed", "Failed"], ["skipped", "Skipped"],
  ["above", "Above the roof"], ["all", "All"],
];
const casesForm = document.querySelector("#cases form");
let table = null;
let wanted = () => true;

const kindsOf = row => (row.explained ?? []).map(([kind]) => kind);

// Every word of the search must occur. One such as size=200 must be an axis with just that value.
function filterFor(query) {
  const { q = "", device, workload, status = "", cause, reason } = Object.fromEntries(query);
  const words = q.toLowerCase().split(/[\s,]+/).filter(Boolean).map(word => (/=\d+$/.test(word) ? `${word} ` : word));
  const text = row => (row.text ??= [row.workload, row.parameters, data.devices[row.device].name, shareWords(row), row.causes, row.reason, ""]
    .join(" ").replace(/[,\s]/g, " ").toLowerCase());
  const ofStatus = { "": row => row.status !== "skipped", all: () => true, above: row => row.fault };
  const hasStatus = Object.hasOwn(ofStatus, status) ? ofStatus[status] : row => row.status === status;
  return row => Boolean(hasStatus(row))
    && (!device || data.devices[row.device].key === device)
    && (!workload || row.workload === workload)
    && (!cause || kindsOf(row).includes(cause))
    && (!reason || row.reason === reason)
    && words.every(word => text(row).includes(word));
}

function caseColumns() {
  const column = (title, field, draw, options) => ({
    title, field, minWidth: 70, variableHeight: true,
    sorter: "number", sorterParams: { alignEmptyValues: "bottom" }, headerSortStartingDir: "desc",
    titleFormatter: () => element("button", title),
    formatter: cell => element("div", draw(cell.getData())),
    ...options,
  });
  const inOrder = key => ({
    sorter: (_a, _b, a, b) => naturally(key(a.getData()), key(b.getData())), headerSortStartingDir: "asc",
  });
  const small = text => text && element("small", text);
  const name = row => opener(row, element("b", namesOf(row)[0]), small(namesOf(row)[1]));
  const speed = row => (row.unit === "call" ? [pace(row), small(row.rateText)] : [row.rateText, small(pace(row))]);
  const owner = row => data.devices.length > 1 && element("small", deviceName(row.device));
  const reason = row => row.reason && element("span.reason", row.reason);
  const byName = inOrder(row => `${row.workload} ${row.parameters}`);
  if (phone.matches) {
    return [
      column("Case", "parameters", row => [name(row), owner(row)], { ...byName, widthGrow: 5 }),
      column("Speed", "rate", row => reason(row) || speed(row), { widthGrow: 4 }),
      column("Share", "share", share, { widthGrow: 3 }),
    ];
  }
  const spare = { hozAlign: "right", headerHozAlign: "right", minWidth: 112, responsive: 2 };
  return [
    column("Case", "parameters", name, { ...byName, minWidth: 170, widthGrow: 5, responsive: 0 }),
    column("Device", "device", owner, {
      ...inOrder(row => data.devices[row.device].name), minWidth: 130, visible: data.devices.length > 1, responsive: 0,
    }),
    column("Speed", "rate", speed, { minWidth: 170, responsive: 0 }),
    column("Bandwidth", "bandwidth", row => row.bandwidthText, spare),
    column("Flops", "performance", row => row.performanceText, { ...spare, minWidth: 116 }),
    column("Share of roof", "share", share, { minWidth: 156, responsive: 0 }),
    column("Causes", "causes", row => reason(row) || small(row.causes), {
      ...inOrder(row => row.causes || row.reason || "\uffff"), minWidth: 140, widthGrow: 3, responsive: 1,
    }),
  ];
}

function buildTable() {
  table?.destroy();
  const failedFirst = cases.toSorted((a, b) => (b.status === "failed") - (a.status === "failed"));
  table = new Tabulator("#table", {
    data: failedFirst,
    columns: caseColumns(),
    columnDefaults: { resizable: false },
    initialFilter: row => wanted(row),
    layout: "fitColumns",
    responsiveLayout: phone.matches ? false : "hide",
    renderVertical: "basic",
    pagination: true,
    paginationSize: 50,
    paginationButtonCount: phone.matches ? 3 : 5,
    keybindings: false,
    placeholder: "No case matches.",
  });
  table.on("dataFiltered", (_, rows) => {
    const status = document.querySelector("#cases [role=status]");
    status.textContent = `${rows.length.toLocaleString("en")} of ${counted(cases.length, "case")}`;
  });
  table.on("rowClick", (event, row) => !event.target.closest("button") && !String(getSelection()) && showDetails(row.getData()));
  table.on("pageLoaded", () => byId("table").getBoundingClientRect().top < 0 && casesForm.scrollIntoView());
}

function filterCases(query) {
  wanted = filterFor(query);
  if (table?.initialized) table.setFilter(row => wanted(row));
}

function showCases(query) {
  const search = Object.assign(element("input"), {
    type: "search", name: "q", value: query.get("q") ?? "", placeholder: "Name, axis=value, cause or reason",
  });
  const list = (name, label, options) => choice(name, label, [["", "All"], ...options], query.get(name));
  casesForm.replaceChildren(
    element("label.search", element("span", "Search"), search),
    list("device", "Device", data.devices.map(({ key, name }) => [key, name])),
    list("workload", "Workload", unique(cases.map(row => row.workload))),
    choice("status", "Status", STATUSES, query.get("status")),
    list("cause", "Cause", unique(cases.flatMap(kindsOf)).sort()),
    ...(query.has("reason") ? [list("reason", "Reason", [])] : []),
  );
  filterCases(query);
  if (!table) buildTable();
}

follow(casesForm, filterCases);
phone.addEventListener("change", () => {
  table?.destroy();
  table = null;
});
