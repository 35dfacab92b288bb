
// The graph, with its root at the top. The canvas is as large as the window, and shows the rows that are scrolled to.

const ROW_HEIGHT = 19, BOX_WIDTH_MIN = 0.6, LABEL_WIDTH_MIN = 26, READABLE_WIDTH = 80, LABEL_LENGTH_MAX = 400;

/** @typedef {{box: Box, x: number, width: number}} Placed */

class Flame
{
	/**
	 * @param {Tree} tree
	 * @param {(box: Box) => void} onZoom Called when the reader asks for that.
	 * @param {(box: Box) => void} onSelect
	 */
	constructor(tree, onZoom, onSelect)
	{
		this.tree = tree;
		this.onSelect = onSelect;
		this.pane = element('flame');
		this.canvas = /** @type {HTMLCanvasElement} */ (element('canvas'));
		this.root = this.zoomed = this.selected = new Box(tree, null, 0);
		/** @type {Pair} How much each side counts in a width. */
		this.mix = [ 1, 1 ];
		/** @type {?boolean[]} By label. */
		this.matches = null;
		/** @type {Placed[][]} By depth, from left to right. */
		this.rows = [];

		this.pane.addEventListener('scroll', () => this.paint());
		this.canvas.addEventListener('mousemove', event => this.hover(event));
		this.canvas.addEventListener('mouseleave', () => element('tooltip').hidden = true);
		this.canvas.addEventListener('click', event => {
			const box = this.boxAt(event);
			if (box)
				onZoom(box);
		});
		new ResizeObserver(() => this.layOut()).observe(this.pane);
	}

	/**
	 * @param {Box} root
	 * @param {number[]} path To the box that fills the width.
	 */
	show(root, path)
	{
		this.tree = root.tree;
		this.root = root;
		this.zoomed = this.selected = root.descend(path);
		element('tooltip').hidden = true;
		this.layOut();
	}

	/**
	 * The zoom at which a box can be read: the present one if that will do, or else the widest.
	 * @param {Box} box
	 * @returns {Box}
	 */
	zoomFor(box)
	{
		if (this.rows[box.depth]?.some(placed => placed.box === box && placed.width >= LABEL_WIDTH_MIN))
			return this.zoomed;
		const sizeMax = this.sizeOf(box) * this.pane.clientWidth / READABLE_WIDTH;
		let outer = box;
		while (outer.parent && this.sizeOf(outer.parent) <= sizeMax)
			outer = outer.parent;
		return outer;
	}

	/**
	 * @param {number} label
	 * @returns {Box | undefined} Of those that are drawn.
	 */
	widest(label)
	{
		return this.rows.flat()
			.filter(({ box }) => box.label === label)
			.sort((a, b) => b.width - a.width)[0]
			?.box;
	}

	/** @param {?Box | undefined} box */
	select(box)
	{
		if (!box)
			return;
		const pane = this.pane, top = box.depth * ROW_HEIGHT;
		this.selected = box;
		pane.scrollTop = Math.min(Math.max(pane.scrollTop, top + 2 * ROW_HEIGHT - pane.clientHeight),
					  Math.max(top - ROW_HEIGHT, 0));
		describeFrame('detail', this.tree, box.label, box.total, box.self());
		this.paint();
		this.onSelect(box);
	}

	/**
	 * @param {Box} box
	 * @returns {number}
	 */
	sizeOf(box)
	{
		const [before, after] = this.tree.rates(box.total);
		return before * this.mix[0] + after * this.mix[1];
	}

	layOut()
	{
		const full = this.pane.clientWidth, scale = full / (this.sizeOf(this.zoomed) || 1);
		this.rows = [];
		for (let box = /** @type {?Box} */ (this.zoomed); box; box = box.parent)
			this.rows[box.depth] = [ { box, x : 0, width : full } ];
		for (let depth = this.zoomed.depth; depth < this.rows.length; depth++) {
			const row = [];
			for (const parent of this.rows[depth]) {
				let x = parent.x;
				for (const box of parent.box.children()) {
					const width = this.sizeOf(box) * scale;
					if (width >= BOX_WIDTH_MIN)
						row.push({ box, x, width });
					x += width;
				}
			}
			if (row.length > 0)
				this.rows.push(row);
		}
		element('extent').style.height = `${Math.max(this.rows.length * ROW_HEIGHT, this.pane.clientHeight)}px`;
		this.paint();
	}

	/**
	 * @param {Box} box
	 * @returns {string}
	 */
	colourOf(box)
	{
		if (this.matches?.[box.label])
			return shade(MATCH_HUE, 85, 0.9);
		return this.tree.isDiff ? changeColour(this.tree, box.total) : kindColour(this.tree.labels[box.label]);
	}

