
// Shows the state that the address has, and turns controls and keys into changes of it.

const VIEWS = [ 'flame', 'inverted', 'table' ];
const UNZOOMED = {
	merge : '',
	zoom : '',
	callers : '',
	at : ''
};
const TOAST_MS = 2000;

class Page
{
	/** @param {Profile} profile */
	constructor(profile)
	{
		const change = (/** @type {Partial<State>} */ part, isStep = true) => this.change(part, isStep);
		this.profile = profile;
		this.address = new Address(() => this.render());
		this.tree = profile.tree(this.subjectIndex());
		this.search = /** @type {HTMLInputElement} */ (element('search'));
		this.flame = new Flame(this.tree, box => this.zoom(box), box => this.noteSelection(box.label));
		this.table = new FunctionTable(this.tree, change, label => this.noteSelection(label));
		this.details = new Details(label => this.followLink(label));
		this.choosers = new Choosers(change);
		this.axis = new TimeAxis(change);
		/** @type {Record<string, string>} For each stage of render(), what it was last done for. */
		this.done = {};
		/** @type {FunctionRow[]} */
		this.functions = [];
		/** @type {?Matches} */
		this.matches = null;
		/** The two zooms, as far as what is chosen has samples along them. */
		this.reached = { zoom : '', callers : '' };
		this.selected = 0;
		this.toastTimer = 0;

		this.connectControls();
		document.documentElement.classList.toggle('dark', matchMedia('(prefers-color-scheme: dark)').matches);
		this.render();
		this.focusView();
	}

	/** @returns {State} */
	get state()
	{
		return this.address.state;
	}

	/** @returns {string} */
	get view()
	{
		return VIEWS.includes(this.state.view) ? this.state.view : 'flame';
	}

	/** @returns {number} */
	subjectIndex()
	{
		return Math.max(this.profile.subjects.findIndex(subject => subject.event === this.state.event), 0);
	}

	connectControls()
	{
		const widths = /** @type {HTMLSelectElement} */ (element('widths'));
		const clicks = {
			'reset' : () => this.change(UNZOOMED),
			'theme' : () => this.setDark(!isDark()),
			'show-help' : showHelp,
			'show-details' : () => this.toggleDetails(),
			'copy' : () => this.copyName(),
			'previous' : () => this.stepToMatch(-1),
			'next' : () => this.stepToMatch(1),
			...Object.fromEntries(VIEWS.map(view => [`show-${view}`, () => this.show(view)])),
		};
		for (const [id, action] of Object.entries(clicks))
			element(id).addEventListener('click', action);
		element('subjects').hidden = this.profile.subjects.length < 2;
		this.profile.subjects.forEach(({ measure, event }, i) => {
			const button = addChild(element('subjects'), 'button', measure.isTime ? measure.title : event);
			button.title = 'Key: w';
			button.addEventListener('click', () => this.showSubject(i));
		});
		element('widths-label').hidden = !this.tree.isDiff;
		widths.addEventListener('change', () => this.change({ widths : widths.value }));
		this.search.addEventListener('input', () => this.setSearch(this.search.value));
		matchMedia('(prefers-color-scheme: dark)')
			.addEventListener('change', event => this.setDark(event.matches));
		document.addEventListener('keydown', event => this.press(event));
	}

	/**
	 * @param {Partial<State>} part
	 * @param {boolean} isStep Whether Back undoes it by itself.
	 */
	change(part, isStep = true)
	{
		const hadFocus = element('views').contains(document.activeElement) &&
				 !element('titles').contains(document.activeElement);
		if (isStep)
			this.address.go(part);
		else
			this.address.amend(part);
		this.render();
		if (hadFocus)
			this.focusView();
	}

	/**
	 * @param {string} stage
	 * @param {unknown[]} inputs
	 * @returns {boolean} Whether they have changed since this was last asked.
	 */
	isStale(stage, inputs)
	{
		const previous = this.done[stage];
		this.done[stage] = JSON.stringify(inputs);
		return this.done[stage] !== previous;
	}

