"""Turn a winner into the result: its predictor, its meeting with the test set, and the report."""

import dataclasses
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import cast

from msgspec.structs import replace

from mnist_exp.arrays import Array
from mnist_exp.commands import assessing, importance
from mnist_exp.commands.baseline import LinearBaseline
from mnist_exp.commands.setup import Setup
from mnist_exp.files import write_atomically
from mnist_exp.portable.predictor import Decision, Predictor
from mnist_exp.report.artist import Artist
from mnist_exp.search.coordinator import Winner
from mnist_exp.search.runner import Runner
from mnist_exp.store.folders import MODEL, PREDICTIONS, REPORT
from mnist_exp.store.history import History
from mnist_exp.store.records import Assessment, Result, Run, weights_key
from mnist_exp.tasks import thresholds
from mnist_exp.tasks.metrics import Predicted
from mnist_exp.trainers import exporting
from mnist_exp.trainers.protocol import ModelTrainer


@dataclass(frozen=True)
class _Model:
    saved: bytes
    weights_hash: str
    is_refit: bool


class Conclusion:
    """For an objective, whose result is its best config and the report."""

    def __init__(self, runner: Runner, note: Callable[[str], None]) -> None:
        self.runner, self.record, self.note = runner, runner.record, note
        self.artist = Artist()

    def warm_up(self) -> None:
        """Start what does not depend on the winner."""
        self.artist.start()

    def close(self) -> None:
        self.artist.close()

    def publish(self, winner: Winner) -> None:
        self._publish(self._bare_result(winner), {}, None)

    def report_failure(self) -> None:
        """With no winner, the report tells what to try next. An earlier result keeps its own."""
        history = self.record.snapshot()
        if history.result is None and (drawing := self.artist.draw(history, None, self.note)):
            write_atomically(self.record.folder.path / REPORT, drawing.page)

    def _bare_result(self, winner: Winner) -> Result:
        runs = [self.record.runs[key] for key in winner.runs]
        return Result(runs, winner.finalists, None, self.record.sweep.origin)

    def _publish(self, result: Result, files: dict[str, bytes], saved: bytes | None) -> None:
        history = History(self.record.sweep, self.record.runs, result)
        if drawing := self.artist.draw(history, saved, self.note):
            result = replace(result, importance=drawing.importance)
            files[REPORT] = drawing.page
        self.record.publish(result, files)


class ModelConclusion(Conclusion):
    def __init__(
        self, setup: Setup, runner: Runner, test: bool, note: Callable[[str], None]
    ) -> None:
        super().__init__(runner, note)
        assert setup.data is not None
        self.spec, self.data = setup.spec, setup.data
        self.trainer = cast(ModelTrainer, runner.trainer)
        self.metric = self.trainer.metric
        if self.metric.is_own:
            self.metric = dataclasses.replace(self.metric, value=partial(runner.call, _value))
        self.linear = LinearBaseline(self.data) if test and len(self.data.splits.test) else None
        self.warnings: list[str] = []

    def warm_up(self) -> None:
        super().warm_up()
        if self.linear:
            self.linear.start()

    def close(self) -> None:
        with closing(self.artist):
            if self.linear:
                self.linear.close()

    def publish(self, winner: Winner) -> None:
        record, sweep = self.record, self.record.sweep
        saved = self.runner.saved_model(winner.runs[0])
        self.artist.begin(History(sweep, dict(record.runs), self._bare_result(winner)))
        run = record.runs[winner.runs[0]]
        assert run.outcome is not None
        calibration, decision = run.outcome.calibration, self._decision(run, saved)
        model = self._refit(run) if self.spec.refit else None
        model = model or _Model(saved, run.outcome.weights_hash, is_refit=False)
        file = self.runner.call(type(self.trainer).keras_file, run.config, model.saved, calibration)
        predictor = Predictor.of(self.data.inputs, calibration, decision, model.weights_hash, file)
        files, assessment = {MODEL: file}, None
        if self.linear:  # the model meets the test set as it is exported
            x = self.data.x[self.data.splits.test]
            values = self.runner.call(exporting.keras_predictions, file, x)
            assessment = self._test(winner, values, decision, model.is_refit)
            files[PREDICTIONS] = assessing.predictions_csv(self.data, predictor, values)
        result = replace(
            self._bare_result(winner),  # anew, since the runs now have their test scores
            predictor=predictor,
            assessment=assessment,
            tested=self._tested(predictor) if assessment else [],
            column_importance=importance.of_columns(self.data, run, saved, self.runner),
            is_refit=model.is_refit,
            settings=self.spec.model_settings(),
            warnings=self.warnings,
        )
        self._publish(result, files, model.saved)

    def _decision(self, run: Run, saved: bytes) -> Decision:
        assert run.outcome is not None
        if self.spec.threshold is None:
            return run.outcome.decision
        job, positive = type(self.trainer).validation_predictions, self.data.inputs.positive
        values = self.runner.call(job, run.config, saved, run.outcome.calibration)
        is_positive = self.data.y[self.data.splits.validation] == positive
        threshold, doubt = thresholds.as_asked(
            self.spec.threshold, values[:, positive], is_positive
        )
        self.warnings += [doubt] if doubt else []
        return Decision(threshold=threshold)

    def _refit(self, run: Run) -> _Model | None:
        assert run.outcome is not None
        self.note("Training the winner once more, on the training and validation rows together.")
        found = self.runner.call(type(self.trainer).refit, run.config, run.seed, run.outcome.epoch)
        if found is None:
            self.warnings.append(
                "The refit diverged, so the model has not seen the validation rows."
            )
            return None
        saved, weights_hash = found
        key = weights_key(run, weights_hash, is_refit=True)
        write_atomically(self.record.folder.weights_path(key), saved)
        return _Model(saved, weights_hash, is_refit=True)

    def _test(
        self, winner: Winner, values: Array, decision: Decision, is_refit: bool
    ) -> Assessment:
        """The winner, and nothing else, meets the test set."""
        assert self.linear is not None
        data, record, metric = self.data, self.record, self.metric
        predicted = data.task.decided(values, decision)
        run = record.save(
            record.runs[winner.runs[0]], test=assessing.scores(data, metric, predicted)
        )
        for key in () if is_refit else winner.runs[1:]:  # they show what the seed does
            saved, other = self.runner.saved_model(key), record.runs[key]
            assert other.outcome is not None
            job = type(self.trainer).test_predictions
            values = self.runner.call(job, other.config, saved, other.outcome.calibration)
            rule = decision if self.spec.threshold else other.outcome.decision
            record.save(other, test=assessing.scores(data, metric, data.task.decided(values, rule)))
        assessment = assessing.assess(
            data, metric, predicted, self.linear.predicted(metric, self.note)
        )
        self.warnings += assessing.warnings(data, metric, run.test[metric.test_name], assessment)
        return assessment

    def _tested(self, predictor: Predictor) -> list[str]:
        earlier = self.record.result.tested if self.record.result else []
        tested = list(
            dict.fromkeys([*earlier, *self.record.folder.meetings(), predictor.weights_hash])
        )
        self.warnings += meetings_warning(len(tested))
        return tested


def meetings_warning(count: int) -> list[str]:
    warning = (
        f"The test set has met {count} winners of this sweep. If their scores steered your "
        "choices, this one is too hopeful."
    )
    return [warning] if count > 1 else []


def _value(trainer: ModelTrainer, predicted: Predicted, y: Array) -> float:
    return trainer.metric.value(predicted, y)
