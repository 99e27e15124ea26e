// The review page. Users' text only ever goes into text nodes, and the server's policy forbids any other way.

const POLL_MILLISECONDS = { running: 200, reporting: 1000, otherwise: 15000 };
const MAX_UNDOS = 200;
const NUMBERED_PARTS = 9;
const FOLDED_CHARS = 200;
const TELLING_WORD = /(\p{L}{4,}|\p{N}+)/gu;

const byId = (id) => document.getElementById(id);
const percent = (share) => `${Math.round(100 * share)}%`;
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// These outlast a reload, so the reviewer gets the same answer back, and can still undo.
const tab = (sessionStorage.tab ??= crypto.getRandomValues(new Uint32Array(4)).join("-"));
const given = JSON.parse(sessionStorage.given ?? "[]");

let card = null;
let isBusy = false;
let progressTimer = null;
let progressCall = Promise.resolve();
let isProgressDue = false;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

async function call(route, body) {
  const headers = { "Content-Type": "application/json" };
  if (sessionStorage.token) headers.Authorization = `Bearer ${sessionStorage.token}`;
  const caller = { tab, reviewer: byId("reviewer").value };
  const options = body ? { method: "POST", body: JSON.stringify({ ...caller, ...body }) } : {};
  const response = await fetch(`v1/review/${route}`, { headers, ...options }).catch(() => {
    throw new Error("The server does not answer. Try again when it is back.");
  });
  const reply = await response.json().catch(() => ({ error: { message: `The server says ${response.status}.` } }));
  if (reply.error) throw Object.assign(new Error(reply.error.message), { status: response.status });
  return reply;
}

// Runs one action at a time, so that a key that is pressed twice cannot label an answer that nobody has seen.
async function act(action) {
  if (isBusy) return;
  isBusy = true;
  byId("problem").textContent = "";
  try {
    await action();
    updateProgress();
  } catch (error) {
    byId("saved").textContent = "";
    byId("problem").textContent = error.message;
    if (error.status === 401) askForToken();
    if (error.status === 409) await showNext().catch(() => {});
  } finally {
    sessionStorage.given = JSON.stringify(given.slice(-MAX_UNDOS));
    byId("undo").disabled = !given.length;
    isBusy = false;
  }
}

function askForToken() {
  byId("problem").textContent = sessionStorage.token ? "That is not the server's token." : "";
  sessionStorage.removeItem("token");
  card = null;
  for (const id of ["card", "finished", "progress", "verdicts"]) byId(id).hidden = true;
  byId("sign-in").hidden = false;
  byId("token").focus();
}

async function showNext() {
  show((await call("next", {})).card);
}

function show(next) {
  const hasChanged = Boolean(card || next); // with nothing to do, the page asks again now and then
  card = next;
  byId("sign-in").hidden = true;
  byId("verdicts").hidden = false;
  byId("card").hidden = !card;
  byId("finished").hidden = Boolean(card);
  byId("note").value = "";
  byId("parts").replaceChildren(...(card?.parts ?? []).map(partItem));
  enableVerdicts();
  if (card) {
    for (const name of ["instruction", "question", "answer", "context", "tools", "result"]) byId(name).textContent = card[name];
    byId("options").replaceChildren(...Object.entries(card.options).map(optionItem));
    byId("turns").replaceChildren(...card.turns.map(turnItem));
    byId("run").hidden = !card.turns.length;
    byId("returned").hidden = !card.result;
    byId("offered").hidden = !card.tools;
    byId("gold").textContent = card.gold.join("\n");
    const passages = card.passages.length ? card.passages : [null];
    byId("passages").replaceChildren(...passages.map((passage) => quote(passage, card.answer)));
    byId("how-to-mark").hidden = !card.parts.length;
    byId("expected").hidden = !card.gold.length;
    byId("closest").hidden = !card.context || card.parts.length > 0;
    byId("whole-context").hidden = !card.context;
    byId("card").dataset.id = card.id;
    document.body.classList.toggle("pair", Boolean(card.is_pair));
  }
  if (!hasChanged) return;
  byId(card ? "card" : "finished").focus({ preventScroll: true });
  scrollTo(0, 0);
}