	render()
	{
		const { state, view, flame } = this, index = this.subjectIndex();
		const tree = this.tree = this.profile.tree(index), isTable = view === 'table';
		const ownZoom = view === 'inverted' ? state.callers : state.zoom;
		const otherZooms = [ view === 'flame' ? '' : state.zoom, view === 'inverted' ? '' : state.callers ];
		this.showControls(index);

		const choice = [ index, state.time, FACETS.map(facet => state[facet]) ];
		const isWeighed = this.isStale('weights', [ choice, view, state.merge, otherZooms ]);
		const root = isWeighed ? this.weigh(choice) : flame.root;
		flame.mix = [ Number(state.widths !== 'after'), Number(state.widths !== 'before') ];
		flame.root = root;
		if (this.isStale('search', [ this.done.weights, state.search, state.widths ]))
			this.applySearch();
		if (!isTable)
			flame.show(root, parsePath(tree, ownZoom));
		else if (this.isStale('table', [ this.done.search, state.sort, state.reverse, isDark() ]))
			this.table.show(tree, this.functions.filter(row => flame.matches?.[row.label] ?? true), state);
		if (!isTable) {
			this.done.table = '';
			this.reached[view === 'inverted' ? 'callers' : 'zoom'] = flame.zoomed.path().join('.');
		}
		this.showZoom();
		fillLegend(tree);
		this.selectLabel(parseLabel(tree, state.at));
	}

	/** @param {number} index Of the subject. */
	showControls(index)
	{
		const { state, view } = this, widths = /** @type {HTMLSelectElement} */ (element('widths'));
		for (const other of VIEWS)
			element(`show-${other}`).setAttribute('aria-pressed', String(other === view));
		Array.from(element('subjects').children)
			.forEach((button, i) => button.setAttribute('aria-pressed', String(i === index)));
		element('show-details').setAttribute('aria-pressed', String(state.details !== ''));
		element('flame').hidden = view === 'table';
		element('functions').hidden = view !== 'table';
		element('details').hidden = !state.details;
		widths.value = [ 'before', 'after' ].includes(state.widths) ? state.widths : '';
		if (this.search.value !== state.search)
			this.search.value = state.search;
	}

	/**
	 * A graph shows the other graph's zoom by having only those stacks, and the table does so for both.
	 * @param {unknown[]} choice
	 * @returns {Box} The root of the graph.
	 */
	weigh(choice)
	{
		const { tree, state, view } = this, merged = parseLabel(tree, state.merge);
		const isBucketChosen = chosenBuckets(tree.about.buckets, state.time);
		tree.choose(chosenTasks(tree, state), isBucketChosen);
		if (this.isStale('choice', choice)) {
			fillHeader(tree, state);
			this.choosers.show(tree, state);
			this.axis.show(tree, isBucketChosen);
		}
		const narrow = (/** @type {'zoom' | 'callers'} */ which) => {
			const box = rootBox(tree, merged, which === 'callers').descend(parsePath(tree, state[which]));
			this.reached[which] = box.path().join('.');
			tree.keep(box.stacks());
		};
		this.reached = { zoom : '', callers : '' };
		if (view !== 'flame' && (state.zoom || merged > 0))
			narrow('zoom');
		if (view !== 'inverted' && state.callers)
			narrow('callers');
		this.functions = view === 'table' ? tree.functions() : [];
		return rootBox(tree, view === 'table' ? 0 : merged, view === 'inverted');
	}

	showZoom()
	{
		const { tree, state } = this, { zoom, callers } = this.reached;
		const relation = state.merge || callers.includes('.') ? 'called from' : 'ending in';
		const lastName = (/** @type {string} */ path) =>
			parsePath(tree, path).slice(-1).map(label => nameInTable(tree.labels[label]));
		const parts = [
			...lastName(state.merge).map(name => `all calls of ${name}`),
			...lastName(zoom).map(name => `within ${name}`),
			...lastName(callers).map(name => `${relation} ${name}`),
		];
		element('zoomed').textContent = element('zoomed').title = parts.join(', ');
		element('zoomed').hidden = parts.length === 0;
		element('reset').hidden = !(state.merge || state.zoom || state.callers);
	}

