from pathlib import Path

import tyro


def merge(run: tyro.conf.Positional[Path]) -> None:
    """Merge the finished blocks of a run and score the scene. ns-train does this by itself.

    Args:
        run: The run's folder.
    """
    from ugs_nerfstudio.render.backends import default_device
    from ugs_nerfstudio.run.finishing import finish_run, summary
    from ugs_nerfstudio.run.folder import Run

    opened = Run.open(run)
    print(summary(opened, finish_run(opened, default_device())))
