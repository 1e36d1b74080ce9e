"use strict";
// Text from the server reaches the page only through textContent and text nodes, never as markup.

const $ = (id) => document.getElementById(id);
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

let token = sessionStorage.getItem("token");
let limits = [];
let shownClient = null;
let chart = null;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

const number = (value) => value.toLocaleString("en", {maximumFractionDigits: value < 100 ? 1 : 0});
const share = ({admitted, refused}) => (refused ? refused / (admitted + refused) : 0);
const percent = (part) => (part > 0 && part < 0.01 ? "<1%" : `${Math.round(100 * part)}%`);

function partsOf(limitName) {
  const limit = limits.find(({name}) => name === limitName);
  return limit ? limit.by : [];
}

function duration(seconds) {
  const [size, unit] = [[86400, "days"], [3600, "h"], [60, "min"]].find(([s]) => seconds >= 2 * s) || [1, "s"];
  return `${Math.round(seconds / size)} ${unit}`;
}

async function call(method, path) {
  const response = await fetch(path, {
    method,
    headers: {Authorization: `Bearer ${token}`},
    signal: AbortSignal.timeout(10000),
  });
  const body = response.status === 204 ? null : await response.json();
  if (!response.ok) throw Object.assign(new Error(body.detail), {status: response.status});
  return body;
}

/** Rebuilds only when the data changed, and leaves a table alone while one of its buttons is being pressed. */
function fill(parent, data, build) {
  const text = JSON.stringify(data);
  if (parent.shown === text || parent.querySelector("button:active, button:focus-visible")) return;
  parent.shown = text;
  parent.replaceChildren(...build(data));
}

function fillTable(id, items, emptyText, cells) {
  const empty = Object.assign(element("td", "empty", emptyText), {colSpan: 4});
  fill($(id), items, () => (items.length ? items.map(cells) : [[empty]]).map((row) => element("tr", "", ...row)));
}

function rateCells(item, ...label) {
  const tone = item.shadow ? "shadow" : "bad";
  const bar = element("span", tone);
  bar.style.width = `${100 * share(item.rate)}%`;
  return [
    element("td", "", ...label),
    element("td", "number", number(item.rate.admitted)),
    element("td", `number ${item.rate.refused ? tone : ""}`, number(item.rate.refused)),
    element("td", "", element("span", "bar", bar), element("span", "share", percent(share(item.rate)))),
  ];
}

function limitCells(limit) {
  const plans = Object.entries(limit.plans).map(([plan, numbers]) => `${plan}: ${numbers}`);
  return rateCells(limit, element("span", "name", limit.name), element("small", "name", `by ${limit.by.join(" + ")}`),
                   limit.shadow ? element("small", "tag shadow", "shadow") : "",
                   element("small", "line", [limit.numbers, ...plans].join(" · ")));
}

/** The name that the limit counts this client by, and what else is known of it. */
function namesOf(client) {
  const by = partsOf(client.limit).join();
  const digest = `${client.digest.slice(0, 8)}…`;
  if (by === "global") return ["everyone", ""];
  if (by === "ip" || client.by_address) return [client.address, client.consumer];
  if (client.consumer) return [client.consumer, by === "consumer" ? client.plan : digest];
  return [digest, `from ${client.address}`];
}

function clientCells(client) {
  const [name, note] = namesOf(client);
  const button = element("button", "quiet", "Look up");
  button.onclick = () => {
    const query = {limit: client.limit, digest: client.digest};
    if (client.consumer) query.consumer = client.consumer;
    else if (client.plan) query.plan = client.plan;
    showUsage({name, query: new URLSearchParams(query)});
  };
  return [
    element("td", "", element("span", "name", name), element("small", "", note)),
    element("td", "", client.limit),
    element("td", "number", number(client.refusals)),
    element("td", "", button),
  ];
}

function tile(id, figure, tone, note) {
  Object.assign($(id), {textContent: figure, className: `figure ${tone}`});
  $(`${id}-note`).textContent = note;
}

