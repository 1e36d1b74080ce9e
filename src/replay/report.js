'use strict';
const byId = id => document.getElementById(id);
const report = JSON.parse(byId('report').textContent);
const colour = name => getComputedStyle(document.body).getPropertyValue('--' + name).trim();
const grouped = number => number.toLocaleString('en-US');
const share = (part, whole) =>
  !part ? '0%' : part === whole ? '100%' : part < whole / 1000 ? '<0.1%' : Math.min(100 * part / whole, 99.9).toFixed(1) + '%';
const plainTime = time => time.slice(0, 19).replace('T', ' ');
const spanText = span => span ? `${plainTime(span.first)} to ${plainTime(span.last).replace(span.first.slice(0, 10) + ' ', '')}` : '';

// Text from the log reaches the page only as textContent.
function add(parent, tag, text = '', className = '') {
  return parent.appendChild(Object.assign(document.createElement(tag), {textContent: text, className}));
}

// `columns` maps a heading to a cell's value. A heading that starts with # is for figures.
function fillTable(id, items, columns) {
  const table = byId(id);
  table.closest('section').hidden = items.length === 0;
  const head = table.createTHead().insertRow();
  const body = table.createTBody();
  const rows = items.map(() => body.insertRow());
  for (const [heading, valueOf] of Object.entries(columns)) {
    const className = heading.startsWith('#') ? 'number' : '';
    add(head, 'th', heading.replace('#', ''), className);
    items.map(valueOf).forEach((value, at) => add(rows[at], 'td', typeof value === 'number' ? grouped(value) : value, className));
  }
}

function showFigure(name, count, remark) {
  const card = add(byId('figures'), 'div', name, 'card');
  add(card, 'strong', grouped(count));
  add(card, 'p', remark);
}

function showSummary() {
  byId('span').textContent = spanText(report.span) + ' UTC';
  for (const note of report.notes) add(byId('notes'), 'p', note);
  const ofRequests = count => share(count, report.requests) + ' of requests';
  showFigure('Requests', report.requests, `lines skipped: ${grouped(report.skipped)}`);
  showFigure('Allowed', report.allowed, ofRequests(report.allowed));
  showFigure('Refused', report.refused, ofRequests(report.refused));
  showFigure('Clients refused', report.clients_refused, `${share(report.clients_refused, report.clients)} of ${grouped(report.clients)}`);
  if (report.shadow_refused) showFigure('Over a shadow limit', report.shadow_refused, ofRequests(report.shadow_refused));
  if (report.delayed) showFigure('Delayed', report.delayed, `by up to ${report.longest_delay.toFixed(3)} s`);
  if (report.rejected) showFigure('Rejected', report.rejected, 'before any limit was asked');
}

function drawTimeline({start, step, requests, refused, shadow_refused: shadowRefused}) {
  const [from, to] = step >= 86400 ? [0, 10] : step * requests.length > 86400 ? [5, 16] : [11, step < 60 ? 19 : 16];
  const labels = requests.map((_, at) => plainTime(new Date(Date.parse(start) + at * step * 1000).toISOString()).slice(from, to));
  const [length, unit] = [[86400, 'd'], [3600, 'h'], [60, 'min'], [1, 's']].find(([seconds]) => step % seconds === 0);
  // Labels stand on round times, such as full hours.
  const spacing = [1, 5, 15, 60, 300, 900, 1800, 3600, 7200, 21600, 86400]
    .find(seconds => seconds % step === 0 && seconds * 12 >= step * requests.length);
  const keepRoundTicks = axis => {
    if (spacing) axis.ticks = axis.ticks.filter(tick => (Date.parse(start) / 1000 + tick.value * step) % spacing === 0);
  };
  const datasets = [
    {label: 'Not refused', data: requests.map((all, at) => all - refused[at] - shadowRefused[at]), backgroundColor: colour('allowed')},
    {label: 'Refused', data: refused, backgroundColor: colour('refused')},
  ];
  if (report.shadow_refused) datasets.push({label: 'Over a shadow limit', data: shadowRefused, backgroundColor: colour('shadow')});
  new Chart(byId('timeline'), {type: 'bar', data: {labels, datasets}, options: {
    barPercentage: 1,
    scales: {
      x: {stacked: true, grid: {display: false}, afterBuildTicks: keepRoundTicks, ticks: {maxTicksLimit: 13, maxRotation: 0}},
      y: {stacked: true, ticks: {precision: 0}, title: {display: true, text: `requests per ${step / length} ${unit}`}},
    },
  }});
}