	/**
	 * The graph keeps its selection and its place.
	 * @param {string} search
	 */
	setSearch(search)
	{
		const { selected, pane } = this.flame, top = pane.scrollTop,
				       wasSelected = selected.label === this.selected;
		this.change({ search }, false);
		if (this.view !== 'table' && wasSelected) {
			this.flame.select(selected);
			pane.scrollTop = top;
		}
	}

	applySearch()
	{
		const { tree, flame } = this, query = this.state.search;
		let isMatch = query ? matchLabels(tree.labels, query) : null, verdict = '';
		if (isMatch && this.view === 'table')
			isMatch = isMatch.map((matches, label) => matches && tree.labels[label][1] !== 'p');
		flame.matches = isMatch;
		this.matches = isMatch && new Matches(flame.root, isMatch, box => flame.sizeOf(box));
		if (this.matches)
			verdict = this.matches.found.length > 0
					  ? `Matched: ${describeWeights(tree, this.matches.weights)}`
					  : 'No match';
		else if (query)
			verdict = 'Not a regular expression';
		element('matched').textContent = verdict;
		element('stepper').hidden = !this.matches?.found.length;
	}

	showPosition()
	{
		const { matches, table } = this;
		let text = '';
		if (matches && this.view === 'table')
			text = formatPosition(table.current, table.rows.length, false);
		else if (matches)
			text = formatPosition(matches.current, matches.found.length, matches.queue.length > 0);
		element('position').textContent = text;
	}

	/** @param {number} direction */
	stepToMatch(direction)
	{
		const { matches, table, flame } = this;
		if (matches && this.view === 'table')
			return table.select((Math.max(table.current + direction, -1) + table.rows.length) %
					    table.rows.length);
		const isFirst = matches?.current === -1, box = matches?.step(direction);
		if (!box)
			return;
		const outer = flame.zoomFor(box);
		if (outer !== flame.zoomed)
			this.zoom(outer, isFirst);
		flame.select(box);
	}

	/** @param {number} label Or 0 for the view's first choice. */
	selectLabel(label)
	{
		const { tree, flame, table } = this;
		const box = this.view !== 'table' &&
			    (label === 0 || label === flame.zoomed.label ? flame.zoomed : flame.widest(label));
		const row = this.view === 'table' ? table.rows.findIndex(other => label === 0 || other.label === label)
						  : -1;
		if (box) {
			flame.select(box);
		} else if (row >= 0) {
			table.select(row, false);
		} else {
			describeFrame('detail', tree, label, rootBox(tree, label, false).total, null);
			this.noteSelection(label);
		}
	}

	/** @param {number} label */
	noteSelection(label)
	{
		this.selected = label;
		// Without the panel a selection is only a cursor, and the address need not follow it.
		this.address.amend({ at : this.state.details && label > 0 ? String(label) : '' });
		if (this.state.details && this.isStale('details', [ this.done.weights, label ]))
			this.details.show(this.tree, label);
		this.showPosition();
	}

	/** @param {number} label A caller or a callee in the panel. */
	followLink(label)
	{
		this.change({ at : String(label) });
		element('function-name').focus();
	}

	toggleDetails()
	{
		const isOpening = !this.state.details, box = this.flame.selected, label = this.selected;
		this.change({ details : isOpening ? '1' : '', at : String(label || '') });
		if (this.view !== 'table' && box.label === label)
			this.flame.select(box);
		this.focusView();
	}

	async copyName()
	{
		try {
			await navigator.clipboard.writeText(this.tree.labels[this.selected][0]);
			this.toast('Copied the name');
		} catch (error) {
			// A page that is served without TLS has no clipboard.
			if (!this.state.details)
				this.toggleDetails();
			getSelection()?.selectAllChildren(element('function-name'));
			this.toast('Press Ctrl-C to copy the name');
		}
	}

	/** @param {string} text */
	toast(text)
	{
		element('toast').textContent = text;
		clearTimeout(this.toastTimer);
		this.toastTimer = setTimeout(() => element('toast').textContent = '', TOAST_MS);
	}

