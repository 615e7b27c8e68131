// The data, and the elements and controls that every view builds. The scripts are joined into one module.

const data = JSON.parse(document.getElementById("data").textContent);
const phone = matchMedia("screen and (max-width: 640px)");
const byId = id => document.getElementById(id);
const unique = values => [...new Set(values)];
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const naturally = new Intl.Collator("en", { numeric: true }).compare;

const columns = Object.entries(data.cases.columns);
const cases = Array.from({ length: data.cases.count }, (_, id) => {
  const row = { id };
  for (const [name, { values, codes }] of columns) row[name] = values[codes[id]];
  return row;
});

// An element, as "tag.class". Strings become text nodes, so that a user's text is never read as markup.
function element(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  made.append(...children.flat().filter(Boolean));
  return made;
}

const address = (view, query) => `#${view}?${new URLSearchParams(query)}`;
const link = (href, text) => Object.assign(element("a", text), { href });
const deviceName = index => element(`span.device.d${index}`, data.devices[index].name);
const entry = (term, text) => element("div", element("dt", term), element("dd", text));
const namesOf = row => (row.workload === data.own ? [row.parameters, row.workload] : [row.workload, row.parameters]);
const pace = row => row.timeText && `${row.timeText} per ${row.unit}`;

function meter(fraction) {
  const bar = element("i");
  bar.style.width = `${Math.min(100 * fraction, 100)}%`;
  return element("span.meter", bar);
}

function shareWords(row) {
  if (row.status !== "measured") return row.status;
  if (!row.shareText) return row.limit ? `No roof: ${row.limit}` : "No roof";
  return `${row.shareText} of ${row.roof} roof${row.fault ? ", above it" : ""}`;
}

function share(row) {
  if (row.status !== "measured") return element(`span.badge.${row.status}`, row.status);
  if (!row.shareText) return element("span.muted", shareWords(row));
  const words = element("span", element("b", row.shareText), shareWords(row).slice(row.shareText.length));
  return element(`span.share.d${row.device}${row.fault ? ".fault" : ""}`, words, meter(row.share));
}

// The axes of a case, from its "name=value, name=value".
function axesOf(row) {
  const pairs = row.parameters.split(/, (?=[^\s,=]+=)/).map(part => part.match(/^([^=]+)=(.*)$/s)?.slice(1));
  return row.parameters && pairs.every(Boolean) ? pairs : row.parameters ? [["case", row.parameters]] : [];
}

// What those values of a workload's axes mean that its study explains.
function termsFor(workload, values) {
  const glossary = Object.hasOwn(data.glossary, workload) ? data.glossary[workload] : {};
  return Object.entries(glossary).filter(([word]) => values.includes(word)).map(pair => entry(...pair));
}

// A labelled list. An option is a value, or a value and its text.
function choice(name, label, options, chosen) {
  const pairs = options.map(option => (Array.isArray(option) ? option : [option, option]));
  if (chosen && !pairs.some(([value]) => value === chosen)) pairs.push([chosen, chosen]);
  const list = element("select", pairs.map(([value, text]) => new Option(text, value, false, value === chosen)));
  list.name = name;
  return element("label", element("span", label), list);
}

// Calls `update` with a form's values when they change, and keeps them in the address so that it can be shared.
function follow(form, update) {
  form.addEventListener("submit", event => event.preventDefault());
  form.addEventListener("input", event => {
    const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
    update(query, event.target.name);
    history.replaceState(null, "", address(form.closest(".view").id, query));
  });
}
