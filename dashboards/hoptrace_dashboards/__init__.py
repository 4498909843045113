"""The dashboards and the HTML post-mortem. This package is internal.

Each layer imports only from those after it: `server`, `export`, `router`, `pages`, `components`,
`state`, then `markup` and `palette`. `static/` holds the CSS and the script that builds a page in
the browser.
"""
