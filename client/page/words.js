
// Figures and colours, as the graph, the table and the legend all show them.

/** @type {Record<string, {name: string, hue: number, saturation: number}>} */
const KINDS = {
	n : { name : 'native', hue : 30, saturation : 90 },
	i : { name : 'inlined', hue : 56, saturation : 70 },
	k : { name : 'kernel', hue : 208, saturation : 75 },
	j : { name : 'interpreted or JIT', hue : 135, saturation : 50 },
	p : { name : 'process', hue : 220, saturation : 10 },
	m : { name : 'unknown', hue : 0, saturation : 45 },
};
const GREW_HUE = 4, SHRANK_HUE = 214, UNDECIDED_HUE = 48, MATCH_HUE = 295;
const UNFOLDED_LENGTH_MAX = 70;
const NOISE_MARK = '~', UNDECIDED_MARK = '?';

/**
 * @param {string} id
 * @returns {HTMLElement}
 */
function element(id)
{
	return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Appends an element. Its content is only ever text, whatever a name holds.
 * @param {HTMLElement} parent
 * @param {string} tag
 * @param {string} text
 * @param {string} style
 * @returns {HTMLElement}
 */
function addChild(parent, tag, text = '', style = '')
{
	const child = parent.appendChild(document.createElement(tag));
	child.textContent = text;
	child.className = style;
	return child;
}

/** @returns {boolean} */
function isDark()
{
	return document.documentElement.classList.contains('dark');
}

/**
 * @param {number} hue
 * @param {number} saturation
 * @param {number} strength From 0, which is close to the background, to 1.
 * @returns {string}
 */
function shade(hue, saturation, strength)
{
	return isDark() ? `hsl(${hue} ${saturation * 0.8}% ${20 + 20 * strength}%)`
			: `hsl(${hue} ${saturation}% ${92 - 28 * strength}%)`;
}

/**
 * Neighbours differ a little, and a function keeps its colour.
 * @param {Label} label
 * @returns {string}
 */
function kindColour([ name, kind ])
{
	let hash = name.length;
	for (let i = Math.max(name.length - 24, 0); i < name.length; i++)
		hash = (hash * 31 + name.charCodeAt(i)) % 1009;
	return shade(KINDS[kind].hue + hash % 13 - 6, KINDS[kind].saturation, 0.5 + hash % 7 / 20);
}

/**
 * @param {Tree} tree
 * @param {Pair} weights
 * @returns {string}
 */
function changeColour(tree, weights)
{
	const [before, after] = tree.rates(weights), verdict = tree.verdict(weights);
	if (verdict === 'noise')
		return shade(220, 8, 0.2);
	if (verdict === 'undecided')
		return shade(UNDECIDED_HUE, 60, 0.3);
	return shade(after > before ? GREW_HUE : SHRANK_HUE, 85,
		     0.15 + 0.85 * Math.abs(after - before) / Math.max(before, after));
}

/**
 * @param {string} colour
 * @returns {HTMLElement}
 */
function swatch(colour)
{
	const span = document.createElement('span');
	span.className = 'swatch';
	span.style.background = colour;
	return span;
}

/**
 * "std::map<…>::find", since the arguments of a C++ template can hide all else.
 * @param {string} name
 * @returns {string}
 */
function foldTemplates(name)
{
	const folded = name.replace(/(\w)<[^<>]*>/g, '$1\n');
	return folded === name ? name.replace(/\n/g, '<…>') : foldTemplates(folded);
}

/**
 * @param {Label} label
 * @returns {string}
 */
function nameInGraph([ name, kind, image ])
{
	return kind === 'p' && image ? `${name} [${image.replace('pid ', '')}]` : name;
}

/**
 * @param {Label} label
 * @returns {string}
 */
function nameInTable(label)
{
	const name = nameInGraph(label), shown = name.length > UNFOLDED_LENGTH_MAX ? foldTemplates(name) : name;
	return label[1] === 'i' ? `${shown} (inlined)` : shown;
}

/**
 * Never rounds something to 0.0%, or less than everything to 100.0%.
 * @param {number} part
 * @param {number} whole
 * @returns {string}
 */
function formatShare(part, whole)
{
	const percent = whole > 0 ? 100 * part / whole : 0;
	if (percent > 0 && percent < 0.05)
		return '<0.1%';
	return `${(part < whole ? Math.min(percent, 99.9) : percent).toFixed(1)}%`;
}

/**
 * @param {number} count
 * @returns {string}
 */
function formatCount(count)
{
	return Math.round(count).toLocaleString('en');
}

/**
 * @param {number} count
 * @returns {string}
 */
function formatSamples(count)
{
	return `${formatCount(count)} sample${Math.round(count) === 1 ? '' : 's'}`;
}

/**
 * @param {Tree} tree
 * @param {number} rate
 * @returns {string}
 */
function formatRate(tree, rate)
{
	const { isTime, isTotal } = tree.about.measure;
	return isTime || (rate < 10 && !isTotal) ? rate.toFixed(3) : formatCount(rate);
}

/**
 * @param {Tree} tree
 * @param {number} amount
 * @returns {string}
 */
function formatAmount(tree, amount)
{
	return tree.about.measure.isTime ? amount.toFixed(amount < 100 ? 3 : 1) : formatCount(amount);
}

/**
 * Such as "1.500 s". It is empty for a total, whose rate says the same.
 * @param {Tree} tree
 * @param {Pair} weights
 * @returns {string}
 */
function describeAmount(tree, weights)
{
	const { isTime, isTotal } = tree.about.measure;
	const amounts = tree.amounts(weights).slice(0, tree.about.sides.length);
	return isTotal ? '' : `${amounts.map(n => formatAmount(tree, n)).join(' → ')} ${isTime ? 's' : 'events'}`;
}

/**
 * @param {Pair} rates
 * @returns {string}
 */
function formatFactor([ before, after ])
{
	if (before > 0 && after > 0)
		return `×${(after / before).toFixed(2)}`;
	return after > 0 ? 'new' : before > 0 ? 'gone' : '';
}

/**
 * @param {Tree} tree
 * @returns {string}
 */
function rateUnit(tree)
{
	return tree.about.measure.rateUnit;
}

/**
 * One that is undecided is the range that it lies in.
 * @param {Tree} tree
 * @param {Pair} weights
 * @returns {string}
 */
function formatChange(tree, weights)
{
	const pairs = tree.verdict(weights) === 'undecided' ? tree.extremes(weights) : [ tree.rates(weights) ];
	return pairs
		.map(([ before, after ]) => (after < before ? '−' : '+') + formatRate(tree, Math.abs(after - before)))
		.join('..');
}

/**
 * @param {Tree} tree
 * @param {Pair} weights
 * @returns {string}
 */
function describeWeights(tree, weights)
{
	const [before, after] = tree.rates(weights);
	if (!tree.isDiff)
		return `${formatShare(weights[0], tree.whole[0])}, ${formatRate(tree, after)} ${rateUnit(tree)}`;
	const verdict = tree.verdict(weights);
	if (verdict === 'undecided')
		return `${formatChange(tree, weights)} ${rateUnit(tree)} (undecided: the steps are too coarse)`;
	const factor = formatFactor([ before, after ]) || '×1.00';
	const doubt = verdict === 'noise' ? ', within sampling noise' : '';
	return `${formatChange(tree, weights)} ${rateUnit(tree)} (${factor}${doubt}), ` +
	       `from ${formatRate(tree, before)} to ${formatRate(tree, after)}`;
}

/**
 * Fills the elements PLACE-name and PLACE-figures.
 * @param {string} place
 * @param {Tree} tree
 * @param {number} label
 * @param {Pair} total
 * @param {?Pair} self
 */
function describeFrame(place, tree, label, total, self)
{
	const [name, kind, image] = tree.labels[label];
	const parts = [ describeWeights(tree, total), describeAmount(tree, total), formatSamples(tree.samples(total)) ];
	if (self && self[0] + self[1] > 0)
		parts.push(`self ${tree.isDiff ? formatChange(tree, self) : formatShare(self[0], tree.whole[0])}`);
	if (label > 0 && kind !== 'm')
		parts.push(kind === 'n' ? '' : KINDS[kind].name, image.startsWith('[') ? '' : image);
	element(`${place}-name`).textContent = name;
	element(`${place}-figures`).textContent = parts.filter(part => part).join(' · ');
}
