"""A single-page study dashboard, served by `server` or exported by `page.render_report`.

Python sends the trial table and the results that require a model. The scripts in `static` filter,
sort and render the data, so the page also works without a server.
"""
