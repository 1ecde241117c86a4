// Labels wait here in order, and in the browser's storage, until the server says that they are on disk.
// Those that it refuses are set aside, to be changed or discarded, and hold up no others.

const outbox = [];
let refused = [];
let isSending = false;
let cannotSave = "";
let nSaves = 0;
// By row, when its labels last changed here, since a reply that left earlier knows nothing of that.
const changedAt = new Map();
// By person, row and target, the ids of this tab's labels, which a correction replaces even before they are listed.
const ownIds = new Map();

const slotOf = (row) => [row.key, row.repeat];
const nameOf = (row) => String(slotOf(row));
const placeOf = ({ pool_row, key, repeat }) => ({ pool_row, key, repeat });
const cellOf = (label) => `${nameOf(label)} ${label.target}`;
const outboxName = () => `fewlabels:${study.mark}:unsaved:`;
const labelsIn = (items) => items.flatMap((item) => item.body.labels);
const isUnsettled = (row, askedAt) => changedAt.get(nameOf(row)) >= askedAt || labelsIn([...outbox, ...refused]).some((label) => nameOf(label) === nameOf(row));

// ``rows`` has each label's row by name. It resolves with whether they were saved.
function save(labels, text, rows) {
  for (const label of labels) ownIds.set(who + cellOf(label), [...(ownIds.get(who + cellOf(label)) ?? []), label.id]);
  for (const item of refused.filter((item) => isSuperseded(item, labels))) discard(item);
  return post(keep({ text, rows, body: { who, labels } }));
}

function keep(item) {
  item.name ??= `${outboxName()}${Date.now()}:${String(++nSaves).padStart(9, "0")}:${TAB}`;
  return Object.assign(item, { isKept: stored("localStorage", item.name, item) });
}

function post(item) {
  return new Promise((resolve) => {
    outbox.push(Object.assign(item, { resolve }));
    send();
  });
}

function isSuperseded(item, later) {
  return item.body.labels.length && item.body.labels.every((label) => later.some((each) => cellOf(each) === cellOf(label)));
}

// An earlier visit may have ended with labels unsaved. Their ids make it safe to send them twice.
function adoptUnsaved() {
  for (const name of (stored("localStorage") ?? []).filter((name) => name.startsWith(outboxName())).sort()) {
    const item = stored("localStorage", name);
    if (item?.error) refused.push({ ...item, name, isKept: true });
    else if (item) post({ ...item, name, isKept: true }).then((isSaved) => isSaved && say(`Saved what was left from before: ${item.text}.`));
  }
  showSaving();
}

async function send() {
  showSaving();
  if (isSending) return;
  isSending = true;
  while (outbox.length) {
    const error = await api("POST", "labels", outbox[0].body).then(() => null, (error) => error);
    // Any other failure may pass, and the labels behind must not overtake these.
    cannotSave = error && ![413, 422, 500].includes(error.status) ? error.message : "";
    if (cannotSave) break;
    const item = outbox.shift();
    if (error && !isSuperseded(item, labelsIn(outbox))) setAside(item, error.message);
    else discard(item);
    item.resolve(!error);
  }
  isSending = false;
  showSaving();
}

function setAside(item, error) {
  refused.push(keep(Object.assign(item, { error })));
  showSaving();
}

function discard(item) {
  refused = refused.filter((each) => each !== item);
  stored("localStorage", item.name, null);
  for (const label of item.body.labels) changedAt.set(nameOf(label), performance.now());
  listing.version = null;
  showSaving();
  refresh();
}

function refusedForm(item) {
  const inputs = item.body.labels.map((label, at) => label.label != null && h("input", {
    value: label.label, maxlength: 200, "aria-label": `Change ${label.target} for row ${item.rows?.[at] ?? label.pool_row}`,
  }));
  function resend(event) {
    event.preventDefault();
    for (const [at, input] of inputs.entries()) {
      if (input && input.value !== input.defaultValue) item.body.labels[at].label = input.value.trim();
    }
    refused = refused.filter((each) => each !== item);
    const text = item.rows?.length === 1 && inputs[0] ? `${inputs[0].value} for row ${item.rows[0]}` : item.text;
    post(keep({ ...item, text, error: "" })).then((isSaved) => isSaved && say(`Saved ${text}.`));
    focusNext();
  }
  return h("form", { class: "banner bad", role: "alert", submit: resend },
    h("p", {}, h("strong", {}, `Not saved: ${item.text}. `), worded(item.error)),
    h("div", { class: "mend" }, inputs, inputs.length && h("button", {}, "Save again"), h("button", { type: "button", click: (event) => event.detail > 1 || (discard(item), focusNext()) }, "Discard")));
}

const refusedForms = new WeakMap();

function showSaving() {
  const state = cannotSave || refused.length ? "bad" : outbox.length || typedAhead.length ? "busy" : "good";
  $("saved").className = state;
  $("saved").textContent = { bad: "Not saved", busy: "Saving …", good: "All saved" }[state];
  $("unsaved").hidden = !cannotSave;
  const where = outbox.every((item) => item.isKept) ? "This browser keeps that" : "Leave this tab open: it keeps that";
  $("unsaved-why").textContent = cannotSave && `${cannotSave} Still to be saved: ${outbox.map((item) => item.text).join("; ")}. ${where}, and goes on trying.`;
  for (const item of refused) if (!refusedForms.has(item)) refusedForms.set(item, refusedForm(item));
  arrange($("refused"), refused.map((item) => refusedForms.get(item)));
}

$("retry").onclick = send;
// Another tab has changed or discarded it.
addEventListener("storage", ({ key, newValue }) => {
  if (!JSON.parse(newValue)?.error) refused = refused.filter((item) => item.name !== key);
  showSaving();
});
addEventListener("beforeunload", (event) => {
  if (typedAhead.length || [...outbox, ...refused].some((item) => !item.isKept)) event.preventDefault();
});