function optionItem([label, text]) {
  const answers = (card.is_pair ? card.parts.map((part) => part.text) : [card.answer]).map((each) => each?.trim().toLowerCase());
  const isChosen = [label, text].some((each) => answers.includes(each.toLowerCase()));
  return element("li", isChosen ? "text chosen" : "text", element("b", "", label), text && `  ${text}`);
}

// A system prompt or a long result would bury the run, so only its start shows until it is opened.
function turnItem({ role, text, calls, has_failed }) {
  const words = Object.assign(element("p", has_failed ? "text failed" : "text", text), { dir: "auto" });
  const isFolded = !["user", "assistant"].includes(role) && text.length > FOLDED_CHARS;
  const said = isFolded ? element("details", "", element("summary", "", `${text.slice(0, FOLDED_CHARS)}…`), words) : words;
  const argument = ([name, value]) => element("p", "text argument", element("span", "field", `${name}: `), value);
  const made = calls.flatMap((each) => [element("b", "", each.tool), ...each.arguments.map(argument)]);
  return element("li", role === "user" ? "asked" : "", element("span", "guide", role), element("div", "", said, ...made));
}

// The words that a passage shares with the answer stand out, so that the eye finds the place.
function quote(passage, answer) {
  if (!passage) return element("blockquote", "lacking", "Nothing in the context matches this.");
  const shared = new Set(answer.toLowerCase().match(TELLING_WORD));
  const pieces = passage.split(TELLING_WORD).map((each) => (shared.has(each.toLowerCase()) ? element("b", "", each) : each));
  return Object.assign(element("blockquote", "", ...pieces), { dir: "auto" });
}

function partItem(part) {
  if (part.claim_index === null) return element("li", "", element("p", "text guide", part.text));
  const name = part.field ? [element("span", "field", `${part.field}: `)] : [];
  const words = Object.assign(element("span", "text", ...name, element("span", "value", part.text)), { dir: "auto" });
  const key = part.claim_index < NUMBERED_PARTS ? String(part.claim_index + 1) : "·";
  const button = element("button", "", Object.assign(element("kbd", "", key), { ariaHidden: "true" }), words);
  Object.assign(button, { type: "button", value: part.claim_index, ariaPressed: "false", title: "Mark as wrong" });
  button.addEventListener("click", () => mark(part.claim_index));
  return element("li", "", button, ...(card.context && !card.is_pair ? [quote(part.evidence, part.text)] : []));
}

function mark(index) {
  const button = byId("parts").querySelector(`button[value="${index}"]`);
  if (!button) return;
  button.ariaPressed = String(button.ariaPressed !== "true");
  enableVerdicts();
}

function marked() {
  return [...byId("parts").querySelectorAll('[aria-pressed="true"]')].map((button) => Number(button.value));
}

function enableVerdicts() {
  byId("wrong").disabled = !card;
  byId("right").disabled = byId("skip").disabled = !card || marked().length > 0;
}

function label(correct) {
  if (!card) return;
  act(async () => {
    const reviewer = byId("reviewer").value;
    const verdict = { id: card.id, reviewer, correct, wrong_claims: marked(), note: byId("note").value };
    const reply = await call("label", verdict);
    given.push(verdict);
    byId("saved").textContent = correct === null ? "Skipped." : card.is_pair ? "Saved." : `Saved as ${correct ? "right" : "wrong"}.`;
    show(reply.card);
  });
}

function undo() {
  if (!given.length) return;
  act(async () => {
    const last = given.at(-1);
    const reply = await call("undo", { id: last.id, reviewer: last.reviewer }).catch((error) => {
      if (error.status === 409) given.pop();
      throw error;
    });
    given.pop();
    byId("saved").textContent = "Undone.";
    show(reply.card);
    if (card?.id !== last.id) return;
    byId("note").value = last.note;
    last.wrong_claims.forEach(mark);
  });
}

