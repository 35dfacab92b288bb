'use strict';
// The profile: a call tree in flat arrays, and the boxes that a graph makes of it.
// The element "nodes" lists the tree depth first: a label, a depth, and for each side the node's own weight in steps.
// A plain profile has one side, and a comparison two. Pairs are [before, after], and equal for a plain profile.
// Where the periods were widened to whole steps, two more weights follow, in a node and in a pair: the part of each
// side's that is in its edges, the steps which lie partly outside the period that was asked for.

/**
 * @typedef {{period: string, notes: string, seconds: number, askedSeconds: number, samples: number,
 *     noiseSamples: number, truncated: string, unnamed: string}} Side
 * @typedef {[name: string, kind: string, image: string]} Label
 * @typedef {{isTime: boolean, scale: number, rateUnit: string, loadUnit: string, columnTitle: string}} Measure
 * @typedef {{subject: string, widening: string, event: string, measure: Measure, step: number, sides: Side[],
 *     labels: Label[]}} About
 * @typedef {number[]} Pair
 * @typedef {'noise' | 'grew' | 'shrank' | 'undecided'} Verdict
 * @typedef {{label: number, self: Pair, total: Pair}} FunctionRow
 */

/** The share of a row that the edges may hide while its change is still called noise, as in comparison.c. */
const HIDDEN_SHARE_MAX = 0.05;

class Tree
{
	/**
	 * @param {About} about
	 * @param {number[]} numbers
	 */
	constructor(about, numbers)
	{
		const columns = about.widening ? 4 : about.sides.length, stride = 2 + columns,
		      count = numbers.length / stride;
		this.about = about;
		this.isDiff = about.sides.length > 1;
		this.label = new Int32Array(count);
		this.parent = new Int32Array(count);
		/** The node after the last one below it. */
		this.end = new Int32Array(count);
		this.self = Array.from({ length : columns }, () => new Float64Array(count));
		/** For each member of a pair, its column. */
		this.columns = this.isDiff ? this.self.map((_, column) => column) : [ 0, 0 ];

		const path = [ -1 ];
		for (let node = 0, at = 0; node < count; node++, at += stride) {
			this.label[node] = numbers[at];
			this.parent[node] = path[numbers[at + 1]];
			path[numbers[at + 1] + 1] = node;
			this.end[node] = node + 1;
			for (let side = 0; side < this.self.length; side++)
				this.self[side][node] = numbers[at + 2 + side];
		}
		this.total = this.self.map(weights => weights.slice());
		for (let node = count - 1; node > 0; node--) {
			const parent = this.parent[node];
			this.end[parent] = Math.max(this.end[parent], this.end[node]);
			for (let side = 0; side < this.total.length; side++)
				this.total[side][parent] += this.total[side][node];
		}
		this.whole = this.sum(this.total, [ 0 ]);
	}

	/**
	 * @param {Float64Array[]} weights
	 * @param {number[]} nodes
	 * @returns {Pair}
	 */
	sum(weights, nodes)
	{
		return this.columns.map(column => nodes.reduce((sum, node) => sum + weights[column][node], 0));
	}

	/**
	 * Leaves out those below another, so that a recursion counts once.
	 * @param {(label: number) => boolean} isWanted
	 * @returns {number[]}
	 */
	outermost(isWanted)
	{
		const nodes = [];
		for (let node = 1; node < this.label.length;) {
			const isFound = isWanted(this.label[node]);
			if (isFound)
				nodes.push(node);
			node = isFound ? this.end[node] : node + 1;
		}
		return nodes;
	}

	/** @returns {FunctionRow[]} */
	functions()
	{
		const { columns } = this, zeroes = () => columns.map(() => 0);
		/** @type {FunctionRow[]} */
		const rows = this.about.labels.map((_, label) => ({ label, self : zeroes(), total : zeroes() }));
		const countedUntil = new Int32Array(rows.length);
		for (let node = 1; node < this.label.length; node++) {
			const row = rows[this.label[node]], isOutermost = node >= countedUntil[row.label];
			for (let i = 0; i < columns.length; i++) {
				row.self[i] += this.self[columns[i]][node];
				if (isOutermost)
					row.total[i] += this.total[columns[i]][node];
			}
			if (isOutermost)
				countedUntil[row.label] = this.end[node];
		}
		return rows.filter(row => row.total[0] + row.total[1] > 0 && this.about.labels[row.label][1] !== 'p');
	}

	/**
	 * In the measure's rateUnit, such as cores.
	 * @param {Pair} weights
	 * @returns {Pair}
	 */
	rates(weights)
	{
		const { sides, step, measure } = this.about;
		const scale = step / measure.scale;
		return [
			weights[0] * scale / (sides[0].seconds || 1),
			weights[1] * scale / (sides[sides.length - 1].seconds || 1)
		];
	}

	/**
	 * @param {Pair} weights
	 * @param {'samples' | 'noiseSamples'} kind
	 * @returns {number}
	 */
	samples(weights, kind = 'samples')
	{
		return this.about.sides.reduce((n, side, i) => n + weights[i] * side[kind] / (this.whole[i] || 1), 0);
	}

	/**
	 * The rates of the periods as they were asked for, where the edges make the change smallest and largest.
	 * @param {Pair} weights
	 * @returns {Pair[]}
	 */
	extremes(weights)
	{
		const { sides } = this.about;
		const asked = (/** @type {Pair} */ pair) =>
			this.rates(pair).map((rate, i) => rate * sides[i].seconds / sides[i].askedSeconds);
		const most = asked(weights), least = asked([ 0, 1 ].map(i => Math.max(weights[i] - weights[i + 2], 0)));
		return [ [ most[0], least[1] ], [ least[0], most[1] ] ];
	}

