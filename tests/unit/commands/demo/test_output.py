import io

from rich.console import Console

from extender.commands.demo.output import (
    BrokenNode,
    ClusterLoad,
    Demo,
    NodeLoad,
    SchedulerComparison,
    Spread,
    show_demo,
)


def level(percent):
    return ClusterLoad([NodeLoad("[red]n", 8, 32, 1, percent, 10)], Spread(1.25, percent), Spread(0, 10))


def test_a_comparison_puts_bars_side_by_side_in_80_columns_of_any_encoding():
    output = io.TextIOWrapper(io.BytesIO(), "ascii")
    demo = Demo([SchedulerComparison("case", "About", level(120), level(50))], BrokenNode("n", 8, 4, 2, 0))
    show_demo(demo, Console(file=output, width=80))
    lines = output.buffer.getvalue().decode().splitlines()
    assert f"[red]n 8 cores {'#' * 22} 120% {'#' * 11}{'.' * 11} 50%" in [
        " ".join(line.split()) for line in lines
    ]
