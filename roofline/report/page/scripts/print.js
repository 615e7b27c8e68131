// The verdicts on paper, where no table can be paged through or opened.

const MOST_PRINTED = 100; // cases of one workload on one device, unless the table of cases is what is printed

function printedVerdicts(rows, most) {
  const cells = (tag, texts) => element("tr", texts.map(text => element(tag, text)));
  return [...Map.groupBy(rows, row => row.device)].flatMap(([device, own]) => {
    const lines = [...Map.groupBy(own, row => row.workload)].flatMap(([workload, group]) => {
      const listed = group.length > most ? group.filter(row => row.status === "failed").slice(0, 10) : group;
      const shares = group.filter(row => row.shareText).sort((a, b) => a.share - b.share);
      const range = shares.length ? `, at ${shares[0].shareText} to ${shares.at(-1).shareText} of their roofs` : "";
      const heading = Object.assign(element("th", `${workload}: ${counted(group.length, "case")}${range}`), { colSpan: 5 });
      if (listed !== group) heading.append(". To list them all, print from “All cases”.");
      return [element("tr", heading), ...listed.map(row => cells("td", [row.parameters, row.rateText, pace(row), shareWords(row), row.reason ?? row.causes]))];
    });
    const head = element("thead", cells("th", ["Case", "Rate", "Time", "Share of its roof", "Causes"]));
    return [element("h1", "Verdicts ", element("span.on", deviceName(device))), element("table", head, element("tbody", lines))];
  });
}

// The overview prints the whole report, a device's view that device, and any other view itself.
addEventListener("beforeprint", () => {
  const view = byId(document.body.dataset.view);
  const isWanted = device => view.id === "overview" || String(device) === view.dataset.device;
  for (const other of document.querySelectorAll(".view")) {
    other.classList.toggle("unprinted", other !== view && !(other.dataset.device && isWanted(other.dataset.device)));
  }
  byId("printed").replaceChildren(...(view.id === "cases"
    ? printedVerdicts(table.getData("active"), Infinity)
    : printedVerdicts(cases.filter(row => row.status !== "skipped" && isWanted(row.device)), MOST_PRINTED)));
});
addEventListener("afterprint", () => byId("printed").replaceChildren());
