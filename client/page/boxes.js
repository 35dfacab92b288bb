
// The boxes that a graph makes of a tree.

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
			const labels = this.tree.labels;
			const order = (/** @type {Box} */ a, /** @type {Box} */ b) =>
				labels[a.label][0] === labels[b.label][0] ? a.label - b.label
				: labels[a.label][0] < labels[b.label][0] ? -1
									  : 1;
			this.found = this.findChildren().sort(order);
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
				if (!tree.hasWeight(child))
					continue;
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

	/** @returns {number[]} The labels that lead here from the root. */
	path()
	{
		const labels = [];
		for (let box = /** @type {Box} */ (this); box.parent; box = box.parent)
			labels.push(box.label);
		return labels.reverse();
	}

	/**
	 * Goes as far as the path has samples.
	 * @param {number[]} path
	 * @returns {Box}
	 */
	descend(path)
	{
		let box = /** @type {Box} */ (this);
		for (const label of path) {
			const child = box.children().find(other => other.label === label);
			if (!child)
				break;
			box = child;
		}
		return box;
	}

	/** @returns {Uint8Array} By node, whether the stacks that end there are in this box. */
	stacks()
	{
		const isInside = new Uint8Array(this.tree.end.length);
		for (const node of this.nodes)
			isInside.fill(1, node, this.tree.end[node]);
		return isInside;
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

	/** @returns {Uint8Array} */
	stacks()
	{
		const { end, self } = this.tree, isInside = new Uint8Array(end.length);
		for (const node of this.origins)
			isInside.fill(1, node, this.weights === self ? node + 1 : end[node]);
		return isInside;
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
