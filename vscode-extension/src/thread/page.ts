/** The document of a thread or a comparison. It may load the extension's own script, style and icon font, and nothing else. */
export function pageHtml(source: string, nonce: string, script: string, style: string): string {
  const policy = [
    "default-src 'none'",
    `script-src 'nonce-${nonce}'`,
    `style-src ${source}`,
    `font-src ${source}`,
    "base-uri 'none'",
    "form-action 'none'",
  ];
  return `<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="UTF-8">
<meta http-equiv="Content-Security-Policy" content="${policy.join("; ")}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="stylesheet" href="${style}">
<title>Subagents</title>
</head>
<body><script nonce="${nonce}" src="${script}"></script></body>
</html>`;
}
