"""The history with its checks, and the passes with their matches."""

from dataclasses import dataclass

from onnx_inspect.api.rewriting import Match, PassInfo, PassList, list_passes
from onnx_inspect.api.snapshot import Entry
from onnx_inspect.present.rewrite import style_of
from onnx_inspect.session import Session
from onnx_inspect.text import counted, listed
from onnx_inspect_tui.panes.rows import Fetching, Line, heading
from onnx_inspect_tui.state import State
from onnx_inspect_tui.style import fit, styled

_MOST_MATCHES = 100
_MOST_PARTS = 8


@dataclass(frozen=True)
class PassChoice:
    """A pass, which `enter` applies everywhere."""

    name: str
    argument: str | None


@dataclass(frozen=True)
class HistoryPosition:
    """A revision of the history, which `enter` goes to."""

    index: int


class RewritesPane(Fetching[PassList]):
    def __init__(self, state: State) -> None:
        super().__init__(state, "rewrites")
        self._opened: str | None = None

    @property
    def depends_on(self) -> object:
        return self.state.snapshot.job.revision

    @property
    def sources(self) -> tuple[object, ...]:
        snapshot = self.state.snapshot
        return super().sources, self._opened, snapshot.history, snapshot.is_unexported

    def fetch(self, session: Session) -> PassList:
        return list_passes(session)

    def move_across(self, distance: int) -> None:
        """Open or close the matches of a pass."""
        if distance > 0 and isinstance(self.subject, PassChoice):
            self._opened = self.subject.name
        elif distance < 0 and self._opened:
            if isinstance(self.subject, Match):
                self.point_to(PassChoice(self._opened, None))
            self._opened = None

    def prepare(self) -> None:
        is_new = self.cursor is None
        super().prepare()
        if is_new and self.fetched:
            self.point_to(PassChoice(self.fetched.passes[0].name, None))

    def write_fetched(self, passes: PassList) -> list[Line]:
        snapshot = self.state.snapshot
        self.name_it("Rewrites", "not exported" * snapshot.is_unexported)
        lines = heading("History", "Constants are not counted")[1:]
        for index, entry in enumerate(snapshot.history):
            lines += self._entry(index, entry)
        idle = [info for info in passes.passes[1:] if info.count == 0 and not info.near_misses]
        lines += heading("Passes", "with their matches")
        for info in passes.passes:
            if info not in idle:
                lines += self._pass(info)
        names = ", ".join(info.name for info in idle)
        return lines + heading("No match") + self.paragraph((names or "none", "muted"))

    def _entry(self, index: int, entry: Entry) -> list[Line]:
        position, check = self.state.snapshot.position, entry.check
        verdict = (check.verdict, style_of(entry) or "changed") if check else ""
        text = styled(
            ("▶ " if index == position else "  ", "current"),
            (fit(f"{index} {entry.title}", self.line_width - 33), "muted" * (index > position)),
            (f" {counted(entry.revision.node_count, 'node'):>12}  ", "muted"),
            verdict,
        )
        lines = [Line(text, HistoryPosition(index))]
        if index == position and check:
            counts = listed(f"{name} {count:,}" for name, count in entry.counts.items())
            for words in filter(None, [check.summary, counts]):
                lines += self.paragraph((words, "muted"), indent=4)
            if check.failure:
                lines += self.paragraph((f"✗ {check.failure.message}", "fault"), indent=4)
        return lines

    def _pass(self, info: PassInfo) -> list[Line]:
        is_open = info.name == self._opened
        misses = len(info.near_misses)
        text = styled(
            ("▾ " if is_open else "▸ ", "muted"),
            (fit(info.name, 26), "op"),
            ("" if info.count is None else f"{info.count:,}").rjust(6),
            (f"{misses:,} declined".rjust(14), "warning")
            if misses
            else (f"  {info.summary}", "muted"),
        )
        lines = [Line(text, PassChoice(info.name, info.argument))]
        if not is_open:
            return lines
        lines += self.paragraph((info.summary, "muted"), indent=4)
        for matches in (info.matches, info.near_misses):
            for match in matches[:_MOST_MATCHES]:
                lines += self._match(match, info)
            lines += self.more(len(matches) - _MOST_MATCHES, indent=4)
        return lines

    def _match(self, match: Match, info: PassInfo) -> list[Line]:
        rule = f"  {match.rule}" * (match.rule != info.name)
        lines = [Line(styled("    ", (match.label, "bold"), (rule, "muted")), match)]
        if match.reason:
            return lines + self.paragraph(("declined: ", "warning"), match.reason, indent=6)
        for sign, style, parts in (("-", "removed", match.before), ("+", "added", match.after)):
            more = [f"and {len(parts) - _MOST_PARTS:,} more"] * (len(parts) > _MOST_PARTS)
            for part in (*parts[:_MOST_PARTS], *more):
                lines += self.paragraph((f"{sign} {part}", style), indent=6)
        return lines
