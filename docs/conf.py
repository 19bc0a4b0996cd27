"""The manual as a site. Its source is the whole clone, since pages link to results and code: see contributing.md."""

project = "sb3-attention"
extensions = ["myst_parser", "sphinx.ext.autodoc"]
include_patterns = [
    "index.md",
    "README.md",
    "CHANGELOG.md",
    "docs/*",
    "benchmark_results/**",
    "sb3_attention/report/data/README.md",
]
html_theme = "furo"
html_title = project
html_show_copyright = False
# Generated reports are reached by links, not from the sidebar.
suppress_warnings = ["toc.not_included"]

# GitHub's anchors, so that one link serves both.
myst_heading_anchors = 3

autodoc_default_options = {"members": True}
autodoc_inherit_docstrings = False
autodoc_typehints = "description"
autodoc_typehints_description_target = "documented_params"
toc_object_entries_show_parents = "hide"
