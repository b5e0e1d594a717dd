// @ts-check
// Draws the flame graph. Names are untrusted, so they reach the page only as text.
"use strict";

/**
 * What flame.c writes. A row holds: how many rows back the parent is, an index into the names, an
 * index into TYPES, the faults in and below the frame, and the faults in the frame itself.
 * @typedef {{frames: [number, number, number, number, number][], names: string[]}} Data
 */

/**
 * @typedef {object} Frame
 * @property {string} name
 * @property {string} type
 * @property {number} total
 * @property {number} own
 * @property {number} depth
 * @property {Frame | null} parent
 * @property {Frame[]} children
 * @property {boolean} matches The search found its name.
 * @property {number} found The faults in and below it whose stacks match from here down.
 */

const TYPES = ["user", "kernel", "mark"];
const ROW_PIXELS = 18;
const LEAST_PIXELS = 1;
const LEAST_PIXELS_FOR_TEXT = 24;

/** @type {(id: string) => HTMLElement} */
const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

const graph = element("flame");
const searchBox = /** @type {HTMLInputElement} */ (element("flame-search"));
/** @type {WeakMap<EventTarget, Frame>} */
const frameOfBox = new WeakMap();
const allFrames = load(JSON.parse(element("flame-data").textContent ?? ""));
const root = allFrames[0];
let zoomed = root;

/**
 * @param {Data} data
 * @returns {Frame[]} Each frame comes after its parent.
 */
function load(data) {
	/** @type {Frame[]} */
	const frames = [];
	/** @type {(parent: Frame | null, name: string, type: string, total: number, own: number) => void} */
	const add = (parent, name, type, total, own) => {
		const depth = parent ? parent.depth + 1 : 0;
		/** @type {Frame} */
		const frame = { name, type, total, own, depth, parent, children: [], matches: false, found: 0 };

		parent?.children.push(frame);
		frames.push(frame);
	};

	for (const [back, name, type, total, own] of data.frames)
		add(back ? frames[frames.length - back] : null, data.names[name], TYPES[type], total, own);
	for (const frame of frames.slice()) {
		const merged = frame.children.reduce((rest, child) => rest - child.total, frame.total - frame.own);

		frame.children.sort((a, b) => b.total - a.total);
		if (merged)
			add(frame, "[smaller frames]", "merged", merged, merged);
	}
	return frames;
}

/** @type {(faults: number) => string} */
function count(faults) {
	const share = root.total ? ((100 * faults) / root.total).toFixed(1) : "0";

	return `${faults} ${faults === 1 ? "fault" : "faults"} (${share}%)`;
}

/** @type {(frame: Frame) => string} */
const describe = (frame) => `${count(frame.total)}, ${frame.own} of them here: ${frame.name}`;

/**
 * A function has the same warm colour wherever it appears.
 * @type {(name: string) => number}
 */
function hue(name) {
	let hash = 0;

	for (let i = 0; i < name.length; i++)
		hash = (hash * 31 + name.charCodeAt(i)) % 9973;
	return 8 + (hash % 42);
}

function draw() {
	const boxes = document.createDocumentFragment();
	const faultsPerPixel = zoomed.total / graph.clientWidth;
	let deepest = 0;

	/** @type {(frame: Frame, left: number, faults: number, lit: boolean) => HTMLElement} */
	const addBox = (frame, left, faults, lit) => {
		const box = boxes.appendChild(document.createElement("div"));

		box.className = lit ? `${frame.type} match` : frame.type;
		box.style.cssText = `top:${frame.depth * ROW_PIXELS}px;left:${(100 * left) / zoomed.total}%;` +
			`width:${(100 * faults) / zoomed.total}%;--hue:${hue(frame.name)}`;
		box.title = describe(frame);
		if (faults >= LEAST_PIXELS_FOR_TEXT * faultsPerPixel)
			box.textContent = frame.name;
		frameOfBox.set(box, frame);
		deepest = Math.max(deepest, frame.depth);
		return box;
	};
	/** @type {(frame: Frame, left: number) => void} */
	const addTree = (frame, left) => {
		const wide = frame.total >= LEAST_PIXELS * faultsPerPixel;

		// A frame too narrow to draw is still shown if a match lies in or below it.
		if (!wide) {
			if (frame.found)
				addBox(frame, left, LEAST_PIXELS * faultsPerPixel, true);
			return;
		}
		addBox(frame, left, frame.total, frame.matches);
		for (const child of frame.children) {
			addTree(child, left);
			left += child.total;
		}
	};

	for (let caller = zoomed.parent; caller; caller = caller.parent)
		addBox(caller, 0, zoomed.total, caller.matches).classList.add("caller");
	addTree(zoomed, 0);
	graph.style.height = `${(deepest + 1) * ROW_PIXELS}px`;
	graph.replaceChildren(boxes);
	element("flame-detail").textContent = describe(zoomed);
	element("flame-reset").toggleAttribute("disabled", zoomed === root);
}

/** @param {Frame} frame */
function zoom(frame) {
	zoomed = frame;
	draw();
}

// A fault counts once, however many frames of its stack match.
function search() {
	const wanted = searchBox.value.trim().toLowerCase();

	for (let i = allFrames.length - 1; i >= 0; i--) {
		const frame = allFrames[i];

		frame.matches = wanted !== "" && frame !== root && frame.type !== "merged" &&
			frame.name.toLowerCase().includes(wanted);
		frame.found = frame.matches ? frame.total : frame.children.reduce((sum, child) => sum + child.found, 0);
	}
	element("flame-found").textContent = wanted ? `Found in the stacks of ${count(root.found)}` : "";
	draw();
}

/** @type {(event: Event) => Frame} */
const frameAt = (event) => (event.target && frameOfBox.get(event.target)) ?? zoomed;

graph.addEventListener("click", (event) => zoom(frameAt(event)));
graph.addEventListener("mouseover", (event) => {
	element("flame-detail").textContent = describe(frameAt(event));
});
searchBox.addEventListener("input", search);
element("flame-reset").addEventListener("click", () => zoom(root));
addEventListener("keydown", (event) => {
	if (event.key === "Escape")
		zoom(root);
});
addEventListener("resize", draw);
search();
