
// The chart of the chosen threads over time, on which the reader picks a stretch.

/**
 * @param {Bucket[]} buckets
 * @param {string} time As in a State.
 * @returns {?boolean[]} By bucket; null for the whole period, which a stretch outside it also gives.
 */
function chosenBuckets(buckets, time)
{
	const [begin, end] = time.split('_').map(Number);
	const isChosen = buckets.map(bucket => bucket.end > begin && bucket.begin < end);
	return isChosen.includes(true) ? isChosen : null;
}

class TimeAxis
{
	/** @param {(change: Partial<State>, isStep: boolean) => void} onChange */
	constructor(onChange)
	{
		this.onChange = onChange;
		this.bars = element('bars');
		/** @type {Bucket[]} */
		this.buckets = [];
		/** The two ends of the stretch, of which keys and a drag move the second; -1 for the whole period. */
		this.anchor = this.cursor = -1;
		/** @type {?number[]} During a drag, the ends from before it. */
		this.beforeDrag = null;

		this.bars.addEventListener('pointerdown', event => {
			if (event.button !== 0)
				return;
			this.bars.setPointerCapture(event.pointerId);
			this.beforeDrag = this.ends();
			this.anchor = this.cursor = this.bucketAt(event);
			this.mark();
		});
		this.bars.addEventListener('pointermove', event => {
			if (this.beforeDrag) {
				this.cursor = this.bucketAt(event);
				this.mark();
			}
		});
		this.bars.addEventListener('pointerup', () => {
			if (this.beforeDrag)
				this.choose(true);
			this.beforeDrag = null;
		});
		// A finger that scrolls the page chooses nothing.
		this.bars.addEventListener('pointercancel', () => {
			[this.anchor, this.cursor] = this.beforeDrag ?? this.ends();
			this.beforeDrag = null;
			this.mark();
		});
		element('whole-period').addEventListener('click', () => onChange({ time : '' }, true));
	}

	/**
	 * @param {PointerEvent} event
	 * @returns {number}
	 */
	bucketAt(event)
	{
		const { left, width } = this.bars.getBoundingClientRect();
		return this.clamp(Math.floor((event.clientX - left) / width * this.buckets.length));
	}

	/**
	 * @param {number} index
	 * @returns {number}
	 */
	clamp(index)
	{
		return Math.min(Math.max(index, 0), this.buckets.length - 1);
	}

	/** @returns {number[]} The first and the last bucket. */
	ends()
	{
		return [ Math.min(this.anchor, this.cursor), Math.max(this.anchor, this.cursor) ];
	}

	/** @param {boolean} isStep */
	choose(isStep)
	{
		const [first, last] = this.ends();
		this.onChange({ time : `${this.buckets[first].begin}_${this.buckets[last].end}` }, isStep);
	}

	/**
	 * @param {number} direction
	 * @param {boolean} isStretching
	 */
	move(direction, isStretching)
	{
		const wasWhole = this.cursor < 0;
		this.cursor = this.clamp((wasWhole && direction < 0 ? this.buckets.length : this.cursor) + direction);
		if (wasWhole || !isStretching)
			this.anchor = this.cursor;
		this.choose(wasWhole);
	}

	/**
	 * @param {Tree} tree
	 * @param {?boolean[]} isChosen
	 */
	show(tree, isChosen)
	{
		const { buckets, measure } = tree.about;
		const first = isChosen?.indexOf(true) ?? -1, last = isChosen?.lastIndexOf(true) ?? -1;
		this.buckets = buckets;
		element('time').hidden = buckets.length < 2;
		if (buckets.length < 2)
			return;
		if (String(this.ends()) !== String([ first, last ]))
			[this.anchor, this.cursor] = [ first, last ];

		const rates = buckets.map(({ seconds }, i) => {
			const amount = tree.amounts([ tree.bucketWeights[i], 0 ])[0];
			return measure.isTotal ? amount : amount / (seconds || 1);
		});
		const peak = Math.max(...rates);
		this.bars.replaceChildren();
		buckets.forEach(({ from, seconds }, i) => {
			const bar = addChild(this.bars, 'div', '', seconds > 0 ? '' : 'missing');
			bar.style.setProperty('--share', `${rates[i] > 0 ? Math.max(100 * rates[i] / peak, 3) : 0}%`);
			bar.title = `${from}: ${
				seconds > 0 ? `${formatRate(tree, rates[i])} ${measure.rateUnit}` : 'not recorded'}`;
		});
		element('time-from').textContent = buckets[0].from;
		element('time-to').textContent = buckets[buckets.length - 1].to;
		element('peak').textContent = `peak ${formatRate(tree, peak)} ${measure.rateUnit}`;
		this.mark();
	}

	mark()
	{
		const [first, last] = this.ends();
		Array.from(this.bars.children)
			.forEach((bar, i) => bar.classList.toggle('chosen', i >= first && i <= last));
		this.bars.classList.toggle('partial', first >= 0);
		element('whole-period').hidden = first < 0;
		element('stretch').textContent =
			first < 0 ? 'Drag to choose a time' : `${this.buckets[first].from} to ${this.buckets[last].to}`;
	}
}
