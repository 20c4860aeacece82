/** Runs `work` once for all the calls within a delay, so that a burst of changes costs one redraw. */
export class Throttle {
  private timer?: ReturnType<typeof setTimeout>;

  constructor(
    private readonly delay: number,
    private readonly work: () => void,
  ) {}

  readonly request = (): void => {
    this.timer ??= setTimeout(() => {
      this.timer = undefined;
      this.work();
    }, this.delay);
  };

  dispose(): void {
    clearTimeout(this.timer);
  }
}