	/**
	 * @param {CanvasRenderingContext2D} context
	 * @param {Placed} placed
	 * @param {number} y
	 */
	paintBox(context, { box, x, width }, y)
	{
		const isMuted = box.depth < this.zoomed.depth || (this.matches && !this.matches[box.label]);
		context.globalAlpha = isMuted ? 0.45 : 1;
		context.fillStyle = this.colourOf(box);
		context.fillRect(x, y, width > 3 ? width - 1 : width, ROW_HEIGHT - 1);
		context.globalAlpha = isMuted ? 0.75 : 1;
		context.fillStyle = context.strokeStyle = isDark() ? '#f4f6f9' : '#14171c';
		if (width >= LABEL_WIDTH_MIN)
			context.fillText(fitText(context, nameInGraph(this.tree.labels[box.label]), width - 8), x + 4,
					 y + ROW_HEIGHT / 2);
		if (box === this.selected && box.depth > 0)
			context.strokeRect(x + 1, y + 1, Math.max(width - 3, 1), ROW_HEIGHT - 3);
	}

	paint()
	{
		const { canvas, pane } = this,
				     context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
		canvas.width = Math.round(pane.clientWidth * devicePixelRatio);
		canvas.height = Math.round(pane.clientHeight * devicePixelRatio);
		canvas.style.width = `${pane.clientWidth}px`;
		canvas.style.height = `${pane.clientHeight}px`;
		context.scale(devicePixelRatio, devicePixelRatio);
		context.font = '12px system-ui, sans-serif';
		context.textBaseline = 'middle';
		context.lineWidth = 2;
		const first = Math.floor(pane.scrollTop / ROW_HEIGHT);
		for (const row of this.rows.slice(first, first + pane.clientHeight / ROW_HEIGHT + 2))
			for (const placed of row)
				this.paintBox(context, placed, placed.box.depth * ROW_HEIGHT - pane.scrollTop);
	}

	/**
	 * @param {MouseEvent} event
	 * @returns {?Box}
	 */
	boxAt(event)
	{
		const row = this.rows[Math.floor((event.offsetY + this.pane.scrollTop) / ROW_HEIGHT)] ?? [];
		return row.find(({ x, width }) => event.offsetX >= x && event.offsetX < x + width)?.box ?? null;
	}

	/** @param {MouseEvent} event */
	hover(event)
	{
		const box = this.boxAt(event), tooltip = element('tooltip');
		tooltip.hidden = !box;
		this.canvas.style.cursor = box ? 'pointer' : '';
		if (!box)
			return;
		describeFrame('tooltip', this.tree, box.label, box.total, box.self());
		const below = event.clientY + 18, above = event.clientY - 10 - tooltip.offsetHeight;
		tooltip.style.left = `${Math.min(event.clientX + 12, innerWidth - tooltip.offsetWidth - 4)}px`;
		tooltip.style.top = `${below + tooltip.offsetHeight < innerHeight ? below : above}px`;
	}

	/** @param {number} direction */
	moveSideways(direction)
	{
		const row = this.rows[this.selected.depth] ?? [];
		this.select(row[row.findIndex(({ box }) => box === this.selected) + direction]?.box);
	}

	moveDown()
	{
		const below =
			(this.rows[this.selected.depth + 1] ?? []).filter(({ box }) => box.parent === this.selected);
		this.select(below.sort((a, b) => b.width - a.width)[0]?.box);
	}
}

const NAMESPACE = /^(\w+(<…>)?|\(anonymous namespace\))::(?=.)/;

/**
 * Template arguments go first, and then namespaces. Long names tend to differ at their ends, so a cut is in the middle.
 * @param {CanvasRenderingContext2D} context
 * @param {string} text
 * @param {number} room
 * @returns {string}
 */
function fitText(context, text, room)
{
	const fits = () => text.length <= LABEL_LENGTH_MAX && context.measureText(text).width <= room;
	text = fits() ? text : foldTemplates(text);
	while (NAMESPACE.test(text) && !fits())
		text = text.replace(NAMESPACE, '');
	const letters = [...text ];
	let shown = text;
	for (let n = Math.min(letters.length, LABEL_LENGTH_MAX); n > 1;) {
		const tail = n < 12 ? 0 : Math.floor(n / 2);
		if (n < letters.length)
			shown = `${letters.slice(0, n - tail).join('')}…${
				letters.slice(letters.length - tail).join('')}`;
		const width = context.measureText(shown).width;
		if (width <= room)
			return shown;
		n = Math.min(n - 1, Math.floor(n * room / width));
	}
	return letters.length === 1 ? text : '';
}
