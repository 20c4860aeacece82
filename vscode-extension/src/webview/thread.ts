import type { ToPage } from "../thread/messages";
import { type Host, ThreadView } from "./view";

declare function acquireVsCodeApi(): Host;

const view = new ThreadView(document.body, acquireVsCodeApi());
window.addEventListener("message", ({ data }: MessageEvent<ToPage>) => view.receive(data));
