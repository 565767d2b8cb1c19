// Filters, sorts and searches the statements of a run, and shows the chosen one in full.
const PAGE = 25;
const MARKS = { ">": "here", "^": "met" };

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

// Text in backticks is code.
const prose = text => text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? element("code", "", part) : part));
const badge = tag => element("span", `badge ${tag}`, tag);

function listing([title, lines]) {
  const width = Math.max(...lines.map(([label]) => label.length));
  const rows = lines.map(([label, text, mark]) =>
    element("span", `line ${MARKS[mark] ?? ""}`, element("i", "", `${mark || " "} ${label.padStart(width)}`), element("span", "", text)));
  return element("div", "listing", element("h4", "", title), element("pre", "", ...rows));
}

function stacks(finding) {
  const lists = finding.stacks.map(([tag, [first, ...rest]]) =>
    element("ul", "stack", element("li", "", badge(tag), " ", first), ...rest.map(frame => element("li", "", frame))));
  const more = finding.paths - finding.stacks.length;
  const title = element("h4", "", finding.paths > 1 ? `Call stacks (${spelled(finding.paths)})` : "Call stack");
  return [title, ...lists, more ? element("p", "", `${spelled(more)} more are in the JSON.`) : ""];
}

class Findings {
  constructor(section) {
    const one = selector => section.querySelector(selector);
    Object.assign(this, { section, list: one(".rows"), panel: one(".panel"), form: one("form"), pager: one(".pager"), page: 0 });
    this.rows = [...this.list.children];
    this.explorer = explorers.get(one(".explorer"));
    if (this.explorer) this.explorer.onPeak = address => this.openAddress(address);
    this.form.oninput = () => this.arrange(0);
    this.form.onsubmit = event => event.preventDefault();
    this.pager.querySelectorAll("button").forEach(button => (button.onclick = () => this.arrange(this.page + Number(button.value))));
    section.querySelectorAll("[data-only]").forEach(button => (button.onclick = () => {
      this.form.reset();
      this.form.elements.function.value = button.dataset.only;
      this.arrange(0);
      this.form.scrollIntoView({ block: "nearest" });
    }));
    // A link to the statement that the address already names changes no hash.
    section.addEventListener("click", event => event.target.closest("a")?.hash === location.hash && this.follow());
    addEventListener("hashchange", () => this.follow());
    this.arrange(0);
    this.load();
  }

  async load() {
    this.details = await unpack(this.section.dataset.details);
    this.arrange(0);
    if (!this.follow()) this.open(0, 0);
    this.section.ariaBusy = "false";
  }

  // Opens the statement that the page's address names, if it is of this run.
  follow() {
    const [, section, row] = location.hash.match(/^#(run-\d+)-(\d+)$/) ?? [];
    if (section !== this.section.id || !this.details?.[row]) return false;
    this.open(Number(row), 0);
    const isBeside = this.panel.offsetLeft > this.list.offsetLeft;
    const { top } = this.panel.getBoundingClientRect();
    if (top < 0 || top > innerHeight * 0.6) ((isBeside && this.explorer?.figure) || this.panel).scrollIntoView();
    return true;
  }

  matches(index, words) {
    const { dataset, textContent } = this.rows[index], chosen = this.form.elements;
    if (["tag", "cause", "function"].some(name => chosen[name].value && chosen[name].value !== dataset[name])) return false;
    if (!words.length) return true;
    const more = this.details?.[index].findings.flatMap(finding => [finding.name, ...finding.stacks.flatMap(([, frames]) => frames)]) ?? [];
    const text = [textContent, ...more].join("\n").toLowerCase();
    return words.every(word => text.includes(word));
  }

  arrange(page) {
    const { search, sort } = this.form.elements, words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const value = index => this.rows[index].dataset[sort.value], { compare } = new Intl.Collator("en", { numeric: true });
    const byText = (a, b) => compare(value(a), value(b)), byNumber = (a, b) => value(b) - value(a);
    this.order = [...this.rows.keys()].filter(index => this.matches(index, words));
    if (sort.value) this.order.sort(["place", "cause"].includes(sort.value) ? byText : byNumber);
    this.page = page;
    const shown = this.order.slice(page * PAGE, (page + 1) * PAGE), total = this.order.length;
    this.list.replaceChildren(...shown.map(index => this.rows[index]));
    const [back, onward] = this.pager.querySelectorAll("button");
    [back.disabled, onward.disabled] = [page === 0, (page + 1) * PAGE >= total];
    back.hidden = onward.hidden = total <= PAGE;
    const range = `${spelled(page * PAGE + 1)} to ${spelled(page * PAGE + shown.length)} of ${spelled(total)}`;
    this.pager.querySelector("output").value = total ? range : "No line matches.";
  }

  mark(row) {
    this.rows.forEach((each, index) => (each.ariaCurrent = index === row ? "true" : null));
    if (!this.explorer) return;
    this.explorer.marked = new Set(this.details[row]?.findings.map(finding => finding.address));
    this.explorer.draw();
  }

  openAddress(address) {
    if (!this.details) return;
    const within = statement => statement.findings.findIndex(finding => finding.address === address);
    const row = this.details.findIndex(statement => within(statement) >= 0);
    if (row < 0) {
      const why = address === null ? "it is below the threshold" : "it passed the threshold, but not the confirming test";
      this.panel.replaceChildren(element("p", "", `This sample belongs to no finding: ${why}.`));
      return this.mark(row);
    }
    if (!this.order.includes(row)) {
      this.form.reset();
      this.arrange(0);
    }
    history.replaceState(history.state, "", `#${this.section.id}-${row}`);
    this.open(row, within(this.details[row]), true);
  }

  open(row, index, keepsPeak = false) {
    const statement = this.details[row], finding = statement.findings[index], several = statement.findings.length > 1;
    const menu = element("select", "", ...statement.findings.map(each => new Option(each.name)));
    menu.selectedIndex = index;
    menu.onchange = () => {
      this.open(row, menu.selectedIndex);
      this.panel.querySelector("select").focus();
    };
    this.panel.replaceChildren(
      element("h3", "", badge(statement.tag), " ", statement.headline),
      several ? element("label", "", `${spelled(statement.findings.length)} findings on this line `, menu) : "",
      ...finding.sentences.map(sentence => element("p", sentence.startsWith("Remedy") ? "remedy" : "", ...prose(sentence))),
      ...finding.listings.map(listing),
      ...stacks(finding),
    );
    if (this.order.includes(row)) this.arrange(Math.floor(this.order.indexOf(row) / PAGE));
    if (finding.peak && !keepsPeak) this.explorer.choose(pointOf(...finding.peak));
    this.mark(row);
  }
}

document.querySelectorAll("[data-details]").forEach(section => new Findings(section));
