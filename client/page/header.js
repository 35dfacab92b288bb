
// The lines that say what the page is of, and the legend.

/**
 * @param {Tree} tree
 * @param {State} state
 */
function fillHeader(tree, state)
{
	const { filter, sides, event, measure } = tree.about;
	const hosts = [...new Set(sides.map(side => side.host).filter(host => host)) ];
	const choices = TASK_FACETS.filter(facet => state[facet]).map(facet => ` > ${facet} ${state[facet]}`);
	const subject = filter + (hosts.length > 0 ? ` on ${hosts.join(' and ')}` : '') + choices.join('');
	const amount = describeAmount(tree, tree.whole);
	const load = `${formatRate(tree, tree.rates(tree.whole)[0])} ${measure.loadUnit}${amount && ` (${amount})`}`;
	const samples = formatSamples(tree.samples(tree.whole));
	element('headline').textContent =
		`${subject}: ${tree.isDiff ? describeWeights(tree, tree.whole) : load}, by ${samples} of ${event}`;

	const titles = tree.isDiff ? [ 'Before: ', 'After: ' ] : [ '' ];
	const periods = sides.map(side => [side.file, hosts.length > 1 ? side.host : '', side.period,
					   `truncated ${side.truncated}`, `unnamed ${side.unnamed}`]);
	element('periods').textContent =
		periods.map((parts, i) => titles[i] + parts.filter(part => part).join(' · ')).join('\n');
	element('notes').textContent =
		sides.map((side, i) => side.notes && titles[i] + side.notes).join('') + pageNotes(tree, state);
	const last = sides[sides.length - 1];
	document.title = `profd: ${subject}, ${last.period || last.file}`;
}

/**
 * @param {Tree} tree
 * @param {State} state
 * @returns {string} Lines on what the figures leave out.
 */
function pageNotes(tree, state)
{
	const { widening, isReduced, buckets } = tree.about, notes = [];
	if (widening)
		notes.push(`The periods were widened to whole steps. A change that this could have ` +
			   `made or hidden is undecided, and shown as a range. ${widening}`);
	if (isReduced)
		notes.push(`The full profile was too large, so this has no ${
			buckets.length > 0 ? 'lines' : 'lines, pids or times'}. A shorter period would.`);
	const leftOut = state.reason ? [] : reasonsLeftOut(tree), isChosen = chosenTasks(tree, state, TASK_FACETS);
	const weight = tree.tasks.reduce(
		(sum, task, i) => sum + (isChosen[i] && leftOut.includes(task.reason) ? tree.taskWeights[i] : 0), 0);
	if (weight > 0)
		notes.push(`Left out: ${formatRate(tree, tree.rates([ weight, weight ])[0])} ${
			rateUnit(
				tree)} with the reason ${leftOut.join(' or ')}. The list of reasons brings them back.`);
	if (tree.whole[0] + tree.whole[1] === 0)
		notes.push('There are no samples in what is chosen.');
	return notes.map(note => `${note}\n`).join('');
}

/** @param {Tree} tree */
function fillLegend(tree)
{
	const changes = [
		[ 'grew', shade(GREW_HUE, 85, 0.8) ],
		[ 'shrank', shade(SHRANK_HUE, 85, 0.8) ],
		[ `within noise (${NOISE_MARK})`, shade(220, 8, 0.2) ],
	];
	const kinds = Object.values(KINDS).map(kind => [kind.name, shade(kind.hue, kind.saturation, 0.65)]);
	const entries = tree.isDiff ? changes : kinds;
	if (tree.about.widening)
		entries.push([ `undecided (${UNDECIDED_MARK})`, shade(UNDECIDED_HUE, 60, 0.3) ]);
	element('legend').replaceChildren();
	for (const [name, colour] of entries)
		addChild(element('legend'), 'span').append(swatch(colour), name);
}
