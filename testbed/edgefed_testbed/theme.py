"""The look of every chart, in figures and in pages."""

from typing import Any

# Okabe and Ito's colours, which colour-blind readers can tell apart, and then Tol's.
BLUE, ORANGE, GREEN = "#0072B2", "#D55E00", "#009E73"
PINK, AMBER, SKY = "#CC79A7", "#E69F00", "#56B4E9"
PALETTE = [
    *(BLUE, ORANGE, GREEN, PINK, AMBER, SKY, "#444444"),
    *("#882255", "#999933", "#332288", "#999999"),
]
GREY = "#8a94a0"
NAME_LIMIT_PX = 480  # a swept value ends a name, so cutting it short makes two look alike
COST_TITLE = "Cost per node and slot"
SHAPES = ["circle", "square", "triangle-up", "diamond", "triangle-down", "cross"]
THEME: dict[str, Any] = {
    "font": "Liberation Sans, Arial, Helvetica, sans-serif",  # vl-convert carries the first
    "background": "white",
    "view": {"stroke": None, "continuousWidth": 400, "continuousHeight": 260},
    "range": {"category": PALETTE, "symbol": SHAPES},
    "title": {"anchor": "start", "fontSize": 14, "subtitleColor": "#555555", "offset": 10},
    "axis": {
        "labelFontSize": 11,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "gridColor": "#ececec",
        "domainColor": "#888888",
        "tickColor": "#888888",
    },
    "legend": {"labelFontSize": 12, "titleFontWeight": "normal", "labelLimit": NAME_LIMIT_PX},
    "header": {"labelFontSize": 12, "labelFontWeight": "bold", "title": None},
}
