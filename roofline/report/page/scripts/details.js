// All that is known of one case, in a dialog.

const details = byId("details");
const sentence = text => text[0].toUpperCase() + text.slice(1).replace(/\.?$/, ".");

function showDetails(row) {
  const figures = Object.entries({
    Rate: row.rateText,
    [`Time per ${row.unit}`]: row.timeText,
    "One call": row.call,
    "Spread of the samples": row.spread,
    Bandwidth: row.bandwidthText,
    Performance: row.performanceText,
    Intensity: row.intensity,
    "Working set": row.workingSet,
  }).filter(([, value]) => value);
  const axes = axesOf(row);
  const terms = termsFor(row.workload, axes.map(([, value]) => value));
  const causes = (row.explained ?? []).map(([kind, gain, ...words]) =>
    entry(`${kind}, ${gain}`, words.filter(Boolean).map(sentence).join(" ")));
  const close = Object.assign(element("button", "Close"), { onclick: () => details.close() });
  const [heading, subheading] = namesOf(row);
  const title = Object.assign(element("h2", heading, element("small", subheading)), { id: "details-title" });
  const compared = address("compare", [["workload", row.workload], ...axes.map(([axis, value]) => [`.${axis}`, value])]);
  details.replaceChildren(element(
    "div",
    element("header", element("div", title, deviceName(row.device)), close),
    share(row),
    element("p.verdict", row.reason ?? sentence(row.verdict)),
    figures.length && element("dl.roofs", figures.map(pair => entry(...pair))),
    causes.length && [element("h3", "Causes, and the gain from mending each"), element("dl.terms", causes)],
    (row.remarks ?? []).map(remark => element("p.caption", sentence(remark))),
    terms.length && [element("h3", "Terms"), element("dl.terms", terms)],
    byId("compare") && element("p", link(compared, "This case on every device")),
  ));
  details.showModal();
}

// A button that opens the details of a case.
function opener(row, ...children) {
  return Object.assign(element("button.case", ...children), { onclick: () => showDetails(row) });
}

details.addEventListener("click", event => (event.target === details || event.target.closest("a")) && details.close());
