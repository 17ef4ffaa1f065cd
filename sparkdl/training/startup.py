"""Getting a team that has read the data. A fit sometimes learns from that how to read it better."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from sparkdl.data import Augment, Field
from sparkdl.model import centres
from sparkdl.model.state import Description, State
from sparkdl.training import centring
from sparkdl.training.assignment import PARTS, Assignment
from sparkdl.training.checkpoints.keeper import Keeper
from sparkdl.training.fields import Columns, centred, prepare
from sparkdl.training.goal import Goal
from sparkdl.training.source import Placement, Source
from sparkdl.training.team import Team


@dataclass
class Reading:
    """The workers of the latest team last until `stack` closes."""

    state: State
    goal: Goal
    source: Source
    columns: Columns
    placement: Placement
    skip_invalid: bool
    stack: ExitStack
    seed: int = 0
    augment: Augment | None = None
    keeper: Keeper | None = None

    def to_evaluate(self) -> Team:
        fields, _ = self._prepare(self.columns, learn=False)
        return self._started(self._team(self._assignment(fields)), ["evaluation"])

    def to_train(self) -> tuple[Team, Description]:
        """Also the model's description, with what was learnt from the data."""
        state, keeper = self.state, self.keeper
        fields, description = self._prepare(self.columns, learn=True)
        assignment = self._assignment(fields)
        if keeper:
            self.placement = keeper.find(assignment, self.placement)
            if description.centres:
                keeper.load_weights(state, resumed := state.weights.copy())
                description = centring.beside(state, description, resumed)
        fields = centred(fields, description)
        surveyed = centring.to_survey(state, fields, self.source.schemas[0])
        assignment = replace(assignment, fields=tuple(fields), surveyed=surveyed)
        team = self._team(assignment)
        found = centring.needed(state, fields, team.ask(do="survey")) if surveyed else {}
        if found:
            description = centres.with_centres(description, found)
            assignment = replace(
                assignment, fields=tuple(centred(fields, description)), surveyed=()
            )
            team = self._team(assignment)
        self._started(team, PARTS)
        if keeper:
            try:
                keeper.accept(assignment, team)
            except ValueError as refusal:
                if not (found or any(part.weightless for part in team.parts)):
                    raise
                return self._as_first_released(keeper, refusal)
        return team, description

    def _as_first_released(self, keeper: Keeper, refusal: ValueError) -> tuple[Team, Description]:
        """A run that the first release began knows its data by digests of all rows, those of
        weight 0 too, with no centres. It goes on that way."""
        try:
            fields, description = self._prepare(replace(self.columns, keeps_weightless=True), True)
            assignment = self._assignment(fields)
            team = self._started(self._team(assignment), PARTS)
            keeper.accept(assignment, team)
        except ValueError:
            raise refusal from None
        return team, description

    def _prepare(self, columns: Columns, learn: bool) -> tuple[list[Field], Description]:
        return prepare(self.state, self.goal, self.source, columns, self.augment, learn)

    def _assignment(self, fields: Sequence[Field]) -> Assignment:
        return Assignment.of(
            self.state,
            self.goal,
            fields,
            skip_invalid=self.skip_invalid,
            shard_memory=self.placement.cluster._shard_bytes(),
            seed=self.seed,
        )

    def _team(self, assignment: Assignment) -> Team:
        self.stack.close()
        channel = self.stack.enter_context(self.source.channel(assignment, self.placement))
        channel.weights[...] = self.state.weights
        if self.keeper:
            self.keeper.load_weights(self.state, channel.weights)
        return Team(channel, self.placement.cluster.max_relaunches)

    def _started(self, team: Team, names: Sequence[str]) -> Team:
        team.start(names, next(iter(self.columns.weight), None))
        return team
