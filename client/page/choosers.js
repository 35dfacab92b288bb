
// The lists that choose a unit, a container, a program, a process, a thread and a reason to wait.

/** @type {Facet[]} From the widest to the narrowest. */
const TASK_FACETS = [ 'unit', 'container', 'program', 'process', 'thread' ];
/** @type {Facet[]} */
const FACETS = [...TASK_FACETS, 'reason' ];

/** A list has only the busiest. Choosing something wider, or a time, brings others in. */
const OPTIONS_MAX = 500;

/**
 * @param {Tree} tree
 * @returns {string[]} The reasons that are left out unless asked for. There are none if nothing else would remain.
 */
function reasonsLeftOut(tree)
{
	const reasons = tree.about.leftOut.split(',').filter(reason => reason &&
								       tree.tasks.some(task => task.reason === reason));
	return tree.tasks.some(task => !reasons.includes(task.reason)) ? reasons : [];
}

/**
 * @param {Tree} tree
 * @param {State} state
 * @param {Facet[]} facets Those that count.
 * @returns {boolean[]} By task.
 */
function chosenTasks(tree, state, facets = FACETS)
{
	const leftOut = reasonsLeftOut(tree);
	const passes = (/** @type {Task} */ task, /** @type {Facet} */ facet) => {
		if (facet !== 'reason')
			return !state[facet] || task[facet] === state[facet];
		if (!task.reason || state.reason === 'all')
			return true;
		return state.reason ? task.reason === state.reason : !leftOut.includes(task.reason);
	};
	return tree.tasks.map(task => facets.every(facet => passes(task, facet)));
}

class Choosers
{
	/** @param {(change: Partial<State>) => void} onChange */
	constructor(onChange)
	{
		for (const facet of FACETS) {
			const list = /** @type {HTMLSelectElement} */ (element(facet));
			const narrower = facet === 'reason' ? [] : TASK_FACETS.slice(TASK_FACETS.indexOf(facet) + 1);
			const cleared = Object.fromEntries(narrower.map(other => [other, '']));
			list.addEventListener(
				'change', () => onChange({...cleared, [facet] : list.value, zoom : '', callers : '' }));
		}
	}

	/**
	 * @param {Tree} tree
	 * @param {State} state
	 */
	show(tree, state)
	{
		const count = (/** @type {Facet} */ facet) => new Set(tree.tasks.map(task => task[facet])).size;
		const isKnown = (/** @type {Facet} */ facet) => tree.tasks.some(task => task[facet]);
		for (const facet of FACETS) {
			// A program's list would repeat that of the processes, if each has only one.
			const isUseful = facet === 'program' ? count(facet) > 1 && count(facet) !== count('process')
							     : isKnown(facet);
			element(`${facet}-label`).hidden = !isUseful && (facet === 'reason' || !state[facet]);
			this.fill(tree, state, facet);
		}
	}

	/**
	 * @param {Tree} tree
	 * @param {State} state
	 * @param {Facet} facet
	 */
	fill(tree, state, facet)
	{
		const list = /** @type {HTMLSelectElement} */ (element(facet)), leftOut = reasonsLeftOut(tree);
		const wider = FACETS.slice(0, FACETS.indexOf(facet));
		const isListed = chosenTasks(tree, state, facet === 'reason' ? wider : [...wider, 'reason' ]);
		/** @type {Map<string, number>} */
		const weights = new Map();
		let whole = 0;
		tree.tasks.forEach((task, i) => {
			if (isListed[i] && task[facet])
				weights.set(task[facet], (weights.get(task[facet]) ?? 0) + tree.taskWeights[i]);
			whole += isListed[i] ? tree.taskWeights[i] : 0;
		});
		// What has no weight here may have some under another reason or at another time.
		const busiest = [...weights ].sort((a, b) => b[1] - a[1]).slice(0, OPTIONS_MAX);
		const options = busiest.map(([ value, weight ]) =>
						    new Option(`${value} · ${formatShare(weight, whole)}`, value));
		if (facet === 'reason' && leftOut.length > 0)
			options.unshift(new Option(`all but ${leftOut.join(' and ')}`, ''), new Option('all', 'all'));
		else
			options.unshift(new Option('all', ''));
		if (!options.some(option => option.value === state[facet]))
			options.push(new Option(state[facet], state[facet]));
		list.replaceChildren(...options);
		list.value = state[facet];
		list.classList.toggle('chosen', state[facet] !== '');
	}
}
