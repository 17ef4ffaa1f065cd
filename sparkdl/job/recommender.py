"""The jobs of a configuration that has a [recommender] table."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sparkdl._credentials import without_credentials
from sparkdl.files.columns import ColumnSpec
from sparkdl.files.formats import check_destination
from sparkdl.files.spec import SourceSpec
from sparkdl.job import rows
from sparkdl.job.config import Config, locate, require_existing
from sparkdl.job.destination import check_replaceable
from sparkdl.job.recording.recorder import RunRecorder
from sparkdl.job.recording.settings import resolved
from sparkdl.job.run_directory import RunDirectory, to_json
from sparkdl.job.schema import RecommenderSection
from sparkdl.job.train import announce, refuse_places_that_vanish
from sparkdl.spark import sources
from sparkdl.spark.ml import rankings
from sparkdl.spark.ml.interactions import with_catalogue
from sparkdl.spark.ml.recommendations import NeuralRecommenderModel
from sparkdl.spark.ml.recommender import NeuralRecommender, RecommenderFit
from sparkdl.spark.session import job_session

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

SAVED, RECOMMENDATIONS = "recommender", "recommendations.parquet"  # in the run directory

_HELD_OUT = " held out"  # no header's name starts with a space
_PARAMS = {  # by the keys of [training] that shape the fit, and not just run it
    "epochs": "maxIter",
    "batch_size": "batchSize",
    "workers": "numWorkers",
    "shards": "numShards",
    "seed": "seed",
    "handle_invalid": "handleInvalid",
}


def train(config: Config, overwrite: bool = False) -> None:
    """Also writes every user's recommendations."""
    directory, job = RunDirectory(config.output), _Job(config)
    refuse_places_that_vanish(config)
    job.require_training_rows()
    recorder = RunRecorder(directory, resolved(config), overwrite, config.mlflow)
    with recorder, job_session(f"sparkdl train {directory.name}") as spark:
        fit = job.fit(spark, recorder.on_log)
        recorder.train(fit.model, *fit.parts, **fit.arguments | config.training)
        (fitted := fit.fitted()).write().overwrite().save(directory.within(SAVED))
        best = job.recommendations(spark, fitted, None)
        sources.write(best, directory.within(RECOMMENDATIONS), overwrite=True)
    announce(recorder, directory, "The recommendations are in", RECOMMENDATIONS)


def check(config: Config) -> None:
    job = _Job(config)
    job.require_training_rows()
    with job_session("sparkdl check") as spark:
        fit = job.fit(spark, print)
        counts = ", ".join(
            f"{len(x.ids):,} {name}" for name, x in zip(_SIDES, fit.catalogues, strict=True)
        )
        print(f"{fit.model.summary()}\n\ndata.train: {counts}, {fit.parts[0].count():,} pairs")
    print("\nThe configuration is ready to train.")


def predict(
    config: Config, data: str, output: str, overwrite: bool = False, probabilities: bool = False
) -> None:
    """Writes the recommendations of each distinct user of `data`."""
    if probabilities:
        raise ValueError("--probabilities: expected a model of classes; a recommender has none")
    directory, job = RunDirectory(config.output), _Job(config)
    directory.trained_model()
    require_existing("DATA", data := locate(data, Path.cwd()))
    check_destination(destination := locate(output, Path.cwd()))
    replacing = check_replaceable(destination, data, overwrite)
    with job_session(f"sparkdl predict {directory.name}") as spark:
        users = job.read(spark, data, [job.table.user], job.table.user_features)
        best = job.recommendations(spark, _saved(directory), users)
        sources.write(best, destination, replacing, config.escape_formulas)
    print(f"The recommendations are in {without_credentials(destination)}")


def evaluate(config: Config, data: str | None = None) -> None:
    """Prints how well the recommendations find the clicks of `data`, or the validation rows."""
    directory, job = RunDirectory(config.output), _Job(config)
    directory.trained_model()
    if data is not None:
        require_existing("DATA", data := locate(data, Path.cwd()))
    with job_session(f"sparkdl evaluate {directory.name}") as spark:
        clicks = job.clicks(spark, data) if data else job.parts(spark)[1]
        if clicks is None:
            raise ValueError(
                "the configuration has no validation rows, so name some after CONF.toml"
            )
        fitted, items = _saved(directory), job.catalogue(spark)
        figures = rankings.figures(fitted, clicks, job.table.rating, job.table.k, items)
    print(to_json(figures))


