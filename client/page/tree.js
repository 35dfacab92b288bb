'use strict';
// The profile: a call tree in flat arrays, and the boxes that a graph makes of it.
// The element "nodes" lists the tree depth first: a label, a depth, and for each side the node's own weight in steps.
// A plain profile has one side, and a comparison two. Pairs are [before, after], and equal for a plain profile.

/**
 * @typedef {{period: string, notes: string, seconds: number, samples: number, truncated: string, unnamed: string}} Side
 * @typedef {[name: string, kind: string, image: string]} Label
 * @typedef {{subject: string, event: string, weighsTime: boolean, step: number, sides: Side[], labels: Label[]}} About
 * @typedef {[number, number]} Pair
 * @typedef {{label: number, self: Pair, total: Pair}} FunctionRow
 */

class Tree
{
	/**
	 * @param {About} about
	 * @param {number[]} numbers
	 */
	constructor(about, numbers)
	{
		const stride = 2 + about.sides.length, count = numbers.length / stride;
		this.about = about;
		this.isDiff = about.sides.length > 1;
		this.label = new Int32Array(count);
		this.parent = new Int32Array(count);
		/** The node after the last one below it. */
		this.end = new Int32Array(count);
		this.self = about.sides.map(() => new Float64Array(count));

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
		const before = weights[0], after = weights[weights.length - 1];
		/** @type {Pair} */
		const pair = [ 0, 0 ];
		for (const node of nodes) {
			pair[0] += before[node];
			pair[1] += after[node];
		}
		return pair;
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
		/** @type {FunctionRow[]} */
		const rows = this.about.labels.map((_, label) => ({ label, self : [ 0, 0 ], total : [ 0, 0 ] }));
		const countedUntil = new Int32Array(rows.length), last = this.self.length - 1;
		for (let node = 1; node < this.label.length; node++) {
			const row = rows[this.label[node]];
			row.self[0] += this.self[0][node];
			row.self[1] += this.self[last][node];
			if (node < countedUntil[row.label])
				continue;
			countedUntil[row.label] = this.end[node];
			row.total[0] += this.total[0][node];
			row.total[1] += this.total[last][node];
		}
		return rows.filter(row => row.total[0] + row.total[1] > 0 && this.about.labels[row.label][1] !== 'p');
	}

	/**
	 * Weights a second: cores for a clock.
	 * @param {Pair} weights
	 * @returns {Pair}
	 */
	rates(weights)
	{
		const { sides, step, weighsTime } = this.about, scale = weighsTime ? step / 1e9 : step;
		return [
			weights[0] * scale / (sides[0].seconds || 1),
			weights[1] * scale / (sides[sides.length - 1].seconds || 1)
		];
	}

	/**
	 * @param {Pair} weights
	 * @returns {number}
	 */
	samples(weights)
	{
		return this.about.sides.reduce((n, side, i) => n + weights[i] * side.samples / (this.whole[i] || 1), 0);
	}

	/**
	 * Three standard errors of a Poisson process, as in the table that profctl prints.
	 * @param {Pair} weights
	 * @returns {boolean}
	 */
	isNoise(weights)
	{
		const [before, after] = this.rates(weights),
			       [ first, second ] = this.about.sides.map(side => side.seconds);
		const error = (before * first + after * second) / Math.sqrt(this.samples(weights) * first * second);
		return !(Math.abs(after - before) >= 3 * error);
	}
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
		const before = tree.self[0], after = tree.self[tree.self.length - 1];
		box.nodes = [];
		for (let node = 1; node < before.length; node++)
			if (before[node] + after[node] > 0)
				box.nodes.push(node);
	}
	if (box instanceof InvertedBox)
		box.origins = box.nodes;
	return box;
}
