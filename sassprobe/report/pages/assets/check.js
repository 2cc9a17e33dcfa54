// The page of `check`, `lint`, `sanitize` and `verify`.

if (data.functions.length) {
  const views = data.findings.length ? [findingsView(), matrixView()] : [matrixView()];
  browse(views, data.opensOnFindings ? views[0] : views.at(-1));
}
