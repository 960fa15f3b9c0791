"""The schematic diagram of DA-DSL-L2."""

from pathlib import Path

from sigmeta.reporting.style import DOUBLE_COLUMN_WIDTH, FOREGROUND_COLOUR, get_colour, open_figure

_ROW_Y_POSITIONS = (0.8, 0.5, 0.2)


def draw_overview(path: Path) -> None:
    """Draw the steps from cohorts to signature, and save the figure at `path`."""
    with open_figure(path, DOUBLE_COLUMN_WIDTH, 2.6) as canvas:
        axes = canvas.subplots()
        axes.set(xlim=(0, 1), ylim=(0, 1.05))
        axes.axis("off")

        def draw_box(x: float, y: float, text: str, colour_index: int) -> None:
            style = {
                "boxstyle": "round,pad=0.55",
                "facecolor": f"{get_colour(colour_index)}22",
                "edgecolor": get_colour(colour_index),
            }
            axes.text(x, y, text, ha="center", va="center", bbox=style, linespacing=1.5)

        def draw_arrow(start: tuple[float, float], end: tuple[float, float]) -> None:
            axes.annotate(
                "",
                end,
                start,
                arrowprops={"arrowstyle": "-|>", "color": FOREGROUND_COLOUR, "lw": 0.7},
            )

        for x, heading in {
            0.07: "Cohorts",
            0.32: "Data augmentation",
            0.625: "DSL-L2",
            0.92: "Result",
        }.items():
            axes.text(x, 1, heading, ha="center", size=8)
        for view_number, (y, cohort, normaliser) in enumerate(
            zip(_ROW_Y_POSITIONS, "12M", ("Z-score", "ComBat", "XPN"), strict=True), 1
        ):
            draw_box(0.07, y, f"Cohort {cohort}", 0)
            draw_box(0.32, y, f"View {view_number}: all cohorts,\nmerged by {normaliser}", 2)
            for view_y in _ROW_Y_POSITIONS:
                draw_arrow((0.115, y), (0.235, view_y))
            draw_arrow((0.405, y), (0.49, 0.5 + (y - 0.5) / 2))
        draw_box(
            0.625,
            0.5,
            "Effect in view d = β + Δd\n\nβ is shared by all views\nΔd is that view's "
            "departure\n\nL1 penalty: few genes\nL2 penalty: correlated genes stay",
            1,
        )
        draw_arrow((0.76, 0.5), (0.865, 0.5))
        draw_box(0.92, 0.5, "Gene\nsignature", 3)