function showTiles({requests, store, upstreams, mode}) {
  tile("admitted", `${number(requests.rate.admitted)}/s`, "",
       `${number(requests.total.admitted)} on this instance since its start`);
  tile("refused", `${number(requests.rate.refused)}/s`, requests.rate.refused ? "bad" : "",
       `${percent(share(requests.rate))} of this instance's requests now`);
  const held = `${number(store.keys)} of ${number(store.max_keys)} keys held here`;
  if (store.kind === "memory") tile("store", "In memory", "", held);
  else if (store.up) tile("store", "Redis is up", "good", held);
  else tile("store", "Redis is down", "bad", `on_failure: ${store.on_failure}`);

  const sum = (field) => upstreams.reduce((total, upstream) => total + upstream[field], 0);
  const failing = upstreams.filter((upstream) => upstream.servers_down).map((upstream) => upstream.name);
  if (mode === "decide") tile("upstreams", "None", "", "decision mode");
  else tile("upstreams", `${sum("servers") - sum("servers_down")} of ${sum("servers")} up`,
            failing.length ? "bad" : "good", failing.join(", ") || "servers, as this instance sees them");
}

function createChart() {
  const series = (label, name, more) => ({
    label, borderColor: colour(name), backgroundColor: `${colour(name)}1f`, borderWidth: 1.75, ...more,
  });
  const clock = (second) => new Date(1000 * second).toLocaleTimeString("en-GB");
  const grid = {color: colour("line"), drawBorder: false};
  const timeTicks = {stepSize: 30, includeBounds: false, maxRotation: 0, autoSkipPadding: 24, callback: clock};
  Chart.defaults.color = colour("muted");
  Chart.defaults.font.family = "system-ui, sans-serif";
  return new Chart($("traffic"), {
    type: "line",
    data: {datasets: [
      series("Admitted", "admitted", {fill: true}),
      series("Refused", "refused", {fill: true}),
      series("A shadow limit would refuse", "shadow", {borderDash: [4, 3]}),
    ]},
    options: {
      animation: false,
      maintainAspectRatio: false,
      elements: {point: {radius: 0}},
      interaction: {mode: "index", intersect: false},
      scales: {
        x: {type: "linear", grid, ticks: timeTicks},
        y: {beginAtZero: true, suggestedMax: 1, grid, ticks: {maxTicksLimit: 8}},
      },
      plugins: {
        legend: {position: "bottom", labels: {boxWidth: 10, boxHeight: 10}},
        tooltip: {callbacks: {title: ([item]) => clock(item.parsed.x)}},
      },
    },
  });
}

function showChart(history) {
  if (!chart) chart = createChart();
  ["admitted", "refused", "shadow_refused"].forEach((field, index) => {
    chart.data.datasets[index].data = history.map((sample) => ({x: sample.time, y: sample[field]}));
  });
  if (history.length) {
    const max = history.at(-1).time;
    Object.assign(chart.options.scales.x, {min: Math.min(history[0].time, max - 60), max});
  }
  chart.update();
}

function showNotices(lines) {
  fill($("notices"), lines.filter(Boolean), (shown) => shown.map((line) => element("p", "", line)));
}

function showLookupForm(plans) {
  const options = (select, pairs) => {
    const chosen = select.value;
    fill(select, pairs, () => pairs.map(([text, value]) => new Option(text, value, false, value === chosen)));
  };
  options($("lookup-limit"), limits.map(({name}) => [name, name]));
  options($("lookup-plan"), [["its own", ""], ...plans.map((plan) => [plan, plan])]);
  showKeyFields();
}

function showKeyFields() {
  const by = partsOf($("lookup-limit").value);
  fill($("lookup-keys"), by.filter((part) => part !== "global"), (parts) => parts.map((part) =>
    element("label", "", part, Object.assign(element("input"), {required: true, autocomplete: "off"}))));
}