	/** @param {boolean} dark */
	setDark(dark)
	{
		const row = this.table.current;
		document.documentElement.classList.toggle('dark', dark);
		fillLegend(this.tree);
		if (this.view !== 'table')
			return this.flame.paint();
		this.render();
		this.table.select(row);
	}

	focusView()
	{
		if (this.view === 'table')
			this.table.select(this.table.current);
		else
			element('flame').focus();
	}

	/** @param {string} view */
	show(view)
	{
		this.change({ view : view === 'flame' ? '' : view });
		this.focusView();
	}

	/**
	 * A path through one subject's stacks is seldom in the other's, so the zoom ends here.
	 * @param {number} index
	 */
	showSubject(index)
	{
		if (index !== this.subjectIndex())
			this.change({ event : index > 0 ? this.profile.subjects[index].event : '', ...UNZOOMED });
	}

	/**
	 * @param {?Box} box
	 * @param {boolean} isStep
	 */
	zoom(box, isStep = true)
	{
		if (box)
			this.change({ [this.view === 'inverted' ? 'callers' : 'zoom'] : box.path().join('.'), at : '' },
				    isStep);
	}

	escape()
	{
		if (this.state.search)
			this.setSearch('');
		else if (document.activeElement !== this.search)
			this.change(UNZOOMED);
		this.focusView();
	}

	leaveSearch()
	{
		this.focusView();
		if (this.view !== 'table')
			this.stepToMatch(1);
	}

	/**
	 * @param {KeyboardEvent} event
	 * @returns {Record<string, () => void>}
	 */
	keys(event)
	{
		const { flame, table, axis } = this;
		if (event.target === this.search)
			return { Escape : () => this.escape(), Enter : () => this.leaveSearch() };
		const everywhere = {
			'1' : () => this.show('flame'),
			'2' : () => this.show('inverted'),
			'3' : () => this.show('table'),
			'0' : () => this.change(UNZOOMED),
			'/' : () => this.search.select(),
			'?' : showHelp,
			'a' : () => axis.bars.focus(),
			'c' : () => this.copyName(),
			'd' : () => this.toggleDetails(),
			'f' : () => this.change({...UNZOOMED, merge : String(this.selected || '') }),
			'n' : () => this.stepToMatch(1),
			'N' : () => this.stepToMatch(-1),
			't' : () => this.setDark(!isDark()),
			'w' : () => this.showSubject((this.subjectIndex() + 1) % this.profile.subjects.length),
			'Escape' : () => this.escape(),
		};
		if (event.target instanceof HTMLSelectElement)
			return {...everywhere, Escape : () => this.focusView() };
		if (event.target === axis.bars)
			return {
				...everywhere,
				ArrowLeft : () => axis.move(-1, event.shiftKey),
				ArrowRight : () => axis.move(1, event.shiftKey),
				ArrowDown : () => this.focusView(),
				Enter : () => this.focusView(),
				Escape : () => this.change({ time : '' }),
			};
		// There the arrows scroll a long name.
		if (element('details').contains(document.activeElement))
			return {...everywhere, Escape : () => this.focusView() };
		if (this.view === 'table')
			return {
				...everywhere,
				ArrowUp : () => table.select(table.current - 1),
				ArrowDown : () => table.select(table.current + 1),
				Enter : () => table.open(table.current),
			};
		return {
			...everywhere,
			ArrowUp : () => flame.select(flame.selected.parent),
			ArrowDown : () => flame.moveDown(),
			ArrowLeft : () => flame.moveSideways(-1),
			ArrowRight : () => flame.moveSideways(1),
			Enter : () => this.zoom(flame.selected),
			Backspace : () => this.zoom(flame.zoomed.parent),
		};
	}

	/** @param {KeyboardEvent} event */
	press(event)
	{
		const isForControl = event.target instanceof HTMLButtonElement && event.key === 'Enter';
		const action = this.keys(event)[event.key];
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

new Page(new Profile());