// The figures take longer than the next answer does, so they come apart from it, and one call at a time.
function updateProgress() {
  if (isProgressDue) return;
  isProgressDue = true;
  progressCall = progressCall.then(async () => {
    isProgressDue = false;
    clearTimeout(progressTimer);
    const reply = await call("progress").catch(() => null); // the next verdict will say what is wrong
    if (reply) showProgress(reply);
    const pause = POLL_MILLISECONDS[reply?.refit.state] ?? POLL_MILLISECONDS.otherwise;
    progressTimer = setTimeout(() => (card || !reply ? updateProgress() : act(showNext)), pause);
  });
}

function showProgress({ experiment, progress, refit, has_report }) {
  const { estimate, low, high, milestone } = progress;
  byId("experiment").textContent = experiment;
  document.title = `Review ${experiment}`;
  byId("progress").hidden = false;
  byId("estimate").textContent = estimate === null ? "Not known yet" : percent(estimate);
  const range = low === null ? "" : `Very likely ${percent(low)} to ${percent(high)}`;
  byId("interval").textContent = progress.reason ? `So far, ${progress.reason}.` : range;
  Object.assign(byId("band").style, { left: percent(low ?? 0), width: percent((high ?? 1) - (low ?? 0)) });
  byId("point").hidden = estimate === null;
  byId("point").style.left = percent(estimate ?? 0);

  const next = milestone?.labels ? `About ${counted(milestone.labels, "more label")} for` : "Refit now for";
  byId("milestone").textContent = milestone ? `${next} ${milestone.reward}.` : "";
  if (progress.has_many_skips) byId("milestone").textContent = "The skipped answers keep that range wide. Another reviewer would get them first.";
  const skips = progress.skipped ? `, and ${progress.skipped} skipped` : "";
  byId("counts").textContent = `${counted(progress.labels, "label")} so far${skips}.`;
  byId("summary").textContent = counted(progress.labels, "label") + (estimate === null ? "" : `, ${percent(estimate)} right`);

  if (progress.comparison) {
    byId("interval").textContent = progress.comparison;
    byId("estimate").textContent = "";
  }

  byId("refit").disabled = refit.state === "running";
  byId("refit").textContent = progress.new_labels ? `Refit with ${counted(progress.new_labels, "new label")}` : "Refit";
  byId("report").hidden = !has_report;
  const states = {
    idle: "A refit learns from the labels, and writes the report.",
    running: "Refitting. You can go on labelling.",
    reporting: "The refit is done. Its report is being written.",
    done: "The refit is done, and its report is ready.",
    failed: `The refit failed, and the labels are safe. ${refit.error}`,
  };
  if (byId("refit-state").textContent !== states[refit.state]) byId("refit-state").textContent = states[refit.state];
  byId("refit-state").classList.toggle("failed", refit.state === "failed");
}

const KEYS = {
  y: () => label(true),
  n: () => label(false),
  s: () => label(null),
  z: undo,
  c: () => byId("whole-context").toggleAttribute("open"),
  t: () => byId("note").focus(),
};

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat || event.isComposing) return;
  if (event.target.matches("input")) {
    if (card && ["Enter", "Escape"].includes(event.key)) byId("card").focus({ preventScroll: true });
    return;
  }
  const action = /^[1-9]$/.test(event.key) ? () => mark(event.key - 1) : KEYS[event.key.toLowerCase()];
  if (!action) return;
  event.preventDefault();
  action();
});
for (const [id, key] of Object.entries({ right: "y", wrong: "n", skip: "s", undo: "z" })) {
  // The second half of a double click would label the next answer unseen.
  byId(id).addEventListener("click", (event) => event.detail < 2 && KEYS[key]());
}
byId("refit").addEventListener("click", () => act(() => call("refit", {})));
byId("reviewer").value = localStorage.reviewer ?? "";
byId("reviewer").addEventListener("input", () => (localStorage.reviewer = byId("reviewer").value));
byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.token = byId("token").value.trim();
  byId("token").value = "";
  act(showNext);
});

act(showNext);
