// The runs that answer one query: first those with a matching name, id or label, then those that hold the text.

import { get, report } from "./api.js";

const PAGE = 100;
const SHORTEST_TEXT = 3;
const TYPING_MILLISECONDS = 250;

export class Results {
  /** `changed` is called whenever there is something new to show. */
  constructor(query, signal, changed) {
    Object.assign(this, { query, signal, changed });
    this.pages = new Map();
    this.asked = new Set();
    this.inside = [];
    this.named = null;
    this.total = 0;
    this.searched = 0;
    this.isSearching = query.length >= SHORTEST_TEXT;
    if (this.isSearching) setTimeout(() => this.searchInside().catch(report), TYPING_MILLISECONDS);
  }

  get length() {
    return this.named === null ? 0 : this.named + this.inside.length;
  }

  at(position) {
    if (position >= this.named) return this.inside[position - this.named];
    return this.pages.get(Math.floor(position / PAGE))?.[position % PAGE];
  }

  /** Fetches the rows of this range that are not here yet. */
  need(range) {
    for (const page of this.pagesOf(range)) if (!this.asked.has(page)) this.fetch(page).catch(report);
  }

  /** Fetches this range anew, and lets the rest be fetched anew when it is next in view. */
  async refresh(range) {
    this.asked.clear();
    await Promise.all(this.pagesOf(range).map((page) => this.fetch(page)));
  }

  pagesOf([first, end]) {
    const last = Math.max(0, (this.named ?? 0) - 1);
    return [...new Set([first, end].map((position) => Math.floor(Math.min(position, last) / PAGE)))];
  }

  async fetch(page) {
    this.asked.add(page);
    const answer = await get("runs", { q: this.query, offset: page * PAGE, limit: PAGE }, this.signal);
    const before = this.pages.get(page) ?? [];
    const unlessSame = (run, at) => (JSON.stringify(run) === JSON.stringify(before[at]) ? before[at] : run);
    this.pages.set(page, answer.runs.map(unlessSame));
    Object.assign(this, { named: answer.matching, total: answer.total, store: answer.store });
    this.changed();
  }

  async searchInside() {
    const seen = new Set();
    try {
      for (let offset = 0; offset !== null; ) {
        const answer = await get("search", { q: this.query, offset }, this.signal);
        // A run recorded meanwhile pushes the others down, and one of them is searched twice.
        this.inside.push(...answer.runs.filter((run) => !seen.has(run.id) && seen.add(run.id)));
        offset = answer.next;
        this.searched = offset ?? this.total;
        this.changed();
      }
    } finally {
      this.isSearching = false;
      if (!this.signal.aborted) this.changed();
    }
  }
}
