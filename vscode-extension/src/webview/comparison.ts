import type { FromComparison, ToComparison } from "../groups/columns";
import { ComparisonView } from "./comparison-view";

declare function acquireVsCodeApi(): { postMessage(message: FromComparison): void };

const host = acquireVsCodeApi();
const view = new ComparisonView(document.body, (message) => host.postMessage(message));
window.addEventListener("message", ({ data }: MessageEvent<ToComparison>) => view.show(data.comparison));
