// Labels wait here, and in the browser's storage, until the server says that they are on disk.

const outbox = [];
let isSending = false;
let cannotSave = "";
let savedAt = 0;

const newId = () => [...crypto.getRandomValues(new Uint8Array(8))].map((byte) => byte.toString(16).padStart(2, "0")).join("");
const outboxName = () => `fewlabels:${study.mark}:unsaved:`;

// Resolves with what was saved. It is rejected only if the labels themselves are refused.
function save(labels, text) {
  const item = { text, body: { who, labels: labels.map((label) => ({ id: newId(), ...label })) } };
  const name = `${outboxName()}${Date.now()}:${newId()}`;
  return post(name, { ...item, isKept: stored("localStorage", name, item) });
}

function post(name, item) {
  return new Promise((resolve, reject) => {
    outbox.push({ ...item, name, resolve, reject });
    send();
  });
}

// An earlier visit may have ended with labels unsaved. Their ids make it safe to send them twice.
function adoptUnsaved() {
  for (const name of (stored("localStorage") ?? []).filter((name) => name.startsWith(outboxName())).sort()) {
    const item = stored("localStorage", name);
    if (!item) continue;
    post(name, { ...item, isKept: true }).then(
      () => ($("last").textContent = `Saved what was left from before: ${item.text}.`),
      (error) => ($("last").textContent = `Not saved: ${item.text}. ${error.message}`),
    );
  }
}

async function send() {
  if (isSending) return;
  isSending = true;
  while (outbox.length) {
    const item = outbox[0];
    showSaving();
    try {
      item.resolve((await api("POST", "labels", item.body)).saved);
    } catch (error) {
      // Sending the same labels again would meet the same refusal, and hold up all behind them.
      if (![413, 422, 500].includes(error.status)) {
        cannotSave = error.message;
        break;
      }
      item.reject(error);
    }
    [cannotSave, savedAt] = ["", performance.now()];
    stored("localStorage", outbox.shift().name, null);
  }
  isSending = false;
  showSaving();
}

function showSaving() {
  const state = cannotSave ? "bad" : outbox.length ? "busy" : "good";
  $("saved").className = state;
  $("saved").textContent = { bad: "Not saved", busy: "Saving …", good: "All saved" }[state];
  $("unsaved").hidden = !cannotSave;
  document.body.classList.toggle("stuck", Boolean(cannotSave));
  const where = outbox.every((item) => item.isKept) ? "This browser keeps that" : "Leave this tab open: it keeps that";
  const waiting = outbox.map((item) => item.text).join("; ");
  $("unsaved-why").textContent = `${cannotSave} Still to be saved: ${waiting}. ${where}, and goes on trying.`;
}

$("retry").onclick = send;
addEventListener("beforeunload", (event) => {
  if (outbox.some((item) => !item.isKept)) event.preventDefault();
});
