// Charts, steps, keys and copying. Without this script every page still shows its figures and works.

const TICKS = { share: { tickformat: ".2~%" }, usd: { tickprefix: "$" }, ms: { ticksuffix: " ms", tickformat: ",~f" }, seconds: { ticksuffix: " s" } };

const style = (name) => getComputedStyle(document.body).getPropertyValue(name).trim();
// Plotly takes a time without a zone as it is, so its axes stay in UTC.
const utc = (ms) => new Date(ms).toISOString().slice(0, -1);
const fromUtc = (text) => Date.parse(`${text.length > 10 ? text.replace(" ", "T") : `${text}T00:00`}Z`);

// A name has one colour on the whole page, unless a chart needs that colour for another name.
const places = new Map();
function coloursOf(lines) {
  const colours = style("--series").split(" ");
  const grey = colours.length - 1;
  const own = new Map(lines.filter(({ name }) => ["(none)", "(other)"].includes(name)).slice(0, 1).map(({ name }) => [name, grey]));
  const isFree = (place) => ![...own.values()].includes(place);
  for (const { name } of lines) if (!own.has(name) && places.has(name) && isFree(places.get(name))) own.set(name, places.get(name));
  for (const { name } of lines) {
    if (!own.has(name)) own.set(name, [...colours.keys()].find(isFree) ?? own.size % colours.length);
    if (!places.has(name)) places.set(name, own.get(name));
  }
  return lines.map(({ name }) => colours[own.get(name)]);
}

function traces({ intervals, step, lines, stacked }) {
  const colours = coloursOf(lines);
  const x = intervals.map(([start, end]) => utc((start + end) / 2));
  const whole = intervals.map(([start, end]) => end - start >= 0.9 * step);
  return lines.flatMap(({ name, y, band, texts }, number) => {
    const color = colours[number];
    const common = { x, y, name, legendgroup: name, customdata: texts, hovertemplate: "%{customdata}" };
    if (stacked) {
      const width = intervals.map(([start, end]) => 0.8 * (end - start));
      return [{ ...common, type: "bar", width, marker: { color, opacity: whole.map((each) => (each ? 1 : 0.45)) } }];
    }
    // Every point is on the dotted line, which the solid one covers between whole neighbours.
    const firm = y.map((value, at) => (whole[at] ? value : null));
    const size = firm.map((value, at) => (value === null || (firm[at - 1] ?? firm[at + 1] ?? null) === null ? 5 : 0));
    const dotted = { ...common, mode: "lines+markers", connectgaps: true, showlegend: false, line: { color, width: 1, dash: "dot" }, marker: { color, size, opacity: 1, line: { width: 0 } } };
    const solid = { x, y: firm.some((value) => value !== null) ? firm : y, name, legendgroup: name, mode: "lines", hoverinfo: "skip", line: { color, width: 2 } };
    return [...(band.length ? [shade(x, band, color, name)] : []), dotted, solid];
  });
}

// One outline for each stretch without a gap.
function shade(x, [low, high], color, legendgroup) {
  const stretches = [[]];
  x.forEach((_, at) => (low[at] === null ? stretches.push([]) : stretches.at(-1).push(at)));
  const outline = (out, back) => stretches.flatMap((each) => [...each.map((at) => out[at]), ...each.map((at) => back[at]).reverse(), null]);
  const line = { width: 1, color: `${color}30` };
  return { x: outline(x, x), y: outline(low, high), mode: "lines", fill: "toself", fillcolor: `${color}30`, line, legendgroup, showlegend: false, hoverinfo: "skip" };
}

