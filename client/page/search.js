
// Which labels a search matches, and the boxes of a graph that have them.

/** Matches are counted this far ahead, since one letter can match a million boxes. */
const MATCHES_AT_ONCE = 1000;

/**
 * In plain text, "…" stands for whatever a shortened name has lost there. Throws if a regular expression is faulty.
 * @param {string} query
 * @returns {(text: string) => boolean}
 */
function compileQuery(query)
{
	const [, source, flags] = query.match(/^\/(.+)\/([gimsuy]*)$/) ?? [];
	if (source) {
		const pattern = new RegExp(source, `i${flags.replace(/[giy]/g, '')}`);
		return text => pattern.test(text);
	}
	const parts = query.toLowerCase().split('…');
	return text => {
		const lower = text.toLowerCase();
		let at = 0;
		return parts.every(part => {
			const found = lower.indexOf(part, at);
			at = found + part.length;
			return found >= 0;
		});
	};
}

/**
 * @param {Label[]} labels
 * @param {string} query
 * @returns {?boolean[]} By label; null for a faulty regular expression.
 */
function matchLabels(labels, query)
{
	try {
		const test = compileQuery(query);
		return labels.map((label, id) => id > 0 && (test(label[0]) || test(nameInTable(label)) ||
							    (label[1] !== 'p' && label[2] !== '' && test(label[2]))));
	} catch (error) {
		return null;
	}
}

/** The matching boxes of a whole graph, drawn or not, widest first. */
class Matches
{
	/**
	 * @param {Box} root
	 * @param {boolean[]} isMatch By label.
	 * @param {(box: Box) => number} sizeOf
	 */
	constructor(root, isMatch, sizeOf)
	{
		const tree = root.tree, { label, parent } = tree;
		this.isMatch = isMatch;
		this.sizeOf = sizeOf;
		/** By node, whether it or one that the graph has below it matches. */
		this.leads = new Uint8Array(label.length);
		/** @type {{box: Box, size: number}[]} Still to be looked into, with the widest last. */
		this.queue = [ { box : root, size : sizeOf(root) } ];
		/** @type {Box[]} */
		this.found = [];
		this.current = -1;

		const leads = this.leads;
		if (root instanceof InvertedBox) {
			for (let node = 1; node < leads.length; node++)
				leads[node] = isMatch[label[node]] ? 1 : leads[parent[node]];
			this.weights = tree.sum(root.weights, root.origins.filter(node => leads[node]));
		} else {
			for (let node = leads.length - 1; node > 0; node--)
				if (leads[node] || (isMatch[label[node]] && tree.hasWeight(node)))
					leads[node] = leads[parent[node]] = 1;
			this.weights = tree.sum(tree.total, tree.outermost(id => isMatch[id], root.nodes));
		}
		this.findMore();
	}

	findMore()
	{
		const wanted = this.found.length + MATCHES_AT_ONCE;
		for (let next; this.found.length < wanted && (next = this.queue.pop());) {
			if (this.isMatch[next.box.label] && next.size > 0)
				this.found.push(next.box);
			for (const child of next.box.children())
				if (child.nodes.some(node => this.leads[node]))
					this.enqueue(child);
		}
	}

	/** @param {Box} box */
	enqueue(box)
	{
		const size = this.sizeOf(box);
		let low = 0;
		for (let high = this.queue.length; low < high;) {
			const middle = (low + high) >> 1;
			if (this.queue[middle].size <= size)
				low = middle + 1;
			else
				high = middle;
		}
		this.queue.splice(low, 0, { box, size });
	}

	/**
	 * @param {number} direction
	 * @returns {Box | undefined}
	 */
	step(direction)
	{
		if (this.current + direction >= this.found.length)
			this.findMore();
		const count = this.found.length;
		this.current = count > 0 ? (Math.max(this.current + direction, -1) + count) % count : -1;
		return this.found[this.current];
	}
}

/**
 * "7 matches", or "2 of 7".
 * @param {number} current Or -1.
 * @param {number} count
 * @param {boolean} hasMore
 * @returns {string}
 */
function formatPosition(current, count, hasMore)
{
	const all = formatCount(count) + (hasMore ? '+' : '');
	return current < 0 ? `${all} match${count === 1 ? '' : 'es'}` : `${formatCount(current + 1)} of ${all}`;
}
