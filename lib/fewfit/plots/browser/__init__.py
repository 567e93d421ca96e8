"""Vega-Lite charts for the widgets and for offline HTML pages."""