// Releases that are too close for a label each share the first one's, and hovering lists them.
function releaseLabels({ range: [since, until], events }, width) {
  const groups = [];
  for (const { start, text } of events.filter(({ end }) => !end).sort((one, other) => one.start - other.start)) {
    const at = (width * (start - since)) / (until - since);
    const short = text.length > 28 ? `…${text.slice(-27)}` : text;
    const room = 6.5 * (short.length + 4); // In pixels, roughly, with the count of the others.
    const left = Math.max(0, Math.min(at, width - room));
    if (left < groups.at(-1)?.right) groups.at(-1).texts.push(text);
    else groups.push({ start, short, texts: [text], shift: left - at, right: left + room });
  }
  return groups.map(({ start, short, texts, shift }) => ({
    text: texts.length > 1 ? `${short} +${texts.length - 1}` : short, hovertext: texts.slice(0, 20).join("<br>"),
    x: utc(start), xanchor: "left", xshift: shift, y: 1, yref: "paper", yanchor: "bottom", showarrow: false, font: { size: 10 },
  }));
}

function highest({ lines, stacked }) {
  const sums = lines[0].y.map((_, at) => lines.reduce((sum, { y }) => sum + y[at], 0));
  return Math.max(...(stacked ? sums : lines.flatMap(({ y, band }) => [...y, ...band.flat()])));
}

// Left to itself, Plotly gives zeros an axis from -1 to 1, and one run ticks at half a run.
function scale({ unit, most, shared }) {
  if (most === 0) return { range: [-0.05, 1], tickvals: [0] };
  const range = shared ? { range: [-0.03 * most, 1.05 * most] } : {};
  if (unit === "usd") return { ...range, tickformat: `,.${Math.max(2, 1 - Math.floor(Math.log10(most) + 0.01))}f` };
  return unit === "count" && most < 5 ? { ...range, dtick: 1 } : range;
}

function layout(chart, width) {
  const { range, unit, events, legend } = chart;
  const [muted, rule] = [style("--muted"), style("--line")];
  const shapes = events.map(({ start, end }) => ({
    x0: utc(start), x1: utc(end ?? start), y0: 0, y1: 1, yref: "paper", layer: "below",
    ...(end ? { type: "rect", fillcolor: `${style("--bad")}14`, line: { width: 0 } } : { type: "line", line: { color: muted, width: 1 } }),
  }));
  const annotations = releaseLabels(chart, width - 70);
  return {
    shapes, annotations, barmode: "relative", hovermode: "x unified", dragmode: matchMedia("(pointer: coarse)").matches ? false : "select", selectdirection: "h",
    paper_bgcolor: style("--card"), plot_bgcolor: style("--card"), margin: { t: 18, r: 6, b: 0, l: 0, pad: 4 },
    font: { family: style("font-family"), size: 11, color: muted },
    hoverlabel: { bgcolor: style("--card"), bordercolor: rule, namelength: 40, font: { color: style("--ink") } },
    showlegend: legend, legend: { orientation: "h", traceorder: "normal", x: 0, y: 0, yref: "container", yanchor: "bottom" },
    xaxis: { type: "date", range: range.map(utc), showgrid: false, automargin: true, nticks: 7, tickangle: 0, tickformat: range[1] - range[0] < 30 * 3600e3 ? "%H:%M" : "", hoverformat: "%Y-%m-%d %H:%M UTC", spikecolor: muted, spikethickness: 1 },
    yaxis: { rangemode: "tozero", gridcolor: rule, zerolinecolor: rule, automargin: true, fixedrange: true, nticks: 5, ...TICKS[unit], ...scale(chart) },
  };
}

async function draw(element, chart) {
  if (chart.unit === "ms" && chart.most >= 2000) {
    Object.assign(chart, { unit: "seconds", most: chart.most / 1000 });
    for (const line of chart.lines) line.y = line.y.map((value) => value && value / 1000);
  }
  const showRuns = (since, until) => {
    const times = { since: `${utc(since).slice(0, 19)}Z`, until: `${utc(until).slice(0, 19)}Z` };
    location.assign(`/runs?${new URLSearchParams([...chart.runs, ...Object.entries(times)])}`);
  };
  const entry = 50 + 6.5 * Math.max(...chart.lines.map(({ name }) => name.length)); // In pixels, roughly.
  const rows = Math.ceil(chart.lines.length / Math.max(1, Math.floor(element.clientWidth / entry)));
  element.style.setProperty("--legend-rows", Math.min(rows, 6));
  await Plotly.newPlot(element, traces(chart), layout(chart, element.clientWidth), { displayModeBar: false, responsive: true, showTips: false });
  element.on("plotly_click", ({ points: [{ pointIndex }] }) => showRuns(...chart.intervals[pointIndex]));
  element.on("plotly_selected", (chosen) => chosen?.range && showRuns(...chosen.range.x.map(fromUtc)));
}

