// Controls for the commands' options, and messages that name a control where a command names a flag.

const OPTIONS = JSON.parse(document.body.dataset.options);
// Any other option goes by its flag, and any other choice by its word.
const TITLES = {
  budget: "Rows in the batch", by: "Groups", find: "Class to find", task: "Kind of labels", check: "Random check",
  id: "ID", text: "Categories", ignore: "Leave out", blank: "Blank code", sheet: "Worksheet", decimal: "Decimal mark",
  group: "Label whole groups", xlsx: "Excel sheets", "wanted-rmse": "Wanted error",
};
const CHOICES = {
  predict: "Predict every row", mean: "Mean, total or shares", max: "Find highest, or a class", min: "Find lowest",
  regression: "Numbers", classification: "Classes", ".": "Point", ",": "Comma", dmy: "Day first", mdy: "Month first",
};
// In turn: the user's own text in quotes, asides for programmers, the update command, and a flag.
const COMMAND_TALK = /(?<!\w)'[^']*'(?!\w)| \([^()]*(?:in Python|=True)\)|,? which --json lists| To choose on the page, run: .*|(?: by running| with): fewlabels (update) .*|(?:fit |more (?:with )?)?--([a-z][a-z-]*)(?: ""| [A-Z]{4,}\b)?/g;

const titleOf = (name) => TITLES[name] ?? name[0].toUpperCase() + name.slice(1).replaceAll("-", " ");
const fieldOf = (name, within = document) => within.querySelector(`[data-option~="${name}"]`);

function worded(text, within) {
  const parts = [];
  let end = 0;
  for (const { 0: match, 1: update, 2: flag, index } of text.matchAll(COMMAND_TALK)) {
    const name = update ?? flag;
    const title = update ? "Read the table again" : name && titleOf(name);
    const field = name && (fieldOf(name, within) ?? fieldOf(name));
    const control = field ? h("button", { type: "button", class: "link", click: () => reveal(field, true) }, title) : name && `“${title}”`;
    parts.push(text.slice(end, index), update && " with ", match.startsWith("'") ? match : control, update && ".");
    end = index + match.length;
  }
  return [...parts, text.slice(end)];
}

function reveal(field, takesFocus) {
  field.dispatchEvent(new Event("reveal", { bubbles: true }));
  for (let fold = field.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
  field.scrollIntoView({ block: "nearest" });
  if (takesFocus) field.querySelector("input, select")?.focus();
}

// ``remembered`` has the words of each use, in a list or by target. The field's ``given`` says what was changed.
function optionField(option, remembered = []) {
  const targets = Array.isArray(remembered) ? [] : Object.keys(remembered);
  const title = titleOf(option.name);
  const control = (word, label) => {
    if (option.is_switch) return h("input", { type: "checkbox", "aria-label": label, checked: word === "True" });
    if (!option.choices.length) return h("input", { "aria-label": label, value: word, placeholder: option.default, list: option.n_words === 1 && /column/.test(option.help) && "names" });
    const blank = !word && h("option", { value: "" }, option.default || "Default");
    return h("select", { "aria-label": label }, blank, option.choices.map((value) => h("option", { value, selected: value === word }, CHOICES[value] ?? value)));
  };
  const line = (words, target) => h("div", { class: "words" }, targets.length > 1 && h("span", {}, target),
    Array.from({ length: option.n_words }, (_, at) => control(words[at], [title, targets.length > 1 && `of ${target}`, option.n_words > 1 && at + 1].filter(Boolean).join(" "))));
  const lines = h("div", { class: "lines" }, Object.values(remembered).map((words, at) => line(words, targets[at])));
  const typed = () => [...lines.children].map((each) => [...each.querySelectorAll("input, select")].map((input) => (option.is_switch ? String(input.checked) : input.value.trim())));
  const filled = (uses) => uses.filter((words) => words.some(Boolean));
  const grow = () => {
    const canGrow = !lines.children.length || (option.is_repeated && !targets.length);
    if (canGrow && filled(typed()).length === lines.children.length) lines.append(line([]));
  };
  grow();
  const before = typed();
  function given() {
    const isSame = (one, other) => JSON.stringify(one) === JSON.stringify(other);
    if (isSame(filled(typed()), filled(before)) && !targets.length) return [];
    if (!targets.length) return filled(typed()).length ? filled(typed()) : [before[0].map(() => option.unset)];
    return typed().flatMap((words, at) => (isSame(words, before[at]) ? [] : [words.map((word, place) => (place ? "" : `${targets[at]}=`) + (word || option.unset || "none"))]));
  }
  const field = h("div", { class: option.is_switch ? "option switch" : "option", "data-option": option.name, input: grow },
    h("strong", { click: () => lines.querySelector("input, select")[option.is_switch ? "click" : "focus"]() }, title),
    lines, h("p", { class: "quiet" }, worded(option.help)), h("p", { class: "refusal", role: "alert" }));
  return Object.assign(field, { given });
}

function optionFields(options, remembered = {}) {
  return h("div", { class: "fields" }, options.map((option) => optionField(option, remembered[option.name])));
}

function givenIn(form) {
  const changed = [...form.querySelectorAll(".option")].map((field) => [field.dataset.option, field.given()]);
  return Object.fromEntries(changed.filter(([, uses]) => uses.length));
}

// A message stands beside the control that it names or whose text it quotes, or the only one that was changed.
function refuse(form, message, elsewhere = form.lastElementChild) {
  for (const each of form.querySelectorAll(".refusal")) fill(each);
  if (!message) return;
  const changed = [...form.querySelectorAll(".option")].filter((field) => field.given().length);
  const named = [...message.matchAll(COMMAND_TALK)].map((match) => match[2] && fieldOf(match[2], form)).find(Boolean);
  const quotes = (field) => [...field.querySelectorAll("input")].some(({ value }) => [value, ...value.split(/[,:=<>]/)].some((part) => part && message.includes(`'${part.trim()}'`)));
  const quoting = [...form.querySelectorAll("[data-option]")].find(quotes);
  const meant = changed.find(({ dataset }) => new RegExp(`\\b(the|a) ${dataset.option}\\b`, "i").test(message));
  const field = (changed.includes(named) ? named : changed.find(quotes)) ?? named ?? quoting ?? meant ?? (changed.length === 1 && form.id !== "start" ? changed[0] : elsewhere);
  fill(field.querySelector(":scope > .refusal"), worded(message, form));
  reveal(field);
}
