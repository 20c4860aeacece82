import { type Disposable, type TextDocument, workspace } from "vscode";

/**
 * Reports "Don't Save" and "Revert File". VS Code has no event for them, but they are the only change of text
 * that makes a dirty document clean and is no undo or redo.
 */
export function onDidDiscard(listener: (document: TextDocument) => void): Disposable {
  const dirty = new WeakSet(workspace.textDocuments.filter(({ isDirty }) => isDirty));
  const changes = workspace.onDidChangeTextDocument(({ document, contentChanges, reason }) => {
    if (document.isDirty) dirty.add(document);
    else if (dirty.delete(document) && contentChanges.length && reason === undefined) listener(document);
  });
  const opens = workspace.onDidOpenTextDocument((document) => document.isDirty && dirty.add(document));
  return { dispose: () => [changes, opens].forEach((each) => void each.dispose()) };
}
