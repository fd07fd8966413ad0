"""Run the simulation of the CASEL paper (arXiv 2610.36570) with casel's own decision rule.

Prints each baseline, ablation and stress test as Markdown, with 95% intervals over the seeds and
the paper's figure in brackets. Needs the `lab` extra, and no repository.

Example:
  casel simulate --seeds 20 --plots plots
"""

import argparse
from pathlib import Path

from casel.cli.output import add_json_flag, emit, show
from casel.harness.lab import require_libraries
from casel.sandboxes import errors

MAX_SEEDS = 1_000
LEGEND = (
    "Means of {seeds} seeds, ± half of the 95% interval, (the paper's figure). HSR: trajectories\n"
    "with a high-severity failure. MNH: mean normalised harm. Cost: compute for each action.\n"
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seeds", type=int, default=20, metavar="N", help="default: 20")
    parser.add_argument("--plots", type=Path, metavar="DIR", help="write PNG plots to this folder")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    if not 2 <= args.seeds <= MAX_SEEDS:
        raise errors.UsageError(f"--seeds must be from 2 to {MAX_SEEDS:,}")
    require_libraries()
    from casel.harness.lab import paper, plots, simulation

    if args.plots:
        plots.make_folder(args.plots)
    seeds = [simulation.run_seed(seed) for seed in range(args.seeds)]
    tables = paper.summarise(seeds)
    drawn = plots.of_simulation(args.plots, seeds, tables) if args.plots else []
    if args.json:
        figures = [
            {"table": table, "row": row, "measure": column, **figure._asdict()}
            for table, rows in tables.items()
            for row, cells in rows.items()
            for column, figure in cells.items()
        ]
        emit({"seeds": args.seeds, "figures": figures, "plots": drawn})
        return errors.DONE
    show(LEGEND.format(seeds=args.seeds))
    show(paper.markdown(tables))
    if drawn:
        show(f"\nPlots: {', '.join(drawn)}")
    return errors.DONE
