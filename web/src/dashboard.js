// Refreshes a live page, removes the token from the URL, and binds "/" to focus the first input.

const REFRESH_INTERVAL_MS = 4000;

const pageUrl = new URL(location.href);
pageUrl.searchParams.delete("token");
history.replaceState(null, "", pageUrl);

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
  event.preventDefault();
  document.querySelector("input")?.focus();
});

/** Preserves the focus and the scroll offsets. @type {(main: Element, fetchedMain: Element) => void} */
function replaceContent(main, fetchedMain) {
  const listFocusable = () => [...main.querySelectorAll("a, [tabindex]")];
  const focusIndex = listFocusable().findIndex((element) => element === document.activeElement);
  const focusedHref = document.activeElement?.getAttribute("href");
  const scrollOffsets = [...main.querySelectorAll(".scroll")].map((table) => table.scrollLeft);
  main.replaceChildren(...fetchedMain.childNodes);
  main.querySelectorAll(".scroll").forEach((table, index) => (table.scrollLeft = scrollOffsets[index] ?? 0));
  if (focusIndex < 0) return;
  const focusable = listFocusable();
  const sameLink = focusable.find((element) => focusedHref && element.getAttribute("href") === focusedHref);
  const focusTarget = sameLink ?? focusable[focusIndex];
  if (focusTarget instanceof HTMLElement) focusTarget.focus({ preventScroll: true });
}

/** @type {(main: Element, statusLine: Element) => Promise<void>} */
async function refreshPage(main, statusLine) {
  if (!document.hidden && getSelection()?.type !== "Range") {
    const html = await fetch(pageUrl).then((response) => response.text(), () => "");
    const fetchedMain = new DOMParser().parseFromString(html, "text/html").querySelector("main");
    if (fetchedMain) replaceContent(main, fetchedMain);
    statusLine.textContent = fetchedMain ? "" : "The server doesn't answer, so these figures are old.";
  }
  setTimeout(refreshPage, REFRESH_INTERVAL_MS, main, statusLine);
}

const liveMain = document.querySelector("main[data-live]");
const statusLine = document.querySelector("#status");
if (liveMain && statusLine) setTimeout(refreshPage, REFRESH_INTERVAL_MS, liveMain, statusLine);