_SIDES = ("users", "items")


def _saved(directory: RunDirectory) -> NeuralRecommenderModel:
    fitted: NeuralRecommenderModel = NeuralRecommenderModel.load(directory.within(SAVED))
    return fitted


class _Job:
    """Every file's columns get the names that the configuration has for them."""

    def __init__(self, config: Config) -> None:
        assert config.recommender
        self._config = config
        self.table: RecommenderSection = config.recommender
        if self.table.items:
            require_existing("recommender.items", self.table.items)

    def require_training_rows(self) -> None:
        rows.of_training(self._config, None)

    def fit(self, spark: "SparkSession", log: Any) -> RecommenderFit:
        table, (clicks, validation) = self.table, self.parts(spark)
        if validation is not None:
            marked = (
                x.selectExpr("*", f"{x is validation} AS `{_HELD_OUT}`")
                for x in (clicks, validation)
            )
            clicks = next(marked).unionByName(next(marked))
        if (catalogue := self.catalogue(spark)) is not None:
            clicks = with_catalogue(clicks, catalogue, table.item)
        estimator = NeuralRecommender(
            userCol=table.user,
            itemCol=table.item,
            ratingCol=table.rating or "",
            userFeatureCols=table.user_features,
            itemFeatureCols=table.item_features,
            validationIndicatorCol=None if validation is None else _HELD_OUT,
            rank=table.rank,
            regParam=table.weight_decay,
            alpha=table.alpha,
            temperature=table.temperature,
            learningRate=table.lr,
            excludeSeen=table.exclude_seen,
            **{param: self._config.training.get(key) for key, param in _PARAMS.items()},
        )
        return RecommenderFit(estimator, clicks, log)

    def recommendations(
        self, spark: "SparkSession", fitted: NeuralRecommenderModel, users: "DataFrame | None"
    ) -> "DataFrame":
        fitted.setParams(excludeSeen=self.table.exclude_seen)
        return rankings.as_rows(fitted, users, self.table.k, self.catalogue(spark))

    def parts(self, spark: "SparkSession") -> tuple["DataFrame", "DataFrame | None"]:
        data = self._config.data
        assert data.train
        clicks = self.clicks(spark, data.train)
        if data.validation_fraction:
            pair = ColumnSpec(((self.table.user, self.table.item),))
            return sources.split(clicks, pair, data.validation_fraction, data.validation_seed)
        return clicks, self.clicks(spark, data.validation) if data.validation else None

    def clicks(self, spark: "SparkSession", location: str) -> "DataFrame":
        table = self.table
        features = [*table.user_features, *(() if table.items else table.item_features)]
        return self.read(spark, location, [table.user, table.item], features, table.rating)

    def catalogue(self, spark: "SparkSession") -> "DataFrame | None":
        table = self.table
        return (
            self.read(spark, table.items, [table.item], table.item_features)
            if table.items
            else None
        )

    def read(
        self,
        spark: "SparkSession",
        location: str,
        ids: Sequence[str],
        features: Sequence[str],
        rating: str | None = None,
    ) -> "DataFrame":
        """A CSV file's ids are text, so that they are written back as they are spelt."""
        data, columns = self._config.data, ColumnSpec((tuple(ids), tuple(features)), weight=rating)
        source = SourceSpec(
            location,
            columns,
            data.format if location in (data.train, data.validation) else None,
            all_rows=True,
            categories=True,
            known=lambda found: dict.fromkeys(found.inputs[0], "text"),
            gaps=True,
            csv=data.csv,
            skip_invalid=self._config.training.get("handle_invalid") == "skip",
        )
        found = rows.read(spark, source)
        quoted = ("`" + name.replace("`", "``") + "`" for name in found.columns.names)
        frame: DataFrame = found.frame.select(*quoted).toDF(*columns.names)
        return frame
