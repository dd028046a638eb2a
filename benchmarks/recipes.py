"""The classic recipes' test accuracy."""

from pathlib import Path

import mnist_exp
from mnist_exp.spec.loader import bundled

SEEDS = {"sigmoid-30-zeros": 2, "momentum-500-250": 2}


def run(scratch: Path) -> None:
    print("| recipe | test accuracy (seeds) |\n|---|---|")
    for name, path in bundled().items():
        if path.parent.name == "recipes":
            seeds = SEEDS.get(name, 4)
            try:
                runs = mnist_exp.train(name, seeds=seeds, store=scratch / "store", quiet=True).runs
                found = [each.test_accuracy for each in runs if each.test_accuracy]
                print(
                    f"| `{name}` | {min(found):.4f} to {max(found):.4f} ({len(found)}) |",
                    flush=True,
                )
            except mnist_exp.Error as error:
                print(f"| `{name}` | {error} ({seeds}) |", flush=True)