function drawPeaks(limit) {
  const card = add(byId('peaks'), 'div', '', 'card');
  add(card, 'h3', limit.name);
  const refused = `${grouped(limit.clients_refused)} ${limit.clients_refused === 1 ? 'client' : 'clients'}`;
  add(card, 'p', `${limit.rule}; ${refused} ${limit.shadow ? 'would be refused' : 'refused'}`);
  for (const lack of limit.lacks) add(card, 'p', 'Too little to judge: ' + lack, 'lack');
  const canvas = add(add(card, 'div', '', 'chart'), 'canvas');
  Object.assign(canvas, {role: 'img', ariaLabel: `Peaks of the clients of ${limit.name}`});
  const series = figure => limit.peaks.map(peak => ({x: peak.rank, y: peak[figure]}));
  const over = limit.clients_refused ? 'refused' : 'allowed';
  const pointColours = limit.peaks.map(peak => colour(peak.demand > peak.allowance ? over : 'allowed'));
  const roundOnly = value => /^[125]0*$/.test(value) ? grouped(value) : null;
  const axis = (text, bounds) => ({type: 'logarithmic', title: {display: true, text}, ticks: {callback: roundOnly, maxRotation: 0}, ...bounds});
  const highest = Math.max(...limit.peaks.map(peak => Math.max(peak.demand, peak.allowance)));
  new Chart(canvas, {type: 'line', data: {datasets: [
    {label: 'Peak', data: series('demand'), showLine: false, clip: false, pointRadius: 2.5, pointBorderWidth: 0, pointBackgroundColor: pointColours, backgroundColor: colour('allowed')},
    {label: 'Limit', data: series('allowance'), stepped: 'middle', pointRadius: limit.peaks.length === 1 ? 4 : 0, borderWidth: 1.5, borderColor: colour('text'), backgroundColor: colour('text')},
  ]}, options: {scales: {
    x: axis('clients, busiest first', {min: 1, max: Math.max(2, limit.peaks.at(-1).rank)}),
    y: axis('peak', {min: 1, max: Math.ceil(highest * 1.5)}),
  }}});
}

Object.assign(Chart.defaults, {animation: false, maintainAspectRatio: false, color: colour('quiet'), borderColor: colour('line')});
Object.assign(Chart.defaults.interaction, {mode: 'index', intersect: false});
Chart.defaults.plugins.legend.labels.boxWidth = 12;

showSummary();
drawTimeline(report.timeline);
const charted = report.limits.filter(limit => limit.peaks);
byId('peaks').closest('section').hidden = charted.length === 0;
charted.forEach(drawPeaks);

const refusals = {'#Requests': item => item.requests, '#Refused': item => item.refused, '#Share': item => share(item.refused, item.requests)};
fillTable('limits', report.limits, {
  'Limit': limit => limit.name + (limit.shadow ? ' (shadow)' : '') + (limit.judged ? '' : ' (too little to judge)'),
  'Rule': limit => limit.rule, ...refusals, '#Clients refused': limit => limit.clients_refused, 'When': limit => spanText(limit.refusals),
});
fillTable('routes', report.routes, {'Route': route => route.match || '(no route)', ...refusals});
fillTable('clients', report.most_refused, {
  'Client': client => client.client, ...refusals, ...(report.shadow_refused ? {'#Shadow': client => client.shadow_refused} : {}),
  'By': client => client.limits.join(', '), 'When': client => spanText(client.refusals),
});
fillTable('skipped', report.first_skipped, {'Line': line => `${line.file}:${line.line}`, 'Why': line => line.reason, 'Text': line => line.text});
