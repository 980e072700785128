import skgd

project = "skgd"
release = skgd.__version__
extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build"]
html_theme = "pydata_sphinx_theme"
html_show_copyright = False
html_theme_options = {"header_links_before_dropdown": 4}
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 2
default_role = "literal"
numpydoc_show_class_members = False
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "filename_pattern": r"\.py",
    "matplotlib_animations": True,
    "capture_repr": (),
    "within_subsection_order": "FileNameSortKey",
}
