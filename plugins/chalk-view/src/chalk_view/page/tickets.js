// How each ticket of one command ended. Its loops are the runs below.
import { badge, fact, h } from "./dom.js";
import { count, dollars } from "./format.js";
import { block } from "./text.js";

const TONES = { done: "passed", detained: "partial" };

const ticketCard = ({ ticket, outcome, branch, loops, cost_usd: cost, reason }) =>
  h(
    "article.subject",
    h("h3", badge(TONES[outcome] ?? "error", outcome), ticket),
    h("p.facts", fact("branch", branch), fact("loops", count(loops)), fact("cost", dollars(cost))),
    reason ? block("", reason).draw() : null,
  );

export const drawTickets = ({ index: { tickets } }) => tickets.length > 0 && h(".card", tickets.map(ticketCard));
