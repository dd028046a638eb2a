"""Each yield is a point on the trial's curve, and a chance to prune it."""

from collections.abc import Iterator
from typing import Any

from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

# At the top of the file, the data is read once in each worker.
X, X_VAL, Y, Y_VAL = train_test_split(*load_digits(return_X_y=True), random_state=0)


def objective(params: dict[str, Any], seed: int) -> Iterator[dict[str, float]]:
    forest = RandomForestClassifier(**params, warm_start=True, random_state=seed)
    for trees in range(20, 200, 20):
        forest.set_params(n_estimators=trees).fit(X, Y)
        yield {"error": 1 - forest.score(X_VAL, Y_VAL), "trees": trees}
