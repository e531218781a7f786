"""Sphinx configuration. See docs/contributing.md for the build command."""

import tunekit

project, release = "tunekit", tunekit.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
exclude_patterns = ["_build"]
default_role = "literal"
myst_heading_anchors = 3
napoleon_use_ivar = True
autodoc_default_options = {"members": True, "member-order": "bysource"}
autodoc_typehints = "none"
autodoc_mock_imports = ["catboost", "keras", "lightning", "mlflow", "transformers"]
