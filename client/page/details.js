
// The panel on one function: its whole name, its file, its hottest lines, its callers and its callees.

const DETAIL_ROWS_AT_ONCE = 8;

/** @typedef {{text: string, title: string, total: Pair, label?: number}} DetailRow */

class Details
{
	/** @param {(label: number) => void} onSelect */
	constructor(onSelect)
	{
		this.onSelect = onSelect;
	}

	/**
	 * It covers all of the function's calls that the tree has weights for.
	 * @param {Tree} tree
	 * @param {number} label
	 */
	show(tree, label)
	{
		const box = rootBox(tree, label, false), isFunction = tree.labels[label][1] !== 'p';
		const lines = isFunction ? tree.lines(label).sort(byWeight) : [];
		const own = lines.reduce((sum, line) => sum.map((n, i) => n + line.self[i]), tree.columns.map(() => 0));
		describeFrame('function', tree, label, box.total, own);
		element('function-file').textContent =
			[...new Set(lines.map(line => line.file).filter(file => file)) ].join('\n');

		this.fill('lines', tree, lines.filter(row => row.line > 0).map(({ file, line, total }) => {
			return {
				text : `${file.slice(file.lastIndexOf('/') + 1)}:${line}`,
				title : `${file}:${line}`,
				total
			};
		}));
		element('no-lines').hidden = !isFunction || lines.some(row => row.line > 0);
		const { callers, callees } = neighbours(tree, label);
		this.fill('callers', tree, callers);
		this.fill('callees', tree, callees);
	}

	/**
	 * @param {string} id
	 * @param {Tree} tree
	 * @param {DetailRow[]} rows
	 * @param {number} limit
	 */
	fill(id, tree, rows, limit = DETAIL_ROWS_AT_ONCE)
	{
		const list = element(id);
		list.replaceChildren();
		element(`${id}-section`).hidden = rows.length === 0;
		for (const { text, title, total, label } of rows.sort(byWeight).slice(0, limit)) {
			const item = addChild(list, 'li'), amount = tree.amounts(total)[0];
			const figures = tree.isDiff ? [ formatChange(tree, total), formatFactor(tree.rates(total)) ] : [
				formatShare(total[0], tree.whole[0]),
				formatAmount(tree, amount) + (tree.about.measure.isTime ? ' s' : '')
			];
			for (const figure of figures)
				addChild(item, 'span', figure, `figure ${tree.isDiff ? tree.verdict(total) : ''}`);
			const name = addChild(item, label ? 'button' : 'span', text, 'link');
			name.title = title;
			if (label)
				name.addEventListener('click', () => this.onSelect(label));
		}
		if (rows.length > limit)
			addChild(addChild(list, 'li'), 'button', `Show more of ${formatCount(rows.length)}`)
				.addEventListener('click', () => {
					this.fill(id, tree, rows, 5 * limit);
					list.children[limit].querySelector('button')?.focus();
				});
	}
}

/**
 * @param {{total: Pair}} a
 * @param {{total: Pair}} b
 * @returns {number}
 */
function byWeight(a, b)
{
	return b.total[0] + b.total[1] - a.total[0] - a.total[1];
}

/**
 * Of all calls of a function, those inside a recursion too. A stack counts once for each caller and each callee.
 * @param {Tree} tree
 * @param {number} label
 * @returns {{callers: DetailRow[], callees: DetailRow[]}}
 */
function neighbours(tree, label)
{
	/** @type {Map<number, number[]>[]} The outermost nodes that such a call leads to, by the other's label. */
	const [callers, callees] = [ new Map(), new Map() ];
	const add = (/** @type {Map<number, number[]>} */ calls, /** @type {number} */ other,
		     /** @type {number} */ node) => {
		const nodes = calls.get(other) ?? [];
		if (tree.hasWeight(node) && (nodes.length === 0 || node >= tree.end[nodes[nodes.length - 1]])) {
			nodes.push(node);
			calls.set(other, nodes);
		}
	};
	for (let node = 1; node < tree.label.length; node++) {
		const caller = tree.label[tree.parent[node]];
		if (tree.label[node] === label && caller > 0)
			add(callers, caller, node);
		if (caller === label)
			add(callees, tree.label[node], node);
	}
	const list = (/** @type {Map<number, number[]>} */ calls) => [...calls].map(([ other, nodes ]) => {
		const row = tree.labels[other];
		return { text : nameInTable(row), title : row[0], total : tree.sum(tree.total, nodes), label : other };
	});
	return { callers : list(callers), callees : list(callees) };
}
