// Keeps the page's panels fresh. The server draws them, and escapes all text in them.

const INTERVAL_MS = 2000;

/**
 * @param {string} selector
 * @returns {HTMLElement}
 */
function element(selector) {
  const found = document.querySelector(selector);
  if (!(found instanceof HTMLElement)) throw new Error(`the page has no ${selector}`);
  return found;
}

const filter = /** @type {HTMLInputElement} */ (element("#filter"));
const hours = /** @type {HTMLSelectElement} */ (element("#hours"));
const dialog = /** @type {HTMLDialogElement} */ (element("dialog"));

/**
 * What each panel shows. One that has not changed is left alone, and keeps its selection.
 * @type {Map<string, string>}
 */
const shown = new Map();

let job = "";
let timer = 0;
let latest = 0;
let isPressed = false;

/**
 * @param {string} path
 * @returns {Promise<string>}
 */
async function load(path) {
  const response = await fetch(path);
  if (!response.ok) throw new Error(response.statusText);
  return response.text();
}

/** @param {string} html Elements whose contents replace those of the page's with the same ids. */
function show(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  for (const panel of template.content.children) {
    const text = panel.innerHTML;
    if (shown.get(panel.id) !== text) element(`#${panel.id}`).replaceChildren(...panel.childNodes);
    shown.set(panel.id, text);
  }
}

async function refresh() {
  clearTimeout(timer);
  const turn = ++latest;
  try {
    const query = new URLSearchParams({ hours: hours.value, filter: filter.value });
    const panels = await load(`view?${query.toString()}`);
    const details = dialog.open ? await load(`job/${job}`) : "";
    // An element that is replaced between press and release gets no click.
    if (turn === latest && !isPressed) show(panels + details);
  } catch {
    show('<div id="trouble">This is out of date: berth dashboard does not answer.</div>');
  }
  if (turn === latest && !document.hidden) timer = window.setTimeout(() => void refresh(), INTERVAL_MS);
}

/** @param {MouseEvent} event */
async function showJob({ target }) {
  if (target === dialog) dialog.close();
  const link = target instanceof Element && target.closest("[data-job]")?.getAttribute("data-job");
  if (!link) return;
  job = link;
  show(await load(`job/${job}`));
  dialog.showModal();
}

document.addEventListener("click", (event) => void showJob(event));
for (const name of ["pointerdown", "pointerup", "pointercancel", "contextmenu"]) {
  document.addEventListener(name, () => (isPressed = name === "pointerdown"));
}
document.addEventListener("input", () => void refresh());
document.addEventListener("visibilitychange", () => void refresh());
void refresh();
