
// The sortable table of functions. Only its first rows are in the document.

const ROWS_AT_ONCE = 200;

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
		const verdict = tree.verdict(row[part]);
		cell.textContent = formatChange(tree, row[part]);
		if (part === 'total' && verdict === 'noise')
			cell.append(` ${NOISE_MARK}`);
		cell.classList.add(verdict);
	};
	return { title, style : 'number', key : row => Math.abs(change(row)), fill };
}

/**
 * @param {Tree} tree
 * @returns {Column}
 */
function amountColumn(tree)
{
	const key = (/** @type {FunctionRow} */ row) => tree.amounts(row.self)[0];
	const title = tree.about.measure.isTime ? 'Seconds' : 'Events';
	return { title, style : 'number', key, fill : (row, cell) => cell.append(formatAmount(tree, key(row))) };
}

/**
 * The mark is on the function's own change, as the factor is.
 * @param {Tree} tree
 * @returns {Column}
 */
function factorColumn(tree)
{
	/** @type {Column['key']} */
	const key = row => {
		const [before, after] = tree.rates(row.self);
		return before + after > 0 ? after / before : 1;
	};
	/** @type {Column['fill']} */
	const fill = (row, cell) => {
		const verdict = tree.verdict(row.self), factor = formatFactor(tree.rates(row.self));
		if (verdict === 'undecided')
			cell.append(UNDECIDED_MARK);
		else
			cell.append(verdict === 'noise' && factor ? `${factor} ${NOISE_MARK}` : factor);
		cell.classList.add(verdict);
	};
	return { title : 'Factor', style : 'number', key, fill };
}

/**
 * @param {Tree} tree
 * @returns {Column[]}
 */
function columnsFor(tree)
{
	const labels = tree.labels, measure = tree.about.measure;
	/** @type {Column['fill']} */
	const fillName = (row, cell) => {
		cell.append(swatch(kindColour(labels[row.label])), nameInTable(labels[row.label]));
		cell.title = labels[row.label][0];
	};
	const diff =
		() => [changeColumn(tree, 'Change', 'self'), rateColumn(tree, 'Before', 0),
		       rateColumn(tree, 'After', 1), factorColumn(tree), changeColumn(tree, 'With calls', 'total')];
	const plain =
		() => [shareColumn(tree, 'Self', 'self'), shareColumn(tree, 'Total', 'total'),
		       rateColumn(tree, measure.columnTitle, 0), ...measure.isTotal ? [] : [ amountColumn(tree) ]];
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
	 * @param {(change: Partial<State>) => void} onChange
	 * @param {(label: number) => void} onSelect
	 */
	constructor(tree, onChange, onSelect)
	{
		this.tree = tree;
		this.onChange = onChange;
		this.onSelect = onSelect;
		/** @type {Column[]} */
		this.columns = [];
		this.order = 0;
		this.isAscending = false;
		this.limit = ROWS_AT_ONCE;
		/** @type {FunctionRow[]} Those that match, in order. */
		this.rows = [];
		this.current = -1;
		element('more').addEventListener('click', () => this.extend(5 * this.limit));
	}

	/**
	 * @param {Tree} tree
	 * @param {FunctionRow[]} rows
	 * @param {State} state
	 */
	show(tree, rows, state)
	{
		if (tree !== this.tree || this.columns.length === 0)
			this.makeTitles(tree);
		this.order = Math.max(this.columns.findIndex(column => column.title === state.sort), 0);
		const order = this.columns[this.order];
		this.isAscending = (order.style !== 'number') !== (state.reverse !== '');
		const sign = this.isAscending ? 1 : -1, keyed = rows.map(row => ({ row, key : order.key(row) }));
		keyed.sort((a, b) => a.key < b.key ? -sign : a.key > b.key ? sign : b.row.total[1] - a.row.total[1]);
		this.rows = keyed.map(({ row }) => row);
		this.current = -1;

		const direction = this.isAscending ? 'ascending' : 'descending';
		this.columns.forEach((_, i) => element('titles').children[i].setAttribute(
					     'aria-sort', i === this.order ? direction : 'none'));
		element('rows').replaceChildren();
		this.extend(ROWS_AT_ONCE);
	}

	/** @param {Tree} tree */
	makeTitles(tree)
	{
		this.tree = tree;
		this.columns = columnsFor(tree);
		element('titles').replaceChildren();
		element('functions').classList.toggle('ranges', tree.about.widening !== '');
		this.columns.forEach((column, i) => {
			const title = addChild(element('titles'), 'th', '', column.style);
			addChild(title, 'button', column.title);
			title.addEventListener('click', () => {
				const isUsual = this.isAscending === (column.style !== 'number');
				this.onChange(
					{ sort : column.title, reverse : i === this.order && isUsual ? '1' : '' });
			});
		});
	}

	/** @param {number} limit How many rows the document may have. */
	extend(limit)
	{
		this.limit = limit;
		for (let i = element('rows').children.length; i < Math.min(limit, this.rows.length); i++)
			this.addLine(i);
		element('more').hidden = this.rows.length <= limit;
		element('more').textContent = `Show more of ${formatCount(this.rows.length)} functions`;
	}

	/** @param {number} index */
	addLine(index)
	{
		const line = addChild(element('rows'), 'tr'), row = this.rows[index];
		for (const column of this.columns)
			column.fill(row, addChild(line, 'td', '', column.style));
		line.tabIndex = -1;
		line.addEventListener('click', () => this.open(index));
		line.addEventListener('focus', () => this.mark(index));
	}

	/** @param {number} index */
	open(index)
	{
		const label = String(this.rows[index]?.label ?? '');
		if (label)
			this.onChange({ view : '', merge : label, zoom : '', callers : '', at : label });
	}

	/** @param {number} index */
	mark(index)
	{
		const row = this.rows[index], lines = element('rows').children;
		lines[this.current]?.classList.remove('current');
		lines[index].classList.add('current');
		this.current = index;
		describeFrame('detail', this.tree, row.label, row.total, row.self);
		this.onSelect(row.label);
	}

	/**
	 * @param {number} index
	 * @param {boolean} takesFocus
	 */
	select(index, takesFocus = true)
	{
		if (!this.rows[index])
			return;
		if (index >= this.limit)
			this.extend(index + ROWS_AT_ONCE);
		const line = /** @type {HTMLElement} */ (element('rows').children[index]);
		this.mark(index);
		if (takesFocus)
			line.focus({ preventScroll : true });
		line.scrollIntoView({ block : 'nearest' });
	}
}
