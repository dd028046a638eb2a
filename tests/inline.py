"""A sweep in the test's own process: real trainer, store and study, and workers that only call."""

from concurrent.futures import Future

from mnist_exp.commands.request import Request
from mnist_exp.commands.setup import set_up
from mnist_exp.search.coordinator import coordinate
from mnist_exp.search.runner import Runner
from mnist_exp.search.searching import Search
from mnist_exp.store import loading
from mnist_exp.store.folders import SweepFolder
from mnist_exp.store.recorder import Recorder
from tests.records import history_of
from tests.support import SPACE, blobs


def setup_of(file, arrays=None):
    return set_up(Request.of(file, blobs() if arrays is None else arrays, {}))


class InlineWorkers:
    keeps_order = True

    def __init__(self, trainer, size=2, before_leg=lambda leg: None):
        self.trainer, self.size, self.before_leg = trainer, size, before_leg
        self.legs = []

    def count(self):
        return self.size

    def submit_leg(self, leg, state):
        future = Future()
        try:
            self.before_leg(leg)
            self.legs.append(leg)
            future.set_result(self.trainer.run_leg(leg, state))
        except Exception as error:
            future.set_exception(error)
        return future

    def fetch(self, state):
        return state


class InlineSweep:
    """Opens the folder again if it holds a sweep, as a continued call does."""

    def __init__(self, path, params=None, workers=2, before_leg=lambda leg: None, **keys):
        file = {"trials": 12, "confirm": False, "params": SPACE | (params or {}), **keys}
        file["data"] = {"folds": 1}
        self.setup = setup_of(file)
        self.spec, trainer = self.setup.spec, self.setup.trainer
        folder = SweepFolder(path)
        for name in ("runs", "weights"):
            (path / name).mkdir(parents=True, exist_ok=True)
        sweep = history_of(self.spec, [], metric=self.spec.metric).sweep
        self.record = Recorder(folder, sweep, loading.load(folder).runs)
        fits = {r.trial: self.spec.space.locate(r.config) for r in self.record.all_trials()}
        self.record.update(unfit=[trial for trial, place in fits.items() if place is None])
        self.workers = InlineWorkers(trainer, workers, before_leg)
        self.runner = Runner(self.record, trainer, self.workers)

    def run(self, deadline=None):
        return coordinate(Search(self.spec, self.runner, deadline), self.runner)