function show(overview) {
  const {store, config} = overview;
  limits = overview.limits;
  $("instance").textContent = `${overview.instance} · version ${overview.version} · up ${duration(overview.uptime)}`;
  $("usage-scope").textContent = store.kind === "memory" ? "this instance's counters" : "the whole fleet's counters";
  showNotices([
    overview.draining && "This instance is draining.",
    !store.up && `Redis cannot be used: ${store.fault}`,
    config.fault && `The changed file was refused, and the old one is still in force:\n${config.fault}`,
    config.needs_restart.length && `These changes need a restart: ${config.needs_restart.join(", ")}`,
  ]);
  showTiles(overview);
  showChart(overview.history);
  fillTable("limits", limits, "No limit is configured.", limitCells);
  fillTable("routes", overview.routes, "No request yet.", (route) => rateCells(route, route.name || "(no route matched)"));
  fillTable("refused-clients", overview.refused_clients, "Nobody was refused.", clientCells);
  fillTable("shadow-clients", overview.shadow_clients, "No shadow limit would have refused anybody.", clientCells);
  showLookupForm(overview.plans);
}

function describeUsage(usage) {
  if (usage.unlimited) return "is unlimited.";
  const parts = [`has ${number(usage.remaining)} of ${number(usage.limit)} left`];
  if (usage.banned) parts.push(`is banned for ${duration(usage.retry_after)}`);
  else if (usage.reset) parts.push(`is whole again in ${duration(usage.reset)}`);
  return `${parts.join(", and ")}.`;
}

async function showUsage(client, {reset = false} = {}) {
  shownClient = client;
  let usage = null;
  let text;
  try {
    if (reset) await call("DELETE", `api/usage?${client.query}`);
    usage = await call("GET", `api/usage?${client.query}`);
    text = `${reset ? "was reset and " : ""}${describeUsage(usage)}`;
  } catch (error) {
    text = `failed: ${error.message}`;
  }
  if (shownClient !== client) return;
  $("usage").hidden = false;
  $("usage-client").textContent = `${client.name} on ${client.query.get("limit")}`;
  Object.assign($("usage-text"), {textContent: text, className: usage ? "" : "bad"});
  $("reset").hidden = $("usage-meter").hidden = !usage || Boolean(usage.unlimited);
  if (usage && usage.limit) Object.assign($("usage-meter"), {max: usage.limit, value: usage.remaining});
  $("usage").scrollIntoView({block: "nearest"});
}

function showSignedIn(signedIn) {
  $("sign-in").hidden = signedIn;
  $("dashboard").hidden = $("sign-out").hidden = !signedIn;
}

function signOut(reason) {
  token = null;
  sessionStorage.removeItem("token");
  showSignedIn(false);
  showNotices([]);
  $("instance").textContent = "";
  $("usage").hidden = true;
  $("sign-in-fault").textContent = reason;
  $("token").focus();
}

async function refresh() {
  try {
    const overview = await call("GET", "api/overview");
    if (token === null) return;
    sessionStorage.setItem("token", token);
    showSignedIn(true);
    $("dashboard").classList.remove("stale");
    show(overview);
  } catch (error) {
    if (error.status === 401 || error.status === 404) return signOut(error.message);
    $("dashboard").classList.add("stale");
    showNotices([`This instance does not answer: ${error.message}`]);
  }
}

async function poll() {
  if (token !== null && !document.hidden) await refresh();
  setTimeout(poll, 1000);
}

$("sign-in").onsubmit = (event) => {
  event.preventDefault();
  token = $("token").value.trim();
  $("token").value = "";
  refresh();
};
$("sign-out").onclick = () => signOut("");
$("lookup-limit").onchange = showKeyFields;
$("lookup").onsubmit = (event) => {
  event.preventDefault();
  const keys = [...$("lookup-keys").querySelectorAll("input")].map((input) => input.value.trim());
  const query = new URLSearchParams([["limit", $("lookup-limit").value], ...keys.map((key) => ["key", key])]);
  for (const name of ["as", "plan"]) {
    if ($(`lookup-${name}`).value) query.set(name, $(`lookup-${name}`).value);
  }
  showUsage({name: keys.join(" + ") || "everyone", query});
};
$("reset").onclick = () => showUsage(shownClient, {reset: true});
// A canvas does not follow the style sheet, so the next refresh draws it anew.
matchMedia("(prefers-color-scheme: dark)").onchange = () => {
  if (chart) chart.destroy();
  chart = null;
};

if (token === null) signOut("");
poll();
