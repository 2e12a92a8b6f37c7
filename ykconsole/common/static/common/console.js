// Behaviour that all pages share. Data attributes turn it on, because inline scripts are forbidden.
(() => {
  const on = (name, handler) => document.addEventListener(name, handler);
  const isPoll = (element) => element.getAttribute("hx-trigger")?.includes("every");
  const notice = document.getElementById("request-error");
  const running = new Set();
  let failedElement = null;

  // A refresh must not take away the focus or a selection, or run in a hidden tab.
  on("htmx:beforeRequest", (event) => {
    const { elt, target, xhr, requestConfig } = event.detail;
    if (isPoll(elt) && !requestConfig.triggeringEvent) {
      const selection = getSelection();
      const selected = !selection.isCollapsed && target.contains(selection.anchorNode);
      if (document.hidden || selected || target.querySelector(":focus-visible")) event.preventDefault();
    } else if (!elt.hasAttribute("data-quiet")) {
      running.add(xhr);
      document.body.classList.add("busy");
      xhr.addEventListener("loadend", () => {
        running.delete(xhr);
        document.body.classList.toggle("busy", running.size > 0);
      });
    }
  });

  const markLongWords = () => {
    for (const cell of document.querySelectorAll(".table td")) {
      cell.classList.toggle("long-word", /[^\s-]{24}/.test(cell.textContent));
    }
  };
  markLongWords();

  // A swap replaces tables with new ones. Each takes the sideways scroll of the old one with the same label.
  const tablesByKey = () => {
    const tables = new Map();
    for (const table of document.querySelectorAll(".table-responsive")) {
      let key = table.getAttribute("aria-label");
      while (tables.has(key)) key += "+";
      tables.set(key, table);
    }
    return tables;
  };
  let scrolled = [];
  on("htmx:beforeSwap", () => {
    scrolled = [...tablesByKey()].map(([key, table]) => [key, table.scrollLeft]).filter(([, left]) => left);
  });
  on("htmx:afterSwap", () => {
    markLongWords();
    const tables = tablesByKey();
    for (const [key, left] of scrolled) tables.get(key)?.scrollTo({ left, behavior: "instant" });
  });

  const report = (element, text) => {
    if (!notice) return;
    failedElement = element;
    notice.textContent = isPoll(element) ? `This page has stopped updating. ${text}` : text;
    notice.hidden = false;
  };
  on("htmx:sendError", ({ detail }) => report(detail.elt, "The console cannot be reached."));
  on("htmx:responseError", ({ detail: { elt, xhr } }) => {
    const isJson = xhr.getResponseHeader("Content-Type") === "application/json";
    report(elt, isJson ? JSON.parse(xhr.responseText).detail : `The request failed with status ${xhr.status}.`);
    // A busy console says when to ask again. Only a fragment that loads by itself is safe to repeat.
    const seconds = xhr.getResponseHeader("Retry-After");
    if (seconds && elt.matches('[hx-trigger~="again"]')) setTimeout(() => htmx.trigger(elt, "again"), seconds * 1000);
  });
  on("htmx:beforeOnLoad", ({ detail }) => {
    if (failedElement === detail.elt || failedElement?.isConnected === false) notice.hidden = true;
  });

  // A submitted form shows progress and cannot be sent twice.
  on("submit", (event) => {
    const form = event.target;
    if (event.defaultPrevented || form.method !== "post") return;
    if (form.ariaBusy) return event.preventDefault();
    form.ariaBusy = "true";
    event.submitter?.classList.add("working");
  });
  addEventListener("pageshow", () => {
    for (const form of document.forms) form.ariaBusy = null;
    document.querySelector(".working")?.classList.remove("working");
  });

  on("keydown", (event) => {
    const search = document.querySelector("input[type=search]");
    if (event.key !== "/" || !search || event.target.closest("input, textarea, select")) return;
    event.preventDefault();
    search.focus();
  });

  on("click", async (event) => {
    const button = event.target.closest("[data-copy]");
    if (!button) return;
    const source = document.getElementById(button.dataset.copy);
    getSelection().selectAllChildren(source);
    if (!navigator.clipboard) return; // not available over plain HTTP, where the text is only selected
    await navigator.clipboard.writeText(source.textContent);
    button.textContent = "Copied";
  });

  document.querySelector(".is-invalid")?.focus();
})();
