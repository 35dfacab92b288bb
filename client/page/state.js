
// What is shown, kept in the URL's fragment so that Back works and a view can be sent on.
// Every value is text, and "" is its default. Any text may arrive, so whoever reads a value checks it.

const INITIAL_STATE = {
	view : '',  // "inverted" or "table"; otherwise the flame graph
	event : '', // of the subject
	unit : '',
	container : '',
	program : '',
	process : '',
	thread : '',
	reason : '',  // one reason to wait, or "all"
	time : '',    // "BEGIN_END", in the seconds of a Bucket
	merge : '',   // the label whose calls are merged
	zoom : '',    // labels from the flame graph's root, with dots between them
	callers : '', // the same for the inverted graph
	at : '',      // the selected label
	search : '',
	sort : '', // a column's title
	reverse : '',
	widths : '', // "before" or "after"
	details : '',
};

/** @typedef {typeof INITIAL_STATE} State */

/** Browsers refuse a page that rewrites its address at every repeat of a key. */
const REWRITE_DELAY_MS = 200;

class Address
{
	/** @param {() => void} onTravel Called once the browser has gone to another state. */
	constructor(onTravel)
	{
		this.state = parseState(location.hash);
		this.timer = 0;
		addEventListener('popstate', () => {
			clearTimeout(this.timer);
			this.state = parseState(location.hash);
			onTravel();
		});
	}

	/**
	 * A step that Back undoes.
	 * @param {Partial<State>} change
	 */
	go(change)
	{
		const from = formatState(this.state);
		this.rewrite();
		this.state = {...this.state, ...change };
		if (formatState(this.state) !== from)
			history.pushState(null, '', formatState(this.state));
	}

	/**
	 * A change within the present step.
	 * @param {Partial<State>} change
	 */
	amend(change)
	{
		this.state = {...this.state, ...change };
		clearTimeout(this.timer);
		this.timer = setTimeout(() => this.rewrite(), REWRITE_DELAY_MS);
	}

	rewrite()
	{
		clearTimeout(this.timer);
		if (formatState(this.state) !== (location.hash || '#'))
			history.replaceState(null, '', formatState(this.state));
	}
}

/**
 * @param {string} fragment
 * @returns {State}
 */
function parseState(fragment)
{
	const values = new URLSearchParams(fragment.slice(1));
	return /** @type {State} */ (
		Object.fromEntries(Object.keys(INITIAL_STATE).map(key => [key, values.get(key) ?? ''])));
}

/**
 * @param {State} state
 * @returns {string}
 */
function formatState(state)
{
	return `#${new URLSearchParams(Object.entries(state).filter(([, value ]) => value !== ''))}`;
}

/**
 * @param {Tree} tree
 * @param {string} text
 * @returns {number} 0 if there is no such label.
 */
function parseLabel(tree, text)
{
	return /^\d+$/.test(text) && Number(text) < tree.labels.length ? Number(text) : 0;
}

/**
 * @param {Tree} tree
 * @param {string} text
 * @returns {number[]}
 */
function parsePath(tree, text)
{
	return text.split('.').map(part => parseLabel(tree, part)).filter(label => label > 0);
}
