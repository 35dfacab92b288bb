
// The sortable table of functions. Only its first rows are in the document.

const ROWS_AT_ONCE = 200, UNFOLDED_LENGTH_MAX = 70;

/**
 * @typedef {object} Column
 * @property {string} title
 * @property {string} style
 * @property {(row: FunctionRow) => number | string} key
 * @property {(row: FunctionRow, cell: HTMLElement) => void} fill
 */

/**
 * @param {Tree} tree
 * @param {string} title
 * @param {'self' | 'total'} part
 * @returns {Column}
 */
function shareColumn(tree, title, part)
{
	/** @type {Column['fill']} */
	const fill = (row, cell) => {
		cell.textContent = formatShare(row[part][0], tree.whole[0]);
		cell.style.setProperty('--share', `${100 * row[part][0] / tree.whole[0]}%`);
	};
	return { title, style : 'number', key : row => row[part][0], fill };
}

/**
 * @param {Tree} tree
 * @param {string} title
 * @param {number} side
 * @returns {Column}
 */
function rateColumn(tree, title, side)
{
	const key = (/** @type {FunctionRow} */ row) => tree.rates(row.self)[side];
	return { title, style : 'number', key, fill : (row, cell) => cell.append(formatRate(tree, key(row))) };
}

/**
 * @param {Tree} tree
 * @param {string} title
 * @param {'self' | 'total'} part
 * @returns {Column}
 */
function changeColumn(tree, title, part)
{
	const change = (/** @type {FunctionRow} */ row) =>
		tree.rates(row[part]).reduce((before, after) => after - before);
	/** @type {Column['fill']} */
	const fill = (row, cell) => {
		cell.textContent = formatChange(tree, row[part]);
		cell.classList.add(tree.verdict(row[part]));
	};
	return { title, style : 'number', key : row => Math.abs(change(row)), fill };
}

/**
 * @param {Tree} tree
 * @returns {Column[]}
 */
function columnsFor(tree)
{
	const labels = tree.about.labels;
	/** @type {Column['fill']} */
	const fillName = (row, cell) => {
		const [name, kind] = labels[row.label];
		const shown = name.length > UNFOLDED_LENGTH_MAX ? foldTemplates(name) : name;
		cell.append(swatch(kindColour(labels[row.label])), kind === 'i' ? `${shown} (inlined)` : shown);
		cell.title = name;
	};
	const diff = () => [changeColumn(tree, 'Change', 'self'), rateColumn(tree, 'Before', 0),
			    rateColumn(tree, 'After', 1), changeColumn(tree, 'With calls', 'total')];
	const plain = () => [shareColumn(tree, 'Self', 'self'), shareColumn(tree, 'Total', 'total'),
			     rateColumn(tree, tree.about.measure.columnTitle, 0)];
	return [
		...tree.isDiff ? diff() : plain(),
		{ title : 'Function', style : 'name', key : row => labels[row.label][0], fill : fillName },
		{
			title : 'Image',
			style : 'image',
			key : row => labels[row.label][2],
			fill : (row, cell) => cell.append(labels[row.label][2])
		},
	];
}

class FunctionTable
{
	/**
	 * @param {Tree} tree
	 * @param {(label: number) => void} onOpen
	 */
	constructor(tree, onOpen)
	{
		this.tree = tree;
		this.onOpen = onOpen;
		this.columns = columnsFor(tree);
		this.order = this.columns[0];
		this.isAscending = false;
		this.limit = ROWS_AT_ONCE;
		/** @type {?FunctionRow[]} */
		this.all = null;
		/** @type {?boolean[]} By label. */
		this.matches = null;

		for (const column of this.columns) {
			const title = element('titles').appendChild(document.createElement('th'));
			title.className = column.style;
			title.appendChild(document.createElement('button')).textContent = column.title;
			title.addEventListener('click', () => this.sortBy(column));
		}
		element('more').addEventListener('click', () => {
			this.limit *= 5;
			this.fill();
		});
	}

	/** @param {Column} column */
	sortBy(column)
	{
		this.isAscending = column === this.order ? !this.isAscending : column.style !== 'number';
		this.order = column;
		this.fill();
	}

	/**
	 * @param {FunctionRow} row
	 * @returns {HTMLElement}
	 */
	makeLine(row)
	{
		const line = document.createElement('tr');
		for (const column of this.columns) {
			const cell = line.insertCell();
			cell.className = column.style;
			column.fill(row, cell);
		}
		line.tabIndex = -1;
		line.addEventListener('click', () => this.onOpen(row.label));
		line.addEventListener('focus',
				      () => describeFrame('detail', this.tree, row.label, row.total, row.self));
		return line;
	}

	fill()
	{
		this.all = this.all ?? this.tree.functions().sort((a, b) => b.total[1] - a.total[1]);
		const sign = this.isAscending ? 1 : -1;
		const keyed = this.all.filter(row => this.matches?.[row.label] ?? true)
				      .map(row => ({ row, key : this.order.key(row) }));
		keyed.sort((a, b) => a.key < b.key ? -sign : a.key > b.key ? sign : 0);

		element('rows').replaceChildren();
		for (const { row } of keyed.slice(0, this.limit))
			element('rows').append(this.makeLine(row));
		element('more').hidden = keyed.length <= this.limit;
		element('more').textContent = `Show more of ${formatCount(keyed.length)} functions`;
		this.columns.forEach((column, i) => element('titles').children[i].setAttribute(
					     'aria-sort', column !== this.order ? 'none'
							  : this.isAscending    ? 'ascending'
										: 'descending'));
	}

	/** @returns {?HTMLElement} */
	focusedLine()
	{
		return document.activeElement instanceof HTMLTableRowElement ? document.activeElement : null;
	}

	/** @param {number} direction */
	move(direction)
	{
		const line = this.focusedLine();
		const next = !line           ? element('rows').firstElementChild
			     : direction > 0 ? line.nextElementSibling
					     : line.previousElementSibling;
		if (next instanceof HTMLElement)
			next.focus();
	}
}