	/**
	 * As in the table that profctl prints: a change stands only if it does at both extremes.
	 * @param {Pair} weights
	 * @returns {Verdict}
	 */
	verdict(weights)
	{
		const { sides, widening } = this.about;
		const rates = this.rates(weights), seconds = sides.map(side => side.seconds);
		const nSamples = this.samples(weights, 'noiseSamples');
		const sampleWeight = (rates[0] * seconds[0] + rates[1] * seconds[1]) / nSamples;
		const verdict = verdictOn(rates, seconds, sampleWeight), asked = sides.map(side => side.askedSeconds);
		if (!widening)
			return verdict;
		const extremes = this.extremes(weights);
		const hidden = extremes.map(([ before, after ]) => Math.abs(after - before - (rates[1] - rates[0])));
		if (verdict === 'noise' && Math.max(...hidden) <= HIDDEN_SHARE_MAX * Math.max(rates[0], rates[1]))
			return verdict;
		if (extremes.some(pair => verdictOn(pair, asked, sampleWeight) !== verdict))
			return 'undecided';
		return verdict;
	}
}

/**
 * Noise is three standard errors of a Poisson process.
 * @param {Pair} rates
 * @param {Pair} seconds
 * @param {number} sampleWeight
 * @returns {Verdict}
 */
function verdictOn([ before, after ], [ first, second ], sampleWeight)
{
	const error = Math.sqrt((before * first + after * second) * sampleWeight / (first * second));
	if (!(error > 0) || Math.abs(after - before) < 3 * error)
		return 'noise';
	return after > before ? 'grew' : 'shrank';
}

/** A frame of the graph, which stands for some nodes of one label. Its children are found when it is first drawn. */
class Box
{
	/**
	 * @param {Tree} tree
	 * @param {?Box} parent
	 * @param {number} label
	 */
	constructor(tree, parent, label)
	{
		this.tree = tree;
		this.parent = parent;
		this.label = label;
		/** @type {number} */
		this.depth = parent ? parent.depth + 1 : 0;
		/** @type {number[]} */
		this.nodes = [];
		/** @type {Pair} */
		this.total = [ 0, 0 ];
		/** @type {?Box[]} */
		this.found = null;
	}

	/** @returns {Box[]} */
	children()
	{
		if (!this.found) {
			const labels = this.tree.about.labels;
			this.found =
				this.findChildren().sort((a, b) => labels[a.label][0] < labels[b.label][0] ? -1 : 1);
		}
		return this.found;
	}

	/** @returns {Box[]} */
	findChildren()
	{
		const tree = this.tree;
		/** @type {Map<number, Box>} */
		const boxes = new Map();
		for (const node of this.nodes) {
			for (let child = node + 1; child < tree.end[node]; child = tree.end[child]) {
				const label = tree.label[child], box = boxes.get(label) ?? new Box(tree, this, label);
				if (box.nodes.push(child) === 1)
					boxes.set(label, box);
			}
		}
		for (const box of boxes.values())
			box.total = tree.sum(tree.total, box.nodes);
		return [...boxes.values() ];
	}

	/** @returns {?Pair} What is in the function itself, where that means something. */
	self()
	{
		return this.tree.sum(this.tree.self, this.nodes);
	}
}

/** Its children are its callers. Each of its nodes carries the weight of the node that the walk began at. */
class InvertedBox extends Box
{
	/**
	 * @param {Tree} tree
	 * @param {?Box} parent
	 * @param {number} label
	 * @param {Float64Array[]} weights
	 */
	constructor(tree, parent, label, weights)
	{
		super(tree, parent, label);
		this.weights = weights;
		/** @type {number[]} */
		this.origins = [];
	}

	/** @returns {Box[]} */
	findChildren()
	{
		const tree = this.tree;
		/** @type {Map<number, InvertedBox>} */
		const boxes = new Map();
		for (let i = 0; i < this.nodes.length; i++) {
			const next = this.label === 0 ? this.nodes[i] : tree.parent[this.nodes[i]];
			if (next === 0)
				continue;
			const label = tree.label[next],
			      box = boxes.get(label) ?? new InvertedBox(tree, this, label, this.weights);
			box.origins.push(this.origins[i]);
			if (box.nodes.push(next) === 1)
				boxes.set(label, box);
		}
		for (const box of boxes.values())
			box.total = tree.sum(this.weights, box.origins);
		return [...boxes.values() ];
	}

	/** @returns {?Pair} */
	self()
	{
		return null;
	}
}

/**
 * @param {Tree} tree
 * @param {number} label The function whose calls are merged, or 0 for everything.
 * @param {boolean} isInverted
 * @returns {Box}
 */
function rootBox(tree, label, isInverted)
{
	const nodes = label === 0 ? [ 0 ] : tree.outermost(other => other === label);
	const box = isInverted ? new InvertedBox(tree, null, label, label === 0 ? tree.self : tree.total)
			       : new Box(tree, null, label);
	box.nodes = nodes;
	box.total = tree.sum(tree.total, nodes);
	if (box instanceof InvertedBox && label === 0) {
		const before = tree.self[0], after = tree.self[tree.columns[1]];
		box.nodes = [];
		for (let node = 1; node < before.length; node++)
			if (before[node] + after[node] > 0)
				box.nodes.push(node);
	}
	if (box instanceof InvertedBox)
		box.origins = box.nodes;
	return box;
}
