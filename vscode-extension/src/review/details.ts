import { isActive } from "../agents/board";
import type { Agent, Proposal } from "../protocol";
import type { Server } from "../server/connection";

interface Fetched {
  version: string;
  proposal?: Proposal;
}

/** Whole proposals for a page that shows more than their summaries. Each is fetched again when its agent changes. */
export class ProposalDetails {
  private readonly fetched = new Map<string, Fetched>();

  constructor(
    private readonly server: Pick<Server, "request">,
    private readonly onFetched: () => void,
  ) {}

  /** Undefined while the agent is at work, and until its latest revision has arrived. */
  readonly of = (agent: Agent): Proposal | undefined => {
    if (!agent.proposal || isActive(agent)) return undefined;
    const version = JSON.stringify([agent.updatedAt, agent.proposal]);
    const known = this.fetched.get(agent.id);
    if (known?.version !== version) void this.fetch(agent.id, { ...known, version });
    return known?.proposal?.revision === agent.proposal.revision ? known.proposal : undefined;
  };

  forget(): void {
    this.fetched.clear();
  }

  private async fetch(id: string, entry: Fetched): Promise<void> {
    this.fetched.set(id, entry);
    entry.proposal = await this.server.request("proposal/get", { id }).catch(() => undefined); // it may be closed
    this.onFetched();
  }
}
