"""`build_report`: the report of a fitted model or a saved run, on its own rows or on new ones."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any

import polars as pl

from stacking.analysis.evaluation import Evaluation, to_evaluation
from stacking.analysis.transparency import compute_transparency_cost
from stacking.core.errors import StackingError
from stacking.related.spec import to_name_list, to_related_tables
from stacking.report.content import GLM_TABLE_NAMES, TRANSPARENCY_TABLE_NAME, ReportContent
from stacking.report.render import render_report
from stacking.report.sections import build_model_tables
from stacking.runs.directory import (
    BOOSTED_MODEL_DIRECTORY,
    MODEL_DIRECTORY,
    OOF_FILE,
    REPORT_FILE,
    SCORES_FILE,
    open_run_directory,
)
from stacking.runs.glm_files import build_glm_tables
from stacking.runs.model_scores import describe_model
from stacking.runs.new_data_report import NewData, build_new_data_content
from stacking.runs.outputs import write_scores, write_spreadsheet_csv
from stacking.runs.report_data import read_report_content
from stacking.runs.saved_run import SavedRun, describe_provenance
from stacking.stacks.loading import load
from stacking.stacks.model import Model
from stacking.tables.conversion import Table, to_polars
from stacking.tables.reading import read_cells

_LOGGER = logging.getLogger(__name__)
_EXPORTED_MODEL_TABLE_NAMES = ("stages", "leaderboard", "importance")


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """A report from `build_report`. A notebook shows it as a page."""

    content: ReportContent

    @property
    def scores(self) -> Mapping[str, Any]:
        """The score, the baseline, the lift and the notes, as in scores.json."""
        return self.content.scores

    @property
    def tables(self) -> dict[str, pl.DataFrame]:
        """The tables behind the charts as polars data frames, by file name without ".csv"."""
        content = self.content
        model_tables = {
            name: table
            for name, table in content.model_tables.items()
            if name in _EXPORTED_MODEL_TABLE_NAMES
        }
        return {**model_tables, **content.evaluation_tables, **content.tables}

    @property
    def evaluation(self) -> Evaluation:
        """The rows with their labels and predictions, which `plots` take in place of a model."""
        return self.content.evaluation

    @cached_property
    def html(self) -> str:
        """The text of report.html."""
        return render_report(self.content)

    def save(
        self, output_directory: str | Path, report_note: Callable[[str], None] = _LOGGER.warning
    ) -> None:
        """Write report.html, scores.json and a CSV file per table.

        Parameters
        ----------
        output_directory
            The directory. Only the unedited files of an earlier report there are replaced.
        report_note
            Receives a message if an earlier report with other inputs is moved to a backup.
        """
        path = Path(output_directory)
        _check_output_directory(path)
        tables = {f"{name}.csv": table for name, table in self.tables.items()}
        with open_run_directory(path, [REPORT_FILE, SCORES_FILE, *tables]) as directory:
            (directory.staging_directory / REPORT_FILE).write_text(self.html, "utf-8")
            write_scores(directory.staging_directory / SCORES_FILE, self.scores)
            for file_name, table in tables.items():
                write_spreadsheet_csv(directory.staging_directory / file_name, table)
            if backup_directory := directory.publish():
                report_note(f"The earlier report in {path} was moved to {backup_directory}.")

    def __repr__(self) -> str:
        return f"Report of {self.scores['name']!r} with the tables {', '.join(self.tables)}"

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles apart from the notebook's.
        style = "width: 100%; height: 80vh; border: 0"
        # Without this base, the page's links to its sections would load the notebook's address.
        page = self.html.replace("<head>", '<head><base href="about:srcdoc">', 1)
        return f'<iframe sandbox style="{style}" srcdoc="{escape(page)}"></iframe>'


def build_report(
    source: Model | str | Path,
    data: Table | str | Path | None = None,
    *,
    title: str | None = None,
    factors: str | Sequence[str] = (),
    related: Mapping[str, Table] | None = None,
    boosted: Model | None = None,
    trust: bool = False,
    allow_unusable: bool = False,
) -> Report:
    """Build the report of a model or a run, without fitting anything.

    Parameters
    ----------
    source
        A fitted model, or a run directory.
    data
        Labelled rows that the model was not fitted on, as a data frame or a file. By default the
        report shows the out-of-fold predictions of the training rows.
    title
        The report's title.
    factors
        The columns for actual against expected. With `data`, the model need not use them.
    related
        The related tables of `data` by name, if the stack has any.
    boosted
        The result of `fit_boosted_model(source)`, which adds the cost of transparency. A run with
        --compare-boosted has its own.
    trust
        As in `load`. A run's model is loaded only with `data`.
    allow_unusable
        As in `Model.predict`.
    """
    factor_names = to_name_list(factors)
    new_data = _read_new_data(data, related, allow_unusable)
    if isinstance(source, Model):
        content = _build_model_content(source, new_data, boosted, factor_names)
    elif not isinstance(source, str | Path):
        raise StackingError(
            f"`source` is a {type(source).__name__}. Pass a fitted Model or a run directory."
        )
    elif boosted is not None:
        raise StackingError(
            "`boosted` needs a fitted model as `source`. Fit a run with --compare-boosted."
        )
    else:
        content = _build_run_content(SavedRun.open(Path(source)), new_data, trust, factor_names)
    if factor_names and not content.evaluation.factors.width:
        raise StackingError(
            f"{source} does not store the factor {factor_names[0]!r}: only a fit of a count or an "
            "amount stores its factors. Pass labelled rows as --data (`data`)."
        )
    scores = {**content.scores, "title": title} if title else content.scores
    return Report(replace(content, scores=scores, factor_names=factor_names))


def _read_new_data(
    data: Table | str | Path | None, related: Mapping[str, Table] | None, allow_unusable: bool
) -> NewData | None:
    if data is None:
        if related:
            raise StackingError("--related (`related`) belongs to new rows. Pass --data too.")
        return None
    path = Path(data) if isinstance(data, str | Path) else None
    return NewData(
        table=read_cells(path) if path else to_polars(data),
        path=path,
        related=to_related_tables(related),
        allow_unusable=allow_unusable,
    )


def _build_model_content(
    model: Model, new_data: NewData | None, boosted: Model | None, factor_names: list[str]
) -> ReportContent:
    result = model.in_memory_result
    if result is None and new_data is None:
        raise StackingError(
            "A loaded model keeps no training rows. Pass its run directory to build_report, or "
            "labelled rows as `data`."
        )
    run_scores = {
        "name": f"Model of {', '.join(model.stack.final_step_by_target)}",
        "simulated": False,
        **describe_provenance("", result.dataset.seed if result else None, {}),
    }
    # The rating table of a `Linear` stage needs the training rows.
    has_linear_stage = any(stage.is_log_link_glm for stage in model.stack.stages)
    tables = {} if result is None and has_linear_stage else build_glm_tables(model)
    if new_data is not None:
        return build_new_data_content(
            model,
            new_data,
            boosted=boosted,
            run_scores=run_scores,
            tariff_tables=tables,
            factor_names=factor_names,
        )
    if boosted is not None:
        tables[TRANSPARENCY_TABLE_NAME] = compute_transparency_cost(model, boosted)
    return ReportContent(
        scores=describe_model(model) | run_scores,
        evaluation=to_evaluation(model),
        model_tables=build_model_tables(model),
        tables=tables,
    )


def _build_run_content(
    run: SavedRun, new_data: NewData | None, trust: bool, factor_names: list[str]
) -> ReportContent:
    content = read_report_content(run)
    if new_data is None:
        return content
    boosted_directory = run.directory / BOOSTED_MODEL_DIRECTORY
    has_boosted_model = TRANSPARENCY_TABLE_NAME in content.tables and boosted_directory.is_dir()
    return build_new_data_content(
        _load_stack_model(run.directory, trust),
        new_data,
        boosted=_load_stack_model(boosted_directory, trust) if has_boosted_model else None,
        run_scores=run.scores,
        tariff_tables={
            name: table for name, table in content.tables.items() if name in GLM_TABLE_NAMES
        },
        factor_names=factor_names,
    )


def _load_stack_model(directory: Path, trust: bool) -> Model:
    model = load(directory, trust=trust)
    if not isinstance(model, Model):
        raise StackingError(
            f"{directory} is a blend, which has no report on new rows. Remove --data (`data`), or "
            "pass the run of one of its members."
        )
    return model


def _check_output_directory(path: Path) -> None:
    if path.suffix.lower() == ".html":
        raise StackingError(
            f"The output directory is {path}, which looks like a file. Pass a directory, which "
            f"gets {REPORT_FILE} and the tables."
        )
    if (path / OOF_FILE).exists() or (path / MODEL_DIRECTORY / "manifest.json").exists():
        raise StackingError(f"The output directory {path} holds a run. Pass another directory.")
