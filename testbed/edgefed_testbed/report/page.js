// Draws a Page (page.py). Text only ever enters the document as text nodes.

const POLL_MS = 1000;
const [header, nav, main] = ["header", "nav", "main"].map((tag) => document.querySelector(tag));
const cards = new Map(); // by place on the page: what each shows now
let current = JSON.parse(document.getElementById("data").textContent);
let drawing = Promise.resolve();

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function drawHeader(page) {
  document.title = `${page.title} · edgefed`;
  const tiles = page.tiles.map(({ label, value, note, tone }) =>
    element(
      "div",
      { className: `tile ${tone}` },
      element("p", {}, label),
      element("strong", {}, value),
      element("p", {}, note),
    ),
  );
  header.replaceChildren(
    element("h1", {}, page.title),
    element("span", { className: "status" }, page.status),
    element("p", {}, page.subtitle),
    ...page.warnings.map((text) => element("p", { className: "warning" }, text)),
    element("div", { className: "tiles" }, ...tiles),
  );
  nav.replaceChildren(
    ...page.sections.map(({ title }, i) => element("a", { href: `#section-${i}` }, title)),
  );
}

function drawTable([headings, ...rows]) {
  const numeric = headings.map((_, i) => i > 0 && rows.every((row) => /^[-+\d.,%[\] ]*(m?s)?$/.test(row[i])));
  const line = (tag, cells) =>
    element("tr", {}, ...cells.map((text, i) => element(tag, { className: numeric[i] ? "number" : "" }, text)));
  return element("table", {}, line("th", headings), ...rows.map((row) => line("td", row)));
}

async function drawCard(shown, card, theme) {
  const width = shown.article.clientWidth - 36;
  const state = JSON.stringify([card, width]);
  if (state === shown.state) return;
  const parts = [element("h3", {}, card.title), element("p", {}, card.note)];
  let chart;
  if (card.chart) {
    // Drawn off the page and then swapped in, so that a live page never jumps.
    const holder = element("div", {});
    const spec = { ...card.chart, width, autosize: { type: "fit-x", contains: "padding" } };
    chart = await vegaEmbed(holder, spec, {
      config: theme,
      renderer: "svg",
      ast: true, // interprets expressions, as the page's policy forbids eval
      actions: { export: true, source: false, compiled: false, editor: false },
      downloadFileName: card.title,
    });
    parts.push(element("div", { className: "chart" }, holder));
  }
  if (card.table.length) parts.push(element("div", { className: "scroll" }, drawTable(card.table)));
  if (card.code) parts.push(element("div", { className: "scroll" }, element("pre", {}, card.code)));
  shown.chart?.finalize();
  shown.article.replaceChildren(...parts);
  Object.assign(shown, { state, chart });
}

async function drawPage(page) {
  drawHeader(page);
  const outline = JSON.stringify(page.sections.map((each) => [each.title, each.cards.map((card) => card.columns)]));
  if (main.dataset.outline !== outline) layOut(page, outline);
  for (const [i, section] of page.sections.entries()) {
    for (const [j, card] of section.cards.entries()) {
      await drawCard(cards.get(`${i}/${j}`), card, page.theme).catch(console.error);
    }
  }
  document.body.dataset.drawn = page.status;
}

function layOut(page, outline) {
  for (const shown of cards.values()) shown.chart?.finalize();
  cards.clear();
  const sections = page.sections.map((section, i) => {
    const articles = section.cards.map((card, j) => {
      const article = element("article", {});
      article.style.setProperty("--columns", card.columns);
      cards.set(`${i}/${j}`, { article });
      return article;
    });
    return element("section", { id: `section-${i}` }, element("h2", {}, section.title), ...articles);
  });
  main.replaceChildren(...sections);
  main.dataset.outline = outline;
}

function draw() {
  drawing = drawing.then(() => current && drawPage(current));
  return drawing;
}

async function follow() {
  for (let tag = ""; ; await new Promise((wake) => setTimeout(wake, POLL_MS))) {
    if (document.hidden && current) continue;
    try {
      const reply = await fetch("page.json", { headers: { "If-None-Match": tag } });
      if (reply.status === 304) continue;
      current = await reply.json();
      tag = reply.headers.get("ETag");
    } catch {
      current &&= { ...current, status: "edgefed watch is not answering" };
      tag = "";
    }
    await draw();
  }
}

addEventListener("resize", draw);
if (current) draw();
else follow();