async function drawAll() {
  const elements = [...document.querySelectorAll("[data-chart]")];
  const charts = elements.map((element) => JSON.parse(element.dataset.chart));
  const shared = Boolean(document.querySelector(".groups")); // Groups are compared, so they share an axis.
  const tops = charts.map(highest);
  for (const [at, chart] of charts.entries()) {
    await draw(elements[at], { ...chart, shared, most: shared ? Math.max(...tops) : tops[at] });
    await new Promise((resolve) => setTimeout(resolve)); // The first chart shows before the last is drawn.
  }
}

document.addEventListener("DOMContentLoaded", drawAll);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
document.querySelector("nav [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });

for (const form of document.querySelectorAll("form.filters")) {
  form.addEventListener("change", ({ target }) => target.matches("select, .check input") && form.requestSubmit());
  form.addEventListener("formdata", ({ formData }) => {
    const entries = [...formData]; // Several menus share the name `slice`.
    for (const [name] of entries) formData.delete(name);
    for (const [name, value] of entries) if (value) formData.append(name, value);
  });
}

for (const button of document.querySelectorAll("[data-copy]")) {
  button.addEventListener("click", () => {
    // `navigator.clipboard` exists only on HTTPS and loopback.
    getSelection().selectAllChildren(button.previousElementSibling);
    if (document.execCommand("copy")) button.textContent = "Copied";
  });
}

// A step is fetched when it is first opened. If that fails, its link leads to the reason.
const steps = document.querySelector("[data-steps]");
steps?.addEventListener("toggle", async ({ target: step }) => {
  const link = step.parentElement === steps && step.open && step.querySelector(".unread");
  if (!link) return;
  const reply = await fetch(steps.dataset.steps + step.id.replace("step-", "")).catch(() => null);
  if (reply?.ok) step.querySelector(".detail").innerHTML = await reply.text();
  else link.classList.add("failed");
}, true);
steps?.addEventListener("click", ({ target }) => {
  const step = target.closest(".row")?.parentElement;
  if (!step || step.open) return;
  const address = new URL(location);
  address.searchParams.set("step", step.id.replace("step-", ""));
  address.hash = "";
  history.replaceState(null, "", address);
});
steps?.addEventListener("keydown", (event) => {
  const neighbour = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
  const row = neighbour && event.target.matches(".row") && event.target.parentElement[neighbour]?.firstElementChild;
  if (!row) return;
  event.preventDefault();
  row.focus();
});
// The failing or linked step comes into view, with as little scrolling as that takes.
const openStep = steps?.querySelector(":scope > [open]");
if (openStep && !location.hash && performance.getEntriesByType("navigation")[0]?.type !== "back_forward") {
  openStep.scrollIntoView({ block: openStep.offsetHeight > innerHeight ? "start" : "nearest" });
  openStep.firstElementChild.focus({ preventScroll: true, focusVisible: false });
}

// The comment in a run's label form is that of the chosen scorer, unless one is being written.
const labelForm = document.querySelector("form#labels");
labelForm?.scorer?.addEventListener("change", ({ target }) => {
  const { comment, comment_shown: shown } = labelForm;
  if (comment.value !== comment.defaultValue) return;
  comment.value = comment.defaultValue = target.selectedOptions[0].dataset.comment;
  shown.value = target.value;
});

document.addEventListener("keydown", (event) => {
  if (event.target.matches("input, textarea, select")) {
    if (event.key === "Escape") event.target.blur();
  } else if (!(event.ctrlKey || event.metaKey || event.altKey || event.repeat)) {
    const target = document.querySelector(`[data-key="${CSS.escape(event.key.toLowerCase())}"]`);
    if (!target) return;
    event.preventDefault();
    if (target.matches("input, textarea")) target.focus();
    else target.click();
  }
});
