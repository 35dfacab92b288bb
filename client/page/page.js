
// The header, the controls and the keys.

const VIEWS = [ 'flame', 'inverted', 'table' ];

class Page
{
	/** @param {Tree} tree */
	constructor(tree)
	{
		this.tree = tree;
		this.view = 'flame';
		/** The function whose calls are merged, or 0. */
		this.merged = 0;
		this.search = /** @type {HTMLInputElement} */ (element('search'));
		this.flame = new Flame(tree, () => element('reset').hidden =
						     this.merged === 0 && this.flame.zoomed === this.flame.root);
		this.table = new FunctionTable(tree, label => this.merge(label));

		this.fillHeader();
		this.connectControls();
		this.setDark(matchMedia('(prefers-color-scheme: dark)').matches);
		this.show('flame');
	}

	fillHeader()
	{
		const tree = this.tree, { subject, widening, sides, event, measure } = tree.about;
		const rate = `${formatRate(tree, tree.rates(tree.whole)[0])} ${measure.loadUnit}`;
		const titles = tree.isDiff ? [ 'Before: ', 'After: ' ] : [ '' ];
		element('headline').textContent =
			`${subject}: ${tree.isDiff ? describeWeights(tree, tree.whole) : rate}, by ${
				formatSamples(tree.samples(tree.whole))} of ${event}`;
		element('periods').textContent = sides.map((side, i) => `${titles[i]}${side.period} · truncated ${
								   side.truncated} · unnamed ${side.unnamed}`)
							 .join('\n');
		element('notes').textContent = sides.map((side, i) => side.notes && titles[i] + side.notes).join('');
		if (widening)
			element('notes').append(
				`The periods were widened to whole steps. A change that this could have ` +
				`made or hidden is undecided, and shown as a range. ${widening}\n`);
		document.title = `profd: ${subject}, ${sides[sides.length - 1].period}`;
	}

	connectControls()
	{
		const widths = /** @type {HTMLSelectElement} */ (element('widths'));
		for (const view of VIEWS)
			element(`show-${view}`).addEventListener('click', () => this.show(view));
		element('reset').addEventListener('click', () => this.merge(0));
		element('theme').addEventListener('click', () => this.setDark(!isDark()));
		element('show-help').addEventListener('click', showHelp);
		element('widths-label').hidden = !this.tree.isDiff;
		widths.addEventListener('change', () => {
			this.flame.mix = [ Number(widths.value !== 'after'), Number(widths.value !== 'before') ];
			this.flame.layOut();
		});
		this.search.addEventListener('input', () => this.applySearch());
		matchMedia('(prefers-color-scheme: dark)')
			.addEventListener('change', event => this.setDark(event.matches));
		document.addEventListener('keydown', event => this.press(event));
	}

	/** @param {boolean} dark */
	setDark(dark)
	{
		document.documentElement.classList.toggle('dark', dark);
		const changes = [
			[ 'grew', shade(GREW_HUE, 85, 0.8) ],
			[ 'shrank', shade(SHRANK_HUE, 85, 0.8) ],
			[ 'within noise', shade(220, 8, 0.2) ],
		];
		const kinds = Object.values(KINDS).map(kind => [kind.name, shade(kind.hue, kind.saturation, 0.65)]);
		const entries = this.tree.isDiff ? changes : kinds;
		if (this.tree.about.widening)
			entries.push([ 'undecided', shade(UNDECIDED_HUE, 60, 0.3) ]);
		element('legend').replaceChildren();
		for (const [name, colour] of entries)
			element('legend').appendChild(document.createElement('span')).append(swatch(colour), name);
		this.redraw();
	}

	redraw()
	{
		if (this.view === 'table')
			this.table.fill();
		else
			this.flame.paint();
	}

	/** @param {string} view */
	show(view)
	{
		this.view = view;
		for (const other of VIEWS)
			element(`show-${other}`).setAttribute('aria-pressed', String(other === view));
		element('flame').hidden = view === 'table';
		element('functions').hidden = view !== 'table';
		if (view === 'table') {
			this.table.fill();
			this.table.move(1);
		} else {
			this.flame.show(rootBox(this.tree, this.merged, view === 'inverted'));
			element('flame').focus();
		}
	}

	/** @param {number} label */
	merge(label)
	{
		this.merged = label;
		this.show(this.view === 'table' ? 'flame' : this.view);
	}

	applySearch()
	{
		const tree = this.tree, text = this.search.value;
		let matches = /** @type {?boolean[]} */ (null), verdict = '';
		try {
			const pattern =
				new RegExp(text.match(/^\/(.+)\/$/)?.[1] ?? text.replace(/[^\w\s]/g, '\\$&'), 'i');
			matches = text ? tree.about.labels.map(([ name ], label) => label > 0 && pattern.test(name))
				       : null;
		} catch (error) {
			verdict = 'Not a regular expression';
		}
		if (matches) {
			const weights = tree.sum(tree.total, tree.outermost(label => matches?.[label] ?? false));
			verdict =
				weights[0] + weights[1] > 0 ? `Matched: ${describeWeights(tree, weights)}` : 'No match';
		}
		element('matched').textContent = verdict;
		this.flame.matches = this.table.matches = matches;
		this.redraw();
	}

	escape()
	{
		const hadSearch = this.search.value !== '';
		this.search.value = '';
		this.search.blur();
		this.applySearch();
		if (!hadSearch && this.view !== 'table')
			this.merge(0);
	}

	leaveSearch()
	{
		if (this.view === 'table')
			return this.table.move(1);
		element('flame').focus();
		this.flame.moveToMatch(1);
	}

	/** @returns {Record<string, () => void>} */
	keys()
	{
		const { flame, table } = this;
		if (document.activeElement === this.search)
			return { Escape : () => this.escape(), Enter : () => this.leaveSearch() };
		const everywhere = {
			'1' : () => this.show('flame'),
			'2' : () => this.show('inverted'),
			'3' : () => this.show('table'),
			'0' : () => this.merge(0),
			'/' : () => this.search.select(),
			'?' : showHelp,
			't' : () => this.setDark(!isDark()),
			'Escape' : () => this.escape(),
		};
		if (this.view === 'table')
			return {
				...everywhere,
				ArrowUp : () => table.move(-1),
				ArrowDown : () => table.move(1),
				Enter : () => table.focusedLine()?.click()
			};
		return {
			...everywhere,
			ArrowUp : () => flame.select(flame.selected.parent),
			ArrowDown : () => flame.moveDown(),
			ArrowLeft : () => flame.moveSideways(-1),
			ArrowRight : () => flame.moveSideways(1),
			Enter : () => flame.zoom(flame.selected),
			Backspace : () => flame.zoom(flame.zoomed.parent),
			f : () => this.merge(flame.selected.label),
			n : () => flame.moveToMatch(1),
			N : () => flame.moveToMatch(-1),
		};
	}

	/** @param {KeyboardEvent} event */
	press(event)
	{
		const isForControl = event.target instanceof HTMLSelectElement
					     ? event.key.length > 1
					     : event.target instanceof HTMLButtonElement && event.key === 'Enter';
		const action = this.keys()[event.key];
		if (!action || isForControl || event.ctrlKey || event.metaKey || event.altKey ||
		    element('help').hasAttribute('open'))
			return;
		event.preventDefault();
		action();
	}
}

function showHelp()
{
	/** @type {HTMLDialogElement} */ (element('help')).showModal();
}

new Page(new Tree(JSON.parse(element('about').textContent ?? ''), JSON.parse(element('nodes').textContent ?? '')));
