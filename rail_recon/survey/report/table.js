// The list of findings: sorting by a heading, and opening a row by a click on it or on its mark in a chart.
(() => {
  "use strict";
  const table = document.getElementById("findings");
  if (!table) return;

  function setOpen(finding, open) {
    finding.classList.toggle("open", open);
    finding.querySelector("button").setAttribute("aria-expanded", open);
  }

  function sortBy(heading) {
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const keyed = Array.from(table.tBodies, (finding) => {
      const cell = finding.rows[0].cells[heading.cellIndex];
      const text = cell.dataset.key ?? cell.textContent;
      return { finding, key: Number.isNaN(parseFloat(text)) ? text : parseFloat(text) };
    });
    keyed.sort((a, b) => sign * ((a.key > b.key) - (a.key < b.key)));
    table.replaceChildren(table.tHead, ...keyed.map(({ finding }) => finding));
  }

  table.addEventListener("click", ({ target }) => {
    const heading = target.closest("th");
    const finding = target.closest("tbody > tr:first-child")?.parentNode;
    if (heading) sortBy(heading);
    else if (finding) setOpen(finding, !finding.classList.contains("open"));
  });

  function openLinked(hash) {
    if (/^#f\d+$/.test(hash) && table.querySelector(hash)) setOpen(table.querySelector(hash), true);
  }
  document.addEventListener("click", ({ target }) => openLinked(target.closest("a")?.getAttribute("href")));
  openLinked(location.hash);
})();
