// The review page. All of its state is in the URL fragment. `REVIEW` comes from data.js.
// When served, it fetches entries and posts marks. The static export embeds its entries and is read-only.

const PAGE_SIZE = 10;
const isServed = !REVIEW.entries;
const $ = (selector) => document.querySelector(selector);
const formatStatus = (status) => status.replaceAll("_", " ");
let selected = null; // the article or section that the keys act on
let latestRenderId = 0;

// Strings are appended as text nodes, so nothing in the data is ever parsed as HTML.
function createElement(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

function getUrlState() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

function buildUrlFragment(filters) {
  return "#" + new URLSearchParams(Object.entries(filters).filter(([, value]) => value));
}

function navigateTo(changes) {
  location.hash = buildUrlFragment({ ...getUrlState(), page: "", row: "", ...changes });
}

function showError(message) {
  $("#problem").hidden = !message;
  $("#problem").textContent = message;
}

async function fetchJson(path, options) {
  const response = await fetch(path, options).catch(() => {
    throw new Error("The review server is not responding. Start `cuegate review` again.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

// Mirrors the server's `ReviewIndex` filter, for the entries embedded in a static export.
function findEmbeddedEntries({ status, video, search = "", row }, first) {
  const words = search.trim().split(/\s+/).map((word) => word.replace(/[\\.+*?()|[\]{}^$]/g, "\\$&"));
  const pattern = new RegExp(words.join("\\s+") + (/\d\s*$/.test(search) ? "(?!\\d)" : ""), "i");
  const matches = REVIEW.entries.filter(
    (entry) =>
      (!status || entry.statuses.includes(status)) &&
      (!video || entry.video === video) &&
      (!row || entry.id === row) &&
      [entry.title, entry.video ?? "", entry.text].some((text) => pattern.test(text)),
  );
  return { total: matches.length, entries: matches.slice(first, first + PAGE_SIZE) };
}

function renderMarkButtons(entry, mark) {
  if (!mark) return null;
  const buttons = ["right", "wrong"].map((verdict) => {
    // A hop may state a false twin, so a bare "Wrong" could be misread as a verdict on the statement.
    const label = mark.kind === "fact" ? `Labelled ${verdict}` : verdict === "right" ? "Right" : "Wrong";
    const button = createElement("button", { type: "button", value: verdict }, label);
    button.title = `Mark this ${mark.kind} ${verdict}`;
    button.ariaPressed = String(mark.verdict === verdict);
    button.onclick = () => postMark(button.parentNode, button.ariaPressed === "true" ? "unmarked" : verdict);
    return button;
  });
  const group = createElement("span", { className: "marks" }, ...buttons);
  Object.assign(group.dataset, { entry: entry.id, subject: mark.id });
  return group;
}

// A mark is displayed only after the server has written it to disk.
async function postMark(group, verdict) {
  const { entry, subject } = group.dataset;
  const body = JSON.stringify({ entry, subject, verdict, sampled: Boolean(getUrlState().sample) });
  try {
    showMarks(await fetchJson("decisions", { method: "POST", body }));
    showError("");
  } catch (error) {
    showError(`That mark was not saved. ${error.message}`);
  }
}

function showMarks(marks) {
  const verdicts = new Map(marks.map((mark) => [mark.id, mark.verdict]));
  for (const button of document.querySelectorAll(".marks button")) {
    const verdict = verdicts.get(button.parentNode.dataset.subject);
    if (verdict) button.ariaPressed = String(verdict === button.value);
  }
}

function renderFrame({ src, large, time }) {
  const button = createElement("button", { type: "button" }, createElement("img", { src, alt: `The frame at ${time}`, loading: "lazy" }));
  button.onclick = () => {
    $("dialog img").src = large ?? src;
    $("dialog p").textContent = time;
    $("dialog").showModal();
  };
  return createElement("figure", {}, button, createElement("figcaption", {}, time));
}

// A clip is rendered when it is first played, since a long one takes seconds.
function renderPlayer({ label, src, poster }) {
  const video = src && createElement("video", { src, poster, controls: true, muted: true, preload: "none" });
  return createElement("figure", {}, video, createElement("figcaption", {}, label));
}

const renderNote = (text) => createElement("p", { className: "note" }, text);

function renderPanel(entry, { heading, notes, frames, mark }) {
  const title = createElement("div", { className: "heading" }, createElement("h3", {}, heading), renderMarkButtons(entry, mark));
  const frameStrip = frames.length > 0 && createElement("div", { className: "frames" }, ...frames.map(renderFrame));
  return createElement("section", { className: frameStrip ? "" : "no-frames" }, frameStrip, createElement("div", {}, title, ...notes.map(renderNote)));
}

function renderArticle(entry) {
  const heading = createElement(
    "div",
    { className: "heading" },
    createElement("h2", {}, createElement("a", { href: buildUrlFragment({ row: entry.id }) }, entry.title)),
    ...entry.statuses.map((status) => createElement("mark", { className: status, title: REVIEW.meanings[status] ?? "" }, formatStatus(status))),
    entry.video && createElement("a", { href: buildUrlFragment({ video: entry.video }), className: "video" }, entry.video),
    renderMarkButtons(entry, entry.mark),
  );
  const reasons = entry.statuses.includes("kept") ? [] : entry.statuses.map((status) => `${REVIEW.meanings[status] ?? formatStatus(status)}.`);
  return createElement(
    "article",
    {},
    heading,
    createElement("p", {}, entry.text),
    ...[...reasons, ...entry.notes].map(renderNote),
    createElement("div", { className: "players" }, ...entry.players.map(renderPlayer)),
    ...entry.panels.map((panel) => renderPanel(entry, panel)),
  );
}

function selectNode(node) {
  if (!node) return;
  selected?.classList.remove("selected");
  selected = node;
  node.classList.add("selected");
}

function getCurrentPage() {
  const { page, ...filters } = getUrlState();
  const number = Math.max(1, parseInt(page) || 1);
  return { filters, number, first: (number - 1) * PAGE_SIZE };
}

function fetchPage({ filters, first }) {
  return isServed ? fetchJson("entries?" + new URLSearchParams({ ...filters, first, count: PAGE_SIZE })) : findEmbeddedEntries(filters, first);
}

function showControls({ filters, number, first }, total, entryCount) {
  $("#status").value = filters.status ?? "";
  $("#search").value = filters.search ?? "";
  $("#sample").checked = Boolean(filters.sample);
  $("#position").value = entryCount ? `${first + 1}–${first + entryCount} of ${total.toLocaleString("en")}` : "Nothing here";
  $("#back").disabled = number === 1;
  $("#next").disabled = first + PAGE_SIZE >= total;
  const filterText = filters.row ? "Only this row. " : filters.video ? `Only ${filters.video}. ` : "";
  $("#filter").hidden = !filterText;
  $("#filter").replaceChildren(filterText, createElement("a", { href: "#" }, "Show all"));
}

async function renderPage() {
  const renderId = ++latestRenderId;
  const page = getCurrentPage();
  try {
    const { total, entries } = await fetchPage(page);
    if (renderId !== latestRenderId) return;
    $("main").replaceChildren(...entries.map(renderArticle));
    showControls(page, total, entries.length);
    if (isServed) selectNode($("article"));
    showError("");
    scrollTo(0, 0);
  } catch (error) {
    showError(error.message);
  }
}

// Another tab may have marked entries on this page.
async function refreshMarks() {
  const { entries } = await fetchPage(getCurrentPage());
  showMarks(entries.flatMap((entry) => [entry.mark, ...entry.panels.map((panel) => panel.mark)]).filter(Boolean));
}

function moveSelection(nodes, current, step) {
  const next = nodes[nodes.indexOf(current) + step];
  selectNode(next);
  next?.scrollIntoView({ block: next.matches("article") ? "start" : "nearest" });
  return next;
}

function handleKeyDown(event) {
  if (event.target.matches("input[type=search], select") || event.ctrlKey || event.metaKey || event.altKey || !selected) return;
  const row = selected.closest("article");
  const verdict = { r: "right", w: "wrong", u: "unmarked" }[event.key];
  if (event.key === "j" || event.key === "k") {
    const step = event.key === "j" ? 1 : -1;
    if (!moveSelection([...document.querySelectorAll("article")], row, step)) $(step > 0 ? "#next" : "#back").click();
  } else if (event.key === "l" || event.key === "h") {
    moveSelection([row, ...row.querySelectorAll("section:has(.marks)")], selected, event.key === "l" ? 1 : -1);
  } else if (verdict) {
    const group = selected.querySelector(selected === row ? ":scope > .heading .marks" : ".marks");
    if (group) postMark(group, verdict);
  }
}

function buildIntroText() {
  const buildInfo = `Built ${REVIEW.built}. Counts are rows of the tables, so a pair counts twice.`;
  if (isServed) {
    return `${buildInfo} What you mark wrong is left out by the next run. Marks on the random sample measure the share of right labels.\n` +
      "Keys: j and k go from row to row, l and h through a row's facts or cue; r marks right, w wrong, and u takes a mark back.";
  }
  const sampleNote = REVIEW.entries.length < REVIEW.total ? ` This copy holds ${REVIEW.entries.length} of ${REVIEW.total} entries, drawn at random.` : "";
  return `${buildInfo}${sampleNote} To play clips and mark rows, run \`cuegate review\`.`;
}

function initializePage() {
  $("h1").textContent = document.title = `CueGate review: ${REVIEW.dataset}${REVIEW.output === "pilot" ? " (pilot)" : ""}`;
  $("#about").textContent = buildIntroText();
  $("nav").append(...(REVIEW.datasets ?? []).filter((name) => name !== REVIEW.dataset).map((name) => createElement("a", { href: `../${name}/` }, name)));
  $("#sampling").hidden = !isServed;
  $("#status").append(
    new Option("everything", ""),
    ...REVIEW.counts.map(([status, count]) => new Option(`${formatStatus(status)} (${count.toLocaleString("en")})`, status)),
  );
  $("form").onsubmit = (event) => event.preventDefault();
  $("#status").onchange = () => navigateTo({ status: $("#status").value, sample: "" });
  $("#sample").onchange = () => (location.hash = buildUrlFragment({ sample: $("#sample").checked ? "1" : "" }));
  $("#search").oninput = () => {
    // Typing replaces the history entry, so that Back undoes the whole search and not one keystroke.
    const target = buildUrlFragment({ ...getUrlState(), page: "", row: "", sample: "", search: $("#search").value });
    history[getUrlState().search ? "replaceState" : "pushState"](null, "", target);
    renderPage();
  };
  $("#back").onclick = () => navigateTo({ page: getCurrentPage().number - 1 });
  $("#next").onclick = () => navigateTo({ page: getCurrentPage().number + 1 });
  $("dialog").onclick = () => $("dialog").close();
  window.onhashchange = renderPage;
  if (isServed) {
    $("main").onclick = (event) => selectNode(event.target.closest("section:has(.marks), article"));
    document.onkeydown = handleKeyDown;
    window.onfocus = () => refreshMarks().catch((error) => showError(error.message));
  }
  renderPage();
}

initializePage();
