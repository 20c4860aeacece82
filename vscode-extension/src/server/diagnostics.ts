import * as vscode from "vscode";
import type { Diagnostic, Range } from "../protocol";

export function toRange({ start, end }: vscode.Range): Range {
  return {
    start: { line: start.line, character: start.character },
    end: { line: end.line, character: end.character },
  };
}

export function toDiagnostic(uri: vscode.Uri, { range, message, severity, source }: vscode.Diagnostic): Diagnostic {
  return { uri: uri.toString(), range: toRange(range), message, severity: severity + 1, source };
}

/** What the Problems view lists for a file, a folder or everything, the gravest first. */
export function editorDiagnostics(under?: vscode.Uri): Diagnostic[] {
  const isWanted = (uri: vscode.Uri) => !under || `${uri.fsPath}/`.startsWith(`${under.fsPath}/`);
  return vscode.languages
    .getDiagnostics()
    .filter(([uri]) => uri.scheme === "file" && isWanted(uri))
    .flatMap(([uri, found]) => found.map((diagnostic) => ({ uri, diagnostic })))
    .filter(({ diagnostic }) => diagnostic.severity !== vscode.DiagnosticSeverity.Hint)
    .sort((a, b) => a.diagnostic.severity - b.diagnostic.severity)
    .map(({ uri, diagnostic }) => toDiagnostic(uri, diagnostic));
}
